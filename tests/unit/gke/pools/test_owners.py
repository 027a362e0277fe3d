"""Pools that other tools, other inventories and requests made."""

import pytest

WHERE = {"cluster": "sandbox", "location": "us-central1", "zone": "us-central1-c"}
AUTH = "https://www.googleapis.com/auth/"


@pytest.fixture
def theirs(cloud):
    def add(*names, **config):
        for name in names:
            cloud.add_pool(
                {"name": name, "locations": [WHERE["zone"]], "config": {"machineType": "ct6e-standard-4t", **config}}
            )

    return add


@pytest.fixture
def inventory(run_module):
    def run(step, *pools, defaults=None, **answers):
        options = {"step": step, "pools": list(pools), "defaults": {**WHERE, **(defaults or {})}, "answers": answers}
        return run_module("_gke_tpu_inventory", options, check=step == "status")

    return run


@pytest.mark.parametrize(
    ("existing", "slices", "fix"),
    [
        (["wren"], 1, "leave slices out"),
        (["wren"], 4, "leave slices out"),
        (["wren-0", "wren-1"], None, "set slices: 2"),
        (["wren-1", "wren-2"], 2, "list each by its name"),
        (["wren-1"], 1, "list each by its name"),
        (["wren-00", "wren-01"], 2, "list each by its name"),
    ],
)
def test_another_tools_pool_gets_no_twin(refusal, theirs, existing, slices, fix):
    theirs(*existing)
    assert fix in refusal(tpu_type="v6e-4", slices=slices)


def test_a_twin_that_exists_already_keeps_working(pool, theirs):
    pool(tpu_type="v6e-4", slices=1)
    theirs("wren")
    result = pool(slices=1)
    assert not result["changed"] and "Another tool made wren," in result["warnings"][0]


def test_a_name_that_only_looks_like_a_slice_is_no_obstacle(pool, theirs):
    theirs("wren-16")
    assert not pool(tpu_type="v6e-4")["warnings"]
    assert pool(tpu_type="v6e-4", slices=2, disrupt="always")["changed"]


@pytest.mark.parametrize(
    ("options", "left"),
    [
        ({"slices": 1}, "wren-1, wren-2"),
        ({"slices": 1, "state": "absent"}, "wren-1, wren-2"),
        ({"state": "absent"}, "wren-0, wren-1, wren-2"),
    ],
)
def test_unmarked_siblings_are_named(pool, theirs, pool_names, options, left):
    theirs("wren-0", "wren-1", "wren-2")
    assert not pool(slices=3)["warnings"]
    assert f"made {left}, which" in pool(**options)["warnings"][0]
    assert set(left.split(", ")) <= set(pool_names())


def test_another_inventorys_slice_is_not_taken_over(cloud, pool, refusal, inventory):
    pool(tpu_type="v6e-4", slices=2)
    assert "a slice of wren" in refusal(name="wren-1", labels={"a": "b"})
    cloud.clear_calls()
    assert "a slice of wren" in inventory("teardown", {"name": "wren-1"}, disrupt="always")["_outcomes"][0]["use"]
    assert not cloud.writes
    assert "comes back" in pool(name="wren-1", state="absent")["warnings"][0]


@pytest.mark.parametrize("group", [{"slices": 1}, {"state": "absent"}, {"name": "wren-0"}])
def test_a_former_slice_that_was_listed_is_not_removed_with_its_group(cloud, pool, pool_names, group):
    pool(tpu_type="v6e-4", slices=2, labels={"team": "vision"})
    cloud.scale_pool("wren-1", 1)
    own = pool(pools=[group, {"name": "wren-1", "labels": {"team": "speech"}}])["pools"][-1]
    assert (own["actions"], own["group"], own["labels"]) == (["update"], "wren-1", {"team": "speech"})
    assert not pool(name="wren-1", labels={"team": "speech"})["changed"]
    pool(name="wren-1", labels={})
    pool(state="absent")
    assert "wren-1" in pool_names() and cloud.pool_size("wren-1") == 1


def test_a_requests_slices_are_no_surplus(pool, inventory, pool_names):
    assert inventory("request", name="wren", tpu_type="v6e-4", slices=2)["changed"]
    assert "a request" in pool(tpu_type="v6e-4", disrupt="always")["warnings"][0]
    assert pool_names() == ["wren", "wren-0", "wren-1"]


def test_a_policy_goes_with_the_last_request_that_uses_it(cloud, inventory):
    def policies():
        return [policy["name"] for policy in cloud.resources()["policies"]]

    for name in ("a", "b"):
        inventory("request", name=name, tpu_type="tpu7x-16")
    inventory("request", name="a", state="absent")
    assert policies() == ["flexstart-2x2x2"]
    inventory("request", name="b", tpu_type="tpu7x-32", disrupt="if_idle")
    assert policies() == ["flexstart-2x2x4"]
    result = inventory("request", name="b", state="absent")
    assert (policies(), [entry["name"] for entry in result["pools"]]) == ([], ["b"])


@pytest.mark.parametrize("method", ["clusters.list", "resourcePolicies.delete"])
def test_a_release_needs_no_right_to_remove_the_policy(cloud, inventory, pool_names, method):
    inventory("request", name="a", tpu_type="tpu7x-16")
    cloud.deny(method)
    result = inventory("request", name="a", state="absent")
    assert (result["failed"], len(result["warnings"]), pool_names()) == (False, 1, [])


