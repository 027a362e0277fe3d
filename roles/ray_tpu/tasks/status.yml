---
- name: Read Ray
  tags: [ray_tpu]
  block:
    # Allowed to restart, the plan names the drift instead of stopping at it.
    - name: Compare Ray with the inventory
      ansible.builtin.import_tasks: plan.yml
      vars:
        _ray_tpu_overrides: {disrupt: always}

    - name: Keep the result
      ansible.builtin.set_fact:
        _ray_tpu_results: ["{{ _ray_tpu_found }}"]
