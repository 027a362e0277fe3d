import pytest

FROM_ZERO = {"enabled": True, "minNodeCount": 0, "locationPolicy": "ANY"}


def sent(cloud):
    (create,) = [call for call in cloud.writes if call.name == "nodePools.create"]
    return create.body["nodePool"]


def test_multi_host_7x_uses_a_workload_policy_and_no_placement_type(cloud, pool):
    result = pool(machine_type="tpu7x-standard-4t", topology="2x2x2")["pools"][0]
    assert (result["actions"], result["status"]) == (["create_policy", "create"], "RUNNING")
    (policy,) = cloud.resources()["policies"]
    assert policy["workloadPolicy"] == {"type": "HIGH_THROUGHPUT", "acceleratorTopology": "2x2x2"}
    assert sent(cloud)["placementPolicy"] == {"policyName": "flexstart-2x2x2"}
    assert sent(cloud)["autoscaling"] == {**FROM_ZERO, "maxNodeCount": 2}


def test_a_flex_slice_starts_from_zero_and_may_grow_to_all_its_hosts(cloud, pool):
    result = pool(tpu_type="v6e-16")["pools"][0]
    assert sent(cloud) == {
        "name": "wren",
        "locations": ["us-central1-c"],
        "initialNodeCount": 0,
        "config": {
            "machineType": "ct6e-standard-4t",
            "diskType": "hyperdisk-balanced",
            "flexStart": True,
            "reservationAffinity": {"consumeReservationType": "NO_RESERVATION"},
            "oauthScopes": ["https://www.googleapis.com/auth/cloud-platform"],
            "resourceLabels": {"flexstart-group": "wren"},
        },
        "placementPolicy": {"type": "COMPACT", "tpuTopology": "4x4"},
        "autoscaling": {**FROM_ZERO, "maxNodeCount": 4},
        "management": {"autoRepair": False, "autoUpgrade": True},
    }
    assert result["chips_per_pod"] == 4
    assert result["node_selector"] == {
        "cloud.google.com/gke-tpu-accelerator": "tpu-v6e-slice",
        "cloud.google.com/gke-tpu-topology": "4x4",
        "cloud.google.com/gke-nodepool": "wren",
        "cloud.google.com/gke-flex-start": "true",
    }


@pytest.mark.parametrize("tpu_type", ["v6e-4", "v6e-8", "tpu7x-8"])
def test_one_host_gets_no_placement_and_an_explicit_count(cloud, pool, tpu_type):
    pool(tpu_type=tpu_type, capacity="spot")
    assert "placementPolicy" not in sent(cloud) and not cloud.resources()["policies"]
    assert (sent(cloud)["initialNodeCount"], sent(cloud)["config"]["spot"]) == (1, True)


@pytest.mark.parametrize(
    "reservation", ["q3", "projects/owner/reservations/q3", "q3/reservationBlocks/b1/reservationSubBlocks/s1"]
)
def test_reservations(cloud, pool, reservation):
    assert pool(tpu_type="v5p-16", reservation=reservation)["pools"][0]["capacity"] == "reservation"
    assert sent(cloud)["config"]["reservationAffinity"]["values"] == [reservation]
    assert cloud.pool_size("wren") == 2


def test_an_ambiguous_size_reports_its_shape_and_follows_a_named_policy(pool, policy):
    assert pool(tpu_type="tpu7x-512")["pools"][0]["topology"] == "4x8x8"
    policy("long", "4x4x16")
    assert pool(name="other", tpu_type="tpu7x-512", workload_policy="long")["pools"][0]["topology"] == "4x4x16"
    assert not pool(name="other", tpu_type="tpu7x-512")["changed"]


def test_a_zonal_cluster_lends_its_zone(cloud, pool, refusal):
    assert "zone must name" in refusal(tpu_type="v6e-4", zone=None)
    cloud.add_cluster("zonal", "us-east5-b")
    pool(tpu_type="v6e-4", cluster="zonal", location="us-east5-b", zone=None)
    assert sent(cloud)["locations"] == ["us-east5-b"]


@pytest.mark.parametrize("topology", ["2x2x1", "2x2x4"])
def test_unknown_hardware_warns_and_converges(pool, topology):
    options = {"machine_type": "tpu8x-standard-4t", "topology": topology}
    assert "not known" in pool(**options)["warnings"][0]
    again = pool(**options)
    assert (again["changed"], again["pools"][0]["topology"]) == (False, topology)


