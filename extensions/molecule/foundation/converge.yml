---
- name: Lay the foundation
  hosts: localhost
  gather_facts: false
  vars_files: [vars/main.yml]
  roles:
    - flexstart.gcp.foundation
