import pytest
from killed_runs import kill_after_write

from ansible_collections.flexstart.gcp.plugins.module_utils._core.durations import Deadline


def test_a_busy_cluster_is_waited_for_until_the_timeout(cloud, pool):
    cloud.busy_cluster(600)
    message = pool(tpu_type="v6e-16", timeout=1, fails=True)["msg"]
    assert "incompatible operation" in message and "raise timeout" in message
    cloud.before_call(lambda call: cloud.count("nodePools.create") > 2 and cloud.finish_operations())
    assert pool(tpu_type="v6e-16")["pools"][0]["status"] == "RUNNING"


def test_another_400_fails_at_once(cloud, pool):
    cloud.fail("nodePools.create", 400, "The user does not have access to service account x.")
    result = pool(tpu_type="v6e-16", fails=True)
    assert "roles/iam.serviceAccountUser" in result["msg"]
    assert (result["changed"], result["code"], len(cloud.writes)) == (False, 400, 1)


@pytest.mark.parametrize("fault", ["fail", "drop", "lose_reply"])
def test_every_write_survives_a_fault(cloud, pool, pool_names, fault):
    for method in ("resourcePolicies.insert", "nodePools.create", "nodePools.update", "nodePools.delete"):
        getattr(cloud, fault)(method)
    assert pool(tpu_type="tpu7x-16")["pools"][0]["actions"] == ["create_policy", "create"]
    assert pool(labels={"a": "b"})["pools"][0]["labels"] == {"a": "b"}
    assert pool(tpu_type="v6e-4", disrupt="if_idle")["pools"][0]["tpu_type"] == "v6e-4"
    assert pool_names() == ["wren"]


@pytest.mark.parametrize("seed", range(3))
def test_random_faults_end_like_a_clean_run(cloud, pool, pool_names, seed):
    cloud.random_faults(0.2, seed)
    pool(tpu_type="tpu7x-16", slices=3)
    final = {"tpu_type": "tpu7x-32", "slices": 2, "labels": {"a": "b"}}
    pool(**final, disrupt="if_idle")
    cloud.clear_faults()
    assert pool_names() == ["wren-0", "wren-1"] and not pool(**final)["changed"]


def test_a_pool_that_someone_else_creates_meanwhile_is_not_passed_off_as_ours(cloud, pool):
    theirs = {"name": "wren", "locations": ["us-central1-c"], "config": {"machineType": "ct6e-standard-1t"}}
    cloud.before_call(lambda call: call.name == "nodePools.create" and cloud.add_pool(theirs))
    assert "ct6e-standard-1t" in pool(tpu_type="v6e-16", fails=True)["msg"]


@pytest.mark.parametrize(("mode", "advice"), [("stockout", "another zone"), ("no-quota", "more TPU quota")])
def test_a_failed_create_reports_the_pool_it_left(cloud, pool, refusal, mode, advice):
    cloud.set_capacity("us-central1-c", mode)
    options = {"tpu_type": "v6e-16", "capacity": "on_demand"}
    result = pool(**options, fails=True)
    assert advice in result["msg"] and result["operation"].startswith("operation-")
    assert result["pools"][0]["status"] == "ERROR" and result["pools"][0]["conditions"]
    for check in (True, False):
        assert "is in ERROR" in refusal(**options, check=check)

    cloud.set_capacity("us-central1-c", "available")
    pool(**options, disrupt="if_idle")
    assert cloud.pool_size("wren") == 4


def test_a_recovered_pool_with_an_old_error_is_ok(cloud, pool):
    pool(tpu_type="v6e-16")
    cloud.break_pool("wren", "Long ago.", status="RUNNING")
    result = pool(disrupt="always")
    assert not result["changed"] and "Long ago." in result["pools"][0]["conditions"]


def test_working_nodes_are_not_replaced_for_a_passing_error(cloud, pool, refusal):
    pool(tpu_type="v6e-16", capacity="spot")
    cloud.break_pool("wren", status="RUNNING_WITH_ERROR")
    assert "RUNNING_WITH_ERROR" in refusal(disrupt="always")


def test_a_7x_pool_with_compact_placement_is_repaired(cloud, pool):
    body = {
        "name": "wren",
        "locations": ["us-central1-c"],
        "config": {"machineType": "tpu7x-standard-4t"},
        "autoscaling": {"enabled": True, "maxNodeCount": 2},
        "placementPolicy": {"type": "COMPACT", "tpuTopology": "2x2x2"},
    }
    cloud.request("POST", "v1/projects/{project}/locations/us-central1/clusters/sandbox/nodePools", {"nodePool": body})
    assert pool(disrupt="if_idle")["pools"][0]["actions"] == ["create_policy", "replace"]


def test_a_failed_update_reports_the_pool_as_it_is(cloud, pool):
    pool(tpu_type="v6e-4", capacity="spot")
    cloud.set_capacity("us-central1-c", "stockout")
    assert pool(node_count=3, fails=True)["pools"][0]["node_count"] == 1


