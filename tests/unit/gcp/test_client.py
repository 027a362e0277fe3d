import sys

import pytest

from ansible_collections.flexstart.gcp.plugins.module_utils._core.errors import DeadlineExceeded, InputError
from ansible_collections.flexstart.gcp.plugins.module_utils._gcp.client import connect
from ansible_collections.flexstart.gcp.plugins.module_utils._gcp.discovery import build_request
from ansible_collections.flexstart.gcp.plugins.module_utils._gcp.errors import ApiError, OperationError
from ansible_collections.flexstart.gcp.plugins.module_utils._gcp.operations import wait_for

REGION = "us-central1"


def insert(client, name="near"):
    body = {"name": name, "workloadPolicy": {"type": "HIGH_THROUGHPUT"}}
    return client.api("compute").call("resourcePolicies.insert", body, region=REGION)


def listed(client):
    return [item["name"] for item in client.api("compute").items("resourcePolicies.list", region=REGION)]


@pytest.mark.parametrize(
    "fault",
    [
        {"status": 429},
        {"status": 500},
        {"status": 502, "body": "<html>Bad gateway</html>"},
        {"status": 400, "message": "Cluster is running incompatible operation operation-1."},
        {"status": 403, "message": "Quota exceeded for Queries per minute."},
        {"status": 409, "reason": "operationInProgress"},
    ],
)
def test_transient_failures_are_repeated(cloud, client, fault):
    cloud.fail("resourcePolicies.list", times=3, **fault)
    assert listed(client) == []
    assert len(cloud.calls) == 4


@pytest.mark.parametrize("status", [400, 403, 409])
def test_other_failures_keep_googles_words_and_are_not_repeated(cloud, client, status):
    cloud.fail("resourcePolicies.list", status=status, message="Insufficient regional quota.")
    with pytest.raises(ApiError, match=f"HTTP {status}.*Insufficient regional quota"):
        listed(client)
    assert len(cloud.calls) == 1


def test_a_broken_service_gets_ten_tries(cloud, client):
    cloud.drop("resourcePolicies.list", times=None)
    with pytest.raises(ApiError, match="no reply"):
        listed(client)
    assert len(cloud.calls) == 10


def test_a_busy_service_is_waited_for_until_the_deadline(cloud):
    cloud.fail("resourcePolicies.list", status=429, message="Slow down.", times=None)
    with pytest.raises(DeadlineExceeded, match="within the timeout of 1s"):
        listed(connect({"timeout": 1}))


def test_a_write_whose_reply_was_lost_is_made_once(cloud, client):
    cloud.lose_reply("resourcePolicies.insert")
    wait_for(client.api("compute"), insert(client), "create it")
    assert len(cloud.writes) == 2
    assert listed(client) == ["near"]


def test_every_page_is_read(cloud, client):
    cloud.configure(page_size=2)
    for number in range(5):
        insert(client, f"p{number}")
    assert sorted(listed(client)) == [f"p{number}" for number in range(5)]


def test_done_with_an_error_is_a_failure(cloud, client):
    cloud.fail_operation("resourcePolicies.insert", message="No room.")
    with pytest.raises(OperationError, match=r"Could not create it \(operation .*No room"):
        wait_for(client.api("compute"), insert(client), "create it")


def test_a_wait_outlasts_failed_polls(cloud, client):
    cloud.fail("regionOperations.get", times=25)
    assert wait_for(client.api("compute"), insert(client), "create it")["status"] == "DONE"


def test_a_wait_ends_at_the_deadline_and_names_the_operation(cloud, client):
    cloud.configure(compute_operation_seconds=600)
    operation = insert(client)
    with pytest.raises(DeadlineExceeded, match=operation["name"]):
        wait_for(connect({"timeout": 1}).api("compute"), operation, "create it")


def test_names_stay_text_in_a_url():
    request = build_request(
        "compute", "v1", "resourcePolicies.get", None, "p", {"region": "r", "resourcePolicy": "a/b?c#"}
    )
    assert request.url == "https://compute.googleapis.com/compute/v1/projects/p/regions/r/resourcePolicies/a%2Fb%3Fc%23"
    with pytest.raises(InputError):
        build_request("container", "v1", "projects.locations.clusters.get", None, "p", {"name": "projects/p/../q"})


def test_gclouds_compute_override_serves_beta_too():
    request = build_request("compute", "beta", "instances.list", "http://h/compute/v1/", "p", {"zone": "z"})
    assert request.url == "http://h/compute/beta/projects/p/zones/z/instances"


def test_a_missing_library_gives_the_install_command(cloud, run_module, monkeypatch):
    monkeypatch.setitem(sys.modules, "requests", None)
    result = run_module("compute_workload_policy_info", {"region": REGION})
    assert f"{sys.executable} -m pip install google-api-python-client google-auth" in result["msg"]
