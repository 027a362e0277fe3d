---
- name: Compare the mounts with the inventory
  ansible.builtin.import_tasks: main.yml
  check_mode: true
  become: true
  vars:
    gcsfuse_install: false

- name: Keep the result
  ansible.builtin.set_fact:
    _gcsfuse_results: ["{{ gcsfuse_result }}"]
  tags: [gcsfuse]
