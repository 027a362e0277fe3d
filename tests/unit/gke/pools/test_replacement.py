"""A replacement loses no slice that could have stayed, and no setting."""

import itertools
import random

import pytest
from gcp_emulator.discovery import document
from killed_runs import kill_after_write

from ansible_collections.flexstart.gcp.plugins.module_utils._core.durations import Deadline

WHERE = {"name": "wren", "cluster": "sandbox", "location": "us-central1", "zone": "us-central1-c"}
SLICES = [f"wren-{index}" for index in range(8)]
WRITES = 4 * len(SLICES)
CHANGE = {"slices": 8, "max_pods_per_node": 32, "disrupt": "always"}
BETA_POOLS = "v1beta1/projects/{project}/locations/us-central1/clusters/sandbox/nodePools"
RESERVED = {"consumeReservationType": "SPECIFIC_RESERVATION", "key": "compute.googleapis.com/reservation-name"}


def hardened(name, size=None):
    """As another tool made it. Each slice has settings of its own."""
    return {
        "name": name,
        "locations": ["us-central1-c"],
        **(size or {"initialNodeCount": 4}),
        "placementPolicy": {"type": "COMPACT", "tpuTopology": "4x4"},
        "management": {"autoRepair": True},
        "upgradeSettings": {"maxUnavailable": 4, "strategy": "SURGE"},
        "nodeDrainConfig": {"respectPdbDuringNodePoolDeletion": True},
        "networkConfig": {
            "enablePrivateNodes": True,
            "podRange": "tpu-pods",
            "subnetwork": "projects/host/regions/us-central1/subnetworks/tpus",
            "additionalNodeNetworkConfigs": [{"network": "fast", "subnetwork": "fast-1"}],
        },
        "config": {
            "machineType": "ct6e-standard-4t",
            "reservationAffinity": {**RESERVED, "values": [f"q3/reservationBlocks/b/reservationSubBlocks/{name}"]},
            "shieldedInstanceConfig": {"enableSecureBoot": True, "enableIntegrityMonitoring": True},
            "bootDiskKmsKey": "projects/keys/locations/us-central1/keyRings/ml/cryptoKeys/disks",
            "bootDisk": {"sizeGb": "200", "provisionedIops": "9000"},
            "serviceAccount": "nodes@sandbox-project.iam.gserviceaccount.com",
            "workloadMetadataConfig": {"mode": "GCE_METADATA"},
            "linuxNodeConfig": {"sysctls": {"net.core.somaxconn": "4096"}, "cgroupMode": "CGROUP_MODE_V2"},
            "gvnic": {"enabled": True},
            "minCpuPlatform": "AMD Genoa",
            "labels": {"slice": name},
            "resourceLabels": {"cost-center": "ml"},
            "taints": [{"key": "team", "value": "vision", "effect": "NO_SCHEDULE"}],
        },
    }


def lasting(pool):
    """Without what any replacement changes, and what CHANGE does."""
    pool["config"]["resourceLabels"].pop("flexstart-group", None)
    if pool.get("autoscaling"):
        pool.pop("initialNodeCount", None)
    return {key: value for key, value in pool.items() if key not in ("etag", "instanceGroupUrls", "maxPodsConstraint")}


@pytest.fixture
def fleet(cloud):
    def add(size=None):
        return {name: lasting(cloud.add_pool(hardened(name, size))) for name in SLICES}

    return add


def assert_whole(cloud, before):
    pools = {pool["name"]: pool for pool in cloud.resources()["pools"]}
    assert sorted(pools) == SLICES
    assert {pool["maxPodsConstraint"]["maxPodsPerNode"] for pool in pools.values()} == {"32"}
    assert {name: lasting(pool) for name, pool in pools.items()} == before
    assert [cloud.pool_size(name) for name in SLICES] == [4] * 8


def deleted(cloud):
    names = [call.path.rpartition("/")[2] for call in cloud.writes if call.name == "nodePools.delete"]
    return [name for name in names if name in SLICES]


