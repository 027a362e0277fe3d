# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A cluster's long-lived cloud resources: for each partition, a policy a region and a template a network set."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from ..._compute.flex_vm.properties import instance_properties
from ..._compute.flex_vm.startup import SlurmAccess, secret_url
from ..._compute.groups import list_groups
from ..._compute.policies import HIGH_THROUGHPUT, WORKLOAD_POLICY, new_policy, select_policies
from ..._compute.templates import TEMPLATE, mark, new_template
from ..._core.converge import Outcome, converge
from ..._core.errors import InputError
from ..._core.names import content_hash
from ..._gcp.client import Client, Json
from ..._gcp.resources import Resources, WantedItem, path_of
from ..._gcp.tables import Collection, Item, Resource, from_body
from ..records import Zone
from .partitions import WantedPartition

_GROUP = Resource("group", "group", Collection("compute", "instanceGroupManagers", scope="zone"))


@dataclass(frozen=True)
class Cluster:
    id: str
    access: SlurmAccess = field(default_factory=SlurmAccess)
    auth_secret: str | None = None
    installed_project: str | None = None

    @property
    def prefix(self) -> str:
        return f"flex-{content_hash(self.id)}-"

    def mark(self, partition: str) -> str:
        return mark(cluster_id=self.id, partition=partition)


@dataclass(frozen=True)
class CloudPlan:
    zones: Mapping[str, list[Zone]]  # By partition.
    missing: Sequence[Item]
    stale: Sequence[Item]  # Ours, of a partition that this run names, and no longer wanted.


def plan_cloud(client: Client, cluster: Cluster, partitions: Sequence[WantedPartition]) -> CloudPlan:
    if cluster.installed_project not in (None, client.project):
        raise InputError(
            f"The controller's partitions are in the project {cluster.installed_project}, not {client.project}, and "
            "their VMs would be lost from sight. Set gcp_project to the old project, and remove them first to move."
        )
    wanted: list[Item] = []
    zones: dict[str, list[Zone]] = {}
    for partition in partitions:
        for zone, template, policy in _wanted_by_zone(client, cluster, partition):
            wanted += [template, policy] if policy else [template]
            policy_path = path_of(client, policy) if policy else None
            zones.setdefault(partition.name, []).append(Zone(zone, path_of(client, template), policy_path))
    found = _list_resources(client, cluster)
    marks = {cluster.mark(partition.name) for partition in partitions}
    return CloudPlan(
        zones,
        missing=[item for item in dict.fromkeys(wanted) if item not in found],
        stale=[item for item in found if item not in wanted and item.body.get("description") in marks],
    )


def _wanted_by_zone(
    client: Client, cluster: Cluster, partition: WantedPartition
) -> Iterator[tuple[str, Item, Item | None]]:
    prefix = cluster.prefix + partition.name
    owner = cluster.mark(partition.name)
    key_url = secret_url(cluster.auth_secret, client.project, client.settings.endpoint("secretmanager"))
    for zone, vm in partition.vms:
        properties = instance_properties(vm, client.project, replace(cluster.access, secret_url=key_url))
        policy = None
        if partition.needs_policy:
            name = f"{prefix}-{content_hash([HIGH_THROUGHPUT, partition.distance])}"
            policy = new_policy(name, vm.region, max_topology_distance=partition.distance, description=owner)
        yield zone, new_template(prefix, vm.region, owner, properties), policy


def _list_resources(client: Client, cluster: Cluster) -> list[Item]:
    """In every region, since a partition may have left one."""

    def list_everywhere(collection: str) -> list[Json]:
        pages = client.api("compute").pages(f"{collection}.aggregatedList", filter=f'name eq "{cluster.prefix}.*"')
        scopes = [scope for page in pages for name, scope in page.get("items", {}).items() if name != "global"]
        return [body for scope in scopes for body in scope.get(collection, ())]

    templates = [from_body(TEMPLATE, body) for body in list_everywhere("instanceTemplates")]
    return [*templates, *select_policies(list_everywhere("resourcePolicies"))]


def describe_placement(client: Client, plan: CloudPlan) -> dict[str, Any]:
    """What the controller has to know of the cloud."""
    return {
        "project": client.project,
        "api_endpoints": {api: url for api in ("compute", "iamcredentials") if (url := client.settings.endpoint(api))},
        "zones": {name: [asdict(zone) for zone in zones] for name, zones in plan.zones.items()},
    }


def create_resources(client: Client, plan: CloudPlan, check_mode: bool) -> list[Outcome]:
    return converge(Resources(client, listed=()), [WantedItem(item) for item in plan.missing], check_mode)


def prune_resources(
    client: Client, cluster: Cluster, plan: CloudPlan, removed: Sequence[str], check_mode: bool
) -> list[Outcome]:
    """Runs once the controller refers to none of the stale resources. One that a group uses stays for a later run."""
    groups = list_groups(client.api("compute"), cluster.id)
    # The controller releases a removed partition's groups. Any that remain date from one that was rebuilt.
    orphans = [Item(_GROUP, group.name, group.zone) for group in groups if group.mark.partition in removed]
    outcomes = converge(Resources(client, listed=orphans), [WantedItem(item, "absent") for item in orphans], check_mode)
    gone = {outcome.name for outcome in outcomes if outcome.actions}
    staying = [group for group in groups if group.name not in gone]
    users = {path: f"group {group.name} uses it" for group in staying for path in (group.template, group.policy)}
    for resource in (TEMPLATE, WORKLOAD_POLICY):
        stale = [item for item in plan.stale if item.resource is resource]
        wanted = [WantedItem(item, "absent", is_clean_up=True, use=users.get(path_of(client, item))) for item in stale]
        outcomes += converge(Resources(client, listed=stale), wanted, check_mode)
    return outcomes
