---
# Somebody else's playbook: its own host patterns, facts and become, and each role twice in one play.
- name: Use the roles from another project
  hosts: controller
  become: true
  tasks:
    - name: Mount a bucket
      ansible.builtin.include_role: {name: flexstart.gcp.gcsfuse}
      loop: &both [first, second]
      vars:
        gcsfuse_mounts:
          - {bucket: sandbox-training-data, path: "/{{ item }}", options: "{{ sandbox_storage_options }}"}

    - name: Write Ray's labels
      ansible.builtin.include_role: {name: flexstart.gcp.ray_tpu}
      loop: *both
      vars:
        ray_tpu_labels: {team: "{{ item }}"}

    - name: Add a partition
      ansible.builtin.include_role: {name: flexstart.gcp.slurm_flex}
      loop: *both
      vars:
        slurm_flex_partitions:
          - name: "{{ item }}"
            machine_type: h4d-standard-192
            zones: [us-central1-a]
            max_nodes: 2
            default_time: 1h
            additional_networks: []
            image: projects/sandbox-project/global/images/family/slurm-node

    - name: Add a pool
      ansible.builtin.include_role: {name: flexstart.gcp.gke_tpu}
      loop: *both
      vars:
        gke_tpu_pools:
          - {name: "{{ item }}", tpu_type: v6e-4, zone: us-central1-b}

    - name: See that each result is that of the last use
      ansible.builtin.assert:
        that:
          - gcsfuse_result.mounts | map(attribute='path') | list == ['/second']
          - ray_tpu_result.labels.team == 'second'
          - "'second' in slurm_flex_result.partitions | map(attribute='name')"
          - gke_tpu_result.pools | map(attribute='name') | list == ['second']