def interrupt(cloud, run_module, monkeypatch, how, write):
    """Runs CHANGE, and lets it down once the cloud has taken its `write`-th write."""
    if how == "killed":
        kill_after_write(cloud, "gke_tpu_nodepool", {**WHERE, **CHANGE}, write)
        return
    count = itertools.count(1)
    faults = {
        "cut off": lambda: cloud.deny("*"),
        "refused": lambda: [cloud.fail(f"nodePools.{method}", 400, "No.") for method in ("create", "delete")],
        "operation fails": lambda: [cloud.fail_operation(f"nodePools.{method}") for method in ("create", "delete")],
        "out of time": lambda: patch.setattr(Deadline, "remaining", lambda _deadline: 0),
    }
    with monkeypatch.context() as patch:
        cloud.after_write(lambda _call: next(count) == write and faults[how]())
        result = run_module("gke_tpu_nodepool", {**WHERE, **CHANGE})
    assert result["failed"] or write == WRITES
    cloud.after_write(None)
    cloud.clear_faults()


WAYS = ("cut off", "refused", "operation fails", "out of time", "killed")
EVERY_CASE = [
    # `make test` stops the run after every other write in one of the ways, and `make test-all` after each in all.
    pytest.param(write, how, marks=() if write % (2 * len(WAYS)) == 2 * index else pytest.mark.matrix)
    for write in range(1, WRITES + 1)
    for index, how in enumerate(WAYS)
]


@pytest.mark.slow
@pytest.mark.parametrize(("write", "how"), EVERY_CASE)
def test_the_next_run_ends_with_whole_slices_and_no_trial(cloud, pool, fleet, run_module, monkeypatch, write, how):
    rng = random.Random(f"{write} {how}")
    autoscaled = {"initialNodeCount": 4, "autoscaling": {"enabled": True, "minNodeCount": 4, "maxNodeCount": 4}}
    autoscaled["autoscaling"]["locationPolicy"] = "ANY"
    before = fleet(rng.choice([None, autoscaled]))
    if rng.random() < 0.5:  # The next run finds the last operations still going.
        counted = itertools.count(1)
        cloud.before_call(
            lambda call: call.write and next(counted) == write and cloud.configure(gke_operation_seconds=0.3)
        )
    interrupt(cloud, run_module, monkeypatch, how, write)
    cloud.before_call(None)
    cloud.configure(gke_operation_seconds=0)
    running = [each for each in cloud.resources()["pools"] if each["name"] in SLICES and each["status"] == "RUNNING"]
    assert len(running) >= 6

    pool(**CHANGE)
    assert_whole(cloud, before)
    assert not pool(**CHANGE)["changed"]


def test_each_slice_is_tried_first_and_few_are_away_at_once(cloud, pool, fleet):
    before = fleet()
    away, trial_nodes = [], []

    def look(_call):
        pools = {each["name"]: each for each in cloud.resources()["pools"]}
        trials = {name.partition("-trial")[0]: each for name, each in pools.items() if name not in SLICES}
        missing = [name for name in SLICES if pools.get(name, {}).get("status") != "RUNNING"]
        away.append([trials.get(name, {}).get("status") for name in missing])
        trial_nodes.extend(each.get("initialNodeCount", 0) for each in trials.values())

    cloud.configure(gke_operation_seconds=0.05)
    cloud.after_write(look)
    result = pool(**CHANGE)
    assert [entry["actions"] for entry in result["pools"]] == [["replace"]] * 8
    assert max(away, key=len) == ["RUNNING", "RUNNING"] and set(itertools.chain(*away)) == {"RUNNING"}
    assert set(trial_nodes) == {0} and len(cloud.writes) == WRITES
    assert_whole(cloud, before)


@pytest.mark.parametrize("fault", ["typo", "zone", "machine type", "permission", "operation"])
def test_a_pool_that_gke_will_not_make_costs_no_slice(cloud, pool, fleet, pool_names, fault):
    """Even for a caller who may not look anything up."""
    fleet()
    for method in ("zones.list", "machineTypes.list", "reservations.list"):
        cloud.deny(method)
    options = {"typo": {"reservation": "q33"}, "zone": {"zone": "us-central1-z", "reservation": "q3"}}.get(fault, {})
    if fault == "machine type":
        cloud.withdraw_machine_type("ct6e-standard-4t", "us-central1-c")
    elif fault == "permission":
        cloud.deny("nodePools.create")
    elif fault == "operation":
        cloud.fail_operation("nodePools.create", times=None)
    result = pool(**CHANGE, **options, fails=True)
    assert "Pool wren-0 was not touched" in result["msg"] and "Since pool wren-0 failed" in result["msg"]
    assert (result["changed"], pool_names(), deleted(cloud), cloud.count("nodePools.create")) == (False, SLICES, [], 1)


