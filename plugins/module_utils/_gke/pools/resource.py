# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Translation between `PoolSettings` and GKE's NodePool object. Missing fields in a reply are false, zero or empty."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import Any

from ..._core.durations import MAX_RUN_DURATION
from ..._core.names import last_segment
from ..._gcp.client import Json
from ..._tpu.shapes import observed_shape
from .settings import GROUP_LABEL, REQUEST_LABEL, PoolSettings, is_gke_taint, is_reserved_resource_label, sorted_taints

BROKEN_STATUSES = ("ERROR", "RUNNING_WITH_ERROR")

_RESERVATION_KEY = "compute.googleapis.com/reservation-name"
# PoolSettings without an option here, which a replacement keeps. The rest is ours to write, or filled in by GKE.
_KEPT_CONFIG = (
    "advancedMachineFeatures",
    "bootDiskKmsKey",
    "confidentialNodes",
    "containerdConfig",
    "enableConfidentialStorage",
    "fastSocket",
    "gcfsConfig",
    "gvnic",
    "imageType",
    "kubeletConfig",
    "linuxNodeConfig",
    "loggingConfig",
    "metadata",
    "resourceManagerTags",
    "secondaryBootDisks",
    "shieldedInstanceConfig",
    "storagePools",
    "taintConfig",
    "workloadMetadataConfig",
)
_KEPT_NETWORK = (
    "acceleratorNetworkProfile",
    "additionalPodNetworkConfigs",
    "enablePrivateNodes",
    "networkPerformanceConfig",
    "podCidrOverprovisionConfig",
)
_KEPT_POOL = ("maxPodsConstraint", "nodeDrainConfig")
# GKE derives these from the settings, so a replacement must not inherit stale ones.
_DERIVED_LABELS = tuple(f"cloud.google.com/gke-{name}" for name in ("tpu-", "flex-start", "queued", "spot"))


def group_of(pool: Json) -> str | None:
    """The name that we created this pool under, or None if someone else did."""
    group: str | None = pool["config"].get("resourceLabels", {}).get(GROUP_LABEL)
    return group


def is_requested(pool: Json) -> bool:
    """Whether the request playbook made it."""
    return REQUEST_LABEL in pool["config"].get("resourceLabels", {})


def policy_of(pool: Json) -> str | None:
    return last_segment(pool.get("placementPolicy", {}).get("policyName", "")) or None


def is_broken(pool: Json | None) -> bool:
    return pool is not None and pool.get("status") in BROKEN_STATUSES


def problems_of(pool: Json) -> list[str]:
    messages = [pool.get("statusMessage"), *(condition.get("message") for condition in pool.get("conditions", ()))]
    return list(dict.fromkeys(filter(None, messages)))


def read_settings(pool: Json, policy_topology: str | None = None, node_count: int | None = None) -> PoolSettings:
    """The reply may lack the topology, which is then the policy's, and never has a fixed pool's `node_count`."""
    config, management = pool["config"], pool.get("management", {})
    topology = pool.get("placementPolicy", {}).get("tpuTopology") or policy_topology
    if not topology and not policy_of(pool) and (one_host := observed_shape(config["machineType"], None)):
        topology = one_host.topology
    capacity = _capacity(config)
    run_duration = _seconds(config.get("maxRunDuration"))
    min_nodes, max_nodes = _bounds(pool)
    networks = pool.get("networkConfig", {}).get("additionalNodeNetworkConfigs", ())
    resource_labels = config.get("resourceLabels", {})
    return PoolSettings(
        zone=",".join(sorted(pool.get("locations", ()))),
        machine_type=config["machineType"],
        topology=topology,
        workload_policy=policy_of(pool),
        capacity=capacity,
        reservation=config["reservationAffinity"]["values"][0] if capacity == "reservation" else None,
        queued_provisioning=pool.get("queuedProvisioning", {}).get("enabled", False),
        max_run_duration=run_duration or (MAX_RUN_DURATION if capacity == "flex_start" else None),
        consolidation_delay=_seconds(config.get("consolidationDelay")),
        node_count=node_count if max_nodes is None else None,
        min_nodes=min_nodes,
        max_nodes=max_nodes,
        labels=dict(config.get("labels", {})),
        resource_labels={key: text for key, text in resource_labels.items() if not is_reserved_resource_label(key)},
        taints=sorted_taints(config.get("taints", ())),
        network_tags=sorted(config.get("tags", ())),
        node_service_account=config.get("serviceAccount", "default"),
        oauth_scopes=sorted(config.get("oauthScopes", ())),
        disk_type=config.get("diskType"),
        disk_size_gb=config.get("diskSizeGb"),
        additional_networks=[{key: entry.get(key, "") for key in ("network", "subnetwork")} for entry in networks],
        version=pool.get("version"),
        auto_repair=management.get("autoRepair", False),
        auto_upgrade=management.get("autoUpgrade", False),
    )


