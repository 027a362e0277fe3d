import pytest


@pytest.fixture
def pool(cloud, run_module):
    """Runs gke_tpu_nodepool on the pool `wren`. The emulator's log then holds this run's calls alone."""

    def run(check=False, fails=False, **options):
        cloud.clear_calls()
        where = {"cluster": "sandbox", "location": "us-central1", "zone": "us-central1-c", "name": "wren"}
        result = run_module("gke_tpu_nodepool", {"timeout": "30s", **where, **options}, check=check, diff=True)
        assert result["failed"] == fails, result
        return result

    return run


@pytest.fixture
def refusal(cloud, pool):
    """The message of a run that fails before any write."""

    def run(**options):
        result = pool(fails=True, **options)
        assert not cloud.writes and not result["changed"]
        return result["msg"]

    return run


@pytest.fixture
def policy(cloud):
    def add(name, topology, **more):
        body = {"name": name, "workloadPolicy": {"type": "HIGH_THROUGHPUT", "acceleratorTopology": topology, **more}}
        cloud.request("POST", "compute/v1/projects/{project}/regions/us-central1/resourcePolicies", body)

    return add


@pytest.fixture
def pool_names(cloud):
    return lambda: sorted(pool["name"] for pool in cloud.resources()["pools"])
