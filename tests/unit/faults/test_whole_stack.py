"""From an empty project to pools and back, while calls fail or the run is killed."""

import pytest
from fault_runs import FAULT_RATE, faults_met, outcome, read_state
from killed_runs import kill_after_write
from stacks import BUILD, REMOVE, read_access, run_tasks, start_awkward


@pytest.mark.parametrize("seeds", [range(1), pytest.param(range(1, 50), marks=pytest.mark.matrix)])
def test_runs_under_faults_end_like_a_clean_one_with_nothing_made_twice(cloud, seeds):
    def build_and_remove():
        return [{**outcome(cloud, run_tasks, tasks), "access": read_access(cloud)} for tasks in (BUILD, REMOVE)]

    start_awkward(cloud)
    clean = build_and_remove()
    kinds = ("networks", "accounts", "buckets", "clusters")
    assert [[len(found[kind]) for kind in kinds] for found in clean] == [[3, 2, 2, 1], [0, 0, 0, 0]]
    assert {count for found in clean for count in found["writes"].values()} == {1}
    for seed in seeds:
        start_awkward(cloud)
        cloud.random_faults(FAULT_RATE, seed)
        assert build_and_remove() == clean, f"seed {seed}"
        assert faults_met(cloud), f"seed {seed}"


def test_a_converged_stack_costs_few_calls(cloud):
    run_tasks(BUILD)
    cloud.clear_calls()
    run_tasks(BUILD)
    assert len(cloud.calls) <= 12 and not cloud.writes


@pytest.mark.parametrize("every", [17, pytest.param(1, marks=pytest.mark.matrix)])
def test_a_foundation_killed_after_any_write_is_finished_by_the_next_run(cloud, every):
    tasks = [BUILD[0], REMOVE[-1]]
    start_awkward(cloud)
    clean = []
    for task in tasks:
        accepted = []
        cloud.after_write(accepted.append)
        run_tasks([task])
        clean.append((len(accepted), read_state(cloud), read_access(cloud)))

    for write in range(1, clean[0][0] + 1, every):
        start_awkward(cloud)
        for task, (writes, *expected) in zip(tasks, clean, strict=True):
            kill_after_write(cloud, *task, min(write, writes))
            run_tasks([task])
            assert [read_state(cloud), read_access(cloud)] == expected, (task[1]["step"], write)
