---
# Does not contact the cloud.
- name: Check the foundation
  ansible.builtin.import_tasks: step.yml
  vars:
    _foundation_title: Check the networks, accounts and buckets
    _foundation_step: validate