def test_a_failed_replacement_returns_the_old_settings(cloud, pool):
    pool(tpu_type="v6e-16", labels={"team": "vision"})
    cloud.fail("nodePools.create", 400, "Invalid request.", skip=1)  # The first is the trial.
    result = pool(tpu_type="v6e-32", disrupt="if_idle", fails=True)
    assert "already deleted" in result["msg"] and result["changed"]
    assert (result["pools"][0]["state"], result["pools"][0]["previous"]["labels"]) == ("absent", {"team": "vision"})


def test_a_missing_cluster(pool, refusal):
    assert "location is the cluster's own" in refusal(tpu_type="v6e-16", location="us-central1-c")
    result = pool(state="absent", cluster="gone")
    assert not result["changed"] and "no cluster gone" in result["warnings"][0]


def test_an_old_gke_version(cloud, pool, refusal):
    cloud.set_cluster_version("1.32.4-gke.100")
    assert "TPU tpu7x needs GKE 1.34.0-gke.2201000" in refusal(tpu_type="tpu7x-16")
    assert "flex_start needs GKE 1.33.0-gke.1712000" in refusal(tpu_type="v6e-16")
    assert "newer than the cluster's" in refusal(tpu_type="v6e-16", capacity="spot", version="1.33")
    pool(tpu_type="v6e-16", capacity="spot")
    assert "consolidation_delay needs GKE" in refusal(consolidation_delay="1h")


def test_a_named_policy_must_exist_and_fit(pool, refusal, policy):
    options = {"tpu_type": "tpu7x-16", "workload_policy": "mine"}
    assert "no workload policy mine" in pool(**options, check=True)["warnings"][0]
    assert "no workload policy mine" in refusal(**options)
    policy("mine", "2x2x4")
    assert "topology 2x2x4, but the pool needs HIGH_THROUGHPUT with 2x2x2" in refusal(**options)
    policy("raw", "2x2x2", acceleratorTopologyMode="PROVISION_ONLY")
    assert "needs a reservation" in refusal(tpu_type="tpu7x-16", workload_policy="raw")


def test_a_failed_policy_stops_only_its_pools_and_deletes_nothing(cloud, pool, pool_names):
    pool(tpu_type="v6e-16")
    cloud.deny("resourcePolicies.insert")
    result = pool(pools=[{"tpu_type": "tpu7x-16"}, {"name": "lark", "tpu_type": "v6e-4"}], disrupt="always", fails=True)
    assert [entry["actions"] for entry in result["pools"]] == [[], ["create"]]
    assert pool_names() == ["lark", "wren"] and result["pools"][0]["tpu_type"] == "v6e-16"


def leave_running(cloud, pool, **options):
    """As a killed run does. The operation ends once the next run has looked at the pool twice."""
    cloud.configure(gke_operation_seconds=600)
    result = pool(**options, wait=False)["pools"][0]
    cloud.configure(gke_operation_seconds=0)
    cloud.before_call(lambda call: cloud.count("nodePools.get") > 1 and cloud.finish_operations())
    return result


def test_a_run_killed_during_creation_is_finished(cloud, pool):
    started = leave_running(cloud, pool, tpu_type="v6e-16")
    assert started["status"] == "PROVISIONING" and started["operation"]
    assert pool(tpu_type="v6e-16")["pools"][0]["status"] == "RUNNING" and not cloud.writes


def test_a_run_killed_during_a_replacement_is_finished(cloud, pool):
    pool(tpu_type="v6e-16", labels={"team": "vision"})
    leave_running(cloud, pool, state="absent")
    result = pool(tpu_type="v6e-32")["pools"][0]
    assert (result["status"], result["topology"], result["labels"]) == ("RUNNING", "4x8", {"team": "vision"})


def test_no_replacement_starts_once_the_time_is_up(cloud, pool, refusal, monkeypatch):
    pool(tpu_type="v6e-16")
    monkeypatch.setattr(Deadline, "expired", lambda _deadline: True)
    assert "its turn had not come" in refusal(tpu_type="v6e-32", disrupt="always")


@pytest.mark.slow
def test_runs_that_are_really_killed_are_finished_by_the_next(cloud, pool, pool_names):
    pool(tpu_type="v6e-16", slices=3)
    wanted = {"tpu_type": "tpu7x-16", "slices": 2, "disrupt": "if_idle"}
    where = {"name": "wren", "cluster": "sandbox", "location": "us-central1", "zone": "us-central1-c"}
    for write in ("nodePools.delete", "nodePools.create"):
        kill_after_write(cloud, "gke_tpu_nodepool", {**where, **wanted}, write)
    pools = pool(**wanted)["pools"]
    assert [(entry["status"], entry["topology"]) for entry in pools[:2]] == [("RUNNING", "2x2x2")] * 2
    assert pool_names() == ["wren-0", "wren-1"] and len(cloud.resources()["policies"]) == 1
    assert not pool(**wanted)["changed"]
