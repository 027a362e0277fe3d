"""A failure affects only its own job, zone or partition, and a controller only its own groups."""

import json
import time
from types import SimpleNamespace

import pytest
from ansible_runs import ROOT
from scripted_controller import (
    BOTH,
    BUSY,
    CANCEL,
    CREATE,
    DELETE,
    DOWN,
    FENCED,
    FORCE,
    HISTORY,
    JOB_STATES,
    NODE_STATES,
    POWERING_DOWN,
    REQUEST,
    SECOND_ZONE,
    WAITING,
    ZONE,
    Controller,
    job,
)

from ansible_collections.flexstart.gcp.plugins.module_utils._gcp import client
from ansible_collections.flexstart.gcp.plugins.module_utils._slurm import records
from ansible_collections.flexstart.gcp.plugins.module_utils._slurm.reconciler import step

READ_REQUEST = "instanceGroupManagerResizeRequests.get"
OTHER = job(2, nodes="a4-2")


@pytest.fixture
def one_ended(booting, cloud):
    """Job 1 has VMs and is about to end. Job 2 is queued."""
    cloud.set_capacity(ZONE, "queued")
    booting.step({BOTH: BUSY, "a4-2": WAITING}, job(state="RUNNING"), OTHER)
    return booting


@pytest.mark.parametrize("version", ["beta", "v1"])
def test_an_unreachable_zone_that_no_partition_uses_stops_nothing(booting, cloud, version):
    booting.configure(compute_api=version)
    cloud.configure(unreachable_zones=["asia-east1-a"])
    assert booting.step({"a4-2": WAITING}, OTHER) == [DELETE, CREATE, REQUEST]
    assert booting.run("check") == 0
    booting.show()
    assert (booting.run("release", "a4"), booting.groups()) == (0, [])


@pytest.mark.parametrize("version", ["beta", "v1"])
def test_an_unreachable_zone_stops_only_the_requests_that_could_collide_there(booting, cloud, capsys, version):
    booting.configure(compute_api=version)
    booting.set_partition([ZONE, SECOND_ZONE])
    cloud.configure(unreachable_zones=[SECOND_ZONE])
    assert booting.step({"a4-2": WAITING}, OTHER, status=1) == [DELETE]
    assert booting.texts("AdminComment") == [f"flexstart: Cannot read Compute Engine in {SECOND_ZONE}; trying again."]
    [(kind, _name, health, detail)] = booting.findings(capsys)
    assert (kind, health) == ("group", "unknown") and SECOND_ZONE in detail


def test_a_job_keeps_its_place_and_boots_while_its_next_zone_is_unreachable(queued, cloud):
    queued.set_partition([ZONE, SECOND_ZONE], max_wait=1)
    cloud.age_groups(600)
    cloud.configure(unreachable_zones=[SECOND_ZONE])
    assert queued.step({BOTH: WAITING}, job(), status=1) == []
    cloud.set_capacity(ZONE, "available")
    queued.step({BOTH: WAITING}, job(), status=1)
    assert "VMs created" in queued.texts("AdminComment")[0]


def test_a_request_found_after_an_outage_is_cancelled_though_another_job_runs_under_its_names(queued):
    assert queued.step({BOTH: BUSY}, job(2, "RUNNING")) == [CANCEL]


@pytest.mark.parametrize(("status", "reason"), [(503, None), (403, "rateLimitExceeded"), (403, "forbidden")])
def test_releases_come_before_another_jobs_failing_read(one_ended, cloud, status, reason):
    cloud.fail(READ_REQUEST, status, "Not now.", reason, times=None)
    assert one_ended.step({"a4-2": WAITING}, OTHER, status=1) == [DELETE]
    assert [call.name for call in cloud.calls[:3]] == [
        "instanceGroupManagers.aggregatedList",
        "instanceGroupManagers.delete",
        READ_REQUEST,
    ]
    assert "Not now." in one_ended.texts("AdminComment")[0] and DOWN not in one_ended.changes


def test_one_jobs_failing_read_does_not_stop_a_new_job(one_ended, cloud):
    cloud.fail(READ_REQUEST, times=None)
    jobs = (job(state="RUNNING"), OTHER, job(3, nodes="a4-3"))
    assert one_ended.step({BOTH: BUSY, "a4-[2-3]": WAITING}, *jobs, status=1) == [CREATE, REQUEST]


def test_a_failing_list_of_vms_fails_no_job(booting, cloud):
    cloud.fail("instances.list", times=None)
    booting.step({BOTH: FENCED}, job(), status=1)
    assert booting.changes == []


