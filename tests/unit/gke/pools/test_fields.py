"""Hardening options and `api_fields`."""

import pytest

KEY = "projects/keys/locations/us-central1/keyRings/ml/cryptoKeys/disks"
REPLACEMENT = ["create", "delete", "create", "delete"]


def methods(cloud):
    return [call.name.removeprefix("nodePools.") for call in cloud.writes]


def test_a_hardened_pool_is_made_as_asked(cloud, pool):
    options = {
        "secure_boot": True,
        "private_nodes": True,
        "workload_metadata": "gke_metadata",
        "gvnic": True,
        "image_streaming": True,
        "boot_disk_kms_key": f"//cloudkms.googleapis.com/{KEY}",
        "max_pods_per_node": 32,
        "accelerator_network_profile": "auto",
        "sysctls": {"net.core.somaxconn": 4096, "net.ipv4.tcp_rmem": "4096  87380\t6291456"},
        "api_fields": {"config": {"imageType": "cos_containerd"}},
    }
    pool(tpu_type="v6e-16", **options)
    sent = cloud.writes[0].body["nodePool"]
    assert sent["networkConfig"] == {"enablePrivateNodes": True, "acceleratorNetworkProfile": "auto"}
    assert sent["maxPodsConstraint"] == {"maxPodsPerNode": "32"}
    expected = {
        "shieldedInstanceConfig": {"enableSecureBoot": True, "enableIntegrityMonitoring": True},
        "workloadMetadataConfig": {"mode": "GKE_METADATA"},
        "gvnic": {"enabled": True},
        "gcfsConfig": {"enabled": True},
        "bootDiskKmsKey": KEY,
        "linuxNodeConfig": {"sysctls": {"net.core.somaxconn": "4096", "net.ipv4.tcp_rmem": "4096 87380 6291456"}},
        "imageType": "COS_CONTAINERD",
    }
    assert {key: sent["config"][key] for key in expected} == expected
    assert not pool(**options)["changed"] and len(cloud.calls) == 1


@pytest.mark.parametrize(
    ("change", "writes"),
    [
        ({"private_nodes": True}, ["update"]),
        ({"workload_metadata": "GCE_METADATA"}, ["update"]),
        ({"gvnic": True}, ["update"]),
        ({"image_streaming": True}, ["update"]),
        ({"sysctls": {"vm.swappiness": 1}}, ["update"]),
        ({"api_fields": {"config": {"kubeletConfig": {"podPidsLimit": 4096}}}}, ["update"]),
        ({"api_fields": {"config": {"bootDisk": {"provisionedIops": 9000}}}}, ["update"]),
        ({"secure_boot": True}, REPLACEMENT),
        ({"boot_disk_kms_key": KEY}, REPLACEMENT),
        ({"max_pods_per_node": 32}, REPLACEMENT),
        ({"accelerator_network_profile": "auto"}, REPLACEMENT),
        ({"api_fields": {"config": {"metadata": {"block-project-ssh-keys": True}}}}, REPLACEMENT),
        ({"api_fields": {"networkConfig": {"podRange": "tpu-pods"}}}, REPLACEMENT),
    ],
)
def test_a_change_is_in_place_where_gke_allows_it_and_obeys_disrupt(cloud, pool, refusal, change, writes):
    pool(tpu_type="v6e-16")
    assert next(iter(change)) in refusal(**change)
    pool(**change, disrupt="if_idle")
    assert methods(cloud) == writes
    assert not pool(**change)["changed"]


def test_fields_beside_the_nodes_change_under_running_work(cloud, pool):
    pool(tpu_type="v6e-4", capacity="spot", min_nodes=1)
    fields = {"upgradeSettings": {"maxSurge": 3}, "autoscaling": {"locationPolicy": "BALANCED"}}
    pool(api_fields=fields, max_nodes=5)
    assert methods(cloud) == ["setAutoscaling", "update"]
    assert cloud.pool("wren")["upgradeSettings"] == {"maxSurge": 3, "strategy": "SURGE"}
    assert not pool(api_fields=fields, max_nodes=5)["changed"]


def test_an_edit_keeps_the_rest_of_the_object_that_it_sends_whole(cloud, pool):
    cgroups = {"config": {"linuxNodeConfig": {"cgroupMode": "CGROUP_MODE_V2"}}}
    pool(tpu_type="v6e-4", api_fields=cgroups, sysctls={"vm.swappiness": 1})
    pool(sysctls={"net.core.somaxconn": 4096}, disrupt="always")
    linux = {"cgroupMode": "CGROUP_MODE_V2", "sysctls": {"net.core.somaxconn": "4096"}}
    assert cloud.pool("wren")["config"]["linuxNodeConfig"] == linux
    pool(sysctls={}, api_fields={"config": {"linuxNodeConfig": {"cgroupMode": None}}}, disrupt="always")
    assert (methods(cloud), cloud.pool("wren")["config"]["linuxNodeConfig"]) == (["update"], {})


