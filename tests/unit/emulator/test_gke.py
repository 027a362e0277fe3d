import pytest
from gcp_emulator.world import merge

POOLS = "clusters/sandbox/nodePools"
POLICIES = "regions/us-central1/resourcePolicies"
TPU_TAINT = {"key": "google.com/tpu", "value": "present", "effect": "NO_SCHEDULE"}
SEVEN_X = {
    "config": {"machineType": "tpu7x-standard-4t"},
    "placementPolicy": {"tpuTopology": "2x2x2"},
    "autoscaling": {"maxNodeCount": 2},
}
FIXED = {"config": {"flexStart": None}, "autoscaling": None, "initialNodeCount": 4}


def pool(*changes):
    """A valid v6e 4x4 flex-start pool, with changes merged in."""
    body = {
        "name": "a",
        "locations": ["us-central1-b"],
        "initialNodeCount": 0,
        "config": {"machineType": "ct6e-standard-4t", "flexStart": True},
        "placementPolicy": {"type": "COMPACT", "tpuTopology": "4x4"},
        "autoscaling": {"enabled": True, "minNodeCount": 0, "maxNodeCount": 4, "locationPolicy": "ANY"},
        "management": {"autoRepair": False, "autoUpgrade": True},
    }
    for change in changes:
        merge(body, change)
    return {"nodePool": body}


def finished(gke, operation):
    done = gke("GET", f"operations/{operation['name']}")
    assert (operation["status"], done["status"]) == ("RUNNING", "DONE")
    return done


def test_a_reply_omits_zero_values_and_adds_the_servers_own(gke, cloud):
    operation = finished(gke, gke("POST", POOLS, pool()))
    found = gke("GET", f"{POOLS}/a")
    assert cloud.project_number in operation["targetLink"]
    assert "initialNodeCount" not in found
    assert found["autoscaling"] == {"enabled": True, "maxNodeCount": 4, "locationPolicy": "ANY"}
    assert found["management"] == {"autoUpgrade": True}
    assert found["upgradeSettings"] == {"strategy": "SHORT_LIVED"}
    assert found["config"]["taints"] == [TPU_TAINT]
    assert found["config"]["resourceLabels"]["goog-gke-tpu-node-pool-type"] == "multi-host"
    assert gke("GET", "clusters/sandbox")["nodePools"] == gke("GET", POOLS)["nodePools"]
    assert cloud.resources()["pools"] == [found]
    assert gke.refusal("POST", POOLS, pool(), 409)["status"] == "ALREADY_EXISTS"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"config": {"flexstart": True}}, 'Unknown name "flexstart"'),
        ({"config": {"diskSizeGb": "100"}}, "TYPE_INT32"),
        ({"maxPodsConstraint": {"maxPodsPerNode": 110}}, "TYPE_INT64"),
        ({"config": {"maxRunDuration": "1h"}}, "DURATION"),
        ({"config": {"taints": [{"key": "a", "effect": "NoSchedule"}]}}, "TYPE_ENUM"),
        ({"name": "a" * 41}, "40 characters"),
        ({"locations": ["us-east5-b"]}, "not a valid zone"),
        ({"locations": None}, "exactly one location"),
        ({"autoscaling": {"maxNodeCount": None, "totalMaxNodeCount": 4}}, "Maximum node count 0 is not a valid size"),
        ({"autoscaling": {"totalMaxNodeCount": 4}}, "mutually exclusive"),
        ({"autoscaling": None}, "require autoscaling enabled"),
        ({"initialNodeCount": 4}, "initial node count"),
        ({"config": {"spot": True}}, "Spot"),
        ({"config": {"reservationAffinity": {"consumeReservationType": "ANY_RESERVATION"}}}, "reservations"),
        ({"config": {"maxRunDuration": "604801s"}}, "max run duration"),
        ({"config": {"diskType": "pd-ssd"}}, "disk type"),
        ({"config": {"machineType": "ct6e-standard-8t"}}, "not valid for machine type"),
        ({"config": {"flexStart": None}, "queuedProvisioning": {"enabled": True}}, "doesn't support TPUs"),
        ({"placementPolicy": {"tpuTopology": "2x2"}}, "single-host"),
        ({"placementPolicy": {"policyName": "missing"}}, "not found"),
        ({"version": "1.99"}, "newer than master"),
        ({"locations": ["us-central1-z"]}, "not a valid zone"),
        ({"config": {"consolidationDelay": "86401s"}}, "1 minute and 24 hours"),
        ({"config": {"bootDiskKmsKey": "disks"}}, "KMS key"),
        ({"config": {"linuxNodeConfig": {"sysctls": {"kernel.panic": "1"}}}}, "Unsupported sysctl"),
        ({"maxPodsConstraint": {"maxPodsPerNode": "257"}}, "256 pods"),
        ({"networkConfig": {"acceleratorNetworkProfile": "fast"}}, "profile"),
    ],
)
def test_refusals(gke, cloud, change, message):
    assert message in gke.refusal("POST", POOLS, pool(change))["message"]
    assert cloud.resources()["pools"] == []


