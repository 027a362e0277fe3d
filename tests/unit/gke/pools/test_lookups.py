"""What a new pool names is looked up before the first write."""

import pytest

LISTS = ("zones.list", "machineTypes.list", "reservations.list")


@pytest.mark.parametrize("check", [True, False])
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"zone": "us-central1-z"}, "us-central1-z does not exist in this project. Its region has us-central1-a"),
        ({"tpu_type": "v5p-8"}, "us-central1-c does not offer ct5p-hightpu-4t"),
        (
            {"reservation": "q33/reservationBlocks/b"},
            "no reservation q33 in zone us-central1-c. There it has: older, q3",
        ),
        ({"reservation": "projects/sandbox-project/reservations/q33"}, "no reservation q33"),
        ({"reservation": "q3", "zone": "us-central1-a"}, "no reservation q3 in zone us-central1-a"),
        ({"reservation": "older"}, "is for ct5lp-hightpu-4t, not ct6e-standard-4t"),
    ],
)
def test_what_does_not_exist_stops_every_pool(cloud, refusal, options, words, check):
    cloud.withdraw_machine_type("ct5p-hightpu-4t", "us-central1-c")
    cloud.add_reservation("older", "us-central1-c", "ct5lp-hightpu-4t")
    assert words in refusal(tpu_type="v6e-4", pools=[{"name": "good"}, options], check=check)


def test_the_calls_do_not_grow_with_the_pools_and_a_converged_run_makes_none(cloud, pool):
    pools = [{"name": f"p{index}", "reservation": f"q3/reservationBlocks/b{index}", "slices": 4} for index in range(8)]
    pool(tpu_type="v6e-4", pools=pools)
    assert [cloud.count(method) for method in LISTS] == [1, 1, 1]
    pool(tpu_type="v6e-4", pools=pools)
    assert [call.name for call in cloud.calls] == ["clusters.get", "instanceGroupManagers.list"]


def test_a_caller_who_may_not_look_gets_one_warning(cloud, pool, pool_names):
    for method in LISTS:
        cloud.deny(method)
    (warning,) = pool(tpu_type="v6e-4", reservation="q3", slices=3)["warnings"]
    assert "zones.list" in warning and len(pool_names()) == 3
