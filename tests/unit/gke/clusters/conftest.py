import pytest

REGION = "compute/v1/projects/{project}/regions/us-central1"


@pytest.fixture
def cluster(cloud, run_module):
    """Runs gke_cluster on the cluster `lark`. The emulator's log then holds this run's calls alone."""

    def run(check=False, fails=False, **options):
        cloud.clear_calls()
        where = {"name": "lark", "location": "us-central1"}
        result = run_module("gke_cluster", {"timeout": "30s", **where, **options}, check=check, diff=True)
        assert result["failed"] == fails, result
        return result

    return run


@pytest.fixture
def refused(cloud, cluster):
    """The message of a run that fails before any write."""

    def run(**options):
        result = cluster(fails=True, **options)
        assert not cloud.writes and not result["changed"]
        return result["msg"]

    return run


@pytest.fixture
def stored(cloud):
    def read(name="lark"):
        return cloud.request("GET", f"v1/projects/{{project}}/locations/us-central1/clusters/{name}")

    return read


@pytest.fixture
def add_network(cloud):
    """Somebody's network. Each keyword is a subnetwork, with the names of its secondary ranges."""
    ranges = (f"10.{number}.0.0/16" for number in range(100))

    def add(name, **subnetworks):
        body = {"name": name, "autoCreateSubnetworks": False}
        link = cloud.request("POST", "compute/v1/projects/{project}/global/networks", body)["targetLink"]
        for subnetwork, names in subnetworks.items():
            secondary = [{"rangeName": each, "ipCidrRange": next(ranges)} for each in names]
            body = {"name": subnetwork, "network": link, "ipCidrRange": next(ranges), "secondaryIpRanges": secondary}
            cloud.request("POST", f"{REGION}/subnetworks", body)

    return add


@pytest.fixture
def add_account(cloud):
    return lambda name: cloud.request("POST", "v1/projects/{project}/serviceAccounts", {"accountId": name})["email"]


@pytest.fixture
def role(cloud, run_module):
    """Runs a step of the role gke, whose pools go in `lark`."""

    def run(step, *clusters, check=False, fails=False, **inventory):
        cloud.clear_calls()
        items = [{"name": "lark", "location": "us-central1", **each} for each in clusters or [{}]]
        defaults = {"cluster": "lark", "location": "us-central1", "zone": "us-central1-c"}
        options = {"step": step, "clusters": items, "pool_defaults": defaults, "timeout": "30s", **inventory}
        result = run_module("_gke_inventory", options, check=check, diff=True)
        assert result["failed"] == fails, result
        return result

    return run


@pytest.fixture
def add_tpus(cloud, run_module):
    def add(name="wren", nodes=0, **options):
        pool = {"name": name, "cluster": "lark", "location": "us-central1", "zone": "us-central1-c"}
        result = run_module("gke_tpu_nodepool", {**pool, "tpu_type": "v6e-4", **options})
        assert not result["failed"], result
        if nodes:
            cloud.scale_pool(name, nodes, cluster="lark")
        return result

    return add
