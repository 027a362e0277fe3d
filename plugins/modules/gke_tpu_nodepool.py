#!/usr/bin/python
# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gke_tpu_nodepool
short_description: Manage TPU node pools of a GKE Standard cluster
version_added: 0.1.0
description:
  - Creates, edits, replaces and removes TPU pools on flex-start, spot, on-demand or reserved capacity, with the
    workload policy that a multi-host 7x pool needs.
  - An option that is left out keeps its value on an existing pool, and a replacement carries it over, as it does the
    fields that have no option. A new slice takes them from the slices that exist. The defaults named below are those
    of a first pool.
  - A pool is deleted for a replacement only after GKE has made a trial pool, without nodes, from its new settings.
    Slices are replaced a few at a time, and the first failure stops the rest.
  - A pool in C(ERROR) or C(RUNNING_WITH_ERROR) fails the task, after the other pools are done.
extends_documentation_fragment:
  - flexstart.gcp.cloud
  - flexstart.gcp.attributes
attributes:
  action:
    description: An action plugin prints progress during long waits, when the task runs on the control node.
    support: full
  async:
    description: Works with the C(async) keyword, which prints no progress.
    support: full
options:
  name:
    description: The pool's name, or the stem of its slices' names. Required, here or in each item of O(pools).
    type: str
  cluster:
    description: The cluster's name. Required, here or in each item of O(pools).
    type: str
  location:
    description: The cluster's region or zone. Required, here or in each item of O(pools).
    type: str
  zone:
    description: The TPUs' zone. Defaults to O(location) if that is a zone. A change replaces the pool.
    type: str
  tpu_type:
    description:
      - A generation and a size or topology, such as V(v6e-16), V(v5e-8), V(tpu7x-16) or V(tpu7x-2x2x2).
      - A size with several shapes means the most cube-like one, and V(v6e-8) or V(v5e-8) one C(-8t) host.
        An existing pool with any shape of that size is accepted. Another shape replaces the pool.
    type: str
  machine_type:
    description:
      - Such as V(ct6e-standard-4t). With O(topology) it stands for O(tpu_type), and works, with a warning, for
        hardware that this collection does not know.
    type: str
  topology:
    description: Such as V(4x4) or V(2x2x2).
    type: str
  slices:
    description:
      - Manage the pools C(NAME-0) to C(NAME-(N-1)), at most 1000. Left out, there is one pool C(NAME).
      - Pools that this module creates get the resource label C(flexstart-group=NAME). Marked pools beyond the
        wanted ones are removed, if O(disrupt) allows.
      - Flex-start slices arrive, and are billed, one by one.
    type: int
  capacity:
    description:
      - One of V(flex_start), V(spot), V(on_demand) and V(reservation). A change replaces the pool.
      - Defaults to V(reservation) if O(reservation) is given, else to V(flex_start).
    type: str
  reservation:
    description:
      - C(NAME), or C(projects/OWNER/reservations/NAME) if it is shared. C(/reservationBlocks/BLOCK) and
        C(/reservationSubBlocks/SUBBLOCK) may follow. A pool in one of its blocks is accepted. A change replaces
        the pool.
      - V(none) means no reservation, and so the default O(capacity).
    type: str
  queued_provisioning:
    description:
      - Get nodes only through a ProvisioningRequest, as Kueue makes. For multi-host flex-start pools.
        Off by default. A change replaces the pool.
    type: bool
  max_run_duration:
    description:
      - How long a node lives, from V(10m) to V(7d), the default of flex-start, or V(none). A change replaces the pool.
      - With O(queued_provisioning) it is not set on the pool. It is returned, and goes in the job's annotation.
    type: raw
  consolidation_delay:
    description: How long an unused node is kept, from V(1m) to V(24h), or V(none).
    type: raw
  node_count:
    description:
      - A fixed size for each zone. A multi-host pool has 0 nodes or all its hosts. Not for flex-start.
      - Other capacities default to one slice's hosts, which are billed from the start. To scale up from zero
        instead, set O(min_nodes=0).
    type: int
  min_nodes:
    description: The autoscaler's lower bound for each zone. Defaults to 0, the only value that flex-start allows.
    type: int
  max_nodes:
    description:
      - The autoscaler's upper bound for each zone. Defaults to one slice's hosts, the only value that a multi-host
        pool allows.
    type: int
  workload_policy:
    description:
      - An existing policy that holds the topology of a multi-host 7x pool. A change replaces the pool.
      - Left out, a new pool uses C(flexstart-TOPOLOGY), which is created if need be and outlives its pools.
    type: str
  labels:
    description: Your whole set of Kubernetes node labels. Existing C(cloud.google.com/) labels are kept.
    type: dict
  resource_labels:
    description:
      - Your whole set of Google Cloud labels. GKE's own labels and C(flexstart-group) are kept.
      - GKE may re-create nodes to apply them, so a change on a pool that has nodes needs O(disrupt=always).
    type: dict
  taints:
    description:
      - Your whole set of taints, each with C(key), C(effect) and an optional C(value). GKE's own taints are kept.
      - The effect is C(NoSchedule), C(PreferNoSchedule) or C(NoExecute), or spelled like C(NO_SCHEDULE).
      - gcloud's form, V(KEY=VALUE:EFFECT), works too.
    type: list
    elements: dict
  network_tags:
    description: The whole set of network tags.
    type: list
    elements: str
  node_service_account:
    description:
      - The nodes' service account, by its address or its short name. A change replaces the pool.
      - Defaults to that of its cluster in O(managed_clusters), or else to Compute Engine's.
    type: str
  oauth_scopes:
    description:
      - The nodes' scopes, as URLs, their last parts, or gcloud's aliases such as V(gke-default) and V(storage-full).
        Defaults to V(cloud-platform). A change replaces the pool.
    type: list
    elements: str
  disk_type:
    description: The boot disk's type; V(hyperdisk-balanced) on v6e and 7x. A change replaces the nodes.
    type: str
  disk_size_gb:
    description: The boot disk's size, such as V(200) or V(200GB). A change replaces the nodes.
    type: int
  additional_networks:
    description: More network interfaces, each with C(network) and C(subnetwork). A change replaces the pool.
    type: list
    elements: dict
  version:
    description:
      - The nodes' GKE version as a quoted string. V("1.35") accepts any patch of it. Defaults to the cluster's.
        A change replaces the nodes.
    type: raw
  auto_repair:
    description: Whether GKE repairs nodes. On by default, except for flex-start, which does not allow it.
    type: bool
  auto_upgrade:
    description: Whether GKE upgrades nodes. On by default.
    type: bool
  secure_boot:
    description: Whether the nodes use Secure Boot. A change replaces the pool.
    type: bool
  private_nodes:
    description: Whether nodes have internal addresses only. Defaults to the cluster's. A change replaces the nodes.
    type: bool
  workload_metadata:
    description:
      - V(GKE_METADATA) gives pods their own identity, and needs Workload Identity on the cluster. V(GCE_METADATA) shows
        them the node's metadata server. Any case will do. A change replaces the nodes.
    type: str
  gvnic:
    description: Whether the nodes use Google's virtual network card. A change replaces the nodes.
    type: bool
  image_streaming:
    description: Whether containers start while their image is still being read. A change replaces the nodes.
    type: bool
  boot_disk_kms_key:
    description:
      - The key of the boot disks, as C(projects/PROJECT/locations/REGION/keyRings/RING/cryptoKeys/KEY), or V(none).
        A change replaces the pool.
    type: str
  max_pods_per_node:
    description: From 8 to 256. Defaults to the cluster's. A change replaces the pool.
    type: int
  accelerator_network_profile:
    description:
      - V(auto) has GKE make the pool's further networks, in place of O(additional_networks). V(none) turns that off.
        A change replaces the pool.
    type: str
  sysctls:
    description: Your whole set of kernel parameters, out of those that GKE allows. A change replaces the nodes.
    type: dict
  api_fields:
    description:
      - Any other fields of GKE's C(NodePool) object, in the API's spelling. They are checked against its discovery
        document. Only the keys that you give are compared, and a null removes a field.
      - A field that only GKE's beta API has, such as C(config.hostMaintenancePolicy), is read and written through that.
      - A field that GKE can update is changed in place. That replaces the nodes, except under C(autoscaling),
        C(maintenancePolicy), C(nodeDrainConfig) and C(upgradeSettings). A change to any other field replaces the pool.
    type: dict
  only_if_idle:
    description: With O(state=absent), refuse to remove a pool that is not idle. Otherwise it goes, with a warning.
    type: bool
    default: false
  defer:
    description:
      - Make the changes that O(disrupt) and O(only_if_idle) allow, and return the others in RV(pools[].pending), with
        a warning. Otherwise one forbidden change fails the task.
    type: bool
    default: false
  state:
    description: V(absent) removes the named pools and all that are marked with O(name). See O(only_if_idle).
    type: str
    choices: [present, absent]
    default: present
  disrupt:
    description:
      - Whether the pool or its nodes may be replaced, a surplus slice removed, or a broken pool made again.
      - A pool is idle when it has no nodes, waits for none, and no operation runs on it.
      - On a pool that has nodes, a lower O(node_count) or a new C(NoExecute) taint needs V(always).
      - A forbidden change fails the task before any write, unless O(defer) is set.
    type: str
    choices: [never, if_idle, always]
    default: never
  pools:
    description:
      - Many pools in one task, at most 1000 items and 2000 pools. Items take the options above, and options beside
        the list are their defaults. Credentials, O(project), O(timeout), O(wait) and O(validate_only) are for the
        whole task.
      - In an item, the word V(none) cancels a default.
      - All items are validated before any is changed. Their operations run side by side, but for replacements.
    type: list
    elements: dict
  wait:
    description:
      - With V(false), the task returns once each pool's last operation has started. Earlier ones are still waited
        for. The last one of a replacement is the removal of its trial pool.
    type: bool
    default: true
  validate_only:
    description:
      - Only check the input. RV(pools) is then empty.
      - It needs no credentials or API call, except for an item that could not create a pool, such as one without
        O(zone). The cluster is then read, and the item is refused unless it fits an existing pool. If the cluster
        cannot be read, there is a warning.
    type: bool
    default: false
  managed_clusters:
    description:
      - The items that an earlier task gave to M(flexstart.gcp.gke_cluster). It applies to the whole task.
      - A new pool in one of these clusters gets its C(node_service_account), unless the pool names its own.
      - In check mode, such a cluster need not exist yet.
    type: list
    elements: dict
    version_added: 0.2.0