def test_input_is_refused_before_any_request(cloud, refusal):
    flex = {"capacity": "flex_start"}
    cases = [
        ({**flex, "auto_repair": True}, "flex_start", "auto_repair"),
        ({**flex, "reservation": "q3"}, "flex_start", "reservation"),
        ({**flex, "node_count": 4}, "flex_start", "node_count"),
        ({**flex, "min_nodes": 4}, "flex_start", "min_nodes"),
        ({**flex, "tpu_type": "v4-16"}, "flex_start", "v4-16"),
        ({"capacity": "spot", "reservation": "q3"}, "spot", "reservation"),
        ({"capacity": "spot", "queued_provisioning": True}, "spot", "queued_provisioning"),
        ({"tpu_type": "v6e-4", "queued_provisioning": True}, "one host", "queued_provisioning"),
        ({"tpu_type": "tpu7x-8", "workload_policy": "p"}, "tpu7x-8", "workload_policy"),
        ({"max_nodes": 1}, "max_nodes", "Use 4"),
        ({"capacity": "spot", "node_count": 2}, "node_count", "Use 0 or 4"),
        ({"capacity": "spot", "node_count": 4, "max_nodes": 4}, "node_count", "max_nodes"),
        ({"tpu_type": "v6e-4", "min_nodes": 3, "max_nodes": 2}, "min_nodes", "max_nodes"),
        ({"disk_type": "pd-ssd"}, "disk_type", "hyperdisk-balanced"),
        ({"zone": "us-east5-b"}, "zone", "location"),
        ({"capacity": "flexstart"}, "capacity", "Did you mean flex_start?"),
        ({"max_run_duration": 60}, "max_run_duration", "10m to 7d"),
        ({"max_run_duration": "14d"}, "max_run_duration", "10m to 7d"),
        ({"version": 1.3}, "version", "quotes"),
        ({"labels": {"release": 1.1}}, "labels", "quotes"),
        ({"labels": {"team": "a b"}}, "labels", "team"),
        ({"resource_labels": {"team": "Vision"}}, "resource_labels", "lower-case"),
        ({"resource_labels": {"flexstart-group": "x"}}, "flexstart-group", "Leave it out"),
        ({"taints": [{"key": "a"}]}, "taints", "effect"),
        ({"taints": [{"key": "a", "effect": "Never"}]}, "taints", "NoSchedule"),
        ({"additional_networks": [{"network": "a"}]}, "additional_networks", "subnetwork"),
        ({"oauth_scopes": []}, "oauth_scopes", "empty"),
        ({"slices": 0}, "slices", "state: absent"),
        ({"slices": 10**9}, "slices", "1000"),
        ({"slices": 11, "name": "a" * 38}, "name", "37"),
        ({"slices": 1000, "pools": [{"name": name} for name in "abc"]}, "3000 pools", "2000"),
        ({"pools": [{"slices": 2}, {"name": "wren-1"}]}, "wren-1", "more than once"),
        ({"pools": [{"name": "good"}, {"name": "bad", "topology": "4x8"}]}, "pools[1] (bad)", "4x4"),
    ]
    for options, *words in cases:
        message = refusal(**{"tpu_type": "v6e-16", **options})
        assert all(word in message for word in words), message
        assert not cloud.calls, options


def test_the_default_capacity_is_checked_too(refusal):
    assert "flex_start (the default)" in refusal(tpu_type="v6e-16", node_count=4)
    assert "needs reservation" in refusal(tpu_type="v6e-16", capacity="reservation")
    assert "needs tpu_type" in refusal()


PARTIAL = [
    ({"node_count": 4}, "node_count"),
    ({"auto_repair": True}, "auto_repair"),
    ({"zone": None}, "zone must name"),
    ({"tpu_type": None}, "needs tpu_type"),
    ({"capacity": "reservation"}, "needs reservation"),
]


def test_validation_refuses_a_partial_description_unless_it_fits_an_existing_pool(cloud, pool, refusal):
    validate = {"tpu_type": "v6e-16", "validate_only": True}
    pool(**validate)
    assert not cloud.calls
    for options, words in PARTIAL:
        assert words in refusal(**{**validate, **options})
    pool(tpu_type="v6e-16", reservation="q3", slices=1)
    for options, _words in PARTIAL:
        assert not pool(**{**validate, **options}, slices=2)["warnings"]
        assert not cloud.writes
    pool(name="flex", tpu_type="v6e-16")
    assert "node_count" in refusal(**validate, name="flex", node_count=4)


def test_validation_only_warns_if_the_cluster_cannot_be_read(cloud, pool):
    cloud.deny("clusters.get")
    assert "could not be checked" in pool(tpu_type="v6e-16", zone=None, validate_only=True)["warnings"][0]


def test_the_timeout_is_validated_too(refusal):
    for timeout in (0, "soon"):
        assert "timeout" in refusal(tpu_type="v6e-16", timeout=timeout, validate_only=True)


def test_a_run_duration_that_yaml_made_from_hours_and_minutes_is_pointed_out(pool):
    assert "after 12m" in pool(tpu_type="v6e-16", max_run_duration=720, check=True)["warnings"][0]
    assert not pool(tpu_type="v6e-16", max_run_duration="12m", check=True)["warnings"]
