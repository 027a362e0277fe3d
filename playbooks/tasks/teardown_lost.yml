---
- name: List what the lost controller has left
  ansible.builtin.import_role: {name: flexstart.gcp.slurm_flex, tasks_from: teardown_lost}
  vars:
    _flexstart_teardown: {check_mode: true, disrupt: always}

- name: Show the list, and stop unless all of it may go
  ansible.builtin.import_tasks: report.yml
  vars:
    _report_step: list

# The second report registers _report anew.
- name: Keep the verdict
  ansible.builtin.set_fact:
    _teardown_proceeds: "{{ _report.proceed }}"

- name: Remove, and show what went
  when: _teardown_proceeds | bool
  block:
    - name: Remove
      ansible.builtin.import_role: {name: flexstart.gcp.slurm_flex, tasks_from: teardown_lost}
      vars:
        _flexstart_teardown: {check_mode: "{{ ansible_check_mode }}", disrupt: "{{ _teardown_answers.disrupt }}"}

    - name: Show what went
      ansible.builtin.import_tasks: report.yml
      vars:
        _report_step: remove