@pytest.mark.parametrize("form", [{"slices": 8}, {"slices": None, "pools": [{"name": name} for name in SLICES]}])
def test_a_stockout_costs_one_slice_however_often_the_run_is_repeated(cloud, pool, fleet, form):
    before = fleet()
    cloud.set_capacity("us-central1-c", "stockout")
    for _ in range(3):
        assert "no such TPUs free" in pool(**{**CHANGE, **form}, fails=True)["msg"]
        assert deleted(cloud) == ["wren-0"]
    cloud.set_capacity("us-central1-c", "available")
    pool(**{**CHANGE, **form})
    assert_whole(cloud, before)


def test_a_failure_does_not_hold_up_pools_on_other_capacity(cloud, pool):
    pools = [{"name": "a", "capacity": "spot"}, {"name": "b", "capacity": "spot"}, {"name": "c"}, {"name": "d"}]
    pool(tpu_type="v6e-4", pools=pools)
    cloud.set_capacity("us-central1-c", "stockout")
    result = pool(pools=pools, secure_boot=True, disrupt="always", fails=True)
    assert [entry["actions"] for entry in result["pools"]] == [["replace"], [], ["replace"], ["replace"]]


def test_a_pool_makes_way_for_slices_only_once_they_exist(cloud, pool, pool_names):
    pool(tpu_type="v6e-4")
    cloud.deny("nodePools.create")
    pool(slices=2, disrupt="always", fails=True)
    assert pool_names() == ["wren"]


@pytest.mark.parametrize("wait", [True, False])
@pytest.mark.parametrize(("old", "new", "kept", "made"), [(None, 1, "wren", "wren-0"), (1, None, "wren-0", "wren")])
def test_a_pool_never_makes_way_for_a_broken_one(cloud, pool, pool_names, old, new, kept, made, wait):
    pool(tpu_type="v6e-16", capacity="on_demand", slices=old)
    cloud.set_capacity("us-central1-c", "stockout")
    for _ in range(2):
        pool(slices=new, disrupt="always", wait=wait, fails=True)
        assert cloud.pool_size(kept) == 4
    cloud.set_capacity("us-central1-c", "available")
    pool(slices=new, disrupt="always")
    assert pool_names() == [made]


def test_a_pool_that_must_stay_for_now_gets_no_twin(cloud, pool, pool_names):
    pool(tpu_type="v6e-16", capacity="on_demand")
    result = pool(slices=1, disrupt="if_idle", defer=True)
    assert not cloud.writes and "second, billed pool" in result["pools"][0]["pending"][0]
    cloud.scale_pool("wren", 0)
    pool(slices=1, disrupt="if_idle", defer=True)
    assert pool_names() == ["wren-0"]


def test_a_replacement_that_fails_after_its_run_has_ended_stops_the_next_run_too(cloud, pool, fleet):
    """A stock-out can take half an hour to show, by which time the run may be out of time."""
    fleet()
    cloud.set_capacity("us-central1-c", "stockout")
    counted = itertools.count(1)
    cloud.before_call(lambda call: call.write and next(counted) == 3 and cloud.configure(gke_operation_seconds=600))
    kill_after_write(cloud, "gke_tpu_nodepool", {**WHERE, **CHANGE}, 3)
    cloud.configure(gke_operation_seconds=0)
    cloud.before_call(lambda call: call.name == "nodePools.get" and cloud.finish_operations())
    assert "no such TPUs free" in pool(**CHANGE, fails=True)["msg"]
    assert not cloud.writes


def test_a_new_slice_that_still_waits_for_capacity_stops_the_others(cloud, pool, fleet):
    fleet()
    cloud.set_capacity("us-central1-c", "stockout")
    pool(**CHANGE, fails=True)
    cloud.break_pool("wren-0", status="RUNNING_WITH_ERROR")
    cloud.scale_pool("wren-0", 4)
    assert "Since pool wren-0 failed" in pool(**CHANGE, fails=True)["msg"]
    assert not cloud.writes


@pytest.mark.parametrize(("status", "pools"), [(400, 1), (429, 1), (503, 2)])
def test_the_trial_stays_only_if_the_old_pool_may_be_on_its_way_out(cloud, pool, pool_names, status, pools):
    pool(tpu_type="v6e-16")
    cloud.fail("nodePools.delete", status)
    cloud.before_call(lambda call: call.name == "nodePools.delete" and cloud.scale_pool("wren", 4))
    pool(secure_boot=True, disrupt="if_idle", fails=True)
    assert len(pool_names()) == pools and cloud.pool_size("wren") == 4


