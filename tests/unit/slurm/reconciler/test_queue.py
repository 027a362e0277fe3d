"""Google's queue: indefinite waits, each kind of refusal, the limit on open requests, and very many waiting jobs."""

import random

import pytest
from scripted_controller import (
    BOTH,
    CANCEL,
    CREATE,
    DELETE,
    DOWN,
    FENCED,
    FORCE,
    POWERING_DOWN,
    REQUEST,
    SECOND_ZONE,
    WAITING,
    ZONE,
    job,
)

from ansible_collections.flexstart.gcp.plugins.module_utils._slurm.reconciler import reading

INSERT = "instanceGroupManagerResizeRequests.insert"
READ = "instanceGroupManagerResizeRequests.get"
HOLD = ["uhold 1", DOWN, FORCE]


@pytest.fixture
def two_zones(controller):
    controller.set_partition([ZONE, SECOND_ZONE])
    return controller


def take_steps(controller, count, waiting=None):
    """The writes of each step, until one ends the attempt."""
    writes = []
    for _step in range(count):
        controller.show({BOTH: FENCED}, waiting or job())
        controller.run("reconcile")
        writes.append([call.name.removeprefix("instanceGroupManager") for call in controller.cloud.writes])
        if DOWN in controller.changes:
            break
    return writes


def states(cloud):
    cloud.finish_operations()
    return {request["zone"].split("/")[-1]: request["state"] for request in cloud.resources()["requests"]}


def test_an_indefinite_estimate_moves_the_job_on_and_the_last_zone_keeps_it(two_zones, cloud):
    cloud.set_capacity(ZONE, "stockout")
    cloud.set_capacity(SECOND_ZONE, "stockout")
    assert take_steps(two_zones, 5) == [[CREATE, REQUEST], [CANCEL], [CREATE, REQUEST], [], []]
    assert "Expected time is indefinite" in two_zones.texts("AdminComment")[0]
    assert states(cloud) == {ZONE: "CANCELLED", SECOND_ZONE: "ACCEPTED"}


def test_a_shortage_without_that_estimate_keeps_its_place(two_zones, cloud):
    cloud.set_capacity(ZONE, "queued", "Soon.")
    assert take_steps(two_zones, 3) == [[CREATE, REQUEST], [], []]


@pytest.mark.parametrize("at_insert", [False, True])
def test_a_job_goes_back_to_the_queue_that_it_left_for_a_zone_that_refuses(two_zones, cloud, at_insert):
    cloud.set_capacity(ZONE, "stockout")
    if at_insert:
        cloud.fail_operation(INSERT, code="AGGREGATE_RESERVATION_NOT_EXIST", about=SECOND_ZONE, times=None)
    else:
        cloud.fail_requests(SECOND_ZONE, "AGGREGATE_RESERVATION_NOT_EXIST")
    writes = take_steps(two_zones, 7)
    assert (len(writes), writes[-2:], states(cloud)[ZONE]) == (7, [[], []], "ACCEPTED")


@pytest.mark.parametrize("at_insert", [False, True])
@pytest.mark.parametrize(
    ("code", "zones_tried", "changes"),
    [
        ("AGGREGATE_RESERVATION_NOT_EXIST", 2, HOLD),
        ("INVALID_MACHINE_TYPE", 2, HOLD),
        ("INVALID_GPU_TYPE", 2, HOLD),
        ("QUEUING_INFEASIBLE_NO_CAPACITY", 2, [DOWN, FORCE]),
        ("LIMIT_EXCEEDED", 2, [DOWN, FORCE]),
        ("PERMISSION_DENIED", 1, HOLD),
        ("CONDITION_NOT_MET", 1, HOLD),
        ("UNSUPPORTED_OPERATION", 1, HOLD),
        ("INVALID_ARGUMENT", 1, HOLD),
    ],
)
def test_each_error_code(two_zones, cloud, code, zones_tried, changes, at_insert):
    if at_insert:
        cloud.fail_operation(INSERT, code=code, times=None)
    else:
        cloud.fail_requests(ZONE, code)
        cloud.fail_requests(SECOND_ZONE, code)
    take_steps(two_zones, 4)
    assert (len(two_zones.groups()), two_zones.changes[-len(changes) :]) == (zones_tried, changes)
    assert ("uhold 1" in two_zones.changes) == (changes == HOLD) and code in two_zones.texts("AdminComment")[0]


@pytest.mark.parametrize(("first", "is_held"), [("INVALID_GPU_TYPE", True), ("QUEUING_INFEASIBLE_NO_CAPACITY", False)])
def test_a_job_is_held_only_if_every_zone_is_wrong_for_it(two_zones, cloud, first, is_held):
    cloud.fail_operation(INSERT, code=first, about=ZONE, times=None)
    cloud.fail_requests(SECOND_ZONE, "INVALID_MACHINE_TYPE")
    take_steps(two_zones, 4)
    assert DOWN in two_zones.changes and ("uhold 1" in two_zones.changes) == is_held


