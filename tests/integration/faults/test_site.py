"""The real site.yml under faults, and twice at once. `make faults` runs 50 seeds."""

import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import stacks
from fault_runs import CLUSTER, CONTROLLER, EDITED, FAULT_RATE, FIRST, faults_met, outcome, run_modules

SEEDS = range(int(os.environ.get("FAULT_SEEDS", "1")))


@pytest.fixture
def site(playbook):
    def run(stage):
        variables = {f"gke_tpu_{key}": value for key, value in {**CLUSTER, "pools": stage["pools"]}.items()}
        variables.update(gke_tpu_disrupt="if_idle", partitions=stage["partitions"], controller=CONTROLLER)
        done = playbook("site.yml", Path(__file__).with_name("slurm_cloud.yml"), "--extra-vars", json.dumps(variables))
        assert done.rc == 0, done.output

    return run


@pytest.mark.parametrize("seed", SEEDS)
def test_a_run_under_faults_ends_like_a_clean_one(cloud, site, seed):
    run_modules(FIRST)
    clean = outcome(cloud, run_modules, EDITED)
    cloud.reset()
    run_modules(FIRST)
    cloud.random_faults(FAULT_RATE, seed)
    assert outcome(cloud, site, EDITED) == clean
    assert faults_met(cloud)


@pytest.mark.matrix
@pytest.mark.parametrize("seed", SEEDS)
def test_an_empty_project_under_faults_ends_like_a_clean_one(cloud, playbook, seed):
    def build(run, rate):
        stacks.start_awkward(cloud)
        cloud.random_faults(rate, seed)
        return outcome(cloud, run, stacks.BUILD), stacks.read_access(cloud)

    def site(_tasks):
        done = playbook("site.yml", "--extra-vars", json.dumps(stacks.STACK))
        assert done.rc == 0, done.output

    assert build(stacks.run_tasks, 0) == build(site, FAULT_RATE)
    assert faults_met(cloud)


@pytest.mark.matrix
def test_two_runs_at_once_make_everything_once(cloud, site):
    clean = outcome(cloud, run_modules, FIRST)
    cloud.reset()
    cloud.configure(gke_operation_seconds=1, compute_operation_seconds=0.5)
    # Both runs have read the cloud before either may write to it.
    first_writes = {name: threading.Barrier(2, timeout=300) for name in ("ironwood", "h4d")}

    def hold(call):
        if call.name == "resourcePolicies.insert":
            if call.body["workloadPolicy"].get("acceleratorTopology"):
                first_writes["ironwood"].wait()
            elif "h4d" in call.body["name"]:
                first_writes["h4d"].wait()

    def twice(stage):
        with ThreadPoolExecutor() as threads:
            list(threads.map(site, [stage, stage]))

    cloud.before_call(hold)
    assert outcome(cloud, twice, FIRST) == clean
    assert {call.name for call in cloud.writes if call.status == 409} >= {"nodePools.create", "resourcePolicies.insert"}