def test_the_last_pools_without_flex_start_do_not_all_turn_to_it(cloud, pool, refusal):
    pool(tpu_type="v6e-4", capacity="spot", slices=2)
    cloud.request("DELETE", "v1/projects/{project}/locations/us-central1/clusters/sandbox/nodePools/default-pool")
    assert "one pool without flex-start" in refusal(capacity="flex_start", slices=2, disrupt="always")


def test_fields_that_gke_adds_later_are_inherited(cloud, pool, monkeypatch):
    schemas = document("container", "v1").schemas
    monkeypatch.setitem(schemas["NodeConfig"]["properties"], "cloak", {"type": "any"})
    monkeypatch.setitem(schemas["AdditionalNodeNetworkConfig"]["properties"], "lanes", {"type": "integer"})
    monkeypatch.setitem(schemas["NodePool"]["properties"], "warpDrive", {"type": "boolean"})
    body = {**hardened("wren"), "warpDrive": True}
    body["config"]["cloak"] = {"mode": "ON"}
    body["networkConfig"]["additionalNodeNetworkConfigs"][0]["lanes"] = 2
    before = lasting(cloud.add_pool(body))
    pool(max_pods_per_node=32, disrupt="always")
    assert lasting(cloud.pool("wren")) == before
    sent = cloud.writes[2].body["nodePool"]
    assert not {"status", "etag", "selfLink", "instanceGroupUrls", "podIpv4CidrSize"} & sent.keys()
    assert not {"nodeImageConfig", "effectiveCgroupMode"} & sent["config"].keys()
    assert not {"podIpv4CidrBlock", "networkTierConfig"} & sent["networkConfig"].keys()


def test_fields_that_only_the_beta_api_shows_are_inherited(cloud, pool):
    """xpk and Cluster Toolkit make pools through it."""
    policy = {"maintenanceInterval": "PERIODIC"}
    body = hardened("wren-0")
    body["config"]["hostMaintenancePolicy"] = policy
    cloud.request("POST", BETA_POOLS, {"nodePool": body})
    assert "hostMaintenancePolicy" not in cloud.pool("wren-0")["config"]
    change = {"max_pods_per_node": 32, "workload_metadata": "GKE_METADATA", "disrupt": "always"}
    cloud.fail("nodePools.create", 400, skip=1)
    pool(slices=1, **change, fails=True)
    pool(slices=2, **change)
    for name in ("wren-0", "wren-1"):
        assert cloud.request("GET", f"{BETA_POOLS}/{name}")["config"]["hostMaintenancePolicy"] == policy


def test_a_pool_without_beta_fields_needs_no_beta_api(cloud, pool):
    pool(tpu_type="v6e-4")
    assert not pool(secure_boot=True, disrupt="always")["warnings"]
    assert {call.path.split("/")[1] for call in cloud.writes} == {"v1"}
    cloud.deny("nodePools.list")
    assert "beta API" in pool(secure_boot=False, disrupt="always")["warnings"][0]


@pytest.mark.parametrize(
    ("name", "is_kept"), [("gke-pods", True), ("gke-tpu-pods", True), ("gke-wren-pods-1a2b3c4d", False)]
)
def test_a_pod_range_is_inherited_unless_gke_made_it(cloud, pool, name, is_kept):
    cloud.add_pool({**hardened("wren"), "networkConfig": {"podRange": name}})
    pool(max_pods_per_node=32, disrupt="always")
    assert (cloud.pool("wren")["networkConfig"]["podRange"] == name) == is_kept


def test_secure_boot_leaves_integrity_monitoring_as_it_was(cloud, pool):
    body = hardened("wren")
    body["config"]["shieldedInstanceConfig"] = {}
    cloud.add_pool(body)
    pool(secure_boot=True, disrupt="always")
    assert cloud.pool("wren")["config"]["shieldedInstanceConfig"] == {"enableSecureBoot": True}


