import pytest

from ansible_collections.flexstart.gcp.plugins.module_utils._core.errors import InputError
from ansible_collections.flexstart.gcp.plugins.module_utils._report.report import host_rows, make_report
from ansible_collections.flexstart.gcp.plugins.module_utils._report.table import Row, table
from ansible_collections.flexstart.gcp.plugins.module_utils._report.teardown import parse_answers

CLUSTER = {"cluster": "sandbox", "location": "us-central1"}
MOUNT = {
    "path": "/data",
    "bucket": "acme-data",
    "state": "mounted",
    "mounted": True,
    "healthy": True,
    "remount_pending": False,
    "differences": [],
    "holders": [],
    "actions": [],
}
REQUEST = {
    "cluster_id": "c1",
    "partition": "a4",
    "job_id": 7,
    "nodes": "a4-[0-1]",
    "zone": "us-central1-b",
    "state": "FAILED",
    "vms": 0,
    "waited_seconds": None,
    "expires": None,
    "last_error": "ZONE_EXHAUSTED",
}
POOL = Row("pool", "wren", "sandbox", "would go")
BUSY = Row("job", "7", "controller", "in use")


def read(found):
    return make_report(host_rows(found, "login", "read"), "read", None, False)


def test_pools_as_the_modules_report_them(run_module, cloud):
    def pool(name, **more):
        return {"name": name, "tpu_type": "v6e-16", "zone": "us-central1-b", **more}

    names = ("fine", "busy", "sick", "edited", "moved", "unwanted", "stranger")
    run_module("gke_tpu_nodepool", {**CLUSTER, "pools": [pool(name) for name in names]})
    cloud.edit("pools", "sick", {"status": "ERROR", "statusMessage": "No TPUs left."})
    cloud.break_pool("stranger")
    cloud.busy_pool("busy", 60)
    wanted = [
        *map(pool, ("fine", "busy", "sick", "missing")),
        pool("edited", labels={"team": "vision"}),
        pool("moved", zone="us-central1-a"),
        pool("unwanted", state="absent"),
        pool("gone", state="absent"),
    ]
    planned = run_module("gke_tpu_nodepool", {**CLUSTER, "pools": wanted, "disrupt": "always"}, check=True)
    report = read({"gke_tpu": planned, "clusters": {"results": [run_module("gke_tpu_nodepool_info", CLUSTER)]}})
    assert {row.name: (row.state, row.detail.partition("; v6e-16")[0]) for row in report.rows[:7]} == {
        "fine": ("ok", "v6e-16 4x4 flex_start; nodes: 0"),
        "busy": ("waiting", "RECONCILING; UPGRADE_NODES is RUNNING"),
        "sick": ("broken", "ERROR: No TPUs left."),
        "missing": ("drift", "does not exist"),
        "edited": ("drift", 'labels is unset but should be {"team": "vision"}'),
        "moved": ("drift", 'zone is "us-central1-b" but should be "us-central1-a"; needs replacing'),
        "unwanted": ("drift", "should not exist"),
    }
    assert [(row.name, row.state, row.in_inventory) for row in report.rows[7:]] == [("stranger", "broken", False)]
    assert "Broken: pool sick (sandbox/us-central1-b)." in report.problem

    listed = run_module("gke_tpu_nodepool_info", {**CLUSTER, "name": "fine"})
    listed["pools"][0].update(current_nodes=4, running_nodes=0)
    (row,) = read({"clusters": {"results": [listed]}}).rows
    assert (row.state, row.detail.partition(";")[0]) == ("waiting", "waits for 4 node(s)")


