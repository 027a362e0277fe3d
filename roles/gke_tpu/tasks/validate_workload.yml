---
- name: Check gke_tpu_workload
  ansible.builtin.set_fact:
    # The filter fails on a wrong setting, even with no pools.
    _gke_tpu_no_workloads: "{{ [] | flexstart.gcp._tpu_workloads(gke_tpu_workload) }}"
  when: gke_tpu_workload | default({}, true) | length > 0
