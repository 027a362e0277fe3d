# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""A cluster's long-lived cloud resources: for each partition, a policy a region and a template a network set."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Union

from ..._compute import policies, templates
from ..._compute.flex_vm.properties import instance_properties
from ..._compute.flex_vm.startup import secret_url
from ..._compute.groups import Group, delete_group, list_groups
from ..._compute.policies import Policy
from ..._compute.templates import Template
from ..._core.errors import FlexstartError, InputError
from ..._core.names import content_hash
from ..._core.plan import Outcome
from ..._gcp.client import Api, Json, in_parallel
from ..._gcp.operations import poll_delay
from ..records import Zone
from .partitions import WantedPartition

Resource = Union[Template, Policy]


@dataclass(frozen=True)
class Cluster:
    id: str
    conf_server: str | None = None
    munge_secret: str | None = None
    installed_project: str | None = None

    @property
    def prefix(self) -> str:
        return f"flex-{content_hash(self.id)}-"

    def mark(self, partition: str) -> str:
        return templates.mark(cluster_id=self.id, partition=partition)


@dataclass(frozen=True)
class CloudPlan:
    zones: Mapping[str, list[Zone]]  # by partition
    create: Sequence[Resource]
    # Ours, of a partition that this run names, and no longer wanted. Templates come before policies.
    stale: Sequence[Resource]


def plan_cloud(compute: Api, cluster: Cluster, partitions: Sequence[WantedPartition]) -> CloudPlan:
    project = compute.client.project
    if cluster.installed_project not in (None, project):
        raise InputError(
            f"The controller's partitions are in the project {cluster.installed_project}, not {project}, and their VMs "
            "would be lost from sight. Set gcp_project to the old project, and remove them first to move."
        )
    munge_url = secret_url(cluster.munge_secret, project, compute.client.settings.api_endpoints)
    wanted: dict[str, Resource] = {}
    zones: dict[str, list[Zone]] = {}
    for partition in partitions:
        prefix, mark = cluster.prefix + partition.name, cluster.mark(partition.name)
        for zone, vm in partition.vms:
            properties = instance_properties(vm, project, cluster.conf_server, munge_url)
            template = templates.new_template(prefix, vm.region, mark, properties)
            wanted[template.path(project)] = template
            policy_path = None
            if partition.needs_policy:
                name = f"{prefix}-{content_hash([policies.TYPES[0], partition.distance])}"
                policy = Policy(name, vm.region, policies.TYPES[0], None, None, partition.distance, mark)
                policy_path = policy.path(project)
                wanted[policy_path] = policy
            zones.setdefault(partition.name, []).append(Zone(zone, template.path(project), policy_path))
    existing = {resource.path(project): resource for resource in _list_resources(compute, cluster)}
    marks = {cluster.mark(partition.name) for partition in partitions}
    return CloudPlan(
        zones,
        create=[resource for path, resource in wanted.items() if path not in existing],
        stale=[resource for path, resource in existing.items() if path not in wanted and resource.description in marks],
    )


def _list_resources(compute: Api, cluster: Cluster) -> list[Resource]:
    """In every region, since a partition may have left one."""

    def listed(collection: str) -> list[Json]:
        pages = compute.pages(f"{collection}.aggregatedList", filter=f'name eq "{cluster.prefix}.*"')
        scopes = [scope for page in pages for name, scope in page.get("items", {}).items() if name != "global"]
        return [item for scope in scopes for item in scope.get(collection, ())]

    return [
        *map(templates.from_resource, listed("instanceTemplates")),
        *(policies.from_resource(item) for item in listed("resourcePolicies") if "workloadPolicy" in item),
    ]


def placement(compute: Api, plan: CloudPlan) -> dict[str, Any]:
    """What the controller has to know of the cloud."""
    endpoints = compute.client.settings.api_endpoints
    return {
        "project": compute.client.project,
        "api_endpoints": {api: url for api, url in endpoints.items() if api in ("compute", "iamcredentials")},
        "zones": {name: [asdict(zone) for zone in zones] for name, zones in plan.zones.items()},
    }


def create_resources(compute: Api, plan: CloudPlan, check_mode: bool) -> list[Outcome]:
    def create(resource: Resource) -> Outcome:
        try:
            if isinstance(resource, Template) and not check_mode:
                templates.create_template(compute, resource)
            elif isinstance(resource, Policy) and not check_mode:
                policies.create_policy(compute, resource)
        except FlexstartError as error:
            return _outcome(compute, resource, None, error)
        return _outcome(compute, resource, "create")

    return in_parallel(create, plan.create)


def prune_resources(
    compute: Api, cluster: Cluster, plan: CloudPlan, removed: Collection[str], check_mode: bool
) -> list[Outcome]:
    """Runs once the controller refers to none of the stale resources. One that a group uses stays for a later run."""
    groups = list_groups(compute, cluster.id)
    # The controller releases a removed partition's groups. Any that remain date from one that was rebuilt.
    orphans = [group for group in groups if group.mark.partition in removed]
    if orphans and not check_mode:
        _delete_groups(compute, cluster, orphans)
    in_use = {path for group in groups if group not in orphans for path in (group.template, group.policy)}

    def delete(resource: Resource) -> Outcome:
        if resource.path(compute.client.project) in in_use:
            return _outcome(compute, resource, None)
        try:
            if isinstance(resource, Template) and not check_mode:
                templates.delete_template(compute, resource)
            elif isinstance(resource, Policy) and not check_mode:
                policies.delete_policy(compute, resource)
        except FlexstartError as error:
            return _outcome(compute, resource, None, None if policies.is_in_use(error) else error)
        return _outcome(compute, resource, "delete")

    outcomes = [
        Outcome(f"group {group.name}", {"path": _group_path(compute, group)}, ["delete"], before=asdict(group.mark))
        for group in orphans
    ]
    for _kind, resources in itertools.groupby(plan.stale, type):
        outcomes += in_parallel(delete, resources)
    return outcomes


def _group_path(compute: Api, group: Group) -> str:
    return f"projects/{compute.client.project}/zones/{group.zone}/instanceGroupManagers/{group.name}"


def _delete_groups(compute: Api, cluster: Cluster, groups: Sequence[Group]) -> None:
    names = {group.name for group in groups}
    for attempt in itertools.count():
        for group in groups:
            delete_group(compute, group)
        groups = [group for group in list_groups(compute, cluster.id) if group.name in names]
        if not groups:
            return
        if compute.client.deadline.expired():
            raise compute.client.out_of_time(f"delete the group {groups[0].name}", "it still exists.")
        compute.client.deadline.sleep(poll_delay(compute.client, attempt))


def _outcome(compute: Api, resource: Resource, action: str | None, error: FlexstartError | None = None) -> Outcome:
    shown = templates.summary(resource) if isinstance(resource, Template) else asdict(resource)
    return Outcome(
        name=str(resource),
        result={"path": resource.path(compute.client.project)},
        actions=[action] if action else [],
        before=shown if action == "delete" else "",
        after=shown if action == "create" else "",
        error=error,
    )
