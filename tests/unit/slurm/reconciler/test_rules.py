"""Orders of events that break a naive reconciler. Each test names the rule that makes its order safe."""

import fcntl
import json
import threading

import pytest
from scripted_controller import (
    ABANDONED,
    ASLEEP,
    BOTH,
    BUSY,
    CANCEL,
    CREATE,
    DELETE,
    DOWN,
    FENCE,
    FENCED,
    FORCE,
    POWERING_DOWN,
    REQUEST,
    SECOND_ZONE,
    WAITING,
    ZONE,
    Controller,
    job,
)

from ansible_collections.flexstart.gcp.plugins.module_utils._core.durations import Deadline
from ansible_collections.flexstart.gcp.plugins.module_utils._slurm.reconciler import step


def test_01_nodes_are_fenced_then_forced_and_only_then_lose_their_vms(booting):
    booting.show({BOTH: ABANDONED}, once=".1")
    assert booting.step({BOTH: ABANDONED + "+drain+power_down"}) == []
    assert booting.changes == [FENCE, FORCE]
    assert booting.step({BOTH: POWERING_DOWN}) == [DELETE]
    assert booting.groups() == booting.vms() == []


def test_01_a_job_that_lands_just_before_the_fence_is_left_alone(booting):
    booting.show({BOTH: "idle+cloud"}, once=".1")
    assert booting.step({BOTH: BUSY}, job(2, "RUNNING")) == []
    assert booting.changes == [FENCE]


@pytest.mark.parametrize("state", ["RUNNING", "SUSPENDED", "COMPLETING", "STOPPED", "A_FUTURE_STATE"])
@pytest.mark.parametrize("job_id", [1, 2])
def test_02_a_vm_under_a_job_stays_whichever_job_the_mark_names(booting, job_id, state):
    assert booting.step({BOTH: POWERING_DOWN}, job(job_id, state)) == []


def test_02_nodes_are_fenced_once_their_vms_exist_so_that_no_later_job_inherits_them(booting):
    assert booting.step({BOTH: WAITING}, job()) == []
    assert booting.changes == [FENCE]


def test_02_the_vms_that_a_running_job_no_longer_has_are_deleted_and_their_names_reused(booting):
    shrunk = job(state="RUNNING", nodes="a4-0")
    assert booting.step({"a4-0": BUSY, "a4-1": POWERING_DOWN}, shrunk) == ["s.deleteInstances"]
    assert booting.vms() == ["a4-0"]
    assert booting.step({"a4-0": BUSY, "a4-1": WAITING}, shrunk, job(2, nodes="a4-1")) == [CREATE, REQUEST]
    assert booting.step({"a4-0": POWERING_DOWN, "a4-1": BUSY}, job(2, "RUNNING", "a4-1")) == [DELETE]
    assert booting.vms() == ["a4-1"]


@pytest.mark.parametrize("change", [{"restarts": 1}, {"submitted": 2000}, {"nodes": "a4-[1-2]"}])
def test_03_a_new_attempt_of_the_same_job_id_does_not_inherit_the_group(queued, cloud, change):
    [old] = cloud.resources()["groups"]
    again = job(**change)
    assert queued.step({again["nodes"]: WAITING}, again) == [CANCEL, DELETE]
    assert queued.step({again["nodes"]: WAITING}, again) == [CREATE, REQUEST]
    assert [group["name"] == old["name"] for group in cloud.resources()["groups"]] == [False]


@pytest.mark.parametrize("state", ["PENDING", "RUNNING", "CANCELLED"])
def test_03_only_configuring_jobs_get_groups(controller, state):
    assert controller.step({BOTH: WAITING}, job(state=state)) == []


def test_04_each_zone_is_tried_once_and_failed_groups_stay_until_the_attempt_ends(controller, cloud):
    controller.set_partition([ZONE, SECOND_ZONE])
    cloud.fail_requests(ZONE)
    cloud.fail_requests(SECOND_ZONE, message="Nothing here either.")
    assert controller.step({BOTH: WAITING}, job()) == [CREATE, REQUEST]
    assert controller.step({BOTH: WAITING}, job()) == [CREATE, REQUEST]
    assert controller.groups() == [(1, ZONE), (1, SECOND_ZONE)]
    assert controller.step({BOTH: FENCED}, job()) == []
    assert controller.changes == [DOWN, FORCE]
    assert "Nothing here either." in controller.texts("AdminComment")[0]
    assert controller.step({BOTH: POWERING_DOWN}, job(state="PENDING")) == [DELETE, DELETE]


