"""The rules of APIs, accounts, policies, buckets and networks that other tests count on the emulator to enforce."""

import pytest

PROJECT = "sandbox-project"
NODES = f"ml-nodes@{PROJECT}.iam.gserviceaccount.com"
ON_WEEKDAYS = {"title": "weekdays", "expression": "request.time.getDayOfWeek() < 6"}
VERSION_3 = {"options": {"requestedPolicyVersion": 3}}
NETWORK = "global/networks/ml"
REGION = "regions/us-central1"
NAT = {"natIpAllocateOption": "AUTO_ONLY", "sourceSubnetworkIpRangesToNat": "ALL_SUBNETWORKS_ALL_IP_RANGES"}


@pytest.fixture
def project(api):
    return api("cloudresourcemanager", "v3", f"/v3/projects/{PROJECT}")


@pytest.fixture
def accounts(api):
    return api("iam", "v1", f"/v1/projects/{PROJECT}/serviceAccounts")


@pytest.fixture
def buckets(api):
    return api("storage", "v1", "/storage/v1/b")


@pytest.fixture
def insert(cloud):
    """A network with one subnetwork, and a way to add parts to it at once."""

    def make(path, **body):
        cloud.request("POST", f"compute/v1/projects/{{project}}/{path}", body)

    make("global/networks", name="ml", autoCreateSubnetworks=False)
    make(f"{REGION}/subnetworks", name="ml", network=NETWORK, ipCidrRange="10.0.0.0/18")
    return make


def grant(policy, member, **more):
    bindings = [*policy["bindings"], {"role": "roles/viewer", "members": [member], **more}]
    return {"policy": {**policy, "version": 3, "bindings": bindings}}


def test_an_api_refuses_calls_while_it_is_off_and_for_a_while_after(cloud, compute):
    cloud.reset(empty=True)
    cloud.configure(api_lag_calls=1)
    assert compute.refusal("GET", "global/networks", status=403)["details"][0]["reason"] == "SERVICE_DISABLED"
    cloud.request("POST", "v1/projects/{project}/services:batchEnable", {"serviceIds": ["compute.googleapis.com"]})
    compute.refusal("GET", "global/networks", status=403)
    assert [network["name"] for network in compute("GET", "global/networks")["items"]] == ["default"]


def test_enabling_what_is_on_gives_an_operation_that_cannot_be_read(api):
    usage = api("serviceusage", "v1", "/v1/")
    operation = usage("POST", f"projects/{PROJECT}/services:batchEnable", {"serviceIds": ["iam.googleapis.com"]})
    assert operation["done"]
    usage.refusal("GET", operation["name"], status=403)


def test_a_stale_etag_conflicts(project):
    policy = project("POST", ":getIamPolicy", VERSION_3)
    project("POST", ":setIamPolicy", grant(policy, "user:ann@example.com"))
    project.refusal("POST", ":setIamPolicy", grant(policy, "user:bo@example.com"), status=409)


def test_an_old_version_of_a_policy_hides_conditions_and_cannot_be_written_back(project):
    policy = project("POST", ":getIamPolicy", VERSION_3)
    project("POST", ":setIamPolicy", grant(policy, "user:ann@example.com", condition=ON_WEEKDAYS))
    old = project("POST", ":getIamPolicy", {})
    assert not any("condition" in binding for binding in old["bindings"])
    project.refusal("POST", ":setIamPolicy", {"policy": old})


def test_a_new_account_is_unknown_at_first_and_a_deleted_one_stays_in_the_policy(cloud, accounts, project):
    cloud.configure(account_lag_calls=1)
    accounts("POST", "", {"accountId": "ml-nodes"})
    body = grant(project("POST", ":getIamPolicy", VERSION_3), f"serviceAccount:{NODES}")
    assert "does not exist" in project.refusal("POST", ":setIamPolicy", body)["message"]
    project("POST", ":setIamPolicy", body)
    accounts("DELETE", f"/{NODES}")
    assert cloud.iam_policy()["bindings"][-1]["members"][0].startswith(f"deleted:serviceAccount:{NODES}")


def test_an_old_version_of_an_object_is_listed_only_on_request_and_keeps_its_bucket(cloud, buckets):
    buckets("POST", "", {"name": "acme-data"}, project=PROJECT)
    cloud.add_object("acme-data", "step-100", live=False)
    assert "items" not in buckets("GET", "/acme-data/o")
    assert buckets("GET", "/acme-data/o", versions="true")["items"] == [{"name": "step-100"}]
    buckets.refusal("DELETE", "/acme-data", status=409)


def test_another_projects_bucket_takes_its_name_and_is_not_listed(cloud, buckets):
    cloud.add_foreign_bucket("acme-data", readable=True)
    buckets.refusal("POST", "", {"name": "acme-data"}, status=409, project=PROJECT)
    assert buckets("GET", "/acme-data")["name"] == "acme-data" and "items" not in buckets("GET", "", project=PROJECT)


def test_a_rule_without_sources_is_open_to_the_internet(insert, compute):
    insert("global/firewalls", name="web", network=NETWORK, sourceRanges=[], allowed=[{"IPProtocol": "tcp"}])
    assert compute("GET", "global/firewalls/web")["sourceRanges"] == ["0.0.0.0/0"]


def test_ranges_cannot_overlap_and_a_patch_needs_the_fingerprint(insert, compute):
    body = {"name": "two", "network": NETWORK, "ipCidrRange": "10.0.32.0/20"}
    assert "conflicts" in compute.refusal("POST", f"{REGION}/subnetworks", body)["message"]
    compute.refusal("PATCH", f"{REGION}/subnetworks/ml", {"secondaryIpRanges": []}, status=412)


def test_a_nat_for_all_subnetworks_must_be_the_only_one(insert, compute):
    insert(f"{REGION}/routers", name="one", network=NETWORK, nats=[{"name": "one", **NAT}])
    body = {"name": "two", "network": NETWORK, "nats": [{"name": "two", **NAT}]}
    assert "must be the only one" in compute.refusal("POST", f"{REGION}/routers", body)["message"]


def test_a_network_with_parts_and_a_subnetwork_with_a_vm_cannot_be_deleted(cloud, insert, compute):
    cloud.add_instance("busy", "us-central1-b", "ml")
    for path in (NETWORK, f"{REGION}/subnetworks/ml"):
        assert "already being used by" in compute.refusal("DELETE", path)["message"]