def test_a_zone_that_lacks_the_machine_type_is_passed_over(two_zones, cloud):
    message = f"Machine type with name 'a4-highgpu-8g' does not exist in zone '{ZONE}'."
    cloud.fail("instanceGroupManagers.insert", 400, message, "invalid", about=ZONE, times=None)
    take_steps(two_zones, 1)
    assert two_zones.groups() == [(1, SECOND_ZONE)]


def test_a_move_to_the_next_zone_is_a_wait_and_a_bad_image_is_broken(two_zones, cloud, run_module):
    def healths():
        return [row["health"] for row in run_module("compute_flex_request_info", {})["_outcomes"]]

    cloud.fail_requests(ZONE)
    cloud.set_capacity(SECOND_ZONE, "queued")
    take_steps(two_zones, 2)
    assert healths() == ["waiting", "waiting"]
    cloud.configure(missing_images=["node"])
    cloud.set_capacity(SECOND_ZONE, "available")
    assert healths() == ["waiting", "broken"]


def test_a_requeued_job_pauses_between_rounds(controller, cloud):
    cloud.fail_requests(ZONE)
    again = job(restarts=1)
    assert take_steps(controller, 3, again) == [[CREATE, REQUEST], [], []]
    assert "starting again within a minute" in controller.texts("AdminComment")[0]
    cloud.age_groups(61)
    take_steps(controller, 1, again)
    assert controller.changes == [DOWN, FORCE]


def test_an_expediting_job_no_longer_holds_its_last_nodes(booting):
    assert booting.step({BOTH: POWERING_DOWN}, job(state="EXPEDITING", restarts=1)) == [DELETE]


def make_tasks(controller, count, **more):
    controller.set_partition(nodes=f"a4-[0-{count - 1}]")
    return {controller.nodes: WAITING}, *(job(n + 1, nodes=f"a4-{n}", **more) for n in range(count))


def test_jobs_beyond_the_limit_on_open_requests_wait_their_turn_quietly(controller, cloud, capsys):
    cloud.configure(open_request_limit=2)
    cloud.set_capacity(ZONE, "queued")
    nodes, *jobs = make_tasks(controller, 24)
    controller.step(nodes, *jobs[:2])
    controller.step(nodes, *jobs)
    comment = controller.texts("AdminComment")[-1]
    assert comment.startswith("flexstart: Waiting for room in Google's queue") and "ACTIVE_RESIZE_REQUESTS" in comment
    assert controller.changes == []

    jobs[2:] = [{**each, "comment": comment} for each in jobs[2:]]
    assert controller.step(nodes, *jobs) == [REQUEST]
    assert comment not in controller.texts("AdminComment") and controller.changes == []
    [(kind, _name, health, detail)] = controller.findings(capsys)
    assert (kind, health) == ("job", "waiting") and "room in Google's queue" in detail

    controller.step({**nodes, "a4-0": POWERING_DOWN}, *jobs[1:])
    cloud.finish_operations()
    queue = sorted(request["selfLink"].split("/")[-3].split("-")[1] for request in cloud.resources()["requests"])
    assert queue == ["2", "3"]


def test_a_step_reads_a_few_requests_and_yet_sees_each_grant_and_failure_at_once(controller, cloud, monkeypatch):
    monkeypatch.setattr(reading, "MOST_REQUESTS", 3)
    monkeypatch.setattr(reading, "random", random.Random(1))
    cloud.set_capacity(ZONE, "queued")
    nodes, *jobs = make_tasks(controller, 8, comment=f"flexstart: Waiting for VMs in {ZONE}.")
    controller.step(nodes, *jobs[:7])
    cloud.finish_operations()
    [granted] = [group["name"] for group in cloud.resources()["groups"] if group["name"].startswith("flexstart-7-")]
    controller.set_partition([SECOND_ZONE], nodes=controller.nodes)
    cloud.fail_requests(SECOND_ZONE)
    controller.step(nodes, *jobs)
    cloud.grant_request(granted)

    controller.step({**nodes, "a4-7": FENCED}, *jobs)
    assert cloud.count(READ) == 3 and "NodeName=a4-7 State=DOWN" in controller.changes
    assert any(text.startswith("flexstart: VMs created") for text in controller.texts("AdminComment"))

    read = set()
    for _step in range(20):
        controller.step(nodes, *jobs[:6])
        read |= {call.path for call in cloud.calls if call.name == READ}
        if len(read) == 6:
            break
    assert len(read) == 6
