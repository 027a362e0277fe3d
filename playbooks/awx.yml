---
# Sets this project up in AWX, from the data in vars/awx.yml. Needs the awx.awx collection. See docs/awx.md.
# CONTROLLER_HOST and CONTROLLER_OAUTH_TOKEN in the environment say which AWX.
- name: Set up AWX
  hosts: localhost
  connection: local
  gather_facts: false
  vars_files: [vars/awx.yml]
  tasks:
    # This playbook also works where the path of collections leads only to awx.awx.
    - name: Check the variables' names
      ansible.builtin.include_tasks: tasks/awx_variables.yml
      when: "'flexstart.gcp.tpu_shape' is filter"

    - name: Check the variables
      ansible.builtin.assert:
        that:
          - awx_scm_url | default('', true) | length > 0
          - awx_inventory | default('', true) | length > 0
          - awx_image | default('', true) | length > 0
          - _awx_slices | string is match('[1-9][0-9]*$')
          - _awx_credentials is not string
        fail_msg: >-
          Set awx_scm_url (this repository), awx_inventory (an inventory's name in AWX) and awx_image (built from
          execution-environment.yml). If set, awx_job_slices is a number from 1, and awx_credentials a list of names.
        quiet: true

    - name: Add the credential types
      awx.awx.credential_type: {name: "{{ item.name }}"}
      module_defaults:
        awx.awx.credential_type: "{{ item }}"
      loop: "{{ controller_credential_types }}"
      loop_control: &by_name
        label: "{{ item.name }}"

    - name: Add the execution environments
      awx.awx.execution_environment: {name: "{{ item.name }}"}
      module_defaults:
        awx.awx.execution_environment: "{{ item }}"
      loop: "{{ controller_execution_environments }}"
      loop_control: *by_name

    - name: Add the projects
      awx.awx.project: {name: "{{ item.name }}"}
      module_defaults:
        awx.awx.project: "{{ item }}"
      loop: "{{ controller_projects }}"
      loop_control: *by_name
      no_log: "{{ awx_scm_url is search('://[^/]*@|[?]') }}"  # It may hold a token.

    - name: Add the job templates
      awx.awx.job_template: {name: "{{ item.name }}"}
      module_defaults:
        awx.awx.job_template: "{{ item }}"
      loop: "{{ controller_templates }}"
      loop_control: *by_name

    - name: Add the schedules
      awx.awx.schedule: {name: "{{ item.name }}"}
      module_defaults:
        awx.awx.schedule: "{{ item }}"
      loop: "{{ controller_schedules }}"
      loop_control: *by_name
