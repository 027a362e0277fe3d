# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What a user meant by a name that is not an option of a pool. No hint is better than a wrong one."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from ..._core.errors import InputError
from ..._core.words import find_nearest
from ..._gcp.discovery import load_schemas
from .fields import NODE_POOL, OWNERS
from .options import OPTIONS

# The names that Cluster Toolkit, xpk, Terraform and gcloud use, less a leading enable_.
_NAMES_ELSEWHERE = {
    "labels": "kubernetes_labels node_labels k8s_labels",
    "resource_labels": "gce_labels cloud_labels",
    "taints": "taint node_taints",
    "network_tags": "tags",
    "zone": "zones node_locations locations node_zone",
    "location": "region",
    "cluster": "cluster_name cluster_id",
    "name": "pool_name node_pool_name",
    "tpu_type": "device_type accelerator_type",
    "topology": "tpu_topology accelerator_topology",
    "slices": "num_slices num_node_pools",
    "node_count": "num_nodes static_node_count initial_node_count",
    "min_nodes": "min_node_count total_min_nodes total_min_node_count autoscaling_min_node_count "
    "autoscaling_total_min_nodes",
    "max_nodes": "max_node_count total_max_nodes total_max_node_count autoscaling_max_node_count "
    "autoscaling_total_max_nodes",
    "min_nodes and max_nodes": "autoscaling",
    "capacity: flex_start": "flex_start flex dws_flex",
    "capacity: spot": "spot preemptible",
    "capacity: on_demand": "on_demand",
    "reservation": "reservation_affinity reservation_name",
    "workload_policy": "placement_policy policy_name",
    "node_service_account": "service_account service_account_email",
    "oauth_scopes": "scopes service_account_scopes",
    "disk_size_gb": "disk_size boot_disk_size",
    "additional_networks": "additional_node_network additional_node_network_configs",
    "version": "node_version gke_version",
    "auto_repair": "autorepair",
    "auto_upgrade": "autoupgrade",
    "secure_boot": "shielded_secure_boot",
    "image_streaming": "gcfs gcfs_config",
    "workload_metadata": "workload_metadata_config",
    "config.hostMaintenancePolicy in api_fields": "host_maintenance_interval host_maintenance_policy",
    "max_pods_per_node": "max_pods max_pods_constraint",
}
_OURS = {theirs: ours for ours, names in _NAMES_ELSEWHERE.items() for theirs in names.split()}
_TYPO_SIMILARITY = 0.82


def refuse_unknown_options(names: Iterable[str], also_known: Collection[str] = ()) -> None:
    known = {*OPTIONS, *also_known}
    for name in names:
        if name not in known:
            meant = _find_meant(str(name), known)
            hint = f"Did you mean {meant}?" if meant else f"Use {', '.join(sorted(known))}."
            raise InputError(f"{name} is not an option. {hint}")


def _find_meant(name: str, known: Collection[str]) -> str | None:
    snake_case = re.sub(r"(?<=[a-z])(?=[A-Z])|[- ]", "_", name.strip().lstrip("-")).lower()
    bare = snake_case.removeprefix("enable_")
    if bare in known:
        return bare
    if meant := _OURS.get(bare) or _find_api_field(bare) or _find_api_field(snake_case):
        return meant
    nearest = find_nearest(bare, [*known, *_OURS], _TYPO_SIMILARITY)
    return _OURS.get(nearest or "", nearest)


def _find_api_field(name: str) -> str | None:
    schemas = load_schemas(*NODE_POOL[:2])
    for parent, schema in (("", "NodePool"), ("config.", "NodeConfig"), ("networkConfig.", "NodeNetworkConfig")):
        for key, field in schemas[schema]["properties"].items():
            if key.lower() == name.replace("_", "") and not field.get("readOnly"):
                return OWNERS.get(parent + key, f"{parent}{key} in api_fields")
    return None
