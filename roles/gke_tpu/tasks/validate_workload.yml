---
- name: Check the variables and gke_tpu_workload
  flexstart.gcp._check_variables:
    scope: host
    workload:
      settings: "{{ gke_tpu_workload }}"
      pools: "{{ _gke_tpu_pools }}"
      defaults: "{{ gke_tpu_pool_defaults }}"
      is_written: "{{ gke_tpu_manifest_dir | default('', true) | length > 0 }}"
