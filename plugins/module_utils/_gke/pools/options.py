# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The argument spec of one pool, for every module that takes pools."""

from __future__ import annotations

from typing import Any

from ..._core.disrupt import DISRUPT_CHOICES

REQUIRED = ("name", "cluster", "location")
OPTIONS: dict[str, dict[str, Any]] = {
    "name": {"type": "str"},
    "cluster": {"type": "str"},
    "location": {"type": "str"},
    "zone": {"type": "str"},
    "tpu_type": {"type": "str"},
    "machine_type": {"type": "str"},
    "topology": {"type": "str"},
    "slices": {"type": "int"},
    "capacity": {"type": "str"},
    "reservation": {"type": "str"},
    "queued_provisioning": {"type": "bool"},
    "max_run_duration": {"type": "raw"},
    "consolidation_delay": {"type": "raw"},
    "node_count": {"type": "int"},
    "min_nodes": {"type": "int"},
    "max_nodes": {"type": "int"},
    "workload_policy": {"type": "str"},
    "labels": {"type": "dict"},
    "resource_labels": {"type": "dict"},
    "taints": {"type": "list", "elements": "dict"},
    "network_tags": {"type": "list", "elements": "str"},
    "node_service_account": {"type": "str"},
    "oauth_scopes": {"type": "list", "elements": "str"},
    "disk_type": {"type": "str"},
    "disk_size_gb": {"type": "int"},
    "additional_networks": {"type": "list", "elements": "dict"},
    "version": {"type": "raw"},
    "auto_repair": {"type": "bool"},
    "auto_upgrade": {"type": "bool"},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "disrupt": {"type": "str", "choices": DISRUPT_CHOICES, "default": "never"},
}
