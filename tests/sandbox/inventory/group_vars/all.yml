---
# `sandbox run` supplies the token and the API endpoints through the environment.
gcp_project: sandbox-project

gke_tpu_cluster: sandbox
gke_tpu_location: us-central1
gke_tpu_pools:
  - {name: trillium, tpu_type: v6e-4x4, zone: us-central1-b}
  - {name: ironwood, tpu_type: tpu7x-2x2x2, zone: us-central1-c}

slurm_flex_pip_args: --no-index --find-links /srv/wheels
# Far shorter than a real cluster wants, so that nobody waits for the sandbox.
slurm_flex_interval: 2s
slurm_flex_partition_defaults:
  slurm_options: {SuspendTime: 2, SuspendTimeout: 5}
slurm_flex_partitions:
  - name: a4
    machine_type: a4-highgpu-8g
    zones: [us-central1-b]
    max_nodes: 4
    max_topology_distance: BLOCK
    image: projects/sandbox-project/global/images/family/slurm-node
    subnetwork: default
    additional_networks: []
    default_time: 1h
    local_ssd: true
    mounts: "{{ sandbox_mounts }}"

gcsfuse_install: false

sandbox_mounts:
  - bucket: sandbox-data
    path: /gcs
    options: "{{ sandbox_mount_options }}"
  - bucket: sandbox-checkpoints
    path: /gcs-checkpoints
    profile: aiml-checkpointing
    cache_dir: /mnt/localssd
    options: "{{ sandbox_mount_options }}"
  - bucket: sandbox-training-data
    path: /gcs-training-data
    profile: aiml-training
    read_only: true
    options: "{{ sandbox_mount_options }}"
  - bucket: sandbox-models
    path: /gcs-model-serving
    profile: aiml-serving
    cache_dir: /mnt/localssd
    read_only: true
    options: "{{ sandbox_mount_options }}"

sandbox_mount_options: "{{ sandbox_storage_options | combine({'file_mode': '666', 'dir_mode': '777'}) }}"

# These point gcsfuse at the sandbox's storage. With `machine_type`, it asks no metadata server.
sandbox_storage_options:
  custom_endpoint: http://192.0.2.1:9023/storage/v1/
  anonymous_access: true
  enable_hns: false
  machine_type: none

sandbox_command: "{{ lookup('ansible.builtin.env', 'FLEXSTART_SANDBOX_COMMAND') }}"
