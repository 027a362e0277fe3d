# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The requests that make and edit a pool."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from itertools import filterfalse
from typing import Any

from ..._gcp.api_fields import drop_output_only, merge_fields, read_field
from ..._gcp.client import Json
from . import fields
from .resource import read_bounds, read_capacity
from .settings import (
    GROUP_LABEL,
    OWNER_LABEL,
    PoolSettings,
    is_generated_network,
    is_gke_taint,
    is_reserved_resource_label,
)

_RESERVATION_KEY = "compute.googleapis.com/reservation-name"
_GENERATED_POD_RANGE = re.compile(r"gke-.+-[0-9a-f]{8}")  # People call their own gke-pods and the like.


def make_pool(name: str, group: str, target: PoolSettings, wanted: PoolSettings, model: Json | None) -> Json:
    """The body of a create request. `model` is the pool that it replaces, or another slice of its group."""
    inherited = _inherit(model, target) if model else {}
    config = {
        "machineType": target.machine_type,
        **_describe_capacity(target, model),
        # GKE's autoscaler refuses a run duration on a queued pool. The job's annotation carries it.
        "maxRunDuration": None if target.queued_provisioning else _format_seconds(target.max_run_duration),
        "consolidationDelay": _format_seconds(target.consolidation_delay),
        "labels": target.labels,
        "resourceLabels": {**(target.resource_labels or {}), GROUP_LABEL: group},
        "taints": target.taints,
        "tags": target.network_tags,
        "serviceAccount": None if target.node_service_account == "default" else target.node_service_account,
        "oauthScopes": target.oauth_scopes,
        "diskType": target.disk_type,
        "diskSizeGb": target.disk_size_gb,
    }
    if wanted.secure_boot is not None and "shieldedInstanceConfig" not in inherited.get("config", {}):
        # GKE's default, which it drops once it is given this object.
        config["shieldedInstanceConfig"] = {"enableIntegrityMonitoring": True}
    pool = {
        "name": name,
        "locations": (target.zone or "").split(","),
        "version": target.version,
        "placementPolicy": _describe_placement(target),
        "autoscaling": None if target.max_nodes is None else _describe_autoscaling(target, model or {}),
        "management": _describe_management(target),
        "queuedProvisioning": {"enabled": True} if target.queued_provisioning else None,
    }
    networks = {"additionalNodeNetworkConfigs": _describe_networks(target, inherited)}
    body = {
        **_overwrite(inherited, pool),
        "config": _overwrite(inherited.get("config", {}), config),
        "initialNodeCount": target.node_count or target.min_nodes or 0,
    }
    body = _overwrite(body, {"networkConfig": _overwrite(inherited.get("networkConfig", {}), networks)})
    return fields.write_fields(body, wanted)


def _inherit(model: Json, target: PoolSettings) -> Json:
    """Every field, also one that we have never heard of, but those that GKE sets itself or derives from others."""
    pool = drop_output_only(model, *fields.NODE_POOL)
    config, network = pool["config"], pool.get("networkConfig", {})
    # Only a custom image is the user's choice. GKE picks any other by the version.
    if not config.get("imageType", "").startswith("CUSTOM"):
        config.pop("nodeImageConfig", None)
    # The disk's type and size stand here a second time, and its speed goes with its type.
    speed = {key: value for key, value in config.pop("bootDisk", {}).items() if key not in ("diskType", "sizeGb")}
    if speed and config.get("diskType") == target.disk_type:
        config["bootDisk"] = speed
    is_short_lived = read_field(pool, ("upgradeSettings", "strategy")) == "SHORT_LIVED"
    if is_short_lived or target.capacity == "flex_start":
        pool.pop("upgradeSettings", None)
    # A range that GKE made is the cluster's default, or goes away with its pool.
    if _GENERATED_POD_RANGE.fullmatch(network.get("podRange", "")):
        del network["podRange"]
    network.pop("podIpv4CidrBlock", None)
    network.pop("createPodRange", None)
    if pod_networks := list(filterfalse(is_generated_network, network.pop("additionalPodNetworkConfigs", ()))):
        network["additionalPodNetworkConfigs"] = pod_networks
    return pool


