from dataclasses import replace

import pytest

from ansible_collections.flexstart.gcp.plugins.module_utils._core.errors import DisruptionRefused
from ansible_collections.flexstart.gcp.plugins.module_utils._gcsfuse.fstab import entries, format_line
from ansible_collections.flexstart.gcp.plugins.module_utils._gcsfuse.live import DEAD, HUNG, Live
from ansible_collections.flexstart.gcp.plugins.module_utils._gcsfuse.options import expand_profile, from_command_line
from ansible_collections.flexstart.gcp.plugins.module_utils._gcsfuse.plan import FoundMount, plan_mount
from ansible_collections.flexstart.gcp.plugins.module_utils._gcsfuse.processes import Holder
from ansible_collections.flexstart.gcp.plugins.module_utils._gcsfuse.wanted import parse_mount

BASE = {"bucket": "owl-new", "path": "/data", "profile": "aiml-training"}
OPTIONS = parse_mount(BASE).options
RUNNING = Live("owl-new", {"allow_other": "true", "profile": "aiml-training"})
BUSY = {"holders": (Holder(7, "python", "alice"),)}


def plan(live, below=(), **keys):
    mount = parse_mount({**BASE, **keys})
    line = tuple(entries(format_line("owl-new", "/data", OPTIONS).encode()))
    return plan_mount(mount, mount.options, FoundMount("/data", line, replace(RUNNING, **live), mounts_below=below))


@pytest.mark.parametrize(
    ("live", "keys", "actions", "pending"),
    [
        ({}, {}, [], False),
        (BUSY, {}, [], False),
        ({"options": expand_profile(RUNNING.options)}, {}, [], False),
        ({"options": None}, {}, [], False),
        ({"options": None}, {"read_only": True}, ["update_line", "remount"], False),
        ({"bucket": "owl-old"}, {}, ["remount"], False),
        ({"options": {"allow_other": "true", "profile": "aiml-serving"}}, {}, ["remount"], False),
        ({"layers": 2}, {}, ["remount"], False),
        ({"layers": 2, **BUSY}, {}, [], True),
        ({"health": DEAD, "options": None, **BUSY}, {"disrupt": "never"}, ["remount"], False),
        ({"health": HUNG}, {}, ["remount"], False),
        ({"health": HUNG, **BUSY}, {}, [], True),
        (BUSY, {"profile": "aiml-serving"}, ["update_line"], True),
        (BUSY, {"profile": "aiml-serving", "disrupt": "always"}, ["update_line", "remount"], False),
        ({}, {"profile": "aiml-serving", "disrupt": "never"}, ["update_line"], True),
        ({}, {"profile": "aiml-serving", "state": "present"}, ["update_line"], True),
        ({}, {"requires": "ssd.service", "options": {"nofail": False, "noauto": True}}, ["update_line"], False),
        ({}, {"state": "unmounted"}, ["unmount"], False),
        ({}, {"state": "absent", "disrupt": "never"}, ["remove_line", "unmount"], False),
        (BUSY, {"state": "absent", "disrupt": "always"}, ["remove_line", "unmount"], False),
    ],
)
def test_what_is_done(live, keys, actions, pending):
    planned = plan(live, **keys)
    assert (planned.actions, planned.remount_pending) == (actions, pending)


@pytest.mark.parametrize("state", ["absent", "unmounted"])
def test_a_busy_mount_is_not_taken_away(state):
    with pytest.raises(DisruptionRefused, match=r"python \(pid 7, user alice\).*disrupt: always"):
        plan(BUSY, state=state)


def test_a_mount_inside_ours_is_never_taken_along():
    with pytest.raises(DisruptionRefused, match="/data/nfs is mounted inside"):
        plan({}, below=("/data/nfs",), read_only=True, disrupt="always")


def test_a_daemons_command_line_is_read_in_any_spelling():
    words = "--foreground --uid -1 -o ro --file-mode 0644 --enable-hns=false --only-dir a/ --implicit-dirs owl"
    assert from_command_line(["--app-name", "-x", *words.split()]) == {
        "app_name": "-x",
        "uid": "-1",
        "file_mode": "644",
        "enable_hns": "false",
        "only_dir": "a",
        "implicit_dirs": "true",
    }
