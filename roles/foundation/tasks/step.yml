---
- name: "{{ _foundation_title }}"
  flexstart.gcp._foundation:
    step: "{{ _foundation_step }}"
    variables: "{{ _foundation_lists | combine({'disrupt': foundation_disrupt}) }}"
    others: "{{ _foundation_others }}"
    teardown: "{{ _foundation_teardown | default({}) }}"
  module_defaults:
    flexstart.gcp._foundation: "{{ _foundation_cloud_options | combine(_flexstart_timeout | default({})) }}"
  delegate_to: localhost
  run_once: true  # noqa: run-once[task]
  vars:
    ansible_become: false
    ansible_python_interpreter: "{{ _foundation_python }}"
  when: _foundation_is_used | bool
  register: _foundation_results
  tags: [foundation]
