---
# Host by host, without the checks across a slice: one silent host must not hide the others.
- name: Read Ray
  tags: [ray_tpu]
  block:
    - name: Find each host's place in its slice
      flexstart.gcp.tpu_facts: {timeout: 5s}
      become: false

    - name: Compare Ray with the inventory
      ansible.builtin.import_tasks: plan.yml
      vars: {_ray_tpu_status_disrupt: always}  # The plan then names the drift instead of stopping at it.

    - name: Keep the result
      ansible.builtin.set_fact:
        _ray_tpu_results: "{{ _ray_tpu_found }}"
