---
- name: Compare the pools with the inventory
  ansible.builtin.import_tasks: inventory.yml
  check_mode: true
  vars:
    _gke_tpu_step: status
