import time
import uuid
from datetime import datetime

import pytest
from gcp_emulator.world import merge

ZONE = "us-central1-b"
TEMPLATES = "regions/us-central1/instanceTemplates"
POLICIES = "regions/us-central1/resourcePolicies"
GROUPS = f"zones/{ZONE}/instanceGroupManagers"
REQUEST = f"{GROUPS}/g/resizeRequests/r"


def template(change=None):
    properties = {
        "machineType": "a4-highgpu-8g",
        "scheduling": {
            "provisioningModel": "FLEX_START",
            "instanceTerminationAction": "DELETE",
            "onHostMaintenance": "TERMINATE",
            "maxRunDuration": {"seconds": "604800"},
        },
        "disks": [{"boot": True, "initializeParams": {"sourceImage": "global/images/node"}}],
        "networkInterfaces": [{"subnetwork": "regions/us-central1/subnetworks/hpc"}],
        "metadata": {"items": [{"key": "startup-script", "value": "true"}]},
    }
    merge(properties, change or {})
    return {"name": "t", "properties": properties}


def policy(name="p", **fields):
    return {"name": name, "workloadPolicy": {"type": "HIGH_THROUGHPUT", **fields}}


def group(name):
    return {
        "name": name,
        "targetSize": 0,
        "versions": [{"instanceTemplate": f"{TEMPLATES}/t"}],
        "instanceLifecyclePolicy": {"defaultActionOnFailure": "DO_NOTHING"},
        "resourcePolicies": {"workloadPolicy": f"projects/sandbox-project/{POLICIES}/p"},
    }


@pytest.fixture
def ask(compute):
    """Makes a group, and asks it for the VMs n0 and n1."""
    compute("POST", TEMPLATES, template())
    compute("POST", POLICIES, policy(maxTopologyDistance="SUBBLOCK"))

    def ask(name="g"):
        compute("POST", GROUPS, group(name))
        body = {"name": "r", "instances": [{"name": "n0"}, {"name": "n1"}], "requestedRunDuration": {"seconds": "900"}}
        compute("POST", f"{GROUPS}/{name}/resizeRequests", body)
        return compute("GET", f"{GROUPS}/{name}/resizeRequests/r")

    return ask


def test_life_of_a_group(ask, compute, cloud, machines):
    assert ask()["state"] == "SUCCEEDED"
    instance = compute("GET", f"zones/{ZONE}/instances/n0")
    ends = datetime.fromisoformat(instance["resourceStatus"]["scheduling"]["terminationTimestamp"])
    assert (ends - datetime.fromisoformat(instance["creationTimestamp"])).total_seconds() == pytest.approx(900, abs=60)
    assert instance["networkInterfaces"][0]["networkIP"] == "192.0.2.100"
    assert len(compute("POST", f"{GROUPS}/g/listManagedInstances")["managedInstances"]) == 2
    assert compute.refusal("DELETE", f"{TEMPLATES}/t")["errors"][0]["reason"] == "resourceInUseByAnotherResource"

    compute("POST", f"{GROUPS}/g/deleteInstances", {"instances": [f"zones/{ZONE}/instances/n0"]})
    assert compute("GET", f"{GROUPS}/g")["targetSize"] == 1
    cloud.expire_instance("n1")
    assert (compute("GET", f"{GROUPS}/g")["targetSize"], compute("GET", REQUEST)["state"]) == (0, "SUCCEEDED")
    for path in (f"{GROUPS}/g", f"{TEMPLATES}/t", f"{POLICIES}/p"):
        compute("DELETE", path)
    assert not any(cloud.resources().values())
    cloud.stop()
    assert [action for action, name in machines.events if name == "n0"] == ["start", "stop"]
    assert len(machines.events) == 4


def test_a_waiting_request_follows_capacity(ask, compute, beta, cloud):
    cloud.set_capacity(ZONE, "no-quota")
    waiting = ask()
    assert waiting["state"] == "ACCEPTED"
    assert waiting["status"]["lastAttempt"]["error"]["errors"][0]["code"] == "QUOTA_EXCEEDED"
    assert compute("GET", f"{GROUPS}/g")["targetSize"] == 2
    assert "cannot be deleted" in compute.refusal("DELETE", REQUEST)["message"]
    cloud.configure(provisioning_seconds=600)
    cloud.set_capacity(ZONE, "available")
    assert (compute("GET", REQUEST)["state"], beta("GET", REQUEST)["state"]) == ("ACCEPTED", "PROVISIONING")
    assert "/compute/beta/" in beta("GET", REQUEST)["selfLink"]
    cloud.finish_operations()
    assert compute("GET", f"{GROUPS}/g/resizeRequests")["items"][0]["state"] == "SUCCEEDED"
    assert len(cloud.resources()["instances"]) == 2


