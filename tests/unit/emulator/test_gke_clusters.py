import pytest
from gcp_emulator import ApiError

CLUSTERS = "v1/projects/{project}/locations/us-central1/clusters"
PLAIN = {"name": "lark", "initialNodeCount": 1}
AUTHORIZED = {"ipEndpointsConfig": {"authorizedNetworksConfig": {"enabled": True}}}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"name": "x" * 41}, "at most 40"),
        ({"name": "sandbox"}, "Already exists"),
        ({"locations": ["us-east5-a"]}, "not a valid zone"),
        ({"nodePools": [{"name": "a"}]}, "invalid to specify both"),
        ({"masterAuthorizedNetworksConfig": {}, "controlPlaneEndpointsConfig": AUTHORIZED}, "invalid to specify both"),
        ({"network": "nowhere"}, "does not exist"),
        ({"ipAllocationPolicy": {"clusterSecondaryRangeName": "pods"}}, "Secondary range"),
        ({"initialClusterVersion": "1.36"}, "unsupported in channel REGULAR"),
        ({"networkConfig": {"enableMultiNetworking": True}}, "Dataplane V2"),
        ({"addonsConfig": {"gcsFuseCsiDriverConfig": {"enabled": True}}}, "Workload Identity"),
        ({"nodeConfig": {"serviceAccount": "nobody@sandbox-project.iam.gserviceaccount.com"}}, "does not exist"),
    ],
)
def test_a_refused_cluster_leaves_nothing(cloud, fields, words):
    with pytest.raises(ApiError, match=words):
        cloud.request("POST", CLUSTERS, {"cluster": {**PLAIN, **fields}})
    assert not any(cloud.resources().values())


@pytest.mark.parametrize(
    ("verb", "suffix", "body", "words"),
    [
        ("PUT", "", {"update": {}}, "Must specify a field"),
        ("PUT", "", {"update": {"desiredAddonsConfig": {}, "desiredLoggingConfig": {}}}, "Only one field"),
        ("PUT", "", {"update": {"desiredAddonsConfig": {}, "etag": "old"}}, "etag"),
        ("PUT", "", {"update": {"desiredMasterVersion": "1.35"}}, "one minor version"),
        ("POST", ":setResourceLabels", {"labelFingerprint": "old"}, "fingerprint"),
        ("POST", ":setMaintenancePolicy", {"maintenancePolicy": {"resourceVersion": "old"}}, "resourceVersion"),
    ],
)
def test_refused_changes(cloud, verb, suffix, body, words):
    cloud.request("POST", CLUSTERS, {"cluster": {**PLAIN, "initialClusterVersion": "1.33"}})
    with pytest.raises(ApiError, match=words):
        cloud.request(verb, f"{CLUSTERS}/lark{suffix}", body)


def test_a_regional_cluster_triples_its_nodes_and_holds_its_subnetwork_until_it_goes(cloud):
    subnetwork = "compute/v1/projects/{project}/regions/us-central1/subnetworks/default"
    cloud.request("POST", CLUSTERS, {"cluster": PLAIN})
    assert cloud.pool_size("default-pool", cluster="lark") == 3
    with pytest.raises(ApiError, match="already being used by"):
        cloud.request("DELETE", subnetwork)
    cloud.busy_pool("default-pool", 600, cluster="lark")
    with pytest.raises(ApiError, match="incompatible operation"):
        cloud.request("DELETE", f"{CLUSTERS}/lark")
    cloud.finish_operations()
    cloud.request("DELETE", f"{CLUSTERS}/lark")
    cloud.request("DELETE", subnetwork)
