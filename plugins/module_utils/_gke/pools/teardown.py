# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Removing an inventory's TPU pools, and then the workload policies that were made for them."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ..._compute.policies import Policy, delete_policy, from_resource, is_in_use, list_policies
from ..._core.errors import DisruptionRefused, FlexstartError, InputError, nearest
from ..._core.names import region_of
from ..._core.plan import Outcome
from ..._gcp.client import Client
from ..._tpu.shapes import matching_shapes
from .ensure import ensure_pools
from .resource import policy_of
from .survey import Survey
from .wanted import ClusterId, Request, parse_request

_MADE_BY_US = re.compile(r"flexstart-[0-9]+(x[0-9]+)+")
_PLACE_KEYS = ("project", "cluster", "location")
_PoolId = tuple[ClusterId, str]
_PolicyId = tuple[str, str]  # region and name


@dataclass(frozen=True)
class Described:
    removal: Request
    named_policy: str | None  # The user's own, whatever it is called.
    default_policy: str | None  # Known without the pool, which an interrupted run may have removed.


def refuse_doubtful_place(pool: Mapping[str, Any], task_options: Collection[str]) -> None:
    """Ignoring such a key would remove the pool of that name in the default project or cluster."""
    for key in pool:
        if key in task_options:
            fix = "It applies to all pools: use gcp_project, gcp_auth or gke_tpu_timeout."
        elif key not in ("cluster", "location") and (meant := nearest(str(key).lower(), _PLACE_KEYS)):
            fix = f"Did you mean {meant[0]}?"
        else:
            continue
        raise InputError(f"Pool {pool.get('name')}: {key} is not an option of a pool. {fix}")


def parse_described(options: Mapping[str, Any]) -> Described:
    default_policy = None
    with suppress(InputError):  # A pool whose shape is wrong must still be removable.
        shape = matching_shapes(options["tpu_type"], options["machine_type"], options["topology"])[0]
        if shape.needs_workload_policy and not options["workload_policy"]:
            default_policy = f"flexstart-{shape.topology}"
    removal = parse_request({**options, "state": "absent", "disrupt": "always"})
    return Described(removal, options["workload_policy"], default_policy)


def tear_down(
    client: Client, described: Sequence[Described], *, even_in_use: bool, check_mode: bool
) -> tuple[list[Outcome], list[str]]:
    """What went or had to stay, and warnings, as of a cluster that does not exist."""
    requests = [item.removal for item in described]
    planned = ensure_pools(client, requests, check_mode=True, wait=True)
    uses = _uses(client, [_pool_id(outcome) for outcome in planned if outcome.actions])
    if not check_mode and not even_in_use and uses:
        reasons = " ".join(f"Pool {name} is in use: {use}." for (_cluster, name), use in uses.items())
        raise DisruptionRefused(f"{reasons} No pool was removed. Wait, or set teardown_disrupt=always.")

    pools = planned if check_mode else ensure_pools(client, requests, check_mode=False, wait=True)
    leaving = {_pool_id(outcome) for outcome in planned} if check_mode else set()
    policies = _remove_policies(client, _own_policies(described, planned), leaving, check_mode)
    for outcome in pools:
        cluster, name = _pool_id(outcome)
        outcome.result = {"kind": "pool", "name": name, "where": cluster.name, "use": uses.get((cluster, name))}
    warnings = [warning for outcome in pools for warning in outcome.warnings]
    return [*(outcome for outcome in pools if outcome.actions or outcome.error), *policies], warnings


def _pool_id(outcome: Outcome) -> _PoolId:
    return ClusterId(outcome.result["cluster"], outcome.result["location"]), outcome.result["name"]


def _uses(client: Client, pools: Sequence[_PoolId]) -> dict[_PoolId, str]:
    surveys = {cluster: Survey(client, cluster) for cluster in {cluster for cluster, _name in pools}}
    uses = {}
    for cluster, name in pools:
        pool = surveys[cluster].pools.get(name)
        # A run beside ours may be removing it already.
        if pool and pool.get("status") != "STOPPING" and (use := surveys[cluster].use(pool)):
            uses[cluster, name] = use
    return uses


def _own_policies(described: Sequence[Described], planned: Sequence[Outcome]) -> set[_PolicyId]:
    attached = [(_pool_id(pool)[0], (pool.result["previous"] or {}).get("workload_policy")) for pool in planned]
    expected = [(item.removal.cluster, item.default_policy) for item in described]
    named = {item.named_policy for item in described}
    return {
        (region_of(cluster.location), name)
        for cluster, name in (*attached, *expected)
        if name and _MADE_BY_US.fullmatch(name) and name not in named
    }


def _remove_policies(
    client: Client, wanted: Collection[_PolicyId], leaving: Collection[_PoolId], check_mode: bool
) -> list[Outcome]:
    compute = client.api("compute")
    found = [
        from_resource(resource)
        for region in sorted({region for region, _name in wanted})
        for resource in list_policies(compute, region)
        if (region, resource["name"]) in wanted
    ]
    users = _policy_users(client, found, leaving) if found else {}

    def remove(policy: Policy) -> Outcome:
        use = users.get((policy.region, policy.name))
        result = {"kind": "policy", "name": policy.name, "where": policy.region, "use": use}
        if use:
            return Outcome(str(policy), result)
        try:
            if not check_mode:
                delete_policy(compute, policy)
        except FlexstartError as error:
            return Outcome(str(policy), {**result, "use": error.msg}, error=None if is_in_use(error) else error)
        return Outcome(str(policy), result, ["delete"], before=f"{policy}\n")

    return [remove(policy) for policy in found]


def _policy_users(client: Client, policies: Sequence[Policy], leaving: Collection[_PoolId]) -> dict[_PolicyId, str]:
    """In every cluster of the project: Compute Engine may not defend a policy whose pools have no nodes."""
    parent = f"projects/{client.project}/locations/-"
    listing = client.api("container").call("projects.locations.clusters.list", parent=parent)
    unseen = {region_of(zone) for zone in listing.get("missingZones", ())}
    users = {
        (policy.region, policy.name): "GKE could not list every cluster that may use it"
        for policy in policies
        if policy.region in unseen
    }
    for found in listing.get("clusters", ()):
        cluster = ClusterId(found["name"], found["location"])
        for pool in found.get("nodePools", ()):
            if (policy := policy_of(pool)) and (cluster, pool["name"]) not in leaving:
                users[region_of(cluster.location), policy] = f"pool {pool['name']} of {cluster} uses it"
    return users