@pytest.mark.parametrize(
    "config", [{"preemptible": True}, {"reservationAffinity": {"consumeReservationType": "ANY_RESERVATION"}}]
)
def test_the_finer_points_of_capacity_and_size_are_inherited(cloud, pool, config):
    totals = {"enabled": True, "totalMinNodeCount": 1, "totalMaxNodeCount": 5}
    body = {"name": "wren", "locations": ["us-central1-a", "us-central1-b"], "autoscaling": totals}
    before = lasting(cloud.add_pool({**body, "config": {"machineType": "ct6e-standard-4t", **config}}))
    cloud.fail("nodePools.create", 400, skip=1)
    pool(zone=None, max_pods_per_node=32, disrupt="always", fails=True)
    pool(zone=None)
    assert lasting(cloud.pool("wren")) == before


def test_the_networks_that_gke_made_for_a_profile_are_not_asked_for(cloud, pool):
    pool(tpu_type="tpu7x-16", accelerator_network_profile="auto")
    old = cloud.pool("wren")["networkConfig"]["additionalNodeNetworkConfigs"]
    assert not pool(additional_networks=[])["changed"] and not pool(additional_networks=old)["changed"]
    assert pool(secure_boot=True, disrupt="if_idle")["pools"][0]["accelerator_network_profile"] == "auto"
    assert cloud.pool("wren")["networkConfig"]["additionalNodeNetworkConfigs"] != old


@pytest.fixture
def cut_short(cloud, pool):
    """Leaves wren-0 and wren-1, less what the replacement of wren-0 has deleted, and its trial."""

    def run(method, skip):
        pool(tpu_type="tpu7x-16", slices=2, labels={"team": "vision"})
        cloud.deny(f"nodePools.{method}", skip=skip)
        pool(slices=2, secure_boot=True, disrupt="always", fails=True)
        cloud.clear_faults()

    return run


def test_the_trial_of_a_change_that_was_taken_back_goes(cloud, pool, cut_short, pool_names):
    cut_short("delete", 0)
    assert len(pool_names()) == 3
    assert [entry["actions"] for entry in pool(slices=2, check=True)["pools"]] == [["remove_trial"], []]
    assert pool(slices=2)["changed"] and pool_names() == ["wren-0", "wren-1"]


def test_a_trial_of_other_settings_proves_nothing(cloud, pool, cut_short, pool_names):
    cut_short("delete", 0)
    cloud.fail("nodePools.create", 400, about="32")
    pool(slices=2, max_pods_per_node=32, disrupt="always", fails=True)
    assert pool_names() == ["wren-0", "wren-1"] and not deleted(cloud)


def test_a_deleted_slice_comes_back_without_leave_to_disrupt(pool, cut_short, pool_names):
    cut_short("create", 1)
    first = pool(slices=2)["pools"][0]
    assert (first["actions"], first["secure_boot"], first["taints"]) == (["create"], True, [])
    assert pool_names() == ["wren-0", "wren-1"]


def test_status_shows_a_trial_and_a_removal_takes_it(cloud, run_module, cut_short):
    cut_short("create", 1)
    inventory = {"pools": [{**WHERE, "slices": 2, "tpu_type": "tpu7x-16"}], "defaults": {}}
    status = run_module("_gke_tpu_inventory", {**inventory, "step": "status"}, check=True)
    assert "a replacement was cut short" in status["_outcomes"][0]["detail"]
    info = run_module("gke_tpu_nodepool_info", {"name": "wren", "cluster": "sandbox", "location": "us-central1"})
    assert [entry["name"] for entry in info["pools"]] == ["wren-1"]
    inventory["pools"][0]["slices"] = None
    assert not run_module("_gke_tpu_inventory", {**inventory, "step": "teardown"})["failed"]
    assert not any(cloud.resources().values())


def test_without_wait_only_the_trials_removal_is_left_running(cloud, pool):
    pool(tpu_type="v6e-4")
    result = pool(secure_boot=True, disrupt="if_idle", wait=False)["pools"][0]
    assert (result["status"], result["secure_boot"], cloud.calls[-1].name) == ("RUNNING", True, "nodePools.delete")
    assert result["operation"].startswith("operation-")


def test_names_that_are_long_and_alike_get_trials_of_their_own(pool, pool_names):
    pools = [{"name": "a" * 24 + "-" + "b" * 14 + last} for last in "xyz"]
    pool(tpu_type="v6e-4", pools=pools)
    assert {entry["secure_boot"] for entry in pool(pools=pools, secure_boot=True, disrupt="if_idle")["pools"]} == {True}
    assert len(pool_names()) == 3
