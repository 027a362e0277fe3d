---
minor_changes:
  - Calls to Google Cloud honour E(GOOGLE_CLOUD_QUOTA_PROJECT).
  - A variable whose name is close to one of the collection's gets a warning that names the real one.
  - gke_tpu, tpu_workload - C(kueue_version) raises the number of slices that a queue takes, to 10 or 18.
security_fixes:
  - A key or token is no longer echoed when it is put in the wrong option or variable of a module, role, filter or the
    inventory plugin.
bugfixes:
  - A reply that arrives very slowly no longer outlasts C(timeout).
  - A VM's own account works with google-auth 2.44 to 2.49 where the metadata server uses mutual TLS.
  - drift, status, teardown - a list that is set where the playbooks do not read it, such as C(gke_tpu_pools) in a team's
    C(group_vars), no longer passes unchecked. C(site.yml) fails for misplaced pools.
  - request - a variable such as C(request_cluster), which was ignored, is refused.
  - gke_tpu - more slices than the workload's queue takes are refused before any pool is made.
  - gke_tpu - manifests quote words such as C(1e-4) and C(y), which kubectl read as a number and a boolean.