seealso:
  - module: flexstart.gcp.gke_tpu_nodepool_info
  - plugin: flexstart.gcp.tpu_workload
    plugin_type: filter
"""

EXAMPLES = r"""
- name: A flex-start v6e slice that scales up from zero
  flexstart.gcp.gke_tpu_nodepool:
    name: trillium
    cluster: research
    location: us-east5
    zone: us-east5-b
    tpu_type: v6e-16
    max_run_duration: 3d

- name: Several pools at once, replaced while idle if their settings require it
  flexstart.gcp.gke_tpu_nodepool:
    cluster: research
    location: us-central1
    zone: us-central1-c
    disrupt: if_idle
    pools:
      - {name: ironwood, tpu_type: tpu7x-2x2x2, slices: 2, labels: {team: vision}}
      - {name: reserved, tpu_type: tpu7x-128, reservation: projects/acme-shared/reservations/q3}
      - {name: last-year, state: absent}
  register: tpu

- name: A hardened pool, whose changes wait for as long as it is busy
  flexstart.gcp.gke_tpu_nodepool:
    name: hardened
    cluster: research
    location: us-central1
    zone: us-central1-c
    tpu_type: tpu7x-16
    secure_boot: true
    private_nodes: true
    workload_metadata: GKE_METADATA
    sysctls: {net.core.somaxconn: 4096}
    api_fields:
      config:
        kubeletConfig: {podPidsLimit: 4096}
    disrupt: if_idle
    defer: true
