import pytest

from ansible_collections.flexstart.gcp.plugins.module_utils._core.errors import InputError
from ansible_collections.flexstart.gcp.plugins.module_utils._gke.pools.requested import (
    clusters,
    described_pools,
    requested_pool,
)

DEFAULTS = {"cluster": "sandbox", "location": "us-central1", "disrupt": "always"}
WREN = {"name": "wren", "tpu_type": "v6e-16"}


def existing(name, group, requested):
    return {"name": name, "group": group, "resource_labels": {"flexstart-request": "true"} if requested else {}}


def test_a_request_never_inherits_leave_to_disrupt():
    own = [existing("wren-0", "wren", True), existing("wrench", None, False)]
    assert requested_pool({**WREN, "disrupt": "", "zone": None}, DEFAULTS, [], own) == {
        **WREN,
        "state": "present",
        "disrupt": "never",
        "resource_labels": {"flexstart-request": "true"},
    }


@pytest.mark.parametrize("state", ["present", "absent"])
@pytest.mark.parametrize(
    ("inventory", "pools"),
    [
        ([{"name": "wren"}], []),
        ([{"name": "wren-1"}], []),
        ([], [existing("wren", None, False)]),
        ([], [existing("wren-0", "wren", False)]),
        ([], [existing("wren-0", "wren-0", True)]),
    ],
)
def test_a_request_cannot_reach_other_pools(state, inventory, pools):
    with pytest.raises(InputError, match="Use another name"):
        requested_pool({**WREN, "state": state}, DEFAULTS, described_pools(inventory, DEFAULTS), pools)


@pytest.mark.parametrize(
    ("answers", "defaults", "message"),
    [
        ({**WREN, "name": " "}, DEFAULTS, "request_name must be set"),
        ({**WREN, "tpu_type": None}, DEFAULTS, "request_tpu_type must be set"),
        (WREN, {"cluster": "sandbox"}, "gke_tpu_location"),
    ],
)
def test_what_a_request_needs(answers, defaults, message):
    with pytest.raises(InputError, match=message):
        requested_pool(answers, defaults, [], [])


def test_each_cluster_is_read_once():
    pools = described_pools([WREN, {**WREN, "cluster": None}, {**WREN, "cluster": "other"}], DEFAULTS)
    assert [found["cluster"] for found in clusters(pools, DEFAULTS)] == ["sandbox", "other"]
