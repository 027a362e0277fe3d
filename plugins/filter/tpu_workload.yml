---
DOCUMENTATION:
  name: tpu_workload
  short_description: Make the Kubernetes objects that run a command on TPU pools
  version_added: 0.1.0
  author: The flexstart.gcp maintainers (!UNKNOWN)
  description:
    - One pool gives an indexed Job with its headless Service. Several give a JobSet with a job for each slice.
    - A pool with queued provisioning also gets the Kueue objects that make it scale up, unless O(queue) is set.
    - A queued pool's C(max_run_duration) goes into the job's annotation. GKE does not store it, so pass the pool that
      M(flexstart.gcp.gke_tpu_nodepool) returned.
    - Flex-start slices arrive, and are billed, one by one. One queued request cannot span several pools.
    - Refuses what could never start, such as several queued pools, slices of different shapes, more slices
      than a O(queue) takes, or a pool in C(ERROR).
  positional: name, image, command, namespace, queue
  options:
    _input:
      description:
        - Pools as M(flexstart.gcp.gke_tpu_nodepool) or M(flexstart.gcp.gke_tpu_nodepool_info) return them. Takes one
          pool, a list or the whole result. Absent pools are skipped.
      type: raw
      required: true
    name:
      description: The name of the Job or JobSet. Defaults to that of the pool, or of the group of slices.
      type: str
    image:
      description: The container image. Left out, the workload installs JAX in C(python:3.12) and counts the devices.
      type: str
    command:
      description: A shell command, or a list of arguments. Defaults to the image's own.
      type: raw
    namespace:
      description: The Kubernetes namespace.
      type: str
      default: default
    queue:
      description: An existing Kueue LocalQueue to submit to. For a queued pool it must make ProvisioningRequests.
      type: str
    kueue_version:
      description:
        - The cluster's Kueue release, in quotes. A O(queue) takes 8 slices in one workload, 10 from V(0.18) and 18 from
          V(0.19). Left out, the limit is 8.
      type: str
      version_added: 0.2.0

EXAMPLES: |
  - name: Write a training job for the pools of an earlier task
    ansible.builtin.copy:
      dest: ~/train.json
      mode: "0644"
      content: "{{ {'apiVersion': 'v1', 'kind': 'List', 'items': objects} | to_nice_json }}"
    vars:
      slices: "{{ tpu.pools | selectattr('group', 'eq', 'ironwood') | list }}"
      objects: "{{ slices | flexstart.gcp.tpu_workload('train', 'registry.example/train:1', 'python train.py') }}"

RETURN:
  _value:
    description: Kubernetes objects, in the order in which to apply them.
    type: list
    elements: dict
