---
- name: Compare the clusters with the inventory
  flexstart.gcp._gke_inventory:
    step: status
    clusters: "{{ _gke_clusters }}"
  module_defaults:
    flexstart.gcp._gke_inventory: "{{ _gke_options }}"
  check_mode: true
  register: _gke_results
  when: _gke_clusters | length > 0
  vars:
    ansible_become: false
    ansible_python_interpreter: "{{ _gke_python }}"
  tags: [gke]
