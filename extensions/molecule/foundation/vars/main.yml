---
gcp_project: sandbox-project  # So that it cannot run in a real one.
foundation_networks:
  - {name: ml, region: us-central1, cidr: 10.0.0.0/18, state: "{{ wanted_state | default('present') }}"}
foundation_service_accounts:
  - {name: ml-nodes, purpose: gke_nodes, state: "{{ wanted_state | default('present') }}"}
foundation_buckets:
  - {name: acme-data, location: us, readers: [ml-nodes], state: "{{ wanted_state | default('present') }}"}