def test_04_max_wait_counts_from_the_groups_creation(queued, cloud):
    queued.set_partition([ZONE, SECOND_ZONE], max_wait=600)
    cloud.age_groups(500)
    assert queued.step({BOTH: WAITING}, job()) == []
    cloud.age_groups(101)
    assert queued.step({BOTH: WAITING}, job()) == [CANCEL]
    assert queued.step({BOTH: WAITING}, job()) == [CREATE, REQUEST]
    assert queued.groups() == [(1, ZONE), (1, SECOND_ZONE)]


def test_05_a_cancel_that_loses_the_race_keeps_the_zone(queued, cloud):
    queued.set_partition([ZONE, SECOND_ZONE], max_wait=600)
    cloud.age_groups(601)
    cloud.configure(cancel_loses_race=True)
    assert queued.step({BOTH: WAITING}, job()) == [CANCEL]
    assert queued.step({BOTH: WAITING}, job()) == []
    assert (queued.groups(), queued.vms()) == ([(1, ZONE)], ["a4-0", "a4-1"])


def test_06_a_lagging_list_or_a_lost_reply_makes_nothing_twice(controller, cloud):
    cloud.configure(list_lag_seconds=3600)
    cloud.lose_reply("*.insert", times=2)
    controller.step({BOTH: WAITING}, job())
    assert controller.step({BOTH: WAITING}, job()) == [CREATE, REQUEST]
    assert [call.status for call in cloud.writes] == [409, 409]
    assert (controller.groups(), len(cloud.resources()["requests"])) == ([(1, ZONE)], 1)


def test_06_an_absence_is_confirmed_before_a_job_is_failed(controller, cloud):
    cloud.configure(list_lag_seconds=3600)
    controller.step({BOTH: WAITING}, job())
    controller.step({BOTH: BUSY}, job())
    assert (cloud.count("instanceGroupManagers.get"), controller.changes) == (1, [])


def test_06_a_group_that_is_gone_already_is_no_error(booting, cloud):
    cloud.fail("instanceGroupManagers.delete", 404)
    assert booting.step() == [DELETE]


@pytest.mark.parametrize(("jobs", "expected"), [([job()], [REQUEST]), ([], [DELETE])], ids=["live", "ended"])
def test_07_a_group_without_a_request_is_completed_or_deleted(controller, cloud, jobs, expected):
    cloud.fail("instanceGroupManagerResizeRequests.insert", times=None)
    controller.step({BOTH: WAITING}, job(), status=1)
    assert DOWN not in controller.changes
    cloud.clear_faults()
    assert controller.step({BOTH: WAITING} if jobs else {}, *jobs) == expected


@pytest.mark.parametrize("lost", [["a4-0"], ["a4-0", "a4-1"]])
def test_07_an_emptied_group_fails_its_nodes_and_gets_no_second_request(booting, cloud, lost):
    for name in lost:
        cloud.expire_instance(name)
    assert booting.step({BOTH: FENCED}, job()) == []
    assert booting.changes == [DOWN, FORCE]


def test_08_nothing_is_requested_while_a_group_in_any_zone_holds_a_name(booting, cloud):
    booting.set_partition([SECOND_ZONE])
    cloud.fail("instanceGroupManagers.delete", 400, reason="resourceNotReady")
    second = job(2, nodes="a4-[1-2]")
    assert booting.step({second["nodes"]: WAITING}, second) == [DELETE]
    assert "earlier job's VMs" in booting.texts("AdminComment")[0]
    assert booting.step({second["nodes"]: WAITING}, second) == [DELETE]
    assert booting.step({second["nodes"]: WAITING}, second) == [CREATE, REQUEST]


def test_08_a_node_that_comes_up_from_an_old_group_is_fenced(booting):
    assert booting.step({BOTH: "idle+cloud"}) == []
    assert booting.changes == [FENCE]


