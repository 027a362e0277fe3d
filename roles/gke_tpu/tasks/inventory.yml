---
- name: Work on the inventory's pools from the control node
  tags: [gke_tpu]
  vars:
    ansible_become: false
    ansible_python_interpreter: "{{ _gke_tpu_python }}"
  block:
    - name: Run the TPU pools' {{ _gke_tpu_step }}
      flexstart.gcp._gke_tpu_inventory:
        step: "{{ _gke_tpu_step }}"
        pools: "{{ _gke_tpu_pools }}"
        defaults: "{{ _gke_tpu_options.own }}"
        answers: "{{ _gke_tpu_answers | default({}) }}"
      module_defaults:
        flexstart.gcp._gke_tpu_inventory: "{{ _gke_tpu_options.cloud | combine(_flexstart_timeout | default({})) }}"
      register: _gke_tpu_done

    - name: Keep the result
      ansible.builtin.set_fact:
        _gke_tpu_results: ["{{ _gke_tpu_done }}"]
