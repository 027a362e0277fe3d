---
- name: Create the folder for the manifests  # noqa: risky-file-permissions (an existing folder keeps its mode)
  ansible.builtin.file:
    path: "{{ _gke_tpu_manifest_dir }}"
    state: directory

- name: Write a manifest for each group of slices
  ansible.builtin.template:
    src: manifest.yaml.j2
    dest: "{{ _gke_tpu_manifest_dir }}/{{ _gke_tpu_manifest.key }}.yaml"
    mode: "0644"
  # Ansible works out the loop of a skipped task too, which takes a second for 64 pools.
  loop: >-
    {{ (gke_tpu_result.pools if gke_tpu_manifest_dir else [])
       | flexstart.gcp._tpu_workloads(gke_tpu_workload) | dict2items }}
  loop_control:
    loop_var: _gke_tpu_manifest
    label: "{{ _gke_tpu_manifest.key }}"
  no_log: "{{ gke_tpu_workload | flexstart.gcp._holds_secret }}"  # A command may hold a token.