def test_09_a_job_that_takes_over_powering_up_nodes_gets_one_group_for_all_its_nodes(queued, cloud):
    bigger = job(2, nodes="a4-[0-2]")
    assert queued.step({"a4-[0-2]": WAITING}, bigger) == [CANCEL, DELETE]
    assert queued.step({"a4-[0-2]": WAITING}, bigger) == [CREATE, REQUEST]
    assert cloud.writes[1].body["instances"] == [{"name": f"a4-{n}"} for n in range(3)]


def test_09_it_is_requeued_if_one_of_the_old_vms_has_joined(booting):
    booting.show({"a4-0": "allocated+cloud", "a4-1": WAITING}, once=".1")
    assert booting.step({"a4-0": BUSY, "a4-1": FENCED}, job(2)) == []
    assert booting.changes == [FENCE, DOWN, FORCE]


@pytest.mark.parametrize("state", [ASLEEP, POWERING_DOWN])
def test_10_nodes_that_are_off_are_not_powered_down_again(controller, state):
    controller.step({BOTH: state})
    assert controller.changes == []


@pytest.mark.parametrize("state", ["idle+cloud+drain", "down+cloud", ABANDONED + "+drain", ASLEEP + "+drain"])
def test_10_an_administrators_drain_stays_but_the_vms_go(booting, state):
    assert booting.step({BOTH: state}, reasons={BOTH: "bad cable"}) == [DELETE]
    assert booting.changes == []


@pytest.mark.parametrize(("state", "node"), [("RUNNING", "allocated+cloud"), ("CONFIGURING", WAITING)])
def test_10_a_fenced_node_that_an_administrator_resumes_keeps_its_job_and_is_fenced_again(booting, state, node):
    assert booting.step({BOTH: f"{node}+power_down"}, job(state=state)) == []
    assert booting.changes == [FENCE]


def test_10_nodes_that_hit_resume_timeout_return_to_service_once_their_group_is_gone(queued):
    state = {BOTH: "down+cloud+powered_down+not_responding"}
    assert queued.step(state, reasons={BOTH: "ResumeTimeout reached"}) == [CANCEL, DELETE]
    assert queued.changes == []
    queued.step(state, reasons={BOTH: "ResumeTimeout reached"})
    assert queued.changes == [f"NodeName={BOTH} State=RESUME"]


@pytest.mark.parametrize("method", ["instanceGroupManagers.insert", "instanceGroupManagerResizeRequests.insert"])
@pytest.mark.parametrize(
    ("status", "reason", "held"),
    [
        (403, "forbidden", True),
        (400, "invalid", True),
        (404, "notFound", True),
        (403, "quotaExceeded", False),
        (403, "dailyLimitExceeded", False),
        (400, "ZONE_RESOURCE_POOL_EXHAUSTED", False),
        (503, "backendError", False),
    ],
)
def test_11_only_a_permanent_refusal_holds_the_job(controller, cloud, method, status, reason, held):
    cloud.fail(method, status, "Google says no.", reason, times=None)
    controller.step({BOTH: FENCED}, job(), status=0 if "EXHAUSTED" in reason else 1)
    assert controller.changes == (["uhold 1", DOWN, FORCE] if held else [FENCE])
    assert "Google says no." in controller.texts("AdminComment")[-1]


def test_11_a_bad_image_holds_the_job_without_trying_other_zones(controller, cloud):
    controller.set_partition([ZONE, SECOND_ZONE])
    cloud.configure(missing_images=["node"])
    controller.step({BOTH: WAITING}, job())
    assert controller.step({BOTH: FENCED}, job()) == []
    assert controller.changes == ["uhold 1", DOWN, FORCE]


@pytest.mark.parametrize(
    "refusal", [{"reason": "rateLimitExceeded", "times": 3}, {"body": "<h1>Forbidden</h1>", "times": None}]
)
def test_11_a_403_from_a_rate_limit_or_a_proxy_holds_no_job(controller, cloud, refusal):
    cloud.fail("instanceGroupManagers.insert", 403, **refusal)
    controller.show({BOTH: FENCED}, job())
    controller.run("reconcile")
    assert 403 in [call.status for call in cloud.writes] and not {"uhold 1", DOWN} & set(controller.changes)


