"""Pools as other tools make them are `ok`, and come through a replacement whole. Real tools run in conformance."""

import pytest

BETA_POOLS = "v1beta1/projects/{project}/locations/us-central1/clusters/sandbox/nodePools"
AUTH = "https://www.googleapis.com/auth/"
ACCOUNT = "nodes@sandbox-project.iam.gserviceaccount.com"
RESERVED = {"consumeReservationType": "SPECIFIC_RESERVATION", "key": "compute.googleapis.com/reservation-name"}
FROM_ZERO = {"enabled": True, "maxNodeCount": 2, "locationPolicy": "ANY"}
DEFAULT_SCOPES = "devstorage.read_only logging.write monitoring service.management.readonly servicecontrol trace.append"

# For each tool, its request, and the item that a user would write for the same pool.
TOOLS = {
    "Cluster Toolkit": (
        {
            "name": "wren",
            "initialNodeCount": 2,
            "placementPolicy": {"type": "COMPACT", "policyName": "theirs", "tpuTopology": "2x2x2"},
            "management": {"autoRepair": True},
            "upgradeSettings": {"strategy": "SURGE", "maxUnavailable": 1},
            "networkConfig": {"additionalNodeNetworkConfigs": [{"network": "fast", "subnetwork": "fast-1"}]},
            "config": {
                "machineType": "tpu7x-standard-4t",
                "serviceAccount": ACCOUNT,
                "oauthScopes": [f"{AUTH}cloud-platform"],
                "reservationAffinity": {**RESERVED, "values": ["projects/sandbox-project/reservations/q3"]},
                "resourceLabels": {"ghpc_module": "gke-node-pool", "ghpc_role": "compute"},
                "taints": [{"key": "google.com/tpu", "value": "present", "effect": "NO_SCHEDULE"}],
                "shieldedInstanceConfig": {"enableSecureBoot": True, "enableIntegrityMonitoring": True},
                "gvnic": {"enabled": True},
                "linuxNodeConfig": {"sysctls": {"net.ipv4.tcp_rmem": "4096 87380 16777216"}},
                "hostMaintenancePolicy": {"maintenanceInterval": "PERIODIC"},
            },
        },
        {
            "tpu_type": "tpu7x-16",
            "reservation": "q3",
            "node_service_account": ACCOUNT,
            "additional_networks": "network=fast,subnetwork=fast-1",
            "secure_boot": True,
            "auto_upgrade": False,
        },
    ),
    "xpk": (
        {
            "name": "wren-np-0",
            "autoscaling": FROM_ZERO,
            "placementPolicy": {"policyName": "theirs"},
            "maxPodsConstraint": {"maxPodsPerNode": "15"},
            "config": {
                "machineType": "tpu7x-standard-4t",
                "flexStart": True,
                "reservationAffinity": {"consumeReservationType": "NO_RESERVATION"},
                "oauthScopes": [
                    AUTH + name for name in f"cloud-platform devstorage.full_control {DEFAULT_SCOPES}".split()
                ],
                "gvnic": {"enabled": True},
                "hostMaintenancePolicy": {"maintenanceInterval": "AS_NEEDED"},
            },
        },
        {
            "name": "wren-np",
            "slices": 1,
            "tpu_type": "tpu7x-2x2x2",
            "oauth_scopes": f"storage-full,gke-default,{AUTH}cloud-platform",
            "max_pods_per_node": 15,
            "gvnic": True,
        },
    ),
    "Terraform": (
        {
            "name": "wren",
            "autoscaling": {"enabled": True, "totalMaxNodeCount": 3, "locationPolicy": "BALANCED"},
            "networkConfig": {"podRange": "gke-pods", "enablePrivateNodes": True},
            "config": {"machineType": "ct5lp-hightpu-4t", "preemptible": True, "tags": ["a", "b"]},
        },
        {"tpu_type": "v5e-4", "capacity": "spot", "max_nodes": 3, "network_tags": ["b", "a"], "private_nodes": True},
    ),
    "gcloud": (
        {
            "name": "wren",
            "initialNodeCount": 2,
            "placementPolicy": {"type": "COMPACT", "tpuTopology": "2x2x2"},
            "config": {"machineType": "ct5p-hightpu-4t", "labels": {"team": "vision"}},
        },
        {"tpu_type": "v5p-16", "capacity": "on_demand", "labels": "team=vision", "oauth_scopes": "gke-default"},
    ),
}


@pytest.mark.parametrize("tool", TOOLS)
def test_it_is_ok_and_a_replacement_changes_only_what_was_asked(cloud, pool, policy, pool_names, tool):
    body, item = TOOLS[tool]

    def read():
        found = cloud.request("GET", f"{BETA_POOLS}/{body['name']}")
        found["config"]["resourceLabels"].pop("flexstart-group", None)
        return {key: value for key, value in found.items() if key not in ("etag", "instanceGroupUrls")}

    policy("theirs", "2x2x2")
    cloud.request("POST", BETA_POOLS, {"nodePool": {**body, "locations": ["us-central1-c"]}})
    expected = read()
    result = pool(pools=[item], disrupt="always")
    assert (result["changed"], result["warnings"], cloud.writes) == (False, [], []) and len(cloud.calls) <= 2

    result = pool(pools=[{**item, "max_pods_per_node": 64}], disrupt="always")
    assert result["pools"][0]["actions"] == ["replace"] and pool_names() == [body["name"]]
    assert read() == {**expected, "maxPodsConstraint": {"maxPodsPerNode": "64"}}