def inheritable_labels(labels: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in labels.items() if not key.startswith(_DERIVED_LABELS)}


def with_gke_labels(wanted: Mapping[str, str], found: Mapping[str, str]) -> dict[str, str]:
    return {**{key: value for key, value in found.items() if key.startswith("cloud.google.com/")}, **wanted}


def new_pool(name: str, group: str, settings: PoolSettings, model: Json | None) -> Json:
    """The body of a create request. `model` is the pool that it replaces, or another slice of its group."""
    model = model or {}
    reservation = settings.reservation
    reserved = {"consumeReservationType": "SPECIFIC_RESERVATION", "key": _RESERVATION_KEY, "values": [reservation]}
    config = {
        **_picked(model.get("config", {}), _KEPT_CONFIG),
        "machineType": settings.machine_type,
        "flexStart": settings.capacity == "flex_start",
        "spot": settings.capacity == "spot",
        "reservationAffinity": reserved if settings.reservation else {"consumeReservationType": "NO_RESERVATION"},
        "maxRunDuration": _duration(settings.max_run_duration),
        "consolidationDelay": _duration(settings.consolidation_delay),
        "labels": settings.labels,
        "resourceLabels": {**(settings.resource_labels or {}), GROUP_LABEL: group},
        "taints": settings.taints,
        "tags": settings.network_tags,
        "serviceAccount": None if settings.node_service_account == "default" else settings.node_service_account,
        "oauthScopes": settings.oauth_scopes,
        "diskType": settings.disk_type,
        "diskSizeGb": settings.disk_size_gb,
    }
    pool = {
        **_picked(model, _KEPT_POOL),
        "name": name,
        "locations": (settings.zone or "").split(","),
        "version": settings.version,
        "config": _without_empty(config),
        "placementPolicy": _placement(settings),
        "autoscaling": None if settings.max_nodes is None else _autoscaling(settings, model),
        "management": _management(settings),
        "queuedProvisioning": {"enabled": True} if settings.queued_provisioning else None,
        "networkConfig": _network(settings, model.get("networkConfig", {})),
    }
    return {**_without_empty(pool), "initialNodeCount": settings.node_count or settings.min_nodes or 0}