def test_the_pages_read_before_the_quota_ran_out_are_released(one_ended, cloud):
    listed = cloud.request("GET", "compute/v1/projects/{project}/aggregated/instanceGroupManagers")["items"]
    names = [group["name"] for scope in listed.values() for group in scope.get("instanceGroupManagers", ())]
    cloud.configure(page_size=[name[:12] for name in names].index("flexstart-1-") + 1)
    cloud.fail("instanceGroupManagers.aggregatedList", 403, reason="rateLimitExceeded", skip=1, times=None)
    cloud.fail("instanceGroupManagers.list", 403, reason="rateLimitExceeded", times=None)
    assert one_ended.step({"a4-2": WAITING}, OTHER, status=1) == [DELETE]
    assert one_ended.groups() == [(2, ZONE)]


def test_a_list_of_all_zones_that_hangs_stops_no_release(booting, cloud, monkeypatch):
    monkeypatch.setattr(step, "_API_SECONDS", 2)
    cloud.delay("instanceGroupManagers.aggregatedList", 4, times=None)
    assert booting.step() == [DELETE]
    assert cloud.count("instanceGroupManagers.list") == 1


def test_another_partitions_empty_record_stops_nothing_here(booting, capsys):
    (booting.partitions / "h4d.json").write_text("")
    assert booting.step({"a4-2": WAITING}, OTHER, status=1) == [DELETE, CREATE, REQUEST]
    assert "h4d.json" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        ({"nodes": None}, "nodes cannot be null"),
        ({"nodes": "a4-[0-99999999999]"}, "more than 500,000 names"),
        ({"nodes": "a4-[3-0]"}, "no nodes"),
        ({"zones": []}, "no zones"),
        ({"zones": [{"zone": None, "template": "t"}]}, "zones cannot be"),
        ({"zones": "us-central1-b"}, "zones must be a list"),
        ({"boot_margin": "15m"}, 'boot_margin cannot be "15m"'),
        ({"max_wait": -1}, "max_wait cannot be -1"),
        ({"name": "a5"}, "record of partition a5"),
        ({"format": None}, "format must be 1"),
        ({"format": 2}, "has format 2"),
    ],
)
def test_a_damaged_record_is_named_and_costs_no_waiting_job_its_place(one_ended, capsys, damage, complaint):
    path = one_ended.partitions / "a4.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), **damage}))
    assert one_ended.step({"a4-2": WAITING}, OTHER, status=1) == [DELETE]
    assert one_ended.groups() == [(2, ZONE)]
    [(_kind, _name, health, detail)] = one_ended.findings(capsys)
    assert health == "broken" and str(path) in detail and complaint in detail and "Run the slurm_flex role" in detail


def test_a_deletion_whose_operation_fails_is_broken_until_it_works(booting, cloud, capsys, run_module):
    cloud.fail_operation("instanceGroupManagers.delete", "The disk is stuck.", times=2)
    for _step in range(2):
        assert booting.step(status=1) == [DELETE]
        assert "still billed. INTERNAL_ERROR: The disk is stuck." in capsys.readouterr().err
    [row] = run_module("compute_flex_request_info", {})["_outcomes"]
    assert (row["health"], row["in_inventory"]) == ("broken", True) and "The disk is stuck." in row["detail"]
    assert booting.run("status") == 0 and "Deletion failed" in capsys.readouterr().out
    assert (booting.step(), booting.vms()) == ([DELETE], [])


def test_a_failed_deletion_of_single_vms_is_seen_too(booting, cloud, capsys):
    cloud.fail_operation("instanceGroupManagers.deleteInstances", "No.")
    booting.step({"a4-0": BUSY, "a4-1": POWERING_DOWN}, job(state="RUNNING", nodes="a4-0"), status=1)
    assert "INTERNAL_ERROR: No." in capsys.readouterr().err


def test_an_account_that_may_not_list_operations_gets_a_warning(booting, cloud, capsys):
    cloud.deny("zoneOperations.list")
    assert booting.step() == [DELETE]
    assert "Cannot see whether deletions have failed" in capsys.readouterr().err


def test_one_unreadable_request_spoils_only_its_own_row(one_ended, cloud, run_module):
    cloud.fail(READ_REQUEST, 400, "Not this one.", times=None, about="flexstart-2-")
    rows = run_module("compute_flex_request_info", {})["requests"]
    assert [(row["state"], row["health"]) for row in rows] == [("SUCCEEDED", "ok"), ("UNKNOWN", "unknown")]


