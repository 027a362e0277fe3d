"""Boots and prologs that fail, VMs that vanish, and what people are told of them."""

import json
import os
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted_controller import BOTH, BUSY, DELETE, DOWN, FENCED, FORCE, POWERING_DOWN, SECOND_ZONE, WAITING, ZONE, job

from ansible_collections.flexstart.gcp.plugins.module_utils._compute.group_vms import parse_boot_failure
from ansible_collections.flexstart.gcp.plugins.module_utils._slurm.reconciler import boots, model, reading

CLOSE = "PartitionName=a4 State=DOWN"
REOPEN = "scontrol update PartitionName=a4 State=UP"
PARTITION_STATES = "sinfo.PartitionName:|,Available:"


def report_failure(cloud, name, lines="mounting\nno such bucket"):
    report = json.dumps({"format": 1, "step": "mounts", "lines": lines})
    cloud.set_guest_attribute(name, "flexstart/boot-failure", report)


def failed_job(id, tries="1", ago=60, **more):
    """One that Slurm remembers, and that holds no nodes."""
    verb, count = ("Requeued", f" (Tries that got VMs: {tries})") if tries else ("Held", "")
    comment = f"flexstart: {verb} job {id}. Boot failed on a4-3 at mounts: 'no such bucket'{count}"
    fields = {"state": "PENDING", "reason": "BeginTime" if tries else "JobHeldUser", "comment": comment, **more}
    return job(id, nodes="", restarts=1, submitted=int(time.time()) - ago, **fields)


def prolog_job(id):
    comment = f"flexstart: Held job {id}. The site's Prolog failed on a4-3, or slurmd could not launch the job there."
    return failed_job(id, comment=comment, reason="launch failed requeued held")


def ran_job(id, ago):
    return job(id, "COMPLETED", started=int(time.time()) - ago, ended=int(time.time()))


def test_a_reported_failure_ends_the_boot_at_once_and_its_lines_reach_the_job_and_the_journal(booting, cloud, capsys):
    report_failure(cloud, "a4-1")
    booting.step({BOTH: FENCED}, job())
    assert booting.changes == [DOWN, FORCE]
    assert booting.texts("AdminComment") == [
        "flexstart: Requeued job 1. Boot failed on a4-1 at mounts: 'mounting / no such bucket' (It got VMs on try 1.)"
    ]
    assert "the VM of job 1 said: no such bucket" in capsys.readouterr().err
    assert booting.step({BOTH: POWERING_DOWN}) == [DELETE]


def test_a_node_that_has_joined_cannot_report_a_failed_boot(booting, cloud):
    report_failure(cloud, "a4-0")
    booting.step({"a4-0": BUSY, "a4-1": FENCED}, job())
    assert (DOWN in booting.changes, cloud.count("instances.getGuestAttributes")) == (False, 1)


def test_a_denied_read_of_the_report_is_one_warning(booting, cloud, capsys):
    cloud.deny("instances.getGuestAttributes")
    booting.step({BOTH: FENCED}, job())
    assert capsys.readouterr().err.count("Cannot see whether a boot has failed") == 1
    assert "VMs created" in booting.texts("AdminComment")[0]


def test_a_step_reads_only_some_reports_of_a_large_job(controller, cloud):
    controller.set_partition(nodes="a4-[0-49]")
    for _step in range(2):
        controller.step({"a4-[0-49]": FENCED}, job(nodes="a4-[0-49]"))
    assert cloud.count("instances.getGuestAttributes") == reading.MOST_BOOT_REPORTS


awkward_text = st.lists(
    st.sampled_from(["\n", '"', "\x1b[2J", "\ud800", "é" * 290, " (It got VMs on tries 7, 8.)", "|"])
)
reports = st.fixed_dictionaries({"step": awkward_text.map("".join), "lines": awkward_text.map("".join) | st.integers()})


@settings(derandomize=True, max_examples=50, deadline=None)
@given(reports.map(json.dumps) | st.text() | st.sampled_from(["[1]", "null", "[" * 100_000]))
def test_whatever_a_vm_reports_gives_one_short_line_that_forges_no_count(text):
    comment = model.note("Held job 1. " + boots.describe_boot_failure("a" * 63, parse_boot_failure(text)))
    assert comment.isprintable() and len(comment) < 600 and comment.endswith(("'", "."))
    assert not model.Job(1, "1", "PENDING", (), 60, comment=comment).billed_tries


