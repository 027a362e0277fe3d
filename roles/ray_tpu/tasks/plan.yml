---
# As the login user, because sudo would drop the TPU_ variables.
- name: Find each host's place in its slice
  flexstart.gcp.tpu_facts:
    timeout: 5s
  become: false

- name: Plan the changes to Ray
  flexstart.gcp._ray_tpu_node:
    variables: "{{ _ray_tpu_variables }}"
    secrets: "{{ _ray_tpu_secrets }}"
    facts: "{{ ansible_facts.tpu }}"
  become: true
  check_mode: true
  diff: false
  changed_when: false
  # A slice with new labels on only some of its hosts is of no use. In a report, one host must not hide the others.
  any_errors_fatal: "{{ _ray_tpu_overrides is not defined }}"
  register: _ray_tpu_found
