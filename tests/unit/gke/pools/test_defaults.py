"""Defaults beside the list, and the word none."""

import pytest

KEY = "projects/keys/locations/us-central1/keyRings/ml/cryptoKeys/disks"


def test_none_cancels_a_default_of_any_type(pool):
    defaults = {"reservation": "q3", "max_run_duration": "1d", "slices": 2, "node_count": 2, "secure_boot": True}
    defaults.update(labels={"a": "b"}, network_tags=["tpu"], disk_size_gb=200, node_service_account="a@b")
    cancelled = pool(tpu_type="v6e-4", **defaults, pools=[dict.fromkeys(defaults, " None")])
    plain = pool(tpu_type="v6e-4", name="lark")["pools"][0]
    (result,) = cancelled["pools"]
    assert {key for key in plain if plain[key] != result[key]} == {"name", "group", "node_selector"}
    assert not cancelled["warnings"]


@pytest.mark.parametrize(
    "options",
    [
        {"max_run_duration": "1d"},
        {"max_run_duration": "7d", "capacity": "spot"},
        {"reservation": "q3"},
        {"boot_disk_kms_key": KEY},
        {"accelerator_network_profile": "auto"},
        {"consolidation_delay": "1h"},
    ],
)
def test_none_takes_away_what_a_pool_has_and_could_not_be_rid_of_otherwise(pool, options):
    option = next(iter(options))
    had = pool(tpu_type="v6e-4", **options)["pools"][0][option]
    assert pool(**{option: "none"}, disrupt="always")["pools"][0][option] != had
    assert not pool(**{option: "none"})["changed"]


def test_state_none_is_not_taken_for_present(refusal):
    assert "state" in refusal(tpu_type="v6e-4", pools=[{"state": "none"}])


def test_a_reserved_pool_that_inherits_a_run_duration_is_pointed_out(pool):
    def warnings(**item):
        return pool(tpu_type="v6e-4", max_run_duration="1d", pools=[item], check=True)["warnings"]

    assert "deleted every 1d" in warnings(reservation="q3")[0]
    assert not warnings() + warnings(reservation="q3", max_run_duration="none")
    assert not warnings(reservation="q3", max_run_duration="1d")
    pool(tpu_type="v6e-4", max_run_duration="2d")
    assert "deleted every 2d" in pool(reservation="q3", disrupt="always")["warnings"][0]


@pytest.mark.parametrize("option", ["resource_labels", "labels"])
def test_default_keys_that_a_pool_drops_are_named(pool, option):
    def run(own):
        return pool(tpu_type="v6e-4", **{option: {"cost-center": "ml"}}, pools=[{option: own}], check=True)

    result = run({"team": "vision"})
    assert result["pools"][0][option] == {"team": "vision"} and "does not get cost-center" in result["warnings"][0]
    assert not run({"team": "vision", "cost-center": "other"})["warnings"] + run({})["warnings"]


def test_a_queued_pool_leaves_its_run_duration_to_the_job(cloud, pool):
    options = {"tpu_type": "v6e-16", "queued_provisioning": True}
    assert pool(**options, max_run_duration="1d")["pools"][0]["max_run_duration"] == 86400
    assert "maxRunDuration" not in cloud.pool("wren")["config"]
    changed = pool(**options, max_run_duration="2d")
    assert (changed["changed"], changed["pools"][0]["max_run_duration"]) == (False, 172800)

    cloud.edit("pools", "wren", {"config": {"maxRunDuration": "86400s"}})  # As 0.1.0 made it.
    assert not pool(**options, max_run_duration="1d")["changed"]
    assert "set max_run_duration: 1d" in pool(secure_boot=True, disrupt="if_idle")["warnings"][0]
