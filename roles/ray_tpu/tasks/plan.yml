---
- name: Plan the changes to Ray
  flexstart.gcp._ray_tpu_node:
    variables: "{{ _ray_tpu_variables }}"
    secrets: "{{ _ray_tpu_secrets }}"
    facts: "{{ ansible_facts.tpu }}"
  become: true
  check_mode: true
  diff: false
  changed_when: false
  register: _ray_tpu_found