@pytest.mark.parametrize(
    ("loses", "status", "state", "size"), [(False, 200, "CANCELLED", 0), (True, 412, "SUCCEEDED", 2)]
)
def test_cancel(ask, compute, cloud, loses, status, state, size):
    cloud.set_capacity(ZONE, "queued")
    cloud.configure(cancel_loses_race=loses)
    ask()
    assert compute.send("POST", f"{REQUEST}/cancel").status_code == status
    assert (compute("GET", REQUEST)["state"], compute("GET", f"{GROUPS}/g")["targetSize"]) == (state, size)


def test_failed_requests(ask, compute, cloud):
    def code(name):
        failed = ask(name)
        assert (failed["state"], compute("GET", f"{GROUPS}/{name}")["targetSize"]) == ("FAILED", 0)
        return failed["status"]["error"]["errors"][0]["code"]

    ask()
    assert code("same-names") == "RESOURCE_ALREADY_EXISTS"
    cloud.fail_requests(ZONE, "INVALID_GPU_TYPE")
    assert code("refused") == "INVALID_GPU_TYPE"
    cloud.configure(missing_images=["node"])
    assert code("no-image") == "RESOURCE_NOT_FOUND"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"resizeBy": 1, "requestedRunDuration": {"seconds": "599"}}, "between 600 and 604800"),
        ({"resizeBy": 1, "instances": [{"name": "x"}]}, "either"),
        ({"resizeBy": 23}, "at most 22"),
        ({"count": 1}, "Unknown name"),
        ({"instances": [{"name": "n0"}]}, "unique"),
    ],
)
def test_request_refusals(ask, compute, body, message):
    ask()
    assert message in compute.refusal("POST", f"{GROUPS}/g/resizeRequests", {"name": "second", **body})["message"]


@pytest.mark.parametrize(
    ("path", "body", "message"),
    [
        (TEMPLATES, template({"scheduling": {"onHostMaintenance": None}}), "TERMINATE"),
        (TEMPLATES, template({"scheduling": {"maxRunDuration": None}}), "between 600"),
        (TEMPLATES, template({"machineType": f"zones/{ZONE}/machineTypes/a4-highgpu-8g"}), "regex"),
        (TEMPLATES, template({"labels": {"Team": "x"}}), "lowercase"),
        (TEMPLATES, template({"networkInterfaces": [{"subnetwork": "hpc"}]}), "malformed"),
        (TEMPLATES, template({"metadata": {"items": [{"key": "a", "value": "x" * 262145}]}}), "too large"),
        (POLICIES, policy(acceleratorTopology="2x2x2", maxTopologyDistance="BLOCK"), "Only one"),
        (POLICIES, policy("Upper"), "regex"),
        (GROUPS, group("g"), "was not found"),
    ],
    ids=range(9),
)
def test_insert_refusals(compute, cloud, path, body, message):
    assert message in compute.send("POST", path, body).json()["error"]["message"]
    assert not any(cloud.resources().values())


def test_slow_deletion_and_vms_that_never_boot(ask, compute, cloud, machines):
    cloud.configure(deletion_seconds=600, wait_seconds=0, boot=False)
    ask()
    wait = f"zones/{ZONE}/operations/{compute('DELETE', f'{GROUPS}/g')['name']}/wait"
    assert compute("POST", wait)["status"] == "RUNNING"
    assert compute("GET", f"{GROUPS}/g")["currentActions"]["deleting"] == 2
    assert compute.refusal("DELETE", f"{GROUPS}/g")["errors"][0]["reason"] == "resourceNotReady"
    cloud.finish_operations()
    assert compute("POST", wait)["status"] == "DONE"
    assert cloud.resources()["instances"] == machines.events == []


def test_work_goes_on_between_calls(ask, cloud, machines):
    cloud.configure(provisioning_seconds=0.05)
    ask()
    deadline = time.monotonic() + 30
    while len(machines.events) < 2 and time.monotonic() < deadline:
        time.sleep(0.01)
    assert sorted(machines.events) == [("start", "n0"), ("start", "n1")]


def test_a_request_id_makes_a_write_happen_once(compute):
    request_id = str(uuid.uuid4())
    first, second = (compute("POST", POLICIES, policy(), requestId=request_id) for _ in range(2))
    assert first["name"] == second["name"]
    compute.refusal("POST", POLICIES, policy(), 409, requestId=str(uuid.uuid4()))
    compute.refusal("POST", POLICIES, policy("q"), requestId="not-a-uuid")


def test_a_failed_insert_leaves_nothing(compute, cloud):
    cloud.fail_operation("resourcePolicies.insert", "No room.", "QUOTA_EXCEEDED")
    operation = compute("POST", "global/instanceTemplates", template())
    assert "error" not in compute("POST", f"global/operations/{operation['name']}/wait")
    operation = compute("POST", POLICIES, policy())
    done = compute("POST", f"regions/us-central1/operations/{operation['name']}/wait")
    assert done["error"]["errors"] == [{"code": "QUOTA_EXCEEDED", "message": "No room."}]
    assert "items" not in compute("GET", POLICIES)


