---
minor_changes:
  - gke_tpu_nodepool - add C(secure_boot), C(private_nodes), C(workload_metadata), C(gvnic), C(image_streaming),
    C(boot_disk_kms_key), C(max_pods_per_node), C(accelerator_network_profile) and C(sysctls), and C(api_fields) for any
    other field of a pool, also one of GKE's beta API.
  - gke_tpu_nodepool, gke_tpu - add C(defer) and C(gke_tpu_defer), which make the allowed changes and report the others as
    pending.
  - gke_tpu_nodepool - add C(only_if_idle) for C(state=absent). Without it, removing a pool that has nodes gives a warning.
  - gke_tpu_nodepool - the word C(none) cancels a default.
  - gke_tpu_nodepool - the zone, machine type and reservation of a new pool are looked up before the first write.
  - gke_tpu_nodepool - taints and disk sizes can be written as for gcloud, and other tools' option names get a hint.
  - gke_tpu_nodepool - warn of unmarked slices that an item does not cover, of default labels that a pool drops, and of a
    run duration that a reserved pool inherits.
bugfixes:
  - gke_tpu_nodepool - a pool is deleted for a replacement only after GKE has made a trial pool from its new settings.
    Slices are replaced a few at a time, and the first failure stops the rest. A replacement takes longer for it, and
    C(wait=false) waits for all but the trial pool's removal.
  - gke_tpu_nodepool - a replacement inherits every field that GKE does not derive, also after a failure, a kill or a timeout.
    That includes fields that only GKE's beta API has.
  - gke_tpu_nodepool - a pool that makes way for slices, or the other way round, goes only once its successors work.
  - gke_tpu_nodepool - a replacement no longer asks for the networks that GKE made for an accelerator network profile.
  - gke_tpu_nodepool - an item no longer takes over a slice of a group that the task does not list. A former slice that is
    listed on its own gets a node label, and no longer goes with its group.
  - gke_tpu_nodepool - a pool that another tool named C(NAME) gets no twin C(NAME-0), nor the other way round.
  - gke_tpu_nodepool - gcloud's scope aliases, such as C(storage-full), give the real scopes. A pool that was made with one
    has a scope that does not exist. Unless it also has C(cloud-platform), it now shows as needing replacement.
  - gke_tpu_nodepool - a pool in a block or sub-block of the wanted reservation is no longer replaced.
  - gke_tpu_nodepool - C(max_run_duration) is not set on a new pool with C(queued_provisioning), as GKE's autoscaler refuses that.
  - gke_tpu_nodepool - C(consolidation_delay) must be from 1 minute to 24 hours.
  - gcsfuse_mount - a token in the line or the mount that a task finds is not shown.
  - request - a policy that was made for a request goes when the last pool that uses it is released.
  - status, drift - a pool whose named workload policy is missing is C(broken), as C(site.yml) would fail on it.