def test_what_a_pool_names_must_exist(gke, cloud):
    def reserved(name):
        key = "compute.googleapis.com/reservation-name"
        affinity = {"consumeReservationType": "SPECIFIC_RESERVATION", "key": key, "values": [name]}
        return pool(FIXED, {"config": {"reservationAffinity": affinity}})

    cloud.add_reservation("older", "us-central1-b", "ct5p-hightpu-4t")
    assert "was not found" in gke.refusal("POST", POOLS, reserved("q33"))["message"]
    assert "is for ct5p-hightpu-4t" in gke.refusal("POST", POOLS, reserved("older/reservationBlocks/b"))["message"]
    cloud.edit_cluster({"workloadIdentityConfig": None})
    identity = {"config": {"workloadMetadataConfig": {"mode": "GKE_METADATA"}}}
    assert "Workload Identity" in gke.refusal("POST", POOLS, pool(identity))["message"]
    cloud.withdraw_machine_type("ct6e-standard-4t", "us-central1-b")
    assert "is not in zone" in gke.refusal("POST", POOLS, pool())["message"]


def test_a_profiles_networks_cannot_be_asked_for(gke, cloud):
    made = cloud.add_pool(pool({"networkConfig": {"acceleratorNetworkProfile": "auto"}})["nodePool"])
    again = pool({"name": "b", "networkConfig": made["networkConfig"]})
    assert "gke-anp-" in gke.refusal("POST", POOLS, again)["message"]


def test_ordinary_replies_have_the_keys_of_real_ones(gke):
    """The keys are those of replies from GKE 1.35, as the Config Connector project recorded them."""
    operation = {"name", "operationType", "selfLink", "startTime", "status", "targetLink", "zone"}
    body = {"name": "a", "initialNodeCount": 1, "config": {"kubeletConfig": {"podPidsLimit": "1024"}}}
    started = gke("POST", POOLS, {"nodePool": body})
    assert (started.keys(), finished(gke, started).keys()) == (operation, {*operation, "endTime"})
    started = gke("PUT", f"{POOLS}/a", {"kubeletConfig": {"podPidsLimit": "2048"}})
    assert (started.keys(), finished(gke, started).keys()) == (operation, {*operation, "endTime", "progress"})

    found = gke("GET", f"{POOLS}/a")
    assert found.keys() == {
        *("name", "status", "version", "etag", "selfLink", "config", "locations", "initialNodeCount", "management"),
        *("instanceGroupUrls", "maxPodsConstraint", "networkConfig", "podIpv4CidrSize", "upgradeSettings"),
    }
    # The recorded cluster had no Workload Identity.
    assert found["config"].keys() - {"workloadMetadataConfig"} == {
        *("machineType", "bootDisk", "diskSizeGb", "diskType", "imageType", "nodeImageConfig", "effectiveCgroupMode"),
        *("kubeletConfig", "metadata", "oauthScopes", "resourceLabels", "serviceAccount", "shieldedInstanceConfig"),
        "windowsNodeConfig",
    }
    assert found["networkConfig"].keys() == {"networkTierConfig", "podIpv4CidrBlock", "podRange", "subnetwork"}
    kubelet = {"podPidsLimit", "insecureKubeletReadonlyPortEnabled", "maxParallelImagePulls"}
    assert found["config"]["kubeletConfig"].keys() == kubelet


def test_what_terraform_and_gcloud_send_is_accepted(gke):
    body = pool({"placementPolicy": None, "autoscaling": {"maxNodeCount": 0, "totalMaxNodeCount": 3}})
    body["nodePool"].update(placementPolicy={}, networkConfig=None, upgradeSettings={"maxSurge": 1})
    body["parent"] = "projects/sandbox-project/locations/us-central1/clusters/sandbox"
    assert "error" not in finished(gke, gke("POST", POOLS, body, alt="json", prettyPrint="false"))


def test_a_7x_pool_needs_a_policy_and_keeps_it_in_use(gke, compute):
    failed = finished(gke, gke("POST", POOLS, pool(SEVEN_X)))
    assert "Use workload policy instead" in failed["error"]["message"]
    assert gke("GET", f"{POOLS}/a")["status"] == "ERROR"
    gke("DELETE", f"{POOLS}/a")

    policy = {"type": "HIGH_THROUGHPUT", "acceleratorTopology": "2x2x2"}
    compute("POST", POLICIES, {"name": "wp", "workloadPolicy": policy})
    gke("POST", POOLS, pool(SEVEN_X, {"placementPolicy": {"policyName": "wp", "tpuTopology": None}}))
    assert gke("GET", f"{POOLS}/a")["placementPolicy"] == {"policyName": "wp", "tpuTopology": "2x2x2"}
    assert "is already being used by" in compute.refusal("DELETE", f"{POLICIES}/wp")["message"]
    gke("DELETE", f"{POOLS}/a")
    compute("DELETE", f"{POLICIES}/wp")
    assert "status" not in compute.refusal("GET", f"{POLICIES}/wp", status=404)


