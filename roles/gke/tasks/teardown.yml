---
- name: Remove the clusters that we made and nobody uses
  flexstart.gcp._gke_inventory:
    step: teardown
    clusters: "{{ _gke_clusters }}"
    may_remove: "{{ _flexstart_teardown.foundation | default(false) }}"
  module_defaults:
    flexstart.gcp._gke_inventory: "{{ _gke_options }}"
  check_mode: "{{ _flexstart_teardown.check_mode }}"
  register: _gke_results
  when: _gke_clusters | length > 0
  vars:
    ansible_become: false
    ansible_python_interpreter: "{{ _gke_python }}"
  tags: [gke]
