---
minor_changes:
  - slurm_flex, compute_flex_template - C(file_systems), C(local_ssd), C(health_check), C(metadata), C(secure_boot) and
    C(api_fields) are new. A node whose boot fails reports the step and its last lines.
  - slurm_flex - C(default_time) sets the limit of a job that gives none. A warning asks for it, and others name nodes
    without RDMA, a mount that only root can write to, and an unlimited cache on the boot disk.
  - slurm_flex - nodes join clusters that use C(auth/slurm). C(slurm_flex_auth_secret) names either kind of key, as
    C(slurm_flex_munge_secret) now does too.
  - slurm_flex - A4 and A3 Ultra GPUs have the types C(b200) and C(h200), and jobs get only NVIDIA's variables. An
    installed partition changes, with a restart of slurmctld, on the first run that finds no job on its nodes.
  - slurm_flex - the controller and the nodes use a newer Python where C(python3) is too old.
  - slurm_flex - a first installation is refused on a Cluster Toolkit controller, in a topology without the new nodes, and
    under a limit that they cannot be shielded from. A site that has flex-start partitions gets a warning.
  - teardown - C(teardown_lost_controller) removes the groups, templates and policies of a controller that is gone.
  - image - the playbook also installs mdadm and the NFS client, and can store the key of C(auth/slurm).
bugfixes:
  - slurm_flex - C(DEFAULT) lines and the cluster's memory defaults no longer reach flex-start nodes and partitions.
    Installed partitions keep the access rules that they have inherited.
  - slurm_flex - a second controller with the same cluster id no longer deletes the first one's templates and policies.
  - slurm_flex - a full disk during a change leaves the records and Slurm's files as they were.
  - slurm_flex - another host in the play no longer passes for a backup controller.
  - slurm_flex, compute_flex_template - A4X machines, which got the wrong cards and no topology, are refused.
  - drift - a Slurm change that jobs or C(slurm_flex_allow_restart) forbid is C(drift), not C(unknown), and its row names
    the settings.