@pytest.mark.parametrize("installation_id", ["second", None])
def test_a_second_controller_with_the_same_cluster_id_deletes_nothing_and_says_why(
    one_ended, cloud, tmp_path, capsys, installation_id
):
    second = Controller(tmp_path / "second", cloud, installation_id=installation_id)
    assert second.step({BOTH: WAITING}, job(), status=1) == []
    assert "teardown_lost_controller=first" in capsys.readouterr().err
    assert "another controller" in second.texts("AdminComment")[0]
    second.show()
    assert [finding[:3] for finding in second.findings(capsys)] == [("group", "of installation first", "broken")]
    assert (second.run("release", "a4"), cloud.writes) == (0, [])


def test_status_names_the_groups_of_other_cluster_ids(booting, cloud, tmp_path, capsys):
    rebuilt = Controller(tmp_path / "rebuilt", cloud, cluster_id="renamed")
    [(_kind, name, _health, detail)] = rebuilt.findings(capsys)
    assert name == "of cluster ours" and "VMs: 2" in detail and "teardown_lost_controller=ours" in detail


@pytest.mark.parametrize("command", [["reconcile"], ["hook", "suspend", BOTH], ["release", "a4"]])
def test_a_copy_of_the_controllers_disk_does_nothing(booting, cloud, capsys, command):
    booting.configure(hardware_ids=["gce-1"])
    booting.show()
    assert (booting.run(*command), cloud.calls, booting.changes) == (1, [], [])
    assert "was not run on this machine" in booting.findings(capsys)[0][3]
    booting.configure(hardware_ids=["gce-1", records.read_hardware_id()])
    assert booting.step() == [DELETE]


def test_on_compute_engine_the_hardware_id_is_the_instances(cloud, tmp_path, monkeypatch):
    (tmp_path / "product_name").write_text("Google Compute Engine\n")
    monkeypatch.setattr(records, "_PRODUCT_NAME", str(tmp_path / "product_name"))
    cloud.set_host("127.0.0.1", id=42)
    assert records.read_hardware_id() == "gce-42"


def test_a_job_queued_by_the_first_release_gets_its_vms_and_gives_them_back(controller, cloud):
    [stored] = json.loads((ROOT / "tests/released/0.1.0/cloud.json").read_text())["groups"]
    mark, zone = json.loads(stored["description"]), stored["zone"].split("/")[-1]
    controller.configure(cluster_id=mark["cluster_id"], installation_id=None)
    controller.set_partition([zone], nodes=mark["nodes"])
    waiting = job(mark["job_id"], nodes=mark["nodes"], restarts=mark["restarts"], submitted=mark["submitted"])
    cloud.set_capacity(zone, "queued")
    controller.step({mark["nodes"]: WAITING}, waiting)
    assert cloud.writes[0].body["name"] == stored["name"]

    controller.configure(installation_id="first")
    assert controller.step({mark["nodes"]: WAITING}, waiting) == []
    cloud.set_capacity(zone, "available")
    assert controller.step({mark["nodes"]: WAITING}, waiting) == []
    assert "VMs created" in controller.texts("AdminComment")[0]
    assert controller.step() == [DELETE]


def test_each_step_says_that_slurm_conf_has_lost_the_include_and_still_releases(booting, tmp_path, capsys):
    (tmp_path / "slurm.conf").write_text("#Include flexstart.conf\nInclude site.conf\n")
    (tmp_path / "site.conf").write_text("")
    for writes in ([DELETE], []):
        assert booting.step(status=1) == writes
        assert "lacks the line 'Include flexstart.conf'" in capsys.readouterr().err
    (tmp_path / "site.conf").write_text(f"include {tmp_path}/flexstart.conf\n")
    assert booting.step() == []


def test_a_partition_that_slurm_has_dropped_is_broken_and_can_be_released(booting, capsys):
    for answer in (NODE_STATES, "scontrol.partition", "sinfo.PartitionName:|,Available:", JOB_STATES, HISTORY):
        booting.answer(answer, "")
    booting.answer("squeue.JobArrayID:|,State:|,Partition:|,NodeList:", "")
    assert [finding[:3] for finding in booting.findings(capsys)] == [("partition", "a4", "broken")]
    assert (booting.run("release", "a4"), booting.groups()) == (0, [])


@pytest.mark.parametrize(("lead", "words"), [(1000, "about 17m ahead of"), (-1000, "about 17m behind")])
def test_a_wrong_clock_is_named_and_neither_shortens_nor_lengthens_a_boot(
    booting, later, monkeypatch, capsys, lead, words
):
    monkeypatch.setattr(client, "time", SimpleNamespace(time=lambda: time.time() + lead))
    later(lead)
    booting.step({BOTH: FENCED}, job(), status=1)
    assert DOWN not in booting.changes and words in capsys.readouterr().err
    later(lead + 950)
    booting.step({BOTH: FENCED}, job(), status=1)
    [comment] = booting.texts("AdminComment")
    assert words in comment and "image" not in comment and booting.changes == [DOWN, FORCE]
