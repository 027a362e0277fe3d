"""A new resource is a table. This runs the one in docs/architecture.md, on a stand-in for its collection."""

import re

import pytest
from ansible_runs import ROOT

from ansible_collections.flexstart.gcp.plugins.module_utils._core import names, values
from ansible_collections.flexstart.gcp.plugins.module_utils._core.converge import converge
from ansible_collections.flexstart.gcp.plugins.module_utils._core.errors import DisruptionRefused, InputError
from ansible_collections.flexstart.gcp.plugins.module_utils._gcp import tables
from ansible_collections.flexstart.gcp.plugins.module_utils._gcp.errors import ApiError
from ansible_collections.flexstart.gcp.plugins.module_utils._gcp.resources import Resources, WantedItem

PATH = "projects/sandbox-project/regions/us-central1/subnetworks"
OPTIONS = {"name": "ml", "region": "us-central1", "cidr": "10.0.0.0/20", "description": "first"}


@pytest.fixture
def subnetwork(client, monkeypatch):
    """Converges a subnetwork. Gives its actions, and the writes that were sent."""
    [example] = re.findall(r"```python\n(SUBNETWORK.*?)```", (ROOT / "docs/architecture.md").read_text(), re.DOTALL)
    scope = {**vars(names), **vars(values), **vars(tables)}
    exec(example, scope)
    stored, writes = {}, []

    def send(request, body, *_):
        if request.verb == "GET" and not stored:
            raise ApiError(request.action, 404, "not found")
        if request.verb == "GET":
            return {**stored, "region": "us-central1"}
        writes.append((request.verb, request.path.removeprefix(PATH), body))
        stored.update(body) if body else stored.clear()
        return {"name": "operation-1", "status": "DONE"}

    def run(check_mode=False, state="present", disrupt="never", **options):
        writes.clear()
        item = tables.parse_item(scope["SUBNETWORK"], {**OPTIONS, **options})
        [outcome] = converge(Resources(client), [WantedItem(item, state, disrupt)], check_mode)
        assert (outcome.error, outcome.result["path"]) == (None, f"{PATH}/ml")
        return outcome.actions, writes

    monkeypatch.setattr(client, "send", send)
    return run


def test_the_life_of_a_resource_that_is_only_a_table(subnetwork):
    with pytest.raises(InputError, match="cidr must be set"):
        subnetwork(cidr=None)
    assert subnetwork(check_mode=True) == (["create"], [])
    assert subnetwork() == (
        ["create"],
        [("POST", "", {"name": "ml", "ipCidrRange": "10.0.0.0/20", "description": "first"})],
    )
    assert subnetwork(cidr=None) == ([], [])

    assert subnetwork(cidr="10.0.0.0/18") == (
        ["update"],
        [("POST", "/ml/expandIpCidrRange", {"ipCidrRange": "10.0.0.0/18"})],
    )
    with pytest.raises(DisruptionRefused, match='description is "first" but should be "second"'):
        subnetwork(cidr=None, description="second")
    successor = {"name": "ml", "ipCidrRange": "10.0.0.0/18", "description": "second"}
    assert subnetwork(cidr=None, description="second", disrupt="if_idle") == (
        ["replace"],
        [("DELETE", "/ml", None), ("POST", "", successor)],
    )
    assert [subnetwork(state="absent")[0] for _ in range(2)] == [["delete"], []]