def test_updates_replace_whole_sets_and_are_checked(gke, cloud):
    before = cloud.add_pool(pool({"config": {"labels": {"old": "x"}}})["nodePool"])
    gke("PUT", f"{POOLS}/a", {"labels": {"labels": {"new": ""}}, "taints": {"taints": []}, "diskSizeGb": "200"})
    gke("POST", f"{POOLS}/a:setManagement", {"management": {"autoRepair": False}})
    found = gke("GET", f"{POOLS}/a")
    assert (found["config"]["labels"], found["management"]) == ({"new": ""}, {})
    assert (found["config"]["diskSizeGb"], found["config"]["bootDisk"]["sizeGb"]) == (200, "200")
    assert "taints" not in found["config"]
    assert gke.refusal("PUT", f"{POOLS}/a", {"etag": before["etag"], "tags": {}}, 409)["status"] == "ABORTED"
    too_small = {"autoscaling": {"enabled": True, "maxNodeCount": 1}}
    assert "not a valid size" in gke.refusal("POST", f"{POOLS}/a:setAutoscaling", too_small)["message"]


def test_size_shows_in_the_backing_group(gke, compute, cloud):
    gke("POST", POOLS, pool(FIXED))
    group = gke("GET", f"{POOLS}/a")["instanceGroupUrls"][0].partition("sandbox-project/")[2]
    assert compute("GET", group)["targetSize"] == 4
    assert "not a valid size" in gke.refusal("POST", f"{POOLS}/a:setSize", {"nodeCount": 3})["message"]
    gke("POST", f"{POOLS}/a:setSize", {"nodeCount": 0})
    assert compute("GET", group)["targetSize"] == 0
    cloud.scale_pool("a", 4)
    assert cloud.pool_size("a") == 4
    gke("DELETE", f"{POOLS}/a")
    compute.refusal("GET", group, status=404)


@pytest.mark.parametrize(("mode", "code"), [("stockout", "GCE_STOCKOUT"), ("no-quota", "GCE_QUOTA_EXCEEDED")])
def test_capacity_fails_only_pools_that_start_with_nodes(gke, cloud, mode, code):
    cloud.set_capacity("us-central1-b", mode)
    assert "error" not in finished(gke, gke("POST", POOLS, pool({"name": "flex"})))
    operation = finished(gke, gke("POST", POOLS, pool(FIXED)))
    assert (operation["error"]["code"], operation["clusterConditions"][0]["code"]) == (8, code)
    assert gke("GET", f"{POOLS}/a")["status"] == "ERROR"


def test_operations_exclude_each_other(gke, cloud):
    cloud.configure(gke_operation_seconds=600, concurrent_operations=2)
    gke("POST", POOLS, pool())
    assert gke("GET", f"{POOLS}/a")["status"] == "PROVISIONING"
    assert gke.refusal("DELETE", f"{POOLS}/a")["status"] == "FAILED_PRECONDITION"
    gke("POST", POOLS, pool({"name": "b"}))
    assert "concurrent operations quota" in gke.refusal("POST", POOLS, pool({"name": "c"}), 429)["message"]
    cloud.finish_operations()
    upgrade = cloud.busy_cluster(600)
    assert upgrade["name"] in gke.refusal("DELETE", f"{POOLS}/a")["message"]
    assert [item["status"] for item in gke("GET", "operations")["operations"]] == ["DONE", "DONE", "RUNNING"]


def test_a_failed_update_changes_nothing(gke, cloud):
    cloud.add_pool(pool()["nodePool"])
    cloud.fail_operation("nodePools.update", "Broken.")
    assert finished(gke, gke("PUT", f"{POOLS}/a", {"tags": {"tags": ["x"]}}))["statusMessage"] == "Broken."
    assert "tags" not in cloud.pool("a")["config"]


def test_clusters(gke, cloud):
    assert gke.refusal("GET", "clusters/other/nodePools", status=404)["message"].endswith("/clusters/other.")
    cloud.add_cluster("zonal", "us-east5-b")
    everywhere = cloud.request("GET", "v1/projects/{project}/locations/-/clusters")["clusters"]
    assert "/zones/us-east5-b/" in everywhere[1]["selfLink"]
    cloud.set_cluster_version("1.32.1-gke.1")
    assert "1.33.0-gke.1712000" in gke.refusal("POST", POOLS, pool())["message"]