@pytest.mark.parametrize(
    ("status", "reason", "groups"), [(403, "quotaExceeded", [(1, SECOND_ZONE)]), (503, "backendError", [])]
)
def test_11_a_zone_that_certainly_refuses_the_group_is_passed_over(controller, cloud, status, reason, groups):
    controller.set_partition([ZONE, SECOND_ZONE])
    cloud.fail("instanceGroupManagers.insert", status, reason=reason, times=None, about=ZONE)
    controller.step({BOTH: WAITING}, job(), status=1)
    assert controller.groups() == groups


def test_11_a_conflict_over_a_vms_name_is_not_taken_for_our_own_request(controller, cloud):
    cloud.fail("instanceGroupManagerResizeRequests.insert", 409, "instances/a4-0 already exists", times=None)
    controller.step({BOTH: WAITING}, job(), status=1)
    assert "a4-0 already exists" in controller.texts("AdminComment")[0]


@pytest.mark.parametrize(
    ("restarts", "earlier", "afterwards"),
    [
        (0, "", "1"),
        (5, "", "6"),  # stock-outs cost nothing, so they do not count
        (5, "2", "2, 6"),
        (5, "2, 6", "2, 6"),
        (5, "2, 4", None),
        (10, "", None),  # the site may have overwritten the count
    ],
)
def test_11_vms_that_never_join_are_tried_three_times(controller, later, restarts, earlier, afterwards):
    waiting = job(restarts=restarts, comment=f"flexstart: x (Tries that got VMs: {earlier})" if earlier else "(null)")
    controller.step({BOTH: WAITING}, waiting)
    controller.vms()
    later(800)
    controller.step({"a4-0": BUSY, "a4-1": FENCED}, waiting)
    assert DOWN not in controller.changes
    later(901)
    controller.step({"a4-0": BUSY, "a4-1": FENCED}, waiting)
    assert controller.changes == ([DOWN, FORCE] if afterwards else ["uhold 1", DOWN, FORCE])
    comment = controller.texts("AdminComment")[0]
    assert "a4-1 in us-central1-b did not join Slurm within 15m" in comment
    assert comment.endswith(f" {afterwards}.)" if afterwards else "script.")


def test_11_a_job_that_slurm_requeues_as_its_nodes_register_gets_vms_only_three_times(controller, cloud):
    comment = "charge to ml"
    for restarts in range(3):
        for writes in ([CREATE, REQUEST], []):
            assert controller.step({BOTH: WAITING}, job(restarts=restarts, comment=comment)) == writes
            [comment] = controller.texts("AdminComment")
        cloud.fail("*", 403)
        controller.step({BOTH: WAITING}, job(restarts=restarts, comment=comment), status=1)
        [comment] = controller.texts("AdminComment")
        refused = {BOTH: "idle+cloud+drain+invalid_reg"}
        controller.step(refused, job(state="COMPLETING", comment=comment), reasons={BOTH: "Could not unpack gres data"})
        assert (controller.changes, controller.texts("AdminComment")) == ([FENCE], [])
        assert controller.step({BOTH: POWERING_DOWN}) == [DELETE]
    assert controller.step({BOTH: FENCED}, job(restarts=3, comment=comment)) == []
    assert controller.changes == ["uhold 1", DOWN, FORCE]
    comment = controller.texts("AdminComment")[0]
    assert comment.startswith("charge to ml flexstart: Held job 1. It got VMs 3 times")
    assert controller.step({BOTH: WAITING}, job(restarts=4, comment=comment)) == [CREATE, REQUEST]


@pytest.mark.parametrize(
    ("flags", "ran", "changes"),
    [
        ("+invalid_reg", False, [FORCE]),
        ("+invalid_reg+not_responding", True, [FORCE]),
        ("+invalid_reg", True, []),
        ("+not_responding", False, []),
    ],
)
def test_11_a_refused_node_does_not_keep_its_job_completing_and_its_vm_billed(booting, flags, ran, changes):
    ending = job(state="COMPLETING", comment="flexstart: x" if ran else "flexstart: x (Tries that got VMs: 1)")
    assert booting.step({BOTH: f"idle+cloud+completing+drain+power_down{flags}"}, ending) == []
    assert booting.changes == changes


def test_11_a_job_that_starts_has_its_tries_again(booting):
    booting.step({BOTH: BUSY}, job(state="RUNNING", comment="ml flexstart: VMs created. (Tries that got VMs: 1, 2)"))
    assert booting.texts("AdminComment") == ["ml flexstart: VMs created."]


