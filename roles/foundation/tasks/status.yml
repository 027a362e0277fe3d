---
- name: Compare the foundation with the inventory
  ansible.builtin.import_tasks: step.yml
  check_mode: true
  vars:
    _foundation_title: Read the APIs, networks, accounts and buckets
    _foundation_step: status
