"""What the collection assumes of Google's replies: JMESPath expressions, and the values that they should have."""

from __future__ import annotations

import json
from typing import Any

import jmespath

Assumed = dict[str, Any]

NOT_FOUND: Assumed = {"status": 404}
ALREADY_EXISTS: Assumed = {"status": 409}
EMPTY_GROUP: Assumed = {"targetSize": 0}
TOKEN: Assumed = {"type(scope)": "string"}
BILLED: Assumed = {"billingEnabled": True}
API_OFF: Assumed = {
    "contains(reasons, 'SERVICE_DISABLED')": True,
    "ends_with(service, '.googleapis.com')": True,
    "starts_with(consumer, 'projects/')": True,
}
SERVER_CONFIG: Assumed = {
    "length(channels[?channel == 'REGULAR'])": 1,
    "channels[?!contains(validVersions, defaultVersion)].channel": [],
}
# Of all profiles of a kind. Each list names those that differ.
_ZONAL: Assumed = {"length(@) > `0`": True, "[?!starts_with(name, location.name)].name": []}
RDMA_PROFILES: dict[str, Assumed] = {
    "roce": {
        **_ZONAL,
        "[?!contains(features.interfaceTypes, 'MRDMA')].name": [],
        "[?features.allowVpcFirewallRules != 'VPC_FIREWALL_RULES_BLOCKED'].name": [],
    },
    "falcon": {**_ZONAL, "[?!contains(features.interfaceTypes, 'IRDMA')].name": []},
}


def differences(reply: Any, assumed: Assumed) -> list[str]:
    found = []
    for expression, expected in assumed.items():
        try:
            actual = jmespath.search(expression, reply)
        except jmespath.exceptions.JMESPathTypeError:  # a function was given a missing field
            actual = None
        if actual != expected:
            found.append(f"{expression} is {json.dumps(actual)}, but we assume {json.dumps(expected)}")
    return found


def compute_operation(name: str) -> Assumed:
    return {
        "status": "DONE",
        "error": None,
        "type(region)": "string",
        f"ends_with(targetLink, '/resourcePolicies/{name}')": True,
    }


def policy(name: str, region: str, topology: str | None) -> Assumed:
    return {
        "name": name,
        "status": "READY",
        f"ends_with(region, '/regions/{region}')": True,
        "workloadPolicy.type": "HIGH_THROUGHPUT",
        "workloadPolicy.acceleratorTopology": topology,
        "workloadPolicy.acceleratorTopologyMode || 'AUTO_CONNECT'": "AUTO_CONNECT",
        "workloadPolicy.maxTopologyDistance": None,
    }


def gke_operation(cluster: Any, name: str) -> Assumed:
    return {
        "status": "DONE",
        "operationType": "CREATE_NODE_POOL",
        "error": None,
        "statusMessage": None,
        f"ends_with(targetLink, '/{cluster.location}/clusters/{cluster.name}/nodePools/{name}')": True,
    }


def pool(options: dict[str, Any], shape: Any) -> Assumed:
    has_policy, is_slice = bool(options["workload_policy"]), shape.hosts > 1
    return {
        "status": "RUNNING",
        "locations": [options["zone"].lower()],
        "initialNodeCount": None,
        "config.machineType": shape.machine_type,
        "config.flexStart": True,
        "config.maxRunDuration": "600s",
        "config.reservationAffinity.consumeReservationType": "NO_RESERVATION",
        "config.oauthScopes": ["https://www.googleapis.com/auth/cloud-platform"],
        'config.labels."flexstart-smoke"': "true",
        'config.resourceLabels."flexstart-group"': options["name"],
        # A key that GKE adds under another prefix would look like the user's, and so like drift.
        "keys(config.labels)[?!starts_with(@, 'cloud.google.com/')]": ["flexstart-smoke"],
        "keys(config.resourceLabels)[?!starts_with(@, 'goog-gke')]": ["flexstart-group"],
        "sort(config.taints[].key)": ["flexstart-smoke", "google.com/tpu"],
        "placementPolicy.policyName": options["workload_policy"],
        "placementPolicy.tpuTopology": shape.topology if is_slice else None,
        "placementPolicy.type": "COMPACT" if is_slice and not has_policy else None,
        "autoscaling.enabled": True,
        "autoscaling.minNodeCount": None,
        "autoscaling.maxNodeCount": shape.hosts,
        "autoscaling.locationPolicy": "ANY",
        "management.autoRepair": None,
        "length(instanceGroupUrls)": 1,
    }


def listed_pool(shape: Any) -> Assumed:
    return {"pools[].topology": [shape.topology], "pools[].current_nodes": [0], "pools[].idle": [True]}


def bucket(region: str) -> Assumed:
    return {
        "location": region.upper(),
        "hierarchicalNamespace.enabled": True,
        "iamConfiguration.uniformBucketLevelAccess.enabled": True,
        "iamConfiguration.publicAccessPrevention": "enforced",
        "softDeletePolicy.retentionDurationSeconds || '0'": "0",
    }
