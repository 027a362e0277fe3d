---
major_changes:
  - The role C(foundation), with the modules C(compute_network), C(iam_service_account) and C(storage_bucket), enables APIs
    and makes networks, service accounts and buckets. With C(gke_clusters), one inventory takes an empty project to TPU pools.
minor_changes:
  - slurm_flex - C(additional_networks) takes the name of a foundation network with C(rdma_for), and C(node_service_account)
    the short name of a foundation account.
  - teardown - C(teardown_foundation) also removes the clusters, networks, accounts and empty buckets that the collection made.
