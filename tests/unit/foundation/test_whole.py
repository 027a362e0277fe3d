"""The role's one task: APIs, then everything else."""

import threading

import pytest
from stacks import FOUNDATION

from ansible_collections.flexstart.gcp.plugins.module_utils._host import progress
from ansible_collections.flexstart.gcp.plugins.module_utils._report.rows import LIST, READ, REMOVE, make_rows

NEEDED = ["cloudresourcemanager", "compute", "iam", "storage"]
NODES = "ml-nodes@sandbox-project.iam.gserviceaccount.com"


@pytest.fixture
def foundation(cloud, run):
    cloud.reset(empty=True)

    def run_step(step="converge", check=False, fails=False, others=None, teardown=None, **variables):
        options = {"variables": {**FOUNDATION, **variables}, "others": others, "teardown": teardown}
        return run("_foundation", check, fails, step=step, **{key: value for key, value in options.items() if value})

    return run_step


def table(result, step):
    return {row.name: (row.state, row.detail) for row in make_rows(result, "foundation", "localhost", step)}


def test_check_mode_on_an_empty_project_shows_what_the_real_run_does(cloud, foundation):
    predicted = foundation(check=True)
    assert not cloud.writes
    made = foundation()
    assert made["diff"] == predicted["diff"] and set(NEEDED) <= set(cloud.enabled_apis())
    assert cloud.writes[0].body == {"serviceIds": [f"{name}.googleapis.com" for name in NEEDED[:3]]}
    billed = [diff["after_header"] for diff in made["diff"] if "billed" in diff["after"]]
    assert billed == ["router ml-nat in us-central1", "bucket acme-ckpt", "bucket acme-data"]
    assert not foundation()["changed"] and not cloud.writes


def test_a_cluster_alone_needs_only_its_own_apis(cloud, foundation):
    foundation(networks=[], service_accounts=[], buckets=[], apis="TPU", others={"gke_clusters": [{"name": "c"}]})
    assert [call.body["serviceIds"] for call in cloud.writes] == [
        ["compute.googleapis.com", "container.googleapis.com", "tpu.googleapis.com"]
    ]


def test_a_finished_operation_is_not_read(cloud, foundation):
    """Somebody enables the APIs just before we do. Google then answers with an operation that cannot be read."""
    cloud.before_call(lambda call: call.name == "services.batchEnable" and [cloud.set_api(n, True) for n in NEEDED])
    foundation()
    assert not cloud.count("serviceusage.operations.get")


def test_late_apis_and_accounts_are_waited_out_with_progress(cloud, foundation, tmp_path, monkeypatch):
    (tmp_path / "progress").touch()
    monkeypatch.setenv(progress.PROGRESS_FILE, str(tmp_path / "progress"))
    cloud.configure(api_lag_calls=6, account_lag_calls=6)
    cloud.fail("services.batchEnable", 400, "Another activation or deactivation is in progress", times=2)
    foundation()
    lines = (tmp_path / "progress").read_text()
    assert "waiting for compute.googleapis.com" in lines and "waiting for a new service account" in lines
    assert progress.summary(lines.splitlines(keepends=True), 1) == []
    assert not foundation()["changed"]


def test_an_enabled_api_that_does_not_answer_is_never_taken_for_an_empty_project(cloud, run, foundation):
    cloud.configure(api_lag_calls=10**6)
    cloud.request("POST", "v1/projects/{project}/services:batchEnable", {"serviceIds": ["compute.googleapis.com"]})
    options = {"variables": FOUNDATION, "teardown": {"may_remove": True}, "timeout": "1s"}
    assert "within the timeout" in run("_foundation", fails=True, step="teardown", **options)["msg"]


def test_a_caller_who_may_not_see_the_apis_gets_a_warning(cloud, foundation):
    cloud.reset()
    cloud.deny("services.batchGet")
    assert foundation()["warnings"][0].startswith("No API was checked or enabled")
    assert "see which APIs are enabled" in foundation(apis=["tpu"], fails=True)["msg"]


def test_if_the_apis_cannot_be_enabled_nothing_else_is_tried(cloud, foundation):
    cloud.fail("services.batchEnable", 400, "Billing must be enabled for activation of service(s).")
    assert "Billing must be enabled" in foundation(fails=True)["msg"] and len(cloud.writes) == 1


def test_independent_resources_are_made_side_by_side(cloud, foundation):
    firsts = [("networks.insert", "ml"), ("networks.insert", "rdma-gvnic"), ("buckets.insert", "acme-data")]
    firsts.append(("serviceAccounts.create", "ml-nodes"))
    together = threading.Barrier(len(firsts), timeout=20)

    def hold(call):
        if call.write and (call.name, call.body.get("name") or call.body.get("accountId")) in firsts:
            together.wait()

    cloud.before_call(hold)
    foundation()
    assert not together.broken


