---
- name: Read the cluster from the API, without the collection
  ansible.builtin.uri:
    url: "{{ clusters_url }}"
    use_proxy: false
    headers:
      Authorization: Bearer {{ lookup('ansible.builtin.env', 'GCP_ACCESS_TOKEN') }}
  register: listed
