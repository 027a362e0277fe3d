---
- name: Manage the GKE clusters
  flexstart.gcp._gke_inventory:
    step: apply
    clusters: "{{ _gke_clusters }}"
  module_defaults:
    flexstart.gcp._gke_inventory: "{{ _gke_options }}"
  delegate_to: localhost
  run_once: true  # noqa: run-once[task]
  register: gke_result
  when: _gke_clusters | length > 0
  vars:
    ansible_become: false
    ansible_python_interpreter: "{{ _gke_python }}"
  tags: [gke]
