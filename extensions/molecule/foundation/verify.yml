---
- name: Remove the foundation
  hosts: localhost
  gather_facts: false
  vars_files: [vars/main.yml]
  tasks:
    - name: Remove it all
      ansible.builtin.include_role:
        name: flexstart.gcp.foundation
      vars:
        wanted_state: absent

    - name: Each was there, and has gone
      ansible.builtin.assert:
        that:
          - foundation_result.networks[0].actions == ['delete']
          - foundation_result.service_accounts[0].actions == ['delete']
          - foundation_result.buckets[0].actions == ['delete']
          - foundation_result.apis.enabled == []
