import pytest


@pytest.fixture
def run(cloud, run_module):
    """Runs a module. The emulator's log then holds this run's calls alone."""

    def run_one(module, check=False, fails=False, **options):
        cloud.clear_calls()
        result = run_module(module, {"timeout": "30s", **options}, check=check, diff=True)
        assert result["failed"] == fails, result.get("msg")
        return result

    return run_one


@pytest.fixture
def refuse(cloud, run):
    """The message of a run that fails before any write."""

    def run_one(module, **options):
        result = run(module, fails=True, **options)
        assert not cloud.writes and not result["changed"]
        return result["msg"]

    return run_one


@pytest.fixture
def stored(cloud):
    return lambda kind: {item["name"].rpartition("/")[2]: item for item in cloud.resources(kind)[kind]}


@pytest.fixture
def insert(cloud):
    """Makes a Compute Engine resource as somebody else."""

    def make(collection, name, **body):
        scope = "regions/us-central1" if collection in ("subnetworks", "routers") else "global"
        if collection == "networks":
            body["autoCreateSubnetworks"] = False
        else:
            body["network"] = f"global/networks/{body.get('network', 'ml')}"
        cloud.request("POST", f"compute/v1/projects/{{project}}/{scope}/{collection}", {"name": name, **body})

    return make
