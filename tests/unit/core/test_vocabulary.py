"""One verdict on a value, whichever role or module is given it."""

from datetime import date

import pytest
from ray_nodes import node
from slurm_partitions import A4

from ansible_collections.flexstart.gcp.plugins.module_utils._compute.policies import parse_policy
from ansible_collections.flexstart.gcp.plugins.module_utils._core.errors import InputError
from ansible_collections.flexstart.gcp.plugins.module_utils._gcp.settings import resolve_settings
from ansible_collections.flexstart.gcp.plugins.module_utils._gcsfuse.wanted import parse_mount
from ansible_collections.flexstart.gcp.plugins.module_utils._gke.pools.options import parse_settings
from ansible_collections.flexstart.gcp.plugins.module_utils._slurm.controller.partitions import parse_partitions
from ansible_collections.flexstart.gcp.plugins.module_utils._slurm.controller.variables import controller_variables

MOUNT = {"bucket": "owl", "path": "/owl"}
POLICY = {"name": "p", "region": "us-central1", "state": "present", "disrupt": "never"}


def partition(**keys):
    return parse_partitions({"partitions": [{**A4, **keys}]})[0]


def vm(**keys):
    return partition(**keys).vms[0][1]


BOOLEANS = [
    lambda typed: parse_mount({**MOUNT, "backup": typed}).backup,
    lambda typed: "ro" in parse_mount({**MOUNT, "options": {"ro": typed}}).options,
    lambda typed: node(install=typed).settings.install,
    lambda typed: controller_variables({"allow_restart": typed}, [])["allow_restart"],
    lambda typed: parse_settings({"auto_upgrade": typed}).auto_upgrade,
]
LABELS = [
    lambda typed: vm(labels=typed).labels,
    lambda typed: parse_settings({"resource_labels": typed}).resource_labels,
]
TOPOLOGIES = [
    lambda typed: parse_settings({"topology": typed}).topology,
    lambda typed: parse_policy({**POLICY, "accelerator_topology": typed}).item.values["accelerator_topology"],
]
LISTS = [
    lambda typed: list(vm(network_tags=typed).network_tags),
    lambda typed: parse_settings({"network_tags": typed}).network_tags,
]
SIZES = [
    lambda typed: vm(disk_size_gb=typed).disk_size_gb,
    lambda typed: parse_settings({"disk_size_gb": typed}).disk_size_gb,
]
DURATIONS = [
    lambda typed: vm(max_run_duration=typed).max_run_duration,
    lambda typed: parse_settings({"max_run_duration": typed}).max_run_duration,
    lambda typed: parse_mount({**MOUNT, "timeout": typed}).timeout,
    lambda typed: node(timeout=typed).settings.timeout,
    lambda typed: resolve_settings({"timeout": typed}, {}).timeout,
]


@pytest.mark.parametrize(
    ("readers", "typed", "meaning"),
    [
        *((BOOLEANS, word, True) for word in (True, "y", "T", " Yes ", "on", 1, "1", 1.0)),
        *((BOOLEANS, word, False) for word in (False, "n", "F", "NO", "off", 0, "0", 0.0)),
        (
            LABELS,
            {"équipe": "é", "名": "値", "gpu": True, "rack": 7, "bare": None},
            {"équipe": "é", "名": "値", "gpu": "true", "rack": "7", "bare": ""},
        ),
        (LABELS, {"expires": date(2026, 12, 31)}, {"expires": "2026-12-31"}),
        (LISTS, [], []),
        *((TOPOLOGIES, typed, "2x2x2") for typed in ("2\u00d72\u00d72", " 2 X 2 x 2", "2*2*2")),
        *((LISTS, typed, ["a", "b"]) for typed in (["b", "a"], "a,b", "a, b,", "a b", ["a, b", ""])),
        *((SIZES, typed, 1000) for typed in (1000, " 1000 ", 1000.0, "1_000")),
        *((DURATIONS, typed, 5400) for typed in ("90m", "1h 30m", "1.5 Hours")),
    ],
)
def test_what_one_accepts_all_accept(readers, typed, meaning):
    assert [read(typed) for read in readers] == [meaning] * len(readers)


@pytest.mark.parametrize(
    ("readers", "typed", "wording"),
    [
        *((BOOLEANS, word, "is not true or false") for word in ("maybe", 2, ["y"])),
        *((LABELS, {"team": text}, "is not a label's value") for text in ("É", "A", "a.b", "x" * 64)),
        *((LABELS, {key: "a"}, "is not a label's key") for key in ("É", "1a", "_a", "")),
        (LABELS, {"jax": 1.3}, "Put it in quotes"),
        (LABELS, "team=a", "must be a dictionary"),
        *((TOPOLOGIES, typed, "is not a topology") for typed in ("2", "2x0", "2x" + "9" * 400)),
        (LISTS, "A", "is not a valid name"),
        *((LISTS, typed, "For none, write") for typed in ([""], ",", [" ", None])),
        *((SIZES, typed, "is not a whole number from 10") for typed in (9, True, 10.5, "9" * 5000, "1e3")),
        *((DURATIONS, typed, "is not a duration") for typed in ("9" * 400, "9" * 400 + "h", 10**400, "inf", "1e999s")),
    ],
    ids=lambda value: str(value)[:20] if isinstance(value, (str, int)) else None,
)
def test_what_one_refuses_all_refuse_in_the_same_words(readers, typed, wording):
    for read in readers:
        with pytest.raises(InputError, match=wording) as refusal:
            read(typed)
        assert len(refusal.value.msg) < 500


@pytest.mark.parametrize("zones", [",", " , ", [""], [None], [","]])
def test_a_list_of_nothing_is_a_missing_one(zones):
    with pytest.raises(InputError, match="zones must be set"):
        partition(zones=zones)


def test_a_timeout_that_stands_for_never_can_be_waited_with(run_module):
    assert not run_module("tpu_facts", {"timeout": "9" * 18})["failed"]
