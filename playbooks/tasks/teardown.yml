---
- name: Check the variables
  ansible.builtin.import_tasks: variables.yml

- name: Check the teardown's variables
  run_once: true  # noqa: run-once[task]
  tags: [always]
  block:
    - name: Check the answers
      flexstart.gcp._report:
        step: answers
        confirm: "{{ teardown_confirm | default(none) }}"
        disrupt: "{{ teardown_disrupt | default(none) }}"
        foundation: "{{ teardown_foundation | default(none) }}"
      register: _teardown_answers

    - name: Refuse to remove what the command line asks for
      ansible.builtin.fail:
        msg: slurm_flex_state is given as an extra variable, which contradicts a teardown. Leave it out.
      vars:
        slurm_flex_state: absent  # Only an extra variable beats this.
      when: slurm_flex_state != 'absent'

- name: See which hosts answer
  ansible.builtin.import_tasks: ping.yml

- name: Remove only what a lost controller has left
  when: teardown_lost_controller | default('', true) | string | trim | length > 0
  tags: [always]
  block:
    - name: List it, then remove it
      ansible.builtin.include_tasks:
        file: teardown_lost.yml
        apply: {tags: [always]}

    - name: Leave the inventory as it is
      ansible.builtin.meta: end_host

# Allowed to disrupt, a listing names what is in use instead of stopping at it.
- name: List what would go
  ansible.builtin.import_tasks: roles.yml
  vars:
    _report_tasks: teardown
    _flexstart_teardown: {state: absent, check_mode: true, disrupt: always, foundation: "{{ _teardown_answers.foundation }}"}

- name: Show the list, and stop unless all of it may go
  ansible.builtin.import_tasks: report.yml
  vars:
    _report_step: list

- name: Remove, and show what went
  ansible.builtin.include_tasks: remove.yml
  when: _report.proceed
  tags: [always]
