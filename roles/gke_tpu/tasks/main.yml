---
- name: Manage the pools from the control node
  tags: [gke_tpu]
  delegate_to: localhost
  run_once: true  # noqa: run-once[task]
  vars:
    ansible_become: false
    ansible_python_interpreter: "{{ _gke_tpu_python }}"
  block:
    - name: Check the workload's settings
      ansible.builtin.import_tasks: validate_workload.yml

    - name: Manage the TPU pools
      flexstart.gcp.gke_tpu_nodepool:
        pools: "{{ _gke_tpu_pools }}"
        managed_clusters: "{{ gke_clusters | default([], true) }}"
      module_defaults:
        flexstart.gcp.gke_tpu_nodepool: "{{ _gke_tpu_defaults }}"
      register: gke_tpu_result

    - name: Say that there is nothing to manage
      ansible.builtin.debug:
        msg: gke_tpu_pools is empty, so no TPU pool was created or changed.
      when: _gke_tpu_pools | length == 0

    - name: Write the workload manifests
      ansible.builtin.import_tasks: manifests.yml
      when: gke_tpu_manifest_dir | default('', true) | length > 0