def list_edits(pool: Json, settings: PoolSettings, changed: Collection[str]) -> list[tuple[str, Json]]:
    """The methods and bodies that bring the `changed` options about. GKE takes one kind of change a request."""
    config = pool["config"]
    reserved = {k: v for k, v in config.get("resourceLabels", {}).items() if is_reserved_resource_label(k)}
    resource_labels = {**reserved, **(settings.resource_labels or {})}
    taints = [*filter(is_gke_taint, config.get("taints", ())), *(settings.taints or ())]
    disk = {"diskType": settings.disk_type, "diskSizeGb": str(settings.disk_size_gb or "")}
    requests: dict[tuple[str, ...], tuple[str, Json]] = {
        ("min_nodes", "max_nodes"): ("setAutoscaling", {"autoscaling": _autoscaling(settings, pool)}),
        ("node_count",): ("setSize", {"nodeCount": settings.node_count}),
        ("auto_repair", "auto_upgrade"): ("setManagement", {"management": _management(settings)}),
        ("labels",): ("update", {"labels": {"labels": settings.labels}}),
        ("taints",): ("update", {"taints": {"taints": taints}}),
        ("network_tags",): ("update", {"tags": {"tags": settings.network_tags}}),
        ("resource_labels",): ("update", {"resourceLabels": {"labels": resource_labels}}),
        ("consolidation_delay",): ("update", {"consolidationDelay": f"{settings.consolidation_delay or 0}s"}),
        ("disk_type", "disk_size_gb"): ("update", _without_empty(disk)),
        ("version",): ("update", {"nodeVersion": settings.version}),
    }
    if settings.node_count is None:
        del requests["node_count",]
    return [request for options, request in requests.items() if any(option in changed for option in options)]


def _capacity(config: Json) -> str:
    affinity = config.get("reservationAffinity", {})
    if config.get("flexStart"):
        return "flex_start"
    if config.get("spot") or config.get("preemptible"):
        return "spot"
    specific = affinity.get("consumeReservationType") == "SPECIFIC_RESERVATION" and affinity.get("values")
    return "reservation" if specific else "on_demand"


def _bounds(pool: Json) -> tuple[int | None, int | None]:
    """Per zone, also where another tool wrote totals."""
    scaling = pool.get("autoscaling", {})
    if not scaling.get("enabled"):
        return None, None
    if "totalMaxNodeCount" not in scaling:
        return scaling.get("minNodeCount", 0), scaling.get("maxNodeCount", 0)
    zones = len(pool.get("locations", ())) or 1
    return scaling.get("totalMinNodeCount", 0) // zones, math.ceil(scaling["totalMaxNodeCount"] / zones)


def _autoscaling(settings: PoolSettings, old: Json) -> Json:
    if settings.max_nodes is None:
        return {"enabled": False}
    # Flex-start and slices need ANY. Other pools keep what they have.
    free = settings.capacity != "flex_start" and not _placement(settings)
    return {
        "enabled": True,
        "minNodeCount": settings.min_nodes or 0,
        "maxNodeCount": settings.max_nodes,
        "locationPolicy": old.get("autoscaling", {}).get("locationPolicy", "ANY") if free else "ANY",
    }


def _management(settings: PoolSettings) -> Json:
    return {"autoRepair": bool(settings.auto_repair), "autoUpgrade": bool(settings.auto_upgrade)}


def _placement(settings: PoolSettings) -> Json | None:
    if settings.shape is None or settings.shape.hosts == 1:
        return None
    if settings.workload_policy:
        return {"policyName": settings.workload_policy}
    return {"type": "COMPACT", "tpuTopology": settings.topology}


def _network(settings: PoolSettings, old: Json) -> Json:
    network = _picked(old, _KEPT_NETWORK)
    # A range that GKE made is the cluster's default, or goes away with its pool.
    if not old.get("podRange", "gke-").startswith("gke-"):
        network["podRange"] = old["podRange"]
    return _without_empty({**network, "additionalNodeNetworkConfigs": settings.additional_networks}, keep=network)


def _seconds(duration: str | None) -> int | None:
    return round(float(duration.removesuffix("s"))) or None if duration else None


def _duration(seconds: int | None) -> str | None:
    return f"{seconds}s" if seconds else None


def _picked(source: Json, keys: Collection[str]) -> Json:
    return {key: source[key] for key in keys if key in source}


def _without_empty(fields: Mapping[str, Any], keep: Collection[str] = ()) -> Json:
    return {key: value for key, value in fields.items() if value or key in keep}
