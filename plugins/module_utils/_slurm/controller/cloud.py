# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A cluster's long-lived cloud resources: for each partition, a policy a region and a template a network set."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from ..._compute.flex_vm.properties import instance_properties
from ..._compute.flex_vm.startup import SlurmAccess, secret_url
from ..._compute.groups import Listing, Owner, read_listing, remove_groups
from ..._compute.policies import HIGH_THROUGHPUT, WORKLOAD_POLICY, new_policy, select_policies
from ..._compute.templates import TEMPLATE, mark, new_template, read_mark
from ..._core.converge import Outcome, converge
from ..._core.errors import InputError
from ..._core.names import content_hash, region_of
from ..._gcp.client import Client, Json
from ..._gcp.resources import Resources, WantedItem, path_of
from ..._gcp.tables import Item, from_body
from ..reconciler.checks import tell_how_to_remove
from ..records import Zone
from .partitions import WantedPartition

PREFIX = "flex-"


@dataclass(frozen=True)
class Cluster:
    id: str
    access: SlurmAccess = field(default_factory=SlurmAccess)
    auth_secret: str | None = None
    installed_project: str | None = None
    installation_id: str | None = None

    @property
    def prefix(self) -> str:
        return f"{PREFIX}{content_hash(self.id)}-"

    def mark(self, partition: str) -> str:
        if self.installation_id:
            return mark(2, cluster_id=self.id, installation_id=self.installation_id, partition=partition)
        return mark(cluster_id=self.id, partition=partition)


@dataclass(frozen=True)
class CloudPlan:
    zones: Mapping[str, list[Zone]]  # By partition.
    missing: Sequence[Item]
    stale: Sequence[Item]  # Ours, of a partition that this run names, and no longer wanted.
    foreign: Sequence[Item]  # Of a partition that this run removes, but made by another controller with our cluster id.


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
    found = list_resources(client, cluster.prefix)
    is_removed = {partition.name: partition.record is None for partition in partitions}
    stale, foreign = [], []
    for item in found:
        owner = read_mark(item)
        if item in wanted or owner.get("cluster_id") != cluster.id or owner.get("partition") not in is_removed:
            continue
        if owner.get("installation_id") in (None, cluster.installation_id):
            stale.append(item)
        elif is_removed[owner["partition"]]:
            foreign.append(item)
    return CloudPlan(zones, [item for item in dict.fromkeys(wanted) if item not in found], stale, foreign)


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


def list_resources(client: Client, prefix: str) -> list[Item]:
    """In every region, since a partition may have left one."""

    def list_everywhere(collection: str) -> list[Json]:
        pages = client.api("compute").pages(f"{collection}.aggregatedList", filter=f'name eq "{prefix}.*"')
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
    listing = read_listing(client.api("compute"))
    owner = Owner(cluster.id, cluster.installation_id)
    # The controller releases a removed partition's groups. Any that remain date from before it was rebuilt.
    left = [
        group for group in listing.groups if group.mark.cluster_id == cluster.id and group.mark.partition in removed
    ]
    outcomes = remove_groups(client, [group for group in left if owner.owns(group.mark)], check_mode)
    outcomes += remove_unused(client, plan.stale, listing, outcomes, check_mode)
    for group in left:
        if not owner.owns(group.mark):
            outcomes += remove_groups(client, [group], check_mode, _tell_whose(str(group.mark.installation_id)))
    kept = [WantedItem(item, "absent", use=_tell_whose(read_mark(item)["installation_id"])) for item in plan.foreign]
    return outcomes + converge(Resources(client, listed=plan.foreign), kept, check_mode)


def _tell_whose(installation_id: str) -> str:
    return f"another controller with this cluster's id made it. {tell_how_to_remove(installation_id)}"


def remove_unused(
    client: Client, items: Sequence[Item], listing: Listing, removals: Sequence[Outcome], check_mode: bool
) -> list[Outcome]:
    """Deletes those templates and policies that none of the listed groups uses, once `removals` are done."""
    gone = {outcome.name for outcome in removals if outcome.actions}
    staying = [group for group in listing.groups if group.name not in gone]
    users = {path: f"group {group.name} uses it" for group in staying for path in (group.template, group.policy)}
    doubts = {region_of(zone): f"a group in {zone}, which cannot be read, may use it" for zone in listing.unread_zones}
    outcomes = []
    for resource in (TEMPLATE, WORKLOAD_POLICY):
        uses = {
            item: users.get(path_of(client, item)) or doubts.get(item.place)
            for item in items
            if item.resource is resource
        }
        wanted = [WantedItem(item, "absent", is_clean_up=True, use=use) for item, use in uses.items()]
        outcomes += converge(Resources(client, listed=uses), wanted, check_mode)
    return outcomes
