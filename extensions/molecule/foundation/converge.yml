---
- name: Lay the foundation
  hosts: localhost
  gather_facts: false
  vars_files: [variables.yml]
  roles:
    - flexstart.gcp.foundation
