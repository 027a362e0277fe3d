---
# Fails if anything in the inventory differs, is broken or cannot be read. Writes nothing. See docs/operations.md.
- name: Check for drift
  hosts: "{{ groups | select('in', ['gcsfuse', 'ray_tpu', 'slurm_controller']) | list + ['localhost'] }}"
  gather_facts: false
  strategy: linear
  ignore_unreachable: true
  tasks:
    - name: Compare everything with the inventory
      ansible.builtin.import_tasks: "{{ 'status.yml' | flexstart.gcp._shared_tasks }}"
      vars:
        _report_artifact: flexstart_drift
        _report_may_fail: true