def test_status_and_a_run_agree_about_a_missing_policy(cloud, pool, refusal, policy, inventory):
    policy("mine", "2x2x2")
    item = {"name": "wren", "tpu_type": "tpu7x-16", "workload_policy": "mine"}
    pool(**item)
    cloud.edit("policies", "mine", {"name": "renamed"})
    assert "no workload policy mine" in refusal(**item)
    (row,) = inventory("status", item)["_outcomes"]
    assert row["health"] == "broken" and "no workload policy mine" in row["detail"]


def test_values_are_taken_as_gcloud_takes_them(cloud, pool):
    pool(
        tpu_type="v6e-4",
        oauth_scopes="storage-full,gke-default,bigquery",
        pools=[{"taints": "team=vision:NoSchedule,spare:PreferNoSchedule", "disk_size_gb": "1TB"}],
        labels="team=vision,tier=1",
        reservation="https://www.googleapis.com/compute/v1/projects/sandbox-project/zones/us-central1-c/reservations/q3",
    )
    config = cloud.writes[0].body["nodePool"]["config"]
    assert [scope.removeprefix(AUTH) for scope in config["oauthScopes"]] == [
        *("bigquery", "devstorage.full_control", "devstorage.read_only", "logging.write", "monitoring"),
        *("service.management.readonly", "servicecontrol", "trace.append"),
    ]
    assert config["taints"] == [
        {"key": "spare", "value": "", "effect": "PREFER_NO_SCHEDULE"},
        {"key": "team", "value": "vision", "effect": "NO_SCHEDULE"},
    ]
    assert (config["labels"], config["diskSizeGb"]) == ({"team": "vision", "tier": "1"}, 1024)
    assert config["reservationAffinity"]["values"] == ["projects/sandbox-project/reservations/q3"]


@pytest.mark.parametrize(
    "taint",
    [
        "key=a value=b effect=NoSchedule",
        "key=a,value=b,effect=NoSchedule",
        '{"key": "a", "value": "b", "effect": "NoSchedule"}',
    ],
)
def test_a_taint_can_be_text_that_ansible_reads_as_a_dictionary(pool, taint):
    assert pool(tpu_type="v6e-4", taints=[taint])["pools"][0]["taints"] == [
        {"key": "a", "value": "b", "effect": "NO_SCHEDULE"}
    ]


def test_a_pool_that_worked_despite_an_invented_scope_stays(pool, refusal, theirs):
    """Release 0.1.0 made a URL of each alias."""
    theirs("wren", oauthScopes=[f"{AUTH}cloud-platform", f"{AUTH}storage-rw"])
    assert not pool(oauth_scopes=["cloud-platform", "storage-rw"], disrupt="always")["changed"]
    theirs("owl", oauthScopes=[f"{AUTH}storage-rw"])
    assert "devstorage.read_write" in refusal(name="owl", oauth_scopes=["storage-rw"])


def test_a_misspelt_alias_is_not_made_into_a_scope(refusal):
    assert "Did you mean storage-full?" in refusal(tpu_type="v6e-4", oauth_scopes=["storage-ful"])


def test_slices_in_a_reservations_sub_blocks_are_in_that_reservation(cloud, pool, refusal, theirs):
    key = "compute.googleapis.com/reservation-name"
    for index in range(2):
        values = [f"q3/reservationBlocks/b1/reservationSubBlocks/s{index}"]
        theirs(
            f"wren-{index}",
            reservationAffinity={"consumeReservationType": "SPECIFIC_RESERVATION", "key": key, "values": values},
        )
    for reservation in ("q3", "q3/reservationBlocks/b1", "projects/sandbox-project/reservations/q3"):
        assert not pool(slices=2, reservation=reservation)["changed"]
    assert "reservation is" in refusal(slices=2, reservation="q3/reservationBlocks/b")
    assert pool(slices=3, check=True)["pools"][2]["reservation"] == "q3/reservationBlocks/b1"
    assert pool(slices=3, reservation="q3")["pools"][2]["reservation"] == "q3"


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("kubernetes_labels", "labels"),
        ("enable_flex_start", "capacity: flex_start"),
        ("flexStart", "capacity: flex_start"),
        ("min_node_count", "min_nodes"),
        ("num-slices", "slices"),
        ("enable_secure_boot", "secure_boot"),
        ("enable-autorepair", "auto_repair"),
        ("max_pod_per_node", "max_pods_per_node"),
        ("lables", "labels"),
        ("kubelet_config", "config.kubeletConfig in api_fields"),
        ("upgrade_settings", "upgradeSettings in api_fields"),
        ("host_maintenance_interval", "config.hostMaintenancePolicy in api_fields"),
        ("guest_accelerator", None),
        ("node_group_size", None),
        ("owner", None),
    ],
)
def test_other_tools_names_get_a_true_hint_or_none(refusal, name, hint):
    message = refusal(pools=[{"tpu_type": "v6e-4", name: "x"}])
    assert f"{name} is not an option" in message
    assert f"Did you mean {hint}?" in message if hint else "Did you mean" not in message
