---
- name: Check the variables
  flexstart.gcp._check_variables: {scope: request}
  tags: [gke_tpu]

- name: Request or release the slices
  ansible.builtin.import_tasks: inventory.yml
  vars:
    _gke_tpu_step: request
    _gke_tpu_answers:
      name: "{{ request_name | default(none) }}"
      state: "{{ request_state | default(none) }}"
      tpu_type: "{{ request_tpu_type | default(none) }}"
      zone: "{{ request_zone | default(none) }}"
      slices: "{{ request_slices | default(none) }}"
      capacity: "{{ request_capacity | default(none) }}"
      reservation: "{{ request_reservation | default(none) }}"
      queued_provisioning: "{{ request_queued_provisioning | default(none) }}"
      max_run_duration: "{{ request_max_run_duration | default(none) }}"
      disrupt: "{{ request_disrupt | default(none) }}"

- name: Tell of the pools
  tags: [gke_tpu]
  vars:
    _gke_tpu_present: "{{ _gke_tpu_results.pools | selectattr('state', 'eq', 'present') | list }}"
  block:
    - name: Hand the pools to AWX
      ansible.builtin.set_stats:
        data:
          flexstart_request: {format: 1, pools: "{{ _gke_tpu_results.pools }}"}
        aggregate: false

    # A misspelt name must not pass for a release, while the real slices are still billed.
    - name: Say that there was nothing to release
      ansible.builtin.debug:
        msg: >-
          Nothing was left to release under the name {{ request_name | trim }}.
          The cluster's requests are: {{ _gke_tpu_results.requests | join(', ') or 'none' }}.
      when: _gke_tpu_results is not changed and _gke_tpu_present == []

    - name: Show what a pod needs for each pool
      ansible.builtin.debug:
        msg:
          node_selector: "{{ _gke_tpu_pool.node_selector }}"
          tolerations: "{{ _gke_tpu_pool.tolerations }}"
          chips_per_pod: "{{ _gke_tpu_pool.chips_per_pod }}"
          pods: "{{ _gke_tpu_pool.hosts }}"
          job_annotations: "{{ _gke_tpu_pool | flexstart.gcp._job_annotations }}"
      loop: "{{ _gke_tpu_present }}"
      loop_control: {loop_var: _gke_tpu_pool, label: "{{ _gke_tpu_pool.name }}"}
