---
# Contacts neither a host nor the cloud, so a playbook can run it before its first write.
- name: Check the flex-start partitions
  flexstart.gcp._slurm_flex_controller:
    step: validate
    variables: "{{ _slurm_flex_variables }}"
    pip_args: "{{ slurm_flex_pip_args }}"
  tags: [slurm_flex]

- name: Check gcp_auth
  ansible.builtin.assert:
    that: _slurm_flex_cloud_options is mapping  # Working it out refuses a wrong one.
    quiet: true
  when: _slurm_flex_is_used | bool and gcp_auth is defined
  tags: [slurm_flex]
