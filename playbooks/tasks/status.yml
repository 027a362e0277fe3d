---
- name: Check the variables
  ansible.builtin.import_tasks: variables.yml

- name: See which hosts answer
  ansible.builtin.import_tasks: ping.yml

- name: Ask each role
  ansible.builtin.import_tasks: roles.yml
  vars:
    _report_tasks: status
    _flexstart_timeout: {timeout: "{{ status_timeout | default('2m', true) }}"}

- name: Report
  ansible.builtin.import_tasks: report.yml
  vars:
    _report_step: read
