import pytest

COLLECTION = "compute/v1/projects/{project}/regions/us-central1/resourcePolicies"


@pytest.fixture
def policy(cloud, run_module):
    def run(check=False, **args):
        return run_module("compute_workload_policy", {"name": "wp", "region": "us-central1", **args}, check, diff=True)

    return run


def stored(cloud):
    return {item["name"]: item["workloadPolicy"] for item in cloud.resources()["policies"]}


def test_the_life_of_a_policy(cloud, policy):
    predicted = policy(check=True, accelerator_topology="2 X 2 x 2", description="ours")
    assert cloud.writes == []
    created = policy(accelerator_topology="2x2x2", description="ours")
    assert (created["policies"], created["diff"]) == (predicted["policies"], predicted["diff"])
    assert stored(cloud) == {"wp": {"type": "HIGH_THROUGHPUT", "acceleratorTopology": "2x2x2"}}

    cloud.clear_calls()
    assert not policy(accelerator_topology="2x2x2", accelerator_topology_mode="auto_connect")["changed"]
    assert not policy()["failed"]
    refused = policy(accelerator_topology="2x2x4")
    assert 'accelerator_topology is "2x2x2" but should be "2x2x4"' in refused["msg"]
    assert "disrupt" in refused["msg"]
    assert cloud.writes == []

    [replaced] = policy(max_topology_distance=2, disrupt="if_idle")["policies"]
    assert (replaced["actions"], replaced["description"]) == (["replace"], "ours")
    assert stored(cloud) == {"wp": {"type": "HIGH_THROUGHPUT", "maxTopologyDistance": "BLOCK"}}

    assert policy(state="absent")["changed"]
    assert not policy(state="absent")["changed"]
    assert stored(cloud) == {}


def test_options_beside_the_list_are_its_defaults(cloud, policy):
    policy(policies=[{"name": "a"}, {"name": "b"}], max_topology_distance="block")
    policy(policies=[{"name": "a"}, {"name": "b", "state": "present", "region": None}], state="absent")
    assert stored(cloud) == {"b": {"type": "HIGH_THROUGHPUT", "maxTopologyDistance": "BLOCK"}}


@pytest.mark.parametrize(
    ("item", "message"),
    [
        ({"accelerator_topology": "2x2x2", "max_topology_distance": 1}, "exclude each other"),
        ({"type": "HIGH_AVAILABILITY", "max_topology_distance": 1}, "needs type: HIGH_THROUGHPUT"),
        ({"accelerator_topology_mode": "PROVISION_ONLY"}, "needs accelerator_topology"),
        ({"max_topology_distance": 4}, "SUBBLOCK, BLOCK, CLUSTER"),
        ({"region": "us-central1-b"}, "not a region"),
        ({"descripton": "x"}, "policies[1] (bad): descripton is not an option. Did you mean description?"),
        ({"project": "other"}, "project applies to the whole task"),
        ({"name": "good"}, "more than once"),
    ],
)
def test_one_bad_item_stops_all_writes(cloud, policy, item, message):
    assert message in policy(policies=[{"name": "good"}, {"name": "bad", **item}])["msg"]
    assert cloud.writes == []


def test_too_long_a_list_is_refused(cloud, policy):
    assert "more than the 1000" in policy(policies=[{"name": f"p{n}"} for n in range(1001)])["msg"]
    assert cloud.calls == []


def test_another_kind_of_policy_is_left_alone(cloud, policy):
    cloud.request("POST", COLLECTION, {"name": "wp", "groupPlacementPolicy": {"collocation": "COLLOCATED"}})
    assert "another kind" in policy(state="absent")["msg"]
    assert cloud.writes == []


def test_a_broken_policy_is_never_ok_but_can_be_removed(cloud, policy):
    policy()
    cloud.edit("policies", "wp", {"status": "INVALID"})
    assert "is INVALID" in policy()["msg"]
    assert policy(state="absent")["changed"]


@pytest.mark.parametrize("through_operation", [False, True])
def test_a_policy_in_use_is_kept(cloud, policy, run_module, through_operation):
    cloud.configure(in_use_fails_operation=through_operation)
    policy(accelerator_topology="2x2x2")
    pool = {"name": "p", "cluster": "sandbox", "location": "us-central1", "zone": "us-central1-c"}
    run_module("gke_tpu_nodepool", {**pool, "tpu_type": "tpu7x-16", "workload_policy": "wp"})
    result = policy(accelerator_topology="2x2x4", disrupt="always")
    assert "Remove what uses it first" in result["msg"]
    assert not result["changed"]
    assert stored(cloud)["wp"]["acceleratorTopology"] == "2x2x2"


def test_losing_a_race_to_an_equal_policy_is_success(cloud, policy):
    def rival(call):
        if call.name == "resourcePolicies.insert":
            cloud.request("POST", COLLECTION, call.body)

    cloud.before_call(rival)
    assert not policy(max_topology_distance=1)["failed"]
    assert cloud.writes[-1].status == 409


def test_info_lists_queries_and_shows_operations(cloud, client, policy, run_module):
    policy(accelerator_topology="2x2x2")
    cloud.configure(compute_operation_seconds=600)
    body = {"name": "new", "workloadPolicy": {"type": "HIGH_THROUGHPUT"}}
    operation = client.api("compute").call("resourcePolicies.insert", body, region="us-central1")

    args = {"region": "us-central1", "query": "[?accelerator_topology].name"}
    result = run_module("compute_workload_policy_info", args)
    assert result["query_result"] == ["wp"]
    assert [[entry["name"] for entry in item["operations"]] for item in result["policies"]] == [[operation["name"]], []]
    assert "JMESPath" in run_module("compute_workload_policy_info", {**args, "query": "[?"})["msg"]