def test_11_the_boot_margin_counts_from_a_vms_start_however_old_its_record(booting, cloud):
    for name in booting.vms():
        cloud.edit("instances", name, {"creationTimestamp": "2020-01-01T00:00:00Z"})
    booting.step({BOTH: FENCED}, job())
    assert DOWN not in booting.changes


def test_11_a_vm_that_outlives_its_request_gets_no_more_time_to_join(booting, cloud, later):
    expiry = {"resourceStatus": {"scheduling": {"terminationTimestamp": "2100-01-01T00:00:00Z"}}}
    for name in booting.vms():
        cloud.edit("instances", name, expiry)
    later(901)
    booting.step({BOTH: FENCED}, job())
    assert booting.changes == [DOWN, FORCE]


def test_12_groups_of_a_removed_zone_or_partition_are_still_released(booting):
    (booting.partitions / "a4.json").unlink()
    assert booting.step({BOTH: BUSY}, job(state="RUNNING")) == []
    assert booting.step() == [DELETE]


def test_12_another_clusters_groups_are_untouched(booting, cloud, tmp_path):
    assert Controller(tmp_path / "twin", cloud, cluster_id="theirs").step() == []


@pytest.mark.parametrize(
    "change", [{"flexstart": 1}, {"flexstart": 3}, {"job_id": 7}, {"extra": 1}, "by hand", "[1]", "3", ""]
)
def test_12_a_group_without_our_mark_or_with_a_copied_one_is_untouched(booting, cloud, change):
    [group] = cloud.resources()["groups"]
    text = change if isinstance(change, str) else json.dumps({**json.loads(group["description"]), **change})
    cloud.edit("groups", group["name"], {"description": text})
    assert booting.step() == []


def test_13_slurm_is_read_after_the_cloud(booting, cloud):
    cloud.before_call(lambda call: booting.show({BOTH: BUSY}, job(2, "RUNNING")))
    assert booting.step() == []


