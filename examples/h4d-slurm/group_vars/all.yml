---
gcp_project: acme-ml

slurm_flex_partitions:
  - name: h4d
    machine_type: h4d-highmem-192-lssd
    max_nodes: 22
    max_topology_distance: SUBBLOCK
    max_time: 2d
    default_time: 4h
    image: projects/acme-ml/global/images/family/slurm-node
    subnetwork: hpc
    zones:
      - zone: us-central1-a
        # The subnetwork of the zone's Falcon RDMA network. Write [] to run without RDMA.
        additional_networks: [rdma]
    local_ssd: true
    # The users' homes, from the cluster's NFS server:
    # file_systems: [{src: "10.0.0.2:/home", path: /home, fstype: nfs}]
    mounts: "{{ gcsfuse_mounts }}"

# A profile caches metadata for ever, so each mount has a bucket or prefix of its own.
gcsfuse_mount_defaults:
  options: {file_mode: "666", dir_mode: "777"}
gcsfuse_mounts:
  - {bucket: gs://acme-ml/shared, path: /gcs, options: {implicit_dirs: true, metadata_cache_ttl_secs: 60}}
  - {bucket: gs://acme-ml/checkpoints, path: /gcs-checkpoints, profile: aiml-checkpointing}
  - {bucket: gs://acme-ml/training-data, path: /gcs-training-data, profile: aiml-training, read_only: true}
  - {bucket: gs://acme-ml/models, path: /gcs-model-serving, profile: aiml-serving, read_only: true}
