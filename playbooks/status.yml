---
# One table of pools, slices, partitions, flex-start requests and mounts. Writes nothing. See docs/operations.md.
- name: Show the status
  hosts: "{{ groups | select('in', ['gcsfuse', 'ray_tpu', 'slurm_controller']) | list + ['localhost'] }}"
  gather_facts: false
  strategy: linear
  ignore_unreachable: true
  tasks:
    - name: Read everything
      ansible.builtin.import_tasks: "{{ 'status.yml' | flexstart.gcp._shared_tasks }}"
      vars:
        _report_artifact: flexstart_status
        _report_may_fail: false