@pytest.mark.parametrize(
    ("found", "state", "fails"),
    [
        ({"gcsfuse": {"mounts": [MOUNT]}}, "ok", False),
        ({"gcsfuse": {"mounts": [{**MOUNT, "remount_pending": True}]}}, "drift", True),
        ({"gcsfuse": {"mounts": [{**MOUNT, "healthy": False, "actions": ["remount"]}]}}, "broken", True),
        ({"gcsfuse": {"mounts": [{**MOUNT, "state": "absent", "actions": ["unmount"]}]}}, "drift", True),
        ({"gcsfuse": {"failed": True, "module_stderr": "sudo: a password is required"}}, "unknown", True),
        ({"gcsfuse": {"unreachable": True, "msg": "lost"}}, "unknown", True),
        ({"host": {"unreachable": True, "msg": "refused"}}, "unknown", True),
        ({"slurm_flex": {"actions": ["restart"]}}, "drift", True),
        ({"slurm_flex": {"required_lines": {"slurm.conf": "Include x"}}}, "drift", True),
        ({"slurm_flex": {"failed": True, "msg": "slurmctld is down"}}, "unknown", True),
        ({"slurm_flex": {"reconcile_error": "The last reconcile step failed."}}, "broken", False),
        ({"requests": {"requests": [REQUEST]}}, "broken", False),
        ({"requests": {"requests": [{**REQUEST, "state": "ACCEPTED"}]}}, "waiting", False),
        ({"requests": {"failed": True, "msg": "403"}}, "unknown", True),
        ({"ray_tpu": {"pending": False, "node": {"actions": [], "is_head": True, "state": "started"}}}, "ok", False),
        ({"ray_tpu": {"pending": True, "node": {"actions": [], "is_head": True, "state": "started"}}}, "broken", True),
        ({"ray_tpu": {"pending": True, "node": {"actions": ["restart"], "is_head": False}}}, "drift", True),
    ],
)
def test_what_fails_the_drift_check(found, state, fails):
    report = read(found)
    assert [row.state for row in report.rows] == [state]
    assert bool(report.problem) is fails


def test_a_backup_controller_adds_no_second_row_for_a_request():
    rows = [
        row for host in ("primary", "backup") for row in host_rows({"requests": {"requests": [REQUEST]}}, host, "read")
    ]
    assert len(make_report(rows, "read", None, False).rows) == 1


def test_a_fleet_shares_lines_and_text_stays_on_its_line():
    rows = [Row("mount", "/data", f"n{index}", "ok") for index in range(500)]
    assert table([*rows, Row("mount", "/data", "odd", "broken", "one\n\x1b[2Jtwo")]) == [
        "KIND   NAME   WHERE                    STATE   DETAIL",
        "mount  /data  n0, n1, n2 and 497 more  ok",
        "mount  /data  odd                      broken  one [2Jtwo",
    ]


@pytest.mark.parametrize(
    ("confirm", "disrupt", "rows", "proceeds", "problem"),
    [
        *((yes, None, [POOL], True, None) for yes in (True, "true", "True", " yes\n")),
        *((no, "always", [POOL], False, None) for no in (False, "false", "False", "no")),
        *((blank, "always", [POOL], False, "teardown_confirm=true") for blank in (None, "", " ")),
        (None, None, [], False, None),
        ("true", "", [POOL, BUSY], False, "In use: job 7 (controller)"),
        ("true", "always", [POOL, BUSY], True, None),
        ("true", "always", [POOL, Row("host", "-", "login", "unknown")], False, "could not be read: host (login)"),
    ],
)
def test_when_a_teardown_goes_ahead(confirm, disrupt, rows, proceeds, problem):
    answers = parse_answers(confirm, disrupt)
    report = make_report(rows, "list", answers, check_mode=False)
    assert report.proceed is proceeds
    assert problem in report.problem if problem else report.problem is None
    assert not make_report(rows, "list", answers, check_mode=True).proceed


@pytest.mark.parametrize(
    ("confirm", "disrupt"), [("maybe", None), ("None", None), (1, None), ([0], None), (True, "yes")]
)
def test_other_answers_are_mistakes(confirm, disrupt):
    with pytest.raises(InputError, match=r"teardown_\w+: .* is not one of"):
        parse_answers(confirm, disrupt)


@pytest.mark.parametrize("part", ["slurm_flex", "ray_tpu", "ray_removal", "gke_tpu", "gcsfuse"])
def test_a_failed_part_stops_a_teardown_or_fails_it(part):
    found, answers = {part: {"failed": True, "msg": "no"}}, parse_answers(True, None)
    assert not make_report([POOL, *host_rows(found, "login", "list")], "list", answers, False).proceed
    assert "Not removed" in make_report(host_rows(found, "login", "remove"), "remove", answers, False).problem
