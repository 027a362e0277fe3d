"""For random valid input on whatever the last input left: check mode predicts the run, and a repeat writes nothing."""

import random

import pytest

from ansible_collections.flexstart.gcp.plugins.module_utils._tpu.shapes import resolve

TYPES = ["v6e-1", "v6e-4", "v6e-8", "v6e-16", "v5e-32", "v5p-8", "v5p-16", "v4-32", "tpu7x-8", "tpu7x-16", "tpu7x-512"]
OPTIONAL = {
    "labels": [{}, {"team": "vision"}, {"team": "speech", "tier": 1}],
    "resource_labels": [{}, {"cost": "ml"}],
    "taints": [[], [{"key": "a", "effect": "NoExecute"}], [{"key": "b", "value": "c", "effect": "NO_SCHEDULE"}]],
    "network_tags": [[], ["b", "a"]],
    "disk_size_gb": [100, 250],
    "consolidation_delay": [0, "1h"],
    "auto_upgrade": [True, False],
    "private_nodes": [True, False],
    "workload_metadata": ["gke_metadata", "GCE_METADATA"],
    "gvnic": [True, False],
    "image_streaming": [True, False],
    "sysctls": [{}, {"net.core.somaxconn": 4096}, {"vm.swappiness": "1"}],
    "api_fields": [
        {"config": {"kubeletConfig": {"podPidsLimit": 4096}, "linuxNodeConfig": {"cgroupMode": "cgroup_mode_v2"}}},
        {"config": {"kubeletConfig": {"podPidsLimit": None}, "metadata": {"motd": "hello"}}},
        {"nodeDrainConfig": {"respectPdbDuringNodePoolDeletion": True}},
    ],
}
OPTIONAL_FIXED = {
    "max_run_duration": ["2h", "7d", "none"],
    "secure_boot": [True, False],
    "max_pods_per_node": [32, 110],
    "boot_disk_kms_key": ["none", "projects/keys/locations/us-central1/keyRings/ml/cryptoKeys/disks"],
    "node_service_account": ["default", "nodes@sandbox-project.iam.gserviceaccount.com"],
    "oauth_scopes": [["cloud-platform"], ["devstorage.read_only"]],
    "additional_networks": [[], [{"network": "fast", "subnetwork": "fast-1"}]],
}


def some_of(rng, choices):
    return {option: rng.choice(values) for option, values in choices.items() if rng.random() < 0.4}


def random_hardware(rng):
    tpu_type = rng.choice(TYPES)
    shape = resolve(tpu_type)
    capacity = rng.choice(["spot", "on_demand", "reservation"] + ["flex_start"] * 3 * shape.generation.flex_start)
    return {
        "tpu_type": tpu_type,
        "zone": rng.choice(["us-central1-b", "us-central1-c"]),
        "capacity": capacity,
        "reservation": "q3" if capacity == "reservation" else None,
        "queued_provisioning": capacity == "flex_start" and shape.hosts > 1 and rng.random() < 0.5,
        **some_of(rng, OPTIONAL_FIXED),
    }


def random_options(rng, hardware):
    hosts = resolve(hardware["tpu_type"]).hosts
    most = hosts if hosts > 1 else rng.randint(1, 4)
    sizes = [{}, {"min_nodes": 0, "max_nodes": most}]
    if hardware["capacity"] != "flex_start":
        sizes += [{"node_count": most}, {"node_count": 0}, {"min_nodes": most, "max_nodes": most}]
    return {**hardware, **rng.choice(sizes), **some_of(rng, OPTIONAL), "slices": rng.choice([None, 1, 2, 2, 3])}


@pytest.mark.parametrize("seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.matrix) for seed in range(4, 30))])
def test_check_predicts_and_repeat_is_quiet(cloud, pool, seed):
    rng = random.Random(seed)
    hardware = random_hardware(rng)
    for _ in range(5):
        hardware = hardware if rng.random() < 0.5 else random_hardware(rng)
        options = {**random_options(rng, hardware), "disrupt": "always"}
        options["state"] = "absent" if rng.random() < 0.1 else "present"

        predicted = pool(**options, check=True)
        assert not cloud.writes
        real = pool(**options)
        assert real["changed"] == bool(cloud.writes)
        assert (predicted["changed"], predicted["diff"]) == (real["changed"], real["diff"])
        for guess, fact in zip(predicted["pools"], real["pools"], strict=True):
            assert guess.keys() == fact.keys()
            known = {key: value for key, value in guess.items() if value is not None}
            assert known == {key: fact[key] for key in known}

        assert not pool(**{**options, "disrupt": "never"})["changed"], options
        assert not cloud.writes