@pytest.mark.parametrize(
    ("others", "closes"),
    [
        pytest.param([failed_job(2), failed_job(3), failed_job(4, state="NODE_FAIL", ended=2**31)], True, id="three"),
        pytest.param([failed_job(2, "1, 2"), failed_job(3)], True, id="two jobs"),
        pytest.param([failed_job(2, None), failed_job(3)], True, id="a held job"),
        pytest.param([failed_job(2), failed_job(3)], False, id="only two"),
        pytest.param([failed_job(2, None)], False, id="only one job"),
        pytest.param([failed_job(2, None, ago=4000), failed_job(3)], False, id="long ago"),
        pytest.param([failed_job(2, None, partition="h4d"), failed_job(3)], False, id="elsewhere"),
        pytest.param([failed_job(2, None), failed_job(3, ago=10), ran_job(4, ago=30)], False, id="a job ran since"),
        pytest.param([failed_job(2, None), failed_job(3), ran_job(4, ago=90)], True, id="a job ran before"),
    ],
)
def test_a_partition_closes_when_several_jobs_keep_failing(booting, cloud, capsys, others, closes):
    """The scripts do not store the comment of job 1, so only the others count."""
    report_failure(cloud, "a4-0")
    booting.step({BOTH: FENCED}, job(), *others)
    assert (CLOSE in booting.changes) == closes
    assert (REOPEN in capsys.readouterr().err) == (REOPEN in booting.texts("AdminComment")[-1]) == closes


def test_a_partition_that_is_being_removed_is_not_set_down(booting, cloud):
    report_failure(cloud, "a4-0")
    booting.answer(PARTITION_STATES, "a4|inact\n")
    booting.step({BOTH: FENCED}, job(), failed_job(2, None), failed_job(3))
    assert booting.changes == [DOWN, FORCE]


def test_status_shows_a_held_job_and_a_partition_whose_vms_never_boot(controller, capsys):
    controller.show({}, failed_job(2, None), job(3, "PENDING", reason="JobHeldUser"))
    words = "Boot failed on a4-3 at mounts: 'no such bucket'"
    assert controller.findings(capsys) == [
        ("partition", "a4", "broken", f"3 boots in a row failed. {words}"),
        ("job", "2", "broken", f"Held. {words} To try again: scontrol release 2"),
    ]
    controller.show({}, failed_job(2, None, reason="Resources"), ran_job(4, ago=1))
    assert controller.findings(capsys) == []


def test_a_closed_partition_tells_why_after_slurm_has_forgotten_the_jobs(controller, capsys):
    controller.answer(PARTITION_STATES, "a4|down\n")
    assert controller.findings(capsys) == []
    controller.show(reasons={"a4-3": "flexstart: Requeued job 2. Boot failed on a4-3 at mounts."})
    [(_kind, _name, health, detail)] = controller.findings(capsys)
    assert health == "broken" and "at mounts" in detail and detail.endswith(REOPEN)


def test_status_works_while_slurmctld_is_down(booting, capsys):
    booting.answer("down", "")
    assert booting.run("status") == 0
    output = capsys.readouterr().out
    assert "SUCCEEDED" in output and "Unable to contact slurm controller" in output


@pytest.mark.parametrize(("reason", "is_told"), [("launch failed requeued held", True), ("JobHeldAdmin", False)])
def test_a_failed_prolog_is_named_with_the_nodes(booting, tmp_path, reason, is_told):
    (tmp_path / "slurm.conf").write_text("Prolog=/opt/site/prolog\nInclude flexstart.conf\n")
    assert booting.step({BOTH: POWERING_DOWN}, job(state="PENDING", restarts=1, reason=reason)) == [DELETE]
    told = ["The site's Prolog failed on a4-0 or a4-1" in text for text in booting.texts("AdminComment")]
    assert told == [True] * is_told
    assert all("/opt/site/prolog" in text for text in booting.texts("AdminComment"))


@pytest.mark.parametrize(("others", "closes"), [(2, False), (3, True)])
def test_a_prolog_that_keeps_failing_closes_the_partition(booting, others, closes):
    """Else every queued job would get VMs, only to be held. The scripts do not store the comment of job 1."""
    held = job(state="PENDING", restarts=1, reason="launch failed requeued held")
    booting.step({BOTH: POWERING_DOWN}, held, *map(prolog_job, range(2, 2 + others)))
    assert (CLOSE in booting.changes) == closes


@pytest.mark.parametrize(("lost", "nodes"), [(["a4-1"], "a4-1"), (["a4-0", "a4-1"], BOTH)])
def test_the_node_of_a_vm_that_vanishes_under_a_job_goes_down_at_once(booting, cloud, lost, nodes):
    for name in lost:
        cloud.expire_instance(name)
    assert booting.step({BOTH: BUSY}, job(state="RUNNING")) == []
    assert booting.changes == [f"NodeName={nodes} State={state}" for state in ("DOWN", "POWER_DOWN_FORCE")]
    assert booting.texts("AdminComment") == [f"flexstart: VM vanished: {nodes} in {ZONE}, under job 1."]
    assert booting.step({BOTH: POWERING_DOWN}) == [DELETE]


