from collections import Counter
from dataclasses import replace

import pytest
from slurm_simulation import World

from ansible_collections.flexstart.gcp.plugins.module_utils._slurm.reconciler import model, planner

EVERYTHING = {"Comment", "Fence", "PowerDown", "Reopen", "Requeue", "started"}
EVERYTHING |= {"RequestVms", "CancelRequest", "DeleteGroup", "DeleteVms"}
EVERYTHING |= {"outage", "failed deletion", "second controller", "vanished"}


def simulate(seeds, plan=planner.plan):
    seen = Counter()
    for seed in seeds:
        try:
            seen += World(seed, plan).run()
        except AssertionError as error:
            raise AssertionError(f"seed {seed}: {error}") from error
    return seen


@pytest.mark.parametrize(
    "seeds",
    [
        range(250),
        pytest.param(range(250, 5000), marks=pytest.mark.matrix),
        pytest.param(range(5000, 10_000), marks=pytest.mark.matrix),
    ],
    ids=str,
)
def test_random_histories_leak_nothing_and_delete_nothing_under_a_running_job(seeds):
    assert set(simulate(seeds)) == EVERYTHING


def blind_to_running_jobs(setup, cloud, cluster, now):
    running = {name for job in cluster.jobs if not job.configuring for name in job.nodes}
    nodes = {name: node for name, node in cluster.nodes.items() if name not in running}
    waiting = [job for job in cluster.jobs if job.configuring]
    return planner.plan(setup, cloud, model.Cluster(nodes, waiting), now)


def forgets_empty_groups(*state):
    return [a for a in planner.plan(*state) if not isinstance(a, model.DeleteGroup) or a.group.target_size]


def forces_without_a_fence(*state):
    return [
        model.PowerDown(a.nodes, a.reason) if isinstance(a, model.Fence) and a.reason == planner.UNUSED else a
        for a in planner.plan(*state)
    ]


def stops_in_any_outage(setup, cloud, cluster, now):
    return [] if cloud.unread_zones else planner.plan(setup, cloud, cluster, now)


def stops_at_a_damaged_record(setup, cloud, cluster, now):
    return [] if setup.errors else planner.plan(setup, cloud, cluster, now)


def stops_at_an_unread_group(setup, cloud, cluster, now):
    """It also needs a group's details before it deletes the group."""
    actions = planner.plan(setup, cloud, cluster, now)
    has_read_all = cloud.requests and not cloud.read_errors
    return actions if has_read_all else [a for a in actions if not isinstance(a, model.DeleteGroup)]


def takes_an_unread_zone_for_empty(setup, cloud, cluster, now):
    return planner.plan(setup, replace(cloud, unread_zones=frozenset()), cluster, now)


def owns_by_cluster_id_alone(setup, cloud, cluster, now):
    class AnyInstallation(type(setup.owner)):
        def owns(self, mark):
            return True

    return planner.plan(replace(setup, owner=AnyInstallation(**vars(setup.owner))), cloud, cluster, now)


@pytest.mark.parametrize(
    ("broken", "complaint"),
    [
        (blind_to_running_jobs, "deleted under a job"),
        (forgets_empty_groups, "leaked"),
        (forces_without_a_fence, "powered down a node under a job"),
        (stops_in_any_outage, "a release was held up"),
        (stops_at_a_damaged_record, "a release was held up"),
        (stops_at_an_unread_group, "a release was held up"),
        (takes_an_unread_zone_for_empty, "asked for a name twice"),
        (owns_by_cluster_id_alone, "another controller's group"),
    ],
)
def test_the_simulation_catches_a_broken_planner(broken, complaint):
    with pytest.raises(AssertionError, match=complaint):
        simulate(range(2000), broken)


def test_the_simulation_catches_a_failed_deletion_that_is_not_tried_again():
    class TrustingWorld(World):
        given_up = frozenset()

        def do_DeleteGroup(self, action):
            if action.group.name not in self.given_up:
                super().do_DeleteGroup(action)
            if action.group.name in self.spoilt:
                self.given_up |= {action.group.name}

    with pytest.raises(AssertionError, match="leaked"):
        for seed in range(2000):
            TrustingWorld(seed).run()
