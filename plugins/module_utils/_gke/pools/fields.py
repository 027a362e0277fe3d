# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The settings that are simply fields of a NodePool: the plain options, and `api_fields`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._core.errors import InputError
from ..._gcp import api_fields
from ..._gcp.api_fields import Json, Path, merge_fields, nest_field, read_field
from ..._gcp.discovery import load_schemas
from .beta import BETA, STABLE
from .settings import PoolSettings

NODE_POOL = ("container", STABLE, "NodePool")

_PLAIN_OPTIONS: Mapping[str, Path] = {
    "secure_boot": ("config", "shieldedInstanceConfig", "enableSecureBoot"),
    "private_nodes": ("networkConfig", "enablePrivateNodes"),
    "workload_metadata": ("config", "workloadMetadataConfig", "mode"),
    "gvnic": ("config", "gvnic", "enabled"),
    "image_streaming": ("config", "gcfsConfig", "enabled"),
    "boot_disk_kms_key": ("config", "bootDiskKmsKey"),
    "max_pods_per_node": ("maxPodsConstraint", "maxPodsPerNode"),
    "accelerator_network_profile": ("networkConfig", "acceleratorNetworkProfile"),
    "sysctls": ("config", "linuxNodeConfig", "sysctls"),
}
_OTHER_OPTIONS = {
    "name": "name",
    "workload_metadata": "config.workloadMetadataConfig.nodeMetadata",
    "zone": "locations",
    "version": "version",
    "node_count": "initialNodeCount",
    "min_nodes": "autoscaling.minNodeCount autoscaling.totalMinNodeCount",
    "max_nodes": "autoscaling.maxNodeCount autoscaling.totalMaxNodeCount autoscaling.enabled",
    "topology and workload_policy": "placementPolicy",
    "queued_provisioning": "queuedProvisioning",
    "auto_repair and auto_upgrade": "management",
    "machine_type": "config.machineType",
    "capacity": "config.flexStart config.spot config.preemptible",
    "reservation": "config.reservationAffinity",
    "max_run_duration": "config.maxRunDuration",
    "consolidation_delay": "config.consolidationDelay",
    "labels": "config.labels",
    "resource_labels": "config.resourceLabels",
    "taints": "config.taints",
    "network_tags": "config.tags",
    "node_service_account": "config.serviceAccount",
    "oauth_scopes": "config.oauthScopes",
    "disk_type": "config.diskType config.bootDisk.diskType",
    "disk_size_gb": "config.diskSizeGb config.bootDisk.sizeGb",
    "additional_networks": "networkConfig.additionalNodeNetworkConfigs",
}
# For each field that has an option, that option.
OWNERS = {
    **{".".join(path): option for option, path in _PLAIN_OPTIONS.items()},
    **{path: option for option, paths in _OTHER_OPTIONS.items() for path in paths.split()},
}
_EDITABLE_NETWORK_FIELDS = ("enablePrivateNodes", "networkPerformanceConfig")
_PREFIX = "api_fields."


def choose_api_version(fields: object) -> str:
    """The one that these `api_fields` need. The beta API has all that v1 has, so it also judges their mistakes."""
    try:
        api_fields.parse_api_fields("api_fields", fields, *NODE_POOL)
    except InputError:
        return BETA
    return STABLE


def parse_api_fields(option: str, value: object) -> Json:
    fields = api_fields.parse_api_fields(option, value, "container", choose_api_version(value), "NodePool")
    api_fields.refuse_owned_fields(option, fields, OWNERS)
    if read_field(fields, ("networkConfig", "createPodRange")):
        raise InputError(
            f"{option}: a range made by networkConfig.createPodRange would go with the pool in a replacement. "
            "Add the range to the subnetwork, and name it in networkConfig.podRange."
        )
    if image_type := read_field(fields, ("config", "imageType")):
        fields["config"]["imageType"] = image_type.upper()  # As GKE returns it.
    return fields


def read_plain_options(pool: Json) -> dict[str, Any]:
    found = {option: read_field(pool, path) for option, path in _PLAIN_OPTIONS.items()}
    switches = {option: bool(found[option]) for option in ("secure_boot", "gvnic", "image_streaming")}
    most_pods = int(found["max_pods_per_node"] or 0) or None
    return {**found, **switches, "max_pods_per_node": most_pods, "sysctls": found["sysctls"] or {}}


def write_fields(pool: Json, settings: PoolSettings) -> Json:
    """A copy of the pool with the plain options and `api_fields` of `settings`."""
    for option, path in _PLAIN_OPTIONS.items():
        value = getattr(settings, option)
        if value is None:
            continue
        pool = merge_fields(pool, nest_field(path, None))  # sysctls are a whole set.
        if value not in ("", {}):
            pool = merge_fields(pool, nest_field(path, str(value) if option == "max_pods_per_node" else value))
    return merge_fields(pool, settings.api_fields or {})


def split_api_fields(fields: Json | None) -> dict[str, Any]:
    """The parts that change on their own, each under a name such as api_fields.config.kubeletConfig."""
    parts = {}
    for key, value in (fields or {}).items():
        if key in ("config", "networkConfig"):
            parts.update({f"{_PREFIX}{key}.{inner}": part for inner, part in value.items()})
        else:
            parts[f"{_PREFIX}{key}"] = value
    return parts


def join_api_fields(parts: Mapping[str, Any]) -> Json:
    fields: Json = {}
    for name, part in parts.items():
        *parent, key = name.removeprefix(_PREFIX).split(".")
        branch = fields.setdefault(parent[0], {}) if parent else fields
        branch[key] = part
    return fields


def find_part(option: str) -> Path | None:
    """The part of a NodePool that a plain option, or a part of `api_fields`, lies in."""
    if option.startswith(_PREFIX):
        return tuple(option.removeprefix(_PREFIX).split("."))
    if path := _PLAIN_OPTIONS.get(option):
        return path[:2] if path[0] in ("config", "networkConfig") else path[:1]
    return None


def is_editable(part: Path) -> bool:
    if part[0] == "networkConfig":
        return part[1] in _EDITABLE_NETWORK_FIELDS
    # An update cannot empty a list or a text, so only objects count.
    update_fields = load_schemas(*NODE_POOL[:2])["UpdateNodePoolRequest"]["properties"]
    return "$ref" in update_fields.get(part[-1], {}) or part[-1] in ("autoscaling", "imageType")


def make_edit(part: Path, pool: Json) -> tuple[str, Json]:
    """The method and body that give an editable part the value that it has in `pool`. GKE takes the part whole."""
    value = read_field(pool, part)
    request = {part[-1]: {} if value is None else value}
    if part == ("autoscaling",):
        return "setAutoscaling", request
    return "update", {"nodeNetworkConfig": request} if part[0] == "networkConfig" else request