"""

RETURN = r"""
pools:
  description:
    - One entry a pool or slice, in both forms, with the surplus slices that were removed.
    - Each also has the pool's settings under their option names, from C(zone) to C(api_fields), with durations
      in seconds. In check mode, those that GKE chooses for a new pool are null.
  returned: unless the input is refused
  type: list
  elements: dict
  contains:
    name: {description: The pool's name., type: str}
    cluster: {description: Its cluster., type: str}
    location: {description: The cluster's location., type: str}
    group: {description: The O(name) that it was created under. Null if another tool made it., type: str}
    slice_of: {description: The O(name) of its item if that has O(slices). Otherwise null., type: str}
    state: {description: V(present) or V(absent)., type: str}
    status: {description: GKE's word for its state. Null if it does not exist., type: str, sample: RUNNING}
    conditions: {description: GKE's messages about it. They can outlast the fault., type: list, elements: str}
    generation: {description: The TPU generation., type: str, sample: v6e}
    tpu_type: {description: The slice's type name., type: str, sample: v6e-16}
    machine_type: {description: Its machine type., type: str, sample: ct6e-standard-4t}
    topology: {description: Its topology., type: str, sample: 4x4}
    chips: {description: Chips in the slice., type: int}
    chips_per_host: {description: Chips on each host., type: int}
    hosts: {description: Hosts in the slice., type: int}
    chips_per_pod: {description: How many C(google.com/tpu) each pod must request., type: int}
    node_selector: {description: The C(nodeSelector) of a pod for this pool., type: dict}
    tolerations: {description: The C(tolerations) of a pod for this pool., type: list, elements: dict}
    changed: {description: Whether this pool changed., type: bool}
    actions:
      description:
        - What was done. Any V(create_policy), then one of V(create), V(update), V(replace) and V(delete).
        - V(remove_trial) if all that was left of an earlier replacement was its trial pool.
      type: list
      elements: str
    pending: {description: The changes that O(defer) put off. Each says why., type: list, elements: str}
    previous: {description: The settings before this task changed or removed it. Otherwise null., type: dict}
    operation: {description: The operation that O(wait=false) left running. Otherwise null., type: str}
    error: {description: Why this pool failed., type: str, returned: when it failed}
"""

from functools import partial

from ..module_utils._core.converge import converge
from ..module_utils._gke.pools.ensure import Pools, validate_pools
from ..module_utils._gke.pools.managed import attach, connect, parse_managed
from ..module_utils._gke.pools.options import OPTIONS, REQUIRED
from ..module_utils._gke.pools.wanted import check_together, parse_pool_item
from ..module_utils._module import CLOUD_OPTIONS, Module, Options

TASK_OPTIONS: Options = {
    **CLOUD_OPTIONS,
    "wait": {"type": "bool", "default": True},
    "validate_only": {"type": "bool", "default": False},
    "managed_clusters": {"type": "list", "elements": "dict"},
}


def main() -> None:
    with Module(OPTIONS, list_option="pools", required=REQUIRED, task_options=TASK_OPTIONS) as module:
        wanted = module.parse_items(partial(parse_pool_item, convert=module.convert))
        check_together(wanted)
        managed = parse_managed(module.params, is_foreseen=module.check_mode or module.params["validate_only"])
        wanted = [attach(pool, managed) for pool in wanted]
        if module.params["validate_only"]:
            module.warn(validate_pools(module.params, wanted))
        if module.params["validate_only"] or not wanted:
            module.report([])
        module.report(converge(Pools(connect(module.params), module.params["wait"]), wanted, module.check_mode))


if __name__ == "__main__":
    main()
