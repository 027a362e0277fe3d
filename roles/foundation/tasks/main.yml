---
- name: Manage the foundation
  ansible.builtin.import_tasks: step.yml
  vars:
    _foundation_title: Manage the APIs, networks, accounts and buckets
    _foundation_step: converge
