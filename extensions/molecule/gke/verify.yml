---
- name: Edit the cluster, and tear it down
  hosts: localhost
  gather_facts: false
  vars_files: [vars/main.yml]
  tasks:
    - name: Add a label
      ansible.builtin.include_role: {name: flexstart.gcp.gke}
      vars:
        change: {labels: {team: speech}}

    - name: Read the edited cluster
      ansible.builtin.import_tasks: tasks/read.yml

    - name: It was edited in place, and has its system pool beside the TPUs
      ansible.builtin.assert:
        that:
          - gke_result.clusters[0].actions == ['update']
          - cluster.resourceLabels.team == 'speech'
          - cluster.locations == ['us-central1-c']

    - name: Ask for the status of a cluster that would have to move
      ansible.builtin.include_role: {name: flexstart.gcp.gke, tasks_from: status}
      vars:
        change: {node_zone: us-central1-b}

    - name: That is drift, with both values
      ansible.builtin.assert:
        that:
          - _gke_results._outcomes[0].health == 'drift'
          - _gke_results._outcomes[0].detail is search('"us-central1-c" but should be "us-central1-b"')

    - name: Tear down with the foundation
      ansible.builtin.include_role: {name: flexstart.gcp.gke, tasks_from: teardown}
      vars:
        _flexstart_teardown: {check_mode: false, foundation: true}

    - name: Look for the cluster
      ansible.builtin.import_tasks: tasks/read.yml

    - name: It is gone
      ansible.builtin.assert:
        that: not cluster
