---
minor_changes:
  - Calls to Google Cloud honour E(GOOGLE_CLOUD_QUOTA_PROJECT).
  - A variable whose name is close to one of the collection's gets a warning that names the real one.
  - gke_tpu, tpu_workload - C(kueue_version) raises the number of slices that a queue takes, to 10 or 18.
  - gcsfuse_mount - C(remove_mount_point=false) keeps the folder of a mount that is removed.
  - gcsfuse_mount - warns when a default opens a private mount to all users, or makes a read-only one writable.
security_fixes:
  - gcsfuse_mount - a mount stays read-only if the C(fuse-options) of its C(config_file) say so. One that an earlier
    release made writable is remounted.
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
  - gcsfuse_mount - options that gcsfuse's mount helper takes, such as C(default_permissions), C(suid) and C(max_read), are
    no longer refused.
  - gcsfuse_mount - a line with C(noauto) gets no C(nofail), so that C(mount PATH) works. With C(user) and C(state=present)
    it gets C(allow_other) by default only if C(/etc/fuse.conf) lets users mount with it.
  - gcsfuse_mount - a bucket that mounts but cannot be listed fails, and its line is undone.
  - gcsfuse_mount - the trial mount of a run that was killed is removed by the next run.
  - gcsfuse_mount - more folders of the system, such as C(/etc/ssh), are refused as a mount point, and check mode warns of
    a required unit that is missing.
  - teardown - mount points stay, as the manual says.