def test_13_a_hook_waits_for_a_busy_lock_but_not_for_ever(controller, monkeypatch):
    controller.show({BOTH: WAITING}, job())
    with open(controller.config.lock_path, "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with monkeypatch.context() as patch:
            patch.setattr(step, "_LOCK_SECONDS", 0.01)
            assert (controller.run("hook", "resume", BOTH), controller.groups()) == (1, [])
        threading.Timer(0.1, fcntl.flock, (lock, fcntl.LOCK_UN)).start()
        assert (controller.run("hook", "resume", BOTH), controller.groups()) == (0, [(1, ZONE)])


def test_13_a_step_that_is_out_of_time_still_releases_but_leaves_new_requests_to_the_next(booting, monkeypatch):
    monkeypatch.setattr(Deadline, "expired", lambda self: True)
    assert booting.step({"a4-2": WAITING}, job(2, nodes="a4-2")) == [DELETE]
    assert booting.changes == []


def test_13_a_hook_leaves_its_work_to_a_step_that_is_waiting_already(controller):
    with open(controller.config.lock_path + ".next", "w") as next_in_line:
        fcntl.flock(next_in_line, fcntl.LOCK_EX)
        assert (controller.run("hook", "suspend", BOTH), controller.calls) == (0, [])


def test_13_a_step_does_not_wait_for_a_deletion(booting, cloud):
    cloud.configure(deletion_seconds=3600)
    assert booting.step() == [DELETE]
    assert (cloud.count("zoneOperations.get"), cloud.count("zoneOperations.wait")) == (0, 0)
    assert len(cloud.resources()["groups"]) == 1


@pytest.mark.parametrize(
    ("primary", "host", "acts"),
    [("UP", "one", True), ("UP", "two", False), ("DOWN", "two.example.org", True), ("DOWN", "one", False)],
)
def test_13_only_the_controller_in_control_reconciles(booting, monkeypatch, primary, host, acts):
    booting.answer("scontrol.ping", f"Slurmctld(primary) at one is {primary}\nSlurmctld(backup) at two is UP\n")
    monkeypatch.setattr("socket.gethostname", lambda: host)
    assert booting.step() == ([DELETE] if acts else [])


def test_13_a_host_that_is_none_of_the_controllers_says_so(booting, monkeypatch, capsys):
    booting.answer("scontrol.ping", "Slurmctld(primary) at one is UP\nSlurmctld(backup) at two is UP\n")
    monkeypatch.setattr("socket.gethostname", lambda: "renamed")
    assert booting.step(status=1) == []
    assert "renamed, is not among the controllers in slurm.conf (one, two)" in capsys.readouterr().err


@pytest.mark.parametrize(("all_key", "job_key"), [("all_nodes", "nodes"), ("all_nodes_resume", "nodes_resume")])
def test_14_the_sites_program_gets_its_share_even_while_our_lock_is_busy(
    controller, tmp_path, monkeypatch, all_key, job_key
):
    program = tmp_path / "site"
    program.write_text(f'#!/bin/sh\necho "$@" > {tmp_path}/got; cp "$SLURM_RESUME_FILE" {tmp_path}/got.json\n')
    program.chmod(0o755)
    controller.configure(site_programs={"resume": str(program)})
    jobs = [{"job_id": 1, job_key: BOTH}, {"job_id": 2, job_key: "cpu[01-02]", "features": "x"}]
    (tmp_path / "resume.json").write_text(json.dumps({all_key: f"{BOTH},cpu[01-02]", "jobs": jobs}))
    monkeypatch.setenv("SLURM_RESUME_FILE", str(tmp_path / "resume.json"))
    monkeypatch.setattr(step, "_LOCK_SECONDS", 0.01)
    with open(controller.config.lock_path, "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert controller.run("hook", "resume", f"{BOTH},cpu[01-02]", "knl,flat") == 1
    assert (tmp_path / "got").read_text() == "cpu[01-02] knl,flat\n"
    assert json.loads((tmp_path / "got.json").read_text()) == {all_key: "cpu[01-02]", "jobs": jobs[1:]}


def test_15_components_of_a_heterogeneous_job_get_a_group_each(controller):
    controller.step({BOTH: WAITING}, job(1, nodes="a4-0", handle="1+0"), job(2, nodes="a4-1", handle="1+1"))
    assert controller.groups() == [(1, ZONE), (2, ZONE)]
    assert [call[2] for call in controller.calls if call[1] == "update"] == ["JobId=1+0", "JobId=1+1"]


@pytest.mark.parametrize("stage", ["queued", "booting"])
def test_15_a_time_limit_raised_beyond_the_vms_life_requeues_a_job_that_has_not_started(request, stage):
    controller = request.getfixturevalue(stage)
    controller.step({BOTH: FENCED}, job(limit="1:05:00"))
    assert DOWN not in controller.changes
    controller.step({BOTH: FENCED}, job(limit="2:00:00"))
    assert controller.changes == [DOWN, FORCE]


def test_a_job_does_not_start_on_vms_that_waited_too_long_for_slurm(booting, later):
    later(1000)
    booting.step({BOTH: BUSY}, job())
    assert booting.changes == [DOWN, FORCE]
    assert "would expire" in booting.texts("AdminComment")[0]


def test_cancelling_one_queued_job_removes_its_group_and_only_that(queued):
    other = job(2, nodes="a4-[2-3]")
    queued.step({"a4-[0-3]": WAITING}, job(), other)
    assert queued.step({BOTH: POWERING_DOWN, "a4-[2-3]": WAITING}, job(state="CANCELLED"), other) == [CANCEL, DELETE]
    assert queued.groups() == [(2, ZONE)]


def test_a_stock_out_reported_by_the_operation_moves_on_too(controller, cloud):
    controller.set_partition([ZONE, SECOND_ZONE])
    method = "instanceGroupManagerResizeRequests.insert"
    cloud.fail_operation(method, message="Sold out.", code="ZONE_RESOURCE_POOL_EXHAUSTED", times=None, about=ZONE)
    assert controller.step({BOTH: WAITING}, job()) == [CREATE, REQUEST, CREATE, REQUEST]
    assert controller.step({BOTH: WAITING}, job()) == []
    assert (controller.groups(), controller.vms()) == ([(1, ZONE), (1, SECOND_ZONE)], ["a4-0", "a4-1"])


def test_two_jobs_that_share_a_node_ask_for_it_once_and_never_fail_each_other(controller):
    assert controller.step({BOTH: WAITING}, job(1), job(2)) == [CREATE, REQUEST]
    assert controller.step({BOTH: BUSY}, job(1, "RUNNING"), job(2)) == []
    assert controller.changes == []
