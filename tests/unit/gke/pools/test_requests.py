import pytest

from ansible_collections.flexstart.gcp.plugins.module_utils._core.errors import InputError
from ansible_collections.flexstart.gcp.plugins.module_utils._gke.pools.requested import (
    describe_request,
    refuse_other_pools,
)

DEFAULTS = {"cluster": "sandbox", "location": "us-central1", "disrupt": "always"}
WREN = {"name": "wren", "tpu_type": "v6e-16"}


def existing(name, group, requested):
    labels = {"flexstart-group": group, **({"flexstart-request": "true"} if requested else {})}
    return {"name": name, "config": {"resourceLabels": labels}}


def requested_pool(answers, defaults, inventory, pools):
    options = describe_request(answers, defaults, [{**defaults, **pool} for pool in inventory])
    refuse_other_pools(options["name"], pools)
    return options


def test_a_request_never_inherits_leave_to_disrupt():
    own = [existing("wren-0", "wren", True), existing("wrench", None, False)]
    assert requested_pool({**WREN, "disrupt": "", "zone": None}, DEFAULTS, [], own) == {
        **DEFAULTS,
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
        requested_pool({**WREN, "state": state}, DEFAULTS, inventory, pools)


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


def test_each_cluster_is_read_once(run_module, cloud):
    pools = [{"name": "a", "cluster": "other"}, {"name": "b", "cluster": None}, {"name": "c", "cluster": "other"}]
    cloud.add_cluster("other", "us-central1")
    # The unknown option stops the comparison, so that only the listing is left.
    run_module("_gke_tpu_inventory", {"step": "status", "pools": pools, "defaults": {**DEFAULTS, "unknown": 1}})
    assert [call.path.rpartition("/")[2] for call in cloud.calls if call.name == "clusters.get"] == ["sandbox", "other"]