def list_edits(pool: Json, target: PoolSettings, changed: Collection[str]) -> list[tuple[str, Json]]:
    """The methods and bodies that bring the `changed` options about. GKE takes one kind of change a request."""
    config = pool["config"]
    reserved = {key: text for key, text in config.get("resourceLabels", {}).items() if is_reserved_resource_label(key)}
    owner = {key: text for key, text in config.get("labels", {}).items() if key == OWNER_LABEL}
    taints = [*filter(is_gke_taint, config.get("taints", ())), *(target.taints or ())]
    disk = _overwrite({}, {"diskType": target.disk_type, "diskSizeGb": str(target.disk_size_gb or "")})
    # A part that is sent whole must not undo an edit beside it.
    edited = {**drop_output_only(pool, *fields.NODE_POOL), "autoscaling": _describe_autoscaling(target, pool)}
    boot_disk = _overwrite({}, {"diskType": target.disk_type, "sizeGb": disk.get("diskSizeGb")})
    edited = fields.write_fields(merge_fields(edited, {"config": {"bootDisk": boot_disk}}), target)
    requests: dict[tuple[str, ...], tuple[str, Json]] = {
        ("min_nodes", "max_nodes"): ("setAutoscaling", {"autoscaling": edited["autoscaling"]}),
        ("node_count",): ("setSize", {"nodeCount": target.node_count}),
        ("auto_repair", "auto_upgrade"): ("setManagement", {"management": _describe_management(target)}),
        ("labels",): ("update", {"labels": {"labels": {**(target.labels or {}), **owner}}}),
        ("taints",): ("update", {"taints": {"taints": taints}}),
        ("network_tags",): ("update", {"tags": {"tags": target.network_tags}}),
        ("resource_labels",): (
            "update",
            {"resourceLabels": {"labels": {**reserved, **(target.resource_labels or {})}}},
        ),
        ("consolidation_delay",): ("update", {"consolidationDelay": f"{target.consolidation_delay or 0}s"}),
        ("disk_type", "disk_size_gb"): ("update", disk),
        ("version",): ("update", {"nodeVersion": target.version}),
    }
    if target.node_count is None:
        del requests["node_count",]
    edits = [request for options, request in requests.items() if any(option in changed for option in options)]
    parts = sorted({part for option in changed if (part := fields.find_part(option))})
    return edits + [edit for part in parts if (edit := fields.make_edit(part, edited)) not in edits]


def _describe_capacity(target: PoolSettings, model: Json | None) -> Json:
    if model and read_capacity(model["config"]) == target.capacity and target.capacity in ("spot", "on_demand"):
        return {}  # It keeps the finer points, such as preemptible VMs or the use of any reservation.
    affinity: Json = {"consumeReservationType": "NO_RESERVATION"}
    if target.reservation:
        affinity.update(
            consumeReservationType="SPECIFIC_RESERVATION", key=_RESERVATION_KEY, values=[target.reservation]
        )
    return {
        "flexStart": target.capacity == "flex_start",
        "spot": target.capacity == "spot",
        "preemptible": False,
        "reservationAffinity": affinity,
    }


def _describe_autoscaling(target: PoolSettings, old: Json) -> Json:
    if target.max_nodes is None:
        return {"enabled": False}
    scaling = old.get("autoscaling", {})
    # Flex-start and slices need ANY, and bounds for each zone. Other pools keep what they have.
    is_free = target.capacity != "flex_start" and not _describe_placement(target)
    is_same_place = ",".join(sorted(old.get("locations", ()))) == target.zone
    if is_free and is_same_place and read_bounds(old) == (target.min_nodes, target.max_nodes):
        return dict(scaling)
    return {
        **{key: value for key, value in scaling.items() if not key.startswith("total")},
        "enabled": True,
        "minNodeCount": target.min_nodes or 0,
        "maxNodeCount": target.max_nodes,
        "locationPolicy": scaling.get("locationPolicy", "ANY") if is_free else "ANY",
    }


def _describe_networks(target: PoolSettings, inherited: Json) -> list[Json]:
    """A network that stays keeps its other fields."""
    entries = read_field(inherited, ("networkConfig", "additionalNodeNetworkConfigs")) or ()
    old = {(entry.get("network"), entry.get("subnetwork")): entry for entry in entries}
    return [old.get((entry["network"], entry["subnetwork"]), entry) for entry in target.additional_networks or ()]


def _describe_management(target: PoolSettings) -> Json:
    return {"autoRepair": bool(target.auto_repair), "autoUpgrade": bool(target.auto_upgrade)}


def _describe_placement(target: PoolSettings) -> Json | None:
    if target.shape is None or target.shape.hosts == 1:
        return None
    if target.workload_policy:
        return {"policyName": target.workload_policy}
    return {"type": "COMPACT", "tpuTopology": target.topology}


def _format_seconds(seconds: int | None) -> str | None:
    return f"{seconds}s" if seconds else None


def _overwrite(inherited: Mapping[str, Any], ours: Mapping[str, Any]) -> Json:
    """Each of our fields takes the inherited one's place, and an empty one removes it."""
    kept = {key: value for key, value in inherited.items() if key not in ours}
    return {**kept, **{key: value for key, value in ours.items() if value}}
