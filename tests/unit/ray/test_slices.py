import re

import pytest
from tpu_hosts import ID, NAME, TOPOLOGY

from ansible_collections.flexstart.gcp.plugins.module_utils._core.errors import InputError
from ansible_collections.flexstart.gcp.plugins.module_utils._ray.play import (
    Play,
    Verdict,
    check_heads,
    check_slices,
    token_sources,
)


def labels(worker, name="wren", topology="2x2x2"):
    return {key: str(value) for key, value in {NAME: name, ID: worker, TOPOLOGY: topology}.items() if value is not None}


def inspected(worker, hosts=2, is_head=False, **more):
    node = {"labels": labels(worker, **more), "slice_hosts": hosts, "is_head": is_head, "head_address": "head:6379"}
    return {"_ray_tpu_found": {"node": node}}


def listed(worker, count=2):
    return {"tpu_slice_name": "wren", "tpu_worker_id": worker, "tpu_listed_workers": count}


def play(hostvars, lost=(), not_peers=(), play_labels=None):
    batch = [host for host, variables in hostvars.items() if "_ray_tpu_found" in variables]
    peers = [host for host in hostvars if host not in not_peers]
    return Play(hostvars, batch, lost, peers, "ray_tpu", play_labels)


def test_whole_slices_single_hosts_and_a_head_without_a_tpu_pass():
    hosts = {
        "a": inspected(0),
        "b": inspected(1),
        "alone": inspected(None, 1, name="finch"),
        "unnamed": inspected(0, 1, name=None),
        "cpu": inspected(None, None, name=None, topology=None),
        "not-asked": {},
    }
    assert check_slices(play(hosts), None) == Verdict()


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ([inspected(0, 4), inspected(2, 4)], "it needs 4 hosts, and workers 1, 3 are missing (found h0, h1)"),
        ([inspected(0), inspected(0)], "h0, h1 share worker id 0"),
        ([inspected(0), inspected(1), inspected(2)], "a higher one is on h2"),
        ([inspected(0), inspected(None)], "no worker id was found on h1"),
        ([inspected(0), inspected(1, topology="2x4")], "its topology is 2x2x2 on h0 but 2x4 on h1"),
        ([inspected(0, None)], "its size is unknown"),
        ([inspected(0, name=None), inspected(1, name=None)], "No slice name was found on h0, h1"),
        ([inspected(0, 2048)], "11, 12 and 2035 more are missing"),
    ],
)
def test_what_is_wrong_is_named(members, message):
    with pytest.raises(InputError, match=re.escape(message)):
        check_slices(play({f"h{number}": member for number, member in enumerate(members)}), None)


def test_hosts_outside_the_play_are_asked_and_their_cached_facts_are_not_trusted():
    answer = {"ray_labels": labels(1), "hosts": 2}
    limited = play({"a": inspected(0), "b": {"ansible_facts": {"tpu": answer}}, "c": {}})
    assert check_slices(limited, None).ask == ["b", "c"]
    assert check_slices(limited, {"b": answer, "c": None}) == Verdict()
    with pytest.raises(InputError, match=r"(?s)worker 1 is missing.*could not be reached: b\."):
        check_slices(limited, {"b": None, "c": {"ray_labels": labels(1, name="finch"), "hosts": 2}})


@pytest.mark.parametrize("in_inventory", [True, False])
def test_an_outsider_gets_its_own_labels_too(in_inventory):
    own = {NAME: "east"}
    hosts = {"a": inspected(0, name="east"), "b": listed(1) | ({"ray_tpu_labels": own} if in_inventory else {})}
    assert check_slices(play(hosts, play_labels=None if in_inventory else own), None) == Verdict()


def test_a_job_slice_passes_on_the_word_of_tpu_vms():
    verdict = check_slices(play({"a": inspected(1) | listed(1)}), None)
    assert "worker ids 0 are left to other jobs" in verdict.warnings[0]


@pytest.mark.parametrize(
    "broken",
    [
        play({"a": inspected(0)}),
        play({"a": inspected(0) | listed(0, count=1)}),
        play({"a": inspected(0) | listed(0), "b": listed(1)}, lost=["b"]),
        play({"a": inspected(0) | listed(0), "b": listed(1)}, not_peers=["b"]),
    ],
    ids=["static inventory", "dropped by the query", "unreachable", "not in the group"],
)
def test_other_gaps_do_not_pass_for_job_slices(broken):
    with pytest.raises(InputError, match=r"(?s)worker 1 is missing.*ray_tpu_check_slices"):
        check_slices(broken, None)


def test_a_new_worker_gets_its_token_from_a_head_outside_the_play_or_is_told_how():
    worker = inspected(1)
    worker["_ray_tpu_found"].update(follows_head_token=True, lacks_token=True, pending=True)
    assert token_sources(play({"a": {"ansible_host": "head"}, "b": worker})) == {"b": "a"}
    with pytest.raises(InputError, match=r"Ray on b needs .* set ray_tpu_auth_token"):
        token_sources(play({"b": worker}))


def test_two_heads_of_one_address_are_refused():
    with pytest.raises(InputError, match="a, b each take head:6379 for their own"):
        check_heads(play({"a": inspected(0, is_head=True), "b": inspected(1, is_head=True)}))