def test_a_pool_that_does_not_say_has_its_clusters_kind_of_nodes(cloud, pool):
    cloud.edit_cluster({"networkConfig": {"defaultEnablePrivateNodes": True}})
    assert pool(tpu_type="v6e-4")["pools"][0]["private_nodes"] is True
    assert not pool(private_nodes=True)["changed"]
    assert pool(private_nodes=False, disrupt="if_idle")["changed"]
    assert not pool(private_nodes=False)["changed"]


def test_a_field_that_gke_rewrites_is_pointed_out_and_never_replaces_the_pool(cloud, pool, pool_names):
    def rewrite(call):
        if call.name == "nodePools.create":
            cloud.edit("pools", call.body["nodePool"]["name"], {"config": {"minCpuPlatform": "AMD Genoa"}})

    cloud.after_write(rewrite)
    options = {"tpu_type": "v6e-4", "api_fields": {"config": {"minCpuPlatform": "genoa"}}, "disrupt": "always"}
    assert "GKE changes or ignores a field" in pool(**options)["warnings"][0]
    assert "Pool wren was not touched" in pool(**options, fails=True)["msg"]
    assert pool_names() == ["wren"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"api_fields": {"config": {"gvnic": {"enabled": True}}}}, "is set by gvnic"),
        ({"api_fields": {"config": {"labels": {"a": "b"}}}}, "is set by labels"),
        ({"api_fields": {"name": "other"}}, "is set by name"),
        ({"api_fields": {"config": None}}, "is set by"),
        ({"api_fields": {"config": {"kubeletconfig": {}}}}, "Did you mean kubeletConfig?"),
        ({"api_fields": {"networkConfig": {"createPodRange": True}}}, "networkConfig.podRange"),
        ({"api_fields": {"upgradeSettings": {"maxSurge": 1}}}, "GKE sets its own"),
        ({"workload_metadata": "secure"}, "GKE_METADATA, GCE_METADATA"),
        ({"boot_disk_kms_key": f"{KEY}/cryptoKeyVersions/1"}, "without a version"),
        ({"max_pods_per_node": 257}, "8 to 256"),
        ({"accelerator_network_profile": "auto", "additional_networks": [{"network": "a", "subnetwork": "b"}]}, "too"),
        ({"sysctls": {"somaxconn": 1}}, "net.core.somaxconn"),
        ({"sysctls": {"net.ipv4.tcp_tw_reuse": True}}, "write 1 and 0"),
        ({"consolidation_delay": "3d"}, "1m to 1d"),
        ({"consolidation_delay": 30}, "1m to 1d"),
        ({"resource_labels": {"flexstart-trial-of": "wren"}}, "Leave it out"),
        ({"labels": {"flexstart.gcp/group": "wren"}}, "Leave it out"),
    ],
)
def test_mistakes_fail_before_any_write(refusal, options, words):
    assert words in refusal(tpu_type="v6e-16", **options)


def test_a_field_of_the_beta_api_is_set_compared_and_changed(cloud, pool, refusal):
    def maintain(interval):
        return {"api_fields": {"config": {"hostMaintenancePolicy": {"maintenanceInterval": interval}}}}

    pool(tpu_type="v6e-4", slices=2, **maintain("periodic"))
    assert not pool(slices=2, **maintain("PERIODIC"))["changed"] and len(cloud.calls) == 2
    assert '"PERIODIC"} but should be' in refusal(slices=2, **maintain("AS_NEEDED"))
    result = pool(slices=2, **maintain("AS_NEEDED"), disrupt="if_idle")
    assert result["pools"][0]["api_fields"] == maintain("AS_NEEDED")["api_fields"]
    cloud.deny("nodePools.list")
    assert "cannot be compared" in refusal(slices=2, **maintain("AS_NEEDED"), disrupt="always")


def test_pods_get_their_own_identity_only_where_the_cluster_has_one(cloud, pool, refusal):
    cloud.edit_cluster({"workloadIdentityConfig": None})
    assert "Workload Identity" in refusal(tpu_type="v6e-4", workload_metadata="GKE_METADATA")
    pool(tpu_type="v6e-4")
    assert not pool(workload_metadata="GCE_METADATA")["changed"]
    assert "Workload Identity" in refusal(workload_metadata="GKE_METADATA", disrupt="always")
