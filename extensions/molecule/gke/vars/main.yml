---
gke_clusters: ["{{ {'name': 'walk', 'location': 'us-central1'} | combine(change | default({})) }}"]
gke_tpu_cluster: walk
gke_tpu_location: us-central1
gke_tpu_pools: [{name: ironwood, tpu_type: tpu7x-16, zone: us-central1-c}]
clusters_url: >-
  {{ lookup('ansible.builtin.env', 'CLOUDSDK_API_ENDPOINT_OVERRIDES_CONTAINER') ~ 'v1/projects/sandbox-project'
     ~ '/locations/us-central1/clusters' }}
cluster: "{{ listed.json.clusters | selectattr('name', 'eq', 'walk') | first | default(none) }}"
