"""Run with `make conformance`, which installs the peers and takes the network away."""

import pytest
from peers import Peers


@pytest.fixture
def peers(cloud, tmp_path):
    with Peers(cloud, tmp_path) as ready:
        yield ready


@pytest.fixture
def ours(cloud, run_module):
    """Runs one of our modules. The emulator's log then holds this run's calls alone."""

    def run(module, **options):
        cloud.clear_calls()
        where = {"cluster": "sandbox", "location": "us-central1"} if "gke" in module else {"region": "us-central1"}
        result = run_module(module, {**({} if module == "_foundation" else where), **options})
        assert not result["failed"], result["msg"]
        return result

    return run


@pytest.fixture
def assert_ok(cloud, ours):
    def check(module, **options):
        result = ours(module, **options)
        assert (result["changed"], result["warnings"], cloud.writes) == (False, [], [])

    return check


@pytest.fixture(autouse=True)
def nothing_is_left_unanswered(cloud):
    """A client may shrug off a method that the emulator lacks."""
    calls = []
    cloud.before_call(calls.append)
    yield
    assert [(call.verb, call.path) for call in calls if call.status == 501 or not call.method] == []
