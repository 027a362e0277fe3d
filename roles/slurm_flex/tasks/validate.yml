---
# Contacts neither a host nor the cloud, so a playbook can run it before its first write.
- name: Check the flex-start partitions
  flexstart.gcp._slurm_flex_controller:
    step: validate
    variables: "{{ _slurm_flex_variables }}"
    pip_args: "{{ slurm_flex_pip_args }}"
  # Always true, but working the options out refuses a wrong gcp_auth.
  when: not _slurm_flex_is_used | bool or _slurm_flex_cloud_options is mapping
  tags: [slurm_flex]
  register: _slurm_flex_validated

- name: Check api_fields against the API's description
  flexstart.gcp._slurm_flex_cloud:
    step: validate
    variables: "{{ _slurm_flex_variables }}"
  delegate_to: localhost
  vars:
    ansible_become: false
    ansible_python_interpreter: "{{ _slurm_flex_python }}"
  when: _slurm_flex_validated.has_api_fields | default(false)
  tags: [slurm_flex]