def test_paging_filters_and_masks(compute, cloud):
    for name in ("a1", "a2", "a3", "b1"):
        compute("POST", POLICIES, policy(name))
    cloud.configure(page_size=2)
    query = {"filter": 'name eq "a.*"', "fields": "items/*/resourcePolicies(name),nextPageToken"}
    first = compute("GET", "aggregated/resourcePolicies", **query)
    second = compute("GET", "aggregated/resourcePolicies", **query, pageToken=first["nextPageToken"])
    assert first["items"]["regions/us-central1"] == {"resourcePolicies": [{"name": "a1"}, {"name": "a2"}]}
    assert second["items"]["regions/us-central1"] == {"resourcePolicies": [{"name": "a3"}]}
    assert "nextPageToken" not in second
    both = "(name = a* OR name = b1) AND (name != a1) (name != a2)"
    assert [item["name"] for item in compute("GET", POLICIES, filter=both)["items"]] == ["a3", "b1"]
    compute.refusal("GET", POLICIES, maxResults=501)
    compute.refusal("GET", POLICIES, pageSize=5)


def test_lists_can_be_partial_or_late(ask, compute, beta, cloud):
    ask()
    cloud.configure(unreachable_zones=[ZONE])
    for path in ("aggregated/instanceGroupManagers", f"{GROUPS}/g"):
        compute.refusal("GET", path, status=503)
    partial = beta("GET", "aggregated/instanceGroupManagers", returnPartialSuccess="true")
    assert partial["unreachables"] == [f"zones/{ZONE}"]
    assert list(partial["items"][f"zones/{ZONE}"]) == ["warning"]
    cloud.configure(list_lag_seconds=600, unreachable_zones=[])
    assert "items" not in compute("GET", GROUPS)
    cloud.age_groups(601)
    assert [item["name"] for item in compute("GET", GROUPS)["items"]] == ["g"]


def test_a_shortage_leaves_a_request_queued_and_the_queue_has_a_limit(ask, compute, cloud):
    cloud.set_capacity(ZONE, "stockout")
    cloud.configure(open_request_limit=1)
    request = ask()
    [error] = request["status"]["lastAttempt"]["error"]["errors"]
    assert request["state"] == "ACCEPTED"
    assert error["errorDetails"][0]["errorInfo"]["metadatas"]["estimatedAvailabilityTime"].startswith("9999-")
    operation = compute("POST", f"{GROUPS}/g/resizeRequests", {"name": "second", "resizeBy": 1})
    [error] = compute("POST", f"zones/{ZONE}/operations/{operation['name']}/wait")["error"]["errors"]
    assert error["code"] == "QUOTA_EXCEEDED" and "ACTIVE_RESIZE_REQUESTS" in error["message"]
    assert len(cloud.resources()["requests"]) == 1


def test_a_vm_writes_guest_attributes_only_where_they_are_enabled(ask, compute, cloud):
    def put():
        url = f"{cloud.url}/computeMetadata/v1/instance/guest-attributes/space/key"
        return compute.session.put(url, data="text", headers={"Metadata-Flavor": "Google"}).status_code

    ask()
    read = f"zones/{ZONE}/instances/n0/getGuestAttributes"
    cloud.edit("instances", "n0", {"networkInterfaces": [{"networkIP": "127.0.0.1"}]})
    assert put() == 403
    cloud.edit("instances", "n0", {"metadata": {"items": [{"key": "enable-guest-attributes", "value": "TRUE"}]}})
    compute.refusal("GET", read, status=404, variableKey="space/key")
    assert put() == 200
    assert compute("GET", read, variableKey="space/key")["variableValue"] == "text"
    items = compute("GET", read, queryPath="space/")["queryValue"]["items"]
    assert items == [{"namespace": "space", "key": "key", "value": "text"}]


def test_groups_and_their_operations_have_the_keys_of_googles_own_replies(ask, compute):
    """As recorded in gcpdiag's test data."""
    ask()
    listing = compute("GET", "aggregated/instanceGroupManagers")
    assert list(listing) == ["kind", "id", "items", "selfLink"]
    assert {scope.split("/")[0] for scope, found in listing["items"].items() if "warning" in found} == {
        "regions",
        "zones",
    }
    found = next(each for each in listing["items"][f"zones/{ZONE}"]["instanceGroupManagers"] if each["name"] == "g")
    assert set(found) >= {
        *("kind", "id", "creationTimestamp", "name", "zone", "instanceTemplate", "versions", "instanceGroup"),
        *("baseInstanceName", "fingerprint", "currentActions", "status", "targetSize", "targetStoppedSize"),
        *("targetSuspendedSize", "listManagedInstancesResults", "standbyPolicy", "selfLink", "updatePolicy"),
        *("instanceLifecyclePolicy", "satisfiesPzi", "satisfiesPzs"),
    }
    assert set(found["status"]) == {"isStable", "allInstancesConfig", "versionTarget", "stateful"}
    assert set(found["updatePolicy"]) == {"type", "minimalAction", "maxSurge", "maxUnavailable", "replacementMethod"}
    assert compute("DELETE", f"{GROUPS}/g")["operationType"] == "compute.instanceGroupManagers.delete"
