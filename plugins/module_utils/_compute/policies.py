# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Compute Engine workload policies. They cannot be edited, only replaced."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from .._core.errors import InputError
from .._core.names import parse_topology
from .._core.values import parse_choice
from .._gcp.client import Client, Json
from .._gcp.resources import UNSETTLED, WantedItem, describe_item
from .._gcp.tables import Collection, Field, Item, Resource, Values, from_body, parse_item

HIGH_THROUGHPUT, HIGH_AVAILABILITY = "HIGH_THROUGHPUT", "HIGH_AVAILABILITY"
TYPES = [HIGH_THROUGHPUT, HIGH_AVAILABILITY]
MODES = ["AUTO_CONNECT", "PROVISION_ONLY"]
DISTANCES = ["SUBBLOCK", "BLOCK", "CLUSTER"]  # 1, 2 and 3 in other tools

_TOPOLOGY, _MODE, _DISTANCE = "accelerator_topology", "accelerator_topology_mode", "max_topology_distance"


def parse_distance(option: str, value: object) -> str:
    text = str(value).strip()
    return DISTANCES[int(text) - 1] if text in ("1", "2", "3") else parse_choice(option, text, DISTANCES)


def _check_placement(values: Values) -> None:
    placed_by = [option for option in (_TOPOLOGY, _DISTANCE) if option in values]
    if len(placed_by) > 1:
        raise InputError(f"{_TOPOLOGY} and {_DISTANCE} exclude each other. Keep one.")
    if placed_by and values.get("type") == HIGH_AVAILABILITY:
        raise InputError(f"{placed_by[0]} needs type: {HIGH_THROUGHPUT}, not {HIGH_AVAILABILITY}.")


def _complete(given: Values, old: Values) -> Values:
    """A new way of placing VMs takes the place of the old one."""
    clashing = []
    if _DISTANCE in given or given.get("type") == HIGH_AVAILABILITY:
        clashing += [_TOPOLOGY, _MODE]
    if _TOPOLOGY in given or given.get("type") == HIGH_AVAILABILITY:
        clashing += [_DISTANCE]
    kept = {option: value for option, value in old.items() if option not in clashing}
    values = {"type": HIGH_THROUGHPUT, **kept, **given}
    if _MODE in values and _TOPOLOGY not in values:
        raise InputError(f"{_MODE} needs {_TOPOLOGY}.")
    _check_placement(values)
    return values


WORKLOAD_POLICY = Resource(
    kind="policy",
    title="workload policy",
    collection=Collection("compute", "resourcePolicies", scope="region"),
    fields=(
        Field("type", "workloadPolicy.type", partial(parse_choice, choices=TYPES)),
        Field(_TOPOLOGY, "workloadPolicy.acceleratorTopology", parse_topology),
        Field(_MODE, "workloadPolicy.acceleratorTopologyMode", partial(parse_choice, choices=MODES)),
        Field(_DISTANCE, "workloadPolicy.maxTopologyDistance", parse_distance),
        Field("description", "description", lambda _option, text: text),
    ),
    marker="workloadPolicy",
    imply=lambda values: {_MODE: "AUTO_CONNECT"} if _TOPOLOGY in values else {},
    complete=_complete,
)


def parse_policy(options: Mapping[str, Any]) -> WantedItem:
    policy = parse_item(WORKLOAD_POLICY, options)
    _check_placement(policy.values)
    return WantedItem(policy, options["state"], options["disrupt"])


def new_policy(name: str, region: str, **values: str | None) -> Item:
    given = {option: value for option, value in values.items() if value}
    return Item(WORKLOAD_POLICY, name, region, _complete(given, {}))


def select_policies(bodies: list[Json]) -> list[Item]:
    """Without the other kinds of policy that share the collection."""
    return [from_body(WORKLOAD_POLICY, body) for body in bodies if WORKLOAD_POLICY.marker in body]


def list_policies(client: Client, region: str) -> list[Item]:
    return select_policies(client.api("compute").items("resourcePolicies.list", region=region))


def describe_policies(client: Client, region: str, name: str | None) -> list[Json]:
    policies = [policy for policy in list_policies(client, region) if not name or policy.name == name.strip()]
    running = []
    # Only a policy on its way in or out has an operation, so the usual case costs no second call.
    if any(policy.body.get("status") in UNSETTLED for policy in policies):
        running = client.api("compute").items("regionOperations.list", region=region, filter="status != DONE")
    return [
        {
            **describe_item(client, policy),
            "status": policy.body.get("status"),
            "operations": [
                {"name": operation["name"], "type": operation["operationType"], "status": operation["status"]}
                for operation in running
                if operation.get("targetLink", "").endswith(f"/resourcePolicies/{policy.name}")
            ],
        }
        for policy in sorted(policies, key=lambda policy: policy.name)
    ]
