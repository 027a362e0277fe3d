---
- name: Manage the foundation
  tags: [foundation]
  block:
    - name: Apply the lists
      ansible.builtin.import_tasks: step.yml
      vars:
        _foundation_title: Manage the APIs, networks, accounts and buckets
        _foundation_step: converge
  always:
    - name: Set foundation_result
      ansible.builtin.set_fact:
        foundation_result: "{{ _foundation_results if _foundation_is_used | bool else _foundation_nothing }}"