@pytest.mark.parametrize(("status", "is_lost"), [("RUNNING", False), ("TERMINATED", True)])
def test_a_vm_that_its_group_does_not_count_is_looked_for_first(booting, cloud, status, is_lost):
    [group] = cloud.resources()["groups"]
    cloud.edit("groups", group["name"], {"currentActions": {"none": 1}})
    cloud.edit("instances", "a4-1", {"status": status})
    booting.step({BOTH: BUSY}, job(state="RUNNING"))
    assert ("NodeName=a4-1 State=DOWN" in booting.changes) == is_lost


def test_the_empty_group_of_a_zone_that_the_job_left_fails_no_node(controller, cloud):
    controller.set_partition([ZONE, SECOND_ZONE])
    cloud.fail_requests(ZONE)
    for _step in range(2):
        controller.step({BOTH: WAITING}, job())
    cloud.configure(unreachable_zones=[SECOND_ZONE])
    controller.step({BOTH: BUSY}, job(state="RUNNING"), status=1)
    assert controller.changes == []
    cloud.configure(unreachable_zones=[])
    assert (controller.step({BOTH: BUSY}, job(state="RUNNING")), controller.changes) == ([DELETE], [])


@pytest.mark.parametrize(
    ("asked", "shown", "words"),
    [
        (
            "1",
            job(comment="ml flexstart: No quota. (Tries that got VMs: 1)"),
            "when its VMs have booted. No quota.\n",
        ),
        (" 1 ", job(), "No VMs have been requested for it yet"),
        ("2", failed_job(2), "about two minutes. Its last try: Boot failed on a4-3 at mounts"),
        ("2", failed_job(2, None), "Job 2 is held. Boot failed on a4-3 at mounts: 'no such bucket' To try again: scon"),
        ("1", job(state="PENDING", reason="JobHeldAdmin"), "held, but not over its VMs (JobHeldAdmin)"),
        ("1", job(state="PENDING", reason="QOSGrpNodeLimit"), "Slurm's reason is: QOSGrpNodeLimit."),
        ("7_3", job(7, "PENDING", handle="7_[2-9%2]", reason="Resources"), "nodes are in use"),
        ("7", job(8, "RUNNING", handle="7_1"), "Job 7_1 is running."),
        ("2", failed_job(2, state="NODE_FAIL", ended=5), "has ended as NODE_FAIL. Boot failed"),
        ("1", job(state="COMPLETED", ended=5, comment="flexstart: VMs created."), "Job 1 has completed.\n"),
    ],
)
def test_any_user_can_ask_why(controller, cloud, monkeypatch, capsys, asked, shown, words):
    controller.show({}, shown)
    monkeypatch.setattr(os, "geteuid", lambda: 54321)
    assert (controller.run("why", asked), cloud.calls, controller.changes) == (0, [], [])
    assert words in capsys.readouterr().out


def test_why_tells_of_a_closed_partition(controller, capsys):
    controller.answer(PARTITION_STATES, "a4|down\n")
    controller.show({}, job(state="PENDING", reason="PartitionDown"), failed_job(2))
    assert controller.run("why", "1") == 0
    output = capsys.readouterr().out
    assert "Closed after failed boots" in output and "no such bucket" in output and REOPEN in output


@pytest.mark.parametrize(("state", "times"), [("down", 1), ("up", 0)])
def test_why_tells_the_cause_once_and_the_closing_only_while_it_lasts(controller, capsys, state, times):
    closed = f"flexstart: Requeued job 2. Boot failed on a4-3 at mounts. Partition a4 is closed. Run: {REOPEN}"
    controller.answer(PARTITION_STATES, f"a4|{state}\n")
    controller.show({}, failed_job(2, comment=closed))
    assert controller.run("why", "2") == 0
    output = capsys.readouterr().out
    assert (output.count("at mounts"), output.count(REOPEN)) == (1, times)


@pytest.mark.parametrize(("asked", "words"), [("9", "no job 9"), ("train.sh", "is not a job id"), ("", "not a job id")])
def test_why_refuses_what_is_no_job(controller, capsys, asked, words):
    assert controller.run("why", asked) == 1
    assert words in capsys.readouterr().err


def test_why_names_the_damaged_record_that_a_job_waits_for(controller, capsys):
    (controller.partitions / "a4.json").write_text("")
    controller.show({}, job())
    assert controller.run("why", "1") == 0
    assert "a4.json" in capsys.readouterr().out
