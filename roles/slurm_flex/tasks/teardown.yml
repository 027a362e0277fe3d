---
# While _flexstart_teardown is defined, vars/main.yml makes every partition absent.
- name: Remove jobs, groups, partitions, templates and policies
  ansible.builtin.import_tasks: main.yml
  check_mode: "{{ _flexstart_teardown.check_mode }}"
  ignore_unreachable: false  # The role would go on to delete what the controller still uses.
