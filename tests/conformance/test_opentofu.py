import json

from tofu_resources import ZONE, flex_slice, policy, pool

OUR_POOLS = [
    {"name": "trillium", "tpu_type": "v6e-4x4", "max_run_duration": "1d", "labels": {"team": "vision"}},
    {"name": "ironwood", "tpu_type": "tpu7x-2x2x2", "workload_policy": "cube"},
    {"name": "small", "tpu_type": "v6e-4", "capacity": "spot", "node_count": 2, "network_tags": ["tpu"]},
]
OUR_POLICIES = [{"name": "cube", "accelerator_topology": "2x2x2"}, {"name": "near", "max_topology_distance": "BLOCK"}]
POLICIES = {"cube": policy("cube", accelerator_topology="2x2x2"), "near": policy("near", max_topology_distance="BLOCK")}


def pools():
    """The same three as OUR_POOLS."""
    cube = "${google_compute_resource_policy.cube.name}"
    return {
        "trillium": flex_slice(
            "trillium", "ct6e-standard-4t", 4, "4x4", max_run_duration="86400s", labels={"team": "vision"}
        ),
        "ironwood": flex_slice("ironwood", "tpu7x-standard-4t", 2, policy_name=cube),
        "small": pool("small", "ct6e-standard-4t", {"spot": True, "tags": ["tpu"]}, node_count=2),
    }


def as_read_back(configured):
    """GKE returns a pool that has a workload policy with the policy's topology, and without placementPolicy.type.

    The provider requires `type`, so the usual "COMPACT" always shows as a change, on its own pools too.
    """
    configured["ironwood"]["placement_policy"].update(type="", tpu_topology="2x2x2")
    return configured


def planned(peers):
    """The settings that OpenTofu would change, by resource."""
    print(peers.tofu("plan", "-out=plan"))
    entries = json.loads(peers.tofu("show", "-json", "plan"))["resource_changes"]
    assert len(entries) == len(OUR_POOLS) + len(OUR_POLICIES)
    changes = {entry["name"]: entry["change"] for entry in entries if entry["change"]["actions"] != ["no-op"]}
    return {
        name: [key for key, value in change["after"].items() if value != (change["before"] or {}).get(key)]
        for name, change in changes.items()
    }


def test_it_creates_reads_and_deletes_and_our_modules_accept_its_work(cloud, peers, assert_ok):
    peers.configure_tofu(pools(), POLICIES)
    peers.tofu("apply", "-auto-approve")
    assert [len(cloud.resources()[kind]) for kind in ("pools", "policies")] == [3, 2]
    assert planned(peers) == {"ironwood": ["placement_policy"]}
    peers.configure_tofu(as_read_back(pools()), POLICIES)
    assert planned(peers) == {}

    assert_ok("compute_workload_policy", policies=OUR_POLICIES)
    assert_ok("gke_tpu_nodepool", pools=OUR_POOLS, zone=ZONE)

    peers.tofu("destroy", "-auto-approve")
    assert not any(cloud.resources().values())


HARDENING = {
    "service_account": "nodes@sandbox-project.iam.gserviceaccount.com",
    "oauth_scopes": ["https://www.googleapis.com/auth/cloud-platform"],
    "boot_disk_kms_key": "projects/keys/locations/us-central1/keyRings/ml/cryptoKeys/disks",
    "shielded_instance_config": {"enable_secure_boot": True, "enable_integrity_monitoring": True},
    "workload_metadata_config": {"mode": "GKE_METADATA"},
    "gvnic": {"enabled": True},
    "gcfs_config": {"enabled": True},
    "linux_node_config": {"sysctls": {"net.core.somaxconn": "4096"}, "cgroup_mode": "CGROUP_MODE_V2"},
    "kubelet_config": {"pod_pids_limit": 4096, "cpu_manager_policy": "static"},
    "metadata": {"disable-legacy-endpoints": "true", "block-project-ssh-keys": "true"},
    "logging_variant": "MAX_THROUGHPUT",
    "resource_labels": {"cost-center": "ml"},
    "taint": [{"key": "team", "value": "vision", "effect": "NO_SCHEDULE"}],
}


def test_a_hardened_pool_is_adopted_changed_and_replaced_with_every_other_field_intact(cloud, peers, ours, assert_ok):
    theirs = pool(
        "vault",
        "ct6e-standard-4t",
        HARDENING,
        node_count=4,
        max_pods_per_node=32,
        placement_policy={"type": "COMPACT", "tpu_topology": "4x4"},
        network_config={"enable_private_nodes": True, "pod_range": "tpu-pods"},
        upgrade_settings={"max_surge": 0, "max_unavailable": 4},
    )
    peers.configure_tofu({"vault": theirs})
    peers.tofu("apply", "-auto-approve")
    expected = cloud.pool("vault")
    described = {
        "name": "vault",
        "tpu_type": "v6e-16",
        **dict.fromkeys(("secure_boot", "private_nodes", "gvnic", "image_streaming"), True),
        "workload_metadata": "GKE_METADATA",
        "boot_disk_kms_key": HARDENING["boot_disk_kms_key"],
        "max_pods_per_node": 32,
        "sysctls": {"net.core.somaxconn": 4096},
        "api_fields": {"config": {"kubeletConfig": {"podPidsLimit": 4096}}, "upgradeSettings": {"maxSurge": 0}},
    }
    assert_ok("gke_tpu_nodepool", **described)

    def change(**options):
        (result,) = ours("gke_tpu_nodepool", name="vault", disrupt="always", **options)["pools"]
        found = cloud.pool("vault")
        expected.update(etag=found["etag"], instanceGroupUrls=found["instanceGroupUrls"])
        assert found == expected and cloud.pool_size("vault") == 4
        return result["actions"]

    expected["config"]["linuxNodeConfig"]["sysctls"] = {"vm.swappiness": "1"}
    assert change(sysctls={"vm.swappiness": 1}) == ["update"]
    expected["maxPodsConstraint"]["maxPodsPerNode"] = "16"
    expected["config"]["resourceLabels"]["flexstart-group"] = "vault"
    assert change(max_pods_per_node=16) == ["replace"]

    # OpenTofu too finds nothing else changed.
    theirs["max_pods_per_node"] = 16
    theirs["node_config"]["linux_node_config"] = {"sysctls": {"vm.swappiness": "1"}, "cgroup_mode": "CGROUP_MODE_V2"}
    theirs["node_config"]["resource_labels"] = {"cost-center": "ml", "flexstart-group": "vault"}
    peers.configure_tofu({"vault": theirs})
    assert "No changes" in peers.tofu("plan")


def test_its_plan_is_empty_after_importing_ours(cloud, peers, ours):
    ours("compute_workload_policy", policies=OUR_POLICIES)
    ours("gke_tpu_nodepool", pools=OUR_POOLS, zone=ZONE)
    cloud.clear_calls()
    configured = as_read_back(pools())
    for name, settings in configured.items():
        settings["node_config"]["resource_labels"] = {"flexstart-group": name}
    peers.configure_tofu(configured, POLICIES)
    for name in POLICIES:
        peers.tofu("import", f"google_compute_resource_policy.{name}", f"{cloud.project}/us-central1/{name}")
    for name in configured:
        peers.tofu("import", f"google_container_node_pool.{name}", f"{cloud.project}/us-central1/sandbox/{name}")
    assert planned(peers) == {}
    assert not cloud.writes
