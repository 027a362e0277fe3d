---
- name: Remove what we made of the foundation
  ansible.builtin.import_tasks: step.yml
  check_mode: "{{ _flexstart_teardown.check_mode }}"
  vars:
    _foundation_title: Run the foundation's teardown
    _foundation_step: teardown
    _foundation_others_results: "{{ ansible_play_hosts | map('extract', hostvars, '_report_results') | list }}"
    _foundation_teardown:
      may_remove: "{{ _flexstart_teardown.foundation }}"
      follows_others: "{{ _flexstart_teardown.check_mode and _foundation_others_results | flexstart.gcp._has_changes }}"
