---
minor_changes:
  - gke, gke_cluster - a new role and module that create, adopt, edit and remove GKE clusters. The variable
    C(gke_clusters) is now read, so rename one of your own that has this name.
  - gke_tpu - a new pool in one of C(gke_clusters) gets that cluster's C(node_service_account), and check mode, status and
    teardown work before that cluster exists. The module gke_tpu_nodepool has C(managed_clusters) for this.
  - gke_tpu_nodepool - C(node_service_account) takes the short name of one of the project's accounts.
