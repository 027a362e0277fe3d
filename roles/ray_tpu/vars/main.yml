---
_ray_tpu_variables:
  head_address: "{{ ray_tpu_head_address }}"
  state: "{{ _flexstart_teardown.state | default(ray_tpu_state) }}"
  disrupt: "{{ _flexstart_teardown.disrupt | default(_ray_tpu_status_disrupt) | default(ray_tpu_disrupt) }}"
  labels: "{{ ray_tpu_labels }}"
  resources: "{{ ray_tpu_resources }}"
  config_dir: "{{ ray_tpu_config_dir }}"
  check_slices: "{{ ray_tpu_check_slices }}"
  group: "{{ ray_tpu_group }}"
  install: "{{ ray_tpu_install }}"
  version: "{{ ray_tpu_version }}"
  packages: "{{ ray_tpu_packages }}"
  python: "{{ ray_tpu_python }}"
  user: "{{ ray_tpu_user }}"
  start_args: "{{ ray_tpu_start_args }}"
  head_args: "{{ ray_tpu_head_args }}"
  timeout: "{{ ray_tpu_timeout }}"

# Text, because no_log on a dictionary would mask each "1" in the result. The space keeps Ansible 2.16 from parsing it.
_ray_tpu_secrets: " {{ _ray_tpu_secret_variables | to_json(vault_to_text=true) }}"
_ray_tpu_secret_variables:
  auth_token: "{{ ray_tpu_auth_token }}"
  environment: "{{ ray_tpu_environment }}"
  pip_args: "{{ ray_tpu_pip_args }}"
