import pytest

from ansible_collections.flexstart.gcp.plugins.module_utils._core.errors import FlexstartError
from ansible_collections.flexstart.gcp.plugins.module_utils._tpu.vms import list_workers, select_workers


def add(cloud, name, **fields):
    cloud.add_tpu_vm(name, "v4-16", "2x2x2", ["192.0.2.20", "192.0.2.21"], **fields)


def names(workers):
    return [worker["name"] for worker in workers]


def test_every_page_of_every_zone_is_read(cloud, client):
    for number in range(5):
        add(cloud, f"s{number}", zone=f"us-east5-{'ab'[number % 2]}")
    cloud.configure(page_size=2)
    assert (len(list_workers(client, [])), len(cloud.calls)) == (10, 3)
    assert names(list_workers(client, ["us-east5-b", "us-west4-a"])) == ["s1-w-0", "s1-w-1", "s3-w-0", "s3-w-1"]


def test_one_name_in_two_zones_stays_two_slices(cloud, client):
    add(cloud, "wren", zone="us-east5-a")
    add(cloud, "wren", zone="us-east5-b")
    workers = select_workers(list_workers(client, []), ["READY"], None)
    assert names(workers) == [f"wren-w-{number}.us-east5-{zone}" for zone in "ab" for number in (0, 1)]
    assert {worker["tpu_listed_workers"] for worker in workers} == {2}


def test_an_unreachable_zone_fails_the_list(cloud, client):
    cloud.configure(unreachable_zones=["us-east5-a"])
    with pytest.raises(FlexstartError, match="could not reach us-east5-a"):
        list_workers(client, [])


def test_states_and_query_select_workers(cloud, client):
    add(cloud, "ready", metadata={"startup-script": "s3cret"})
    add(cloud, "gone", state="PREEMPTED")
    add(cloud, "new", state="CREATING", networkEndpoints=[])
    workers = list_workers(client, [])
    assert "s3cret" not in str(workers)
    assert names(select_workers(workers, ["PREEMPTED", "CREATING"], " ")) == ["gone-w-0", "gone-w-1"]
    [head] = select_workers(workers, ["READY"], "[?tpu_worker_id==`0`]")
    assert (head["name"], head["tpu_hosts"], head["tpu_listed_workers"]) == ("ready-w-0", 2, 1)


@pytest.mark.parametrize("query", ["[].name", "tpu_type=='v4-16'", "[?"])
def test_a_query_that_is_no_filter_is_refused(cloud, client, query):
    add(cloud, "wren")
    with pytest.raises(FlexstartError, match=r"^query: "):
        select_workers(list_workers(client, []), ["READY"], query)