def test_one_refusal_stops_every_kind(cloud, foundation):
    cloud.reset()
    cloud.add_foreign_bucket("acme-data")
    assert "another project" in foundation(fails=True)["msg"] and not cloud.writes


def test_all_mistakes_are_named_together_without_a_call(cloud, foundation):
    networks, buckets = [{"name": "ml", "regoin": "us-central1"}], [{"name": "Data"}]
    message = foundation(networks=networks, buckets=buckets, apis=["a b/c"], fails=True)["msg"]
    assert "foundation_networks[0] (ml): regoin is not an option. Did you mean region?" in message
    assert "foundation_buckets[0] (Data): name" in message and "foundation_apis: 'b/c'" in message
    assert not cloud.calls


@pytest.mark.parametrize(
    "variables",
    [
        {"buckets": [{"name": "acme-data", "writers": ["ml-node"]}]},
        {"others": {"gke_tpu_pools": [{"name": "p", "node_service_account": "ml-node"}]}},
        {"others": {"gke_tpu_pool_defaults": {"node_service_account": "ml-node"}}},
    ],
)
def test_a_short_name_that_names_nothing(cloud, foundation, variables):
    message = foundation("validate", fails=True, **variables)["msg"]
    assert "ml-node is not in foundation_service_accounts. Did you mean ml-nodes?" in message and not cloud.calls


def test_status_shows_a_refused_change_as_drift_beside_the_rest(cloud, foundation):
    foundation()
    cloud.edit("networks", "ml", {"mtu": 1460})
    cloud.edit("buckets", "acme-ckpt", {"softDeletePolicy": {"retentionDurationSeconds": "604800"}})
    rows = table(foundation("status", check=True, networks=[{**FOUNDATION["networks"][0], "mtu": 8896}]), READ)
    assert rows["ml"][0] == "drift" and "mtu is 1460 but should be 8896" in rows["ml"][1]
    assert rows["acme-ckpt"] == ("drift", 'soft_delete is "7d" but should be "off"')
    assert rows["ml-nodes"] == ("ok", "gke_nodes")


def test_teardown_removes_only_what_we_made_and_nobody_uses(cloud, foundation, stored):
    cloud.request("POST", "storage/v1/b?project={project}", {"name": "acme-data", "location": "us"})
    foundation()
    cloud.add_object("acme-ckpt", "step-100")
    cloud.add_instance("busy", "us-central1-b", "ml", NODES)
    assert table(foundation("teardown", teardown={"may_remove": False}), LIST)["rdma"][0] == "stays"
    assert not cloud.writes

    listed = table(foundation("teardown", check=True, teardown={"may_remove": True, "follows_others": True}), LIST)
    assert listed["ml"] == listed["ml-nodes"] == ("would go", "delete if unused")
    assert listed["acme-ckpt"] == ("stays", "it has objects")
    assert table(foundation("teardown", teardown={"may_remove": True}, disrupt="always"), REMOVE) == {
        "ml": ("stays", "it is used by VM busy"),
        "rdma": ("removed", ""),
        "ml-nodes": ("stays", "it is used by VM busy"),
        "ml-jobs": ("removed", ""),
        "acme-ckpt": ("stays", "it has objects"),
        "acme-data": ("stays", "flexstart.gcp did not make it"),
    }
    assert (list(stored("networks")), list(stored("accounts")), len(stored("buckets"))) == (["ml"], [NODES], 2)
    assert set(NEEDED) <= set(cloud.enabled_apis())


def test_teardown_of_an_empty_project_has_nothing_to_do(cloud, foundation):
    assert table(foundation("teardown", teardown={"may_remove": True}), REMOVE) == {} and not cloud.writes


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"networks": [{"name": "ml", "region": "us-central1"}]}, "cidr must be set to create it"),
        ({"buckets": [{"name": "acme-data"}]}, "location must be set to create it"),
    ],
)
def test_no_api_is_enabled_for_an_inventory_that_is_refused(cloud, foundation, variables, words):
    assert words in foundation(fails=True, **variables)["msg"] and not cloud.writes


def test_what_is_only_to_be_removed_enables_no_api(cloud, foundation):
    others = {"gke_clusters": [{"name": "old", "state": "absent"}]}
    assert not foundation(networks=[], service_accounts=[], buckets=[], others=others)["changed"]


def test_mistakes_beside_the_names_do_not_stop_a_teardown(foundation, stored):
    foundation()
    foundation(
        "teardown",
        teardown={"may_remove": True},
        networks=[{"name": "ml", "regoin": "us-central1", "mtu": "big"}, {"name": "rdma", "rdma_for": "a5"}],
        service_accounts=[{"name": "ml-nodes", "purpose": "gke"}, {"name": "ml-jobs"}, {"name": "ml-jobs"}],
        buckets=[{"name": "acme-ckpt", "soft_delete": "1d"}, {"name": "acme-data", "readers": ["ann@example.com"]}],
        apis=["a/b"],
        disrupt="sometimes",
    )
    assert not any(map(stored, ("networks", "accounts", "buckets")))
