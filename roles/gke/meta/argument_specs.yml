---
# No option has a `default` here: with one, ansible-core 2.16 refuses the null of a blank survey answer.
argument_specs:
  main:
    short_description: Manage GKE Standard clusters for flex-start TPUs
    description:
      - Runs once, on the control node, and sets C(gke_result) to a result like that of M(flexstart.gcp.gke_cluster).
        It is skipped if the list is empty.
      - The list is additive. Leaving a cluster out never removes it; its C(state) set to V(absent) does.
      - A new cluster gets a version that has what its pools in C(gke_tpu_pools) need, and its system pool goes in the
        zone of the first of them.
      - With C(tasks_from) set to V(validate.yml), the role only checks its variables. It reads the project only for a
        network, a service account or a pool's cluster that the inventory does not describe.
    options:
      gke_clusters:
        description: The clusters, each with the options of M(flexstart.gcp.gke_cluster).
        type: list
        elements: dict
      gke_disrupt:
        description:
          - Whether an edit may disturb work. One of V(never), the default, V(if_idle) and V(always).
            A C(disrupt) in a cluster beats it.
        type: str
      gke_timeout:
        description: How long all clusters together may take. Defaults to V(1h).
        type: raw
      gcp_project:
        description: The project. Defaults to E(GCP_PROJECT), then to the project of the credentials.
        type: str
      gcp_auth:
        description: The modules' credential options, such as C(service_account_file).
        type: dict
      gcp_python:
        description: The control node's Python that has Google's libraries. Defaults to the one that runs Ansible.
        type: str
