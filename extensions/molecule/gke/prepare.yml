---
- name: Check a cluster that does not exist yet
  hosts: localhost
  gather_facts: false
  vars_files: [vars/main.yml]
  tasks:
    - name: Refuse to run against a real project
      ansible.builtin.assert:
        that:
          - lookup('ansible.builtin.env', 'GCP_PROJECT') == 'sandbox-project'
          - clusters_url is match('http://')
        fail_msg: This scenario needs the emulator. Run `pytest tests/integration/gke/test_molecule.py`.

    - name: Validate the variables
      ansible.builtin.import_role: {name: flexstart.gcp.gke, tasks_from: validate}

    - name: Run the role in check mode
      ansible.builtin.import_role: {name: flexstart.gcp.gke}
      check_mode: true

    - name: Run the pools' role in check mode
      ansible.builtin.import_role: {name: flexstart.gcp.gke_tpu}
      check_mode: true

    - name: Read the cluster
      ansible.builtin.import_tasks: tasks/read.yml

    - name: The cluster and its pool were predicted, and not made
      ansible.builtin.assert:
        that:
          - gke_result.clusters[0].actions == ['create']
          - gke_tpu_result.pools[0].actions == ['create_policy', 'create']
          - not cluster
