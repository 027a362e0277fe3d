# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Read, plan, apply and report, for all the pools of a task."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..._compute.policies import Policy, create_policy
from ..._core.errors import FlexstartError, InputError
from ..._core.plan import Outcome
from ..._gcp.client import Client, Json, connect, in_parallel
from ..._gcp.settings import parse_timeout
from ..._tpu.shapes import is_tpu_machine
from . import progress
from .apply import PoolRun, broken
from .plan import PoolPlan, needs_existing_pool, plan_pools
from .resource import group_of, read_settings
from .results import diff_side, pool_result
from .settings import Settings
from .survey import Survey
from .wanted import ClusterId, Request

_OPERATIONS_AT_ONCE = 100
_VALIDATION_SECONDS = 30


def ensure_pools(client: Client, requests: Sequence[Request], *, check_mode: bool, wait: bool) -> list[Outcome]:
    """A refused plan raises before any write. After that each pool succeeds or fails on its own."""
    plans = _plan(client, requests, check_mode)
    if check_mode:
        return [_predicted(plan) for plan in plans]

    users = {plan.new_policy: plan for plan in reversed(plans) if plan.new_policy}
    failures = dict(zip(users, in_parallel(lambda policy: _try_policy(client, policy, users[policy].name), users)))

    def carry_out(plan: PoolPlan) -> Outcome:
        run = PoolRun(client, plan, wait)
        run.error = failures[plan.new_policy] if plan.new_policy else None
        policy_made = bool(plan.new_policy) and not run.error
        if not run.error:
            run.run()
        return _observed(run, policy_made)

    return in_parallel(carry_out, plans, _OPERATIONS_AT_ONCE)


def validate_pools(options: Mapping[str, Any], requests: Sequence[Request]) -> list[str]:
    """Plans the requests that cannot be judged without their pools; the others cost no call. Returns warnings."""
    timeout = min(parse_timeout(options["timeout"]), _VALIDATION_SECONDS)
    # Whether a pool is idle can change before the real run, so that is left to it.
    partial = [replace(request, disrupt="always") for request in requests if needs_existing_pool(request)]
    warnings = []
    for cluster, own in _by_cluster(partial).items():
        try:
            plan_pools(own, Survey(connect({**options, "timeout": timeout}), cluster), check_mode=True)
        except InputError:
            raise
        except FlexstartError as error:
            names = ", ".join(request.name for request in own)
            warnings.append(f"{names} can work only as existing pools, which could not be checked. {error.msg}")
    return warnings


def describe_pools(client: Client, cluster: ClusterId, name: str | None) -> list[dict[str, Any]]:
    """The cluster's TPU pools, or only the pool or the slices called `name`."""
    survey = Survey(client, cluster)
    return [
        {
            **pool_result(pool["name"], cluster, group_of(pool), survey.settings(pool), pool),
            "current_nodes": survey.nodes(pool),
            "running_nodes": survey.running_nodes(pool),
            "idle": survey.use(pool) is None,
            "operations": [
                {"name": operation["name"], "type": operation.get("operationType"), "status": operation["status"]}
                for operation in survey.operations(pool)
            ],
        }
        for pool in sorted(survey.pools.values(), key=_natural_order)
        if is_tpu_machine(pool["config"]["machineType"]) and (not name or name in (pool["name"], group_of(pool)))
    ]


def _natural_order(pool: Json) -> tuple[str, int]:
    stem, _dash, index = pool["name"].rpartition("-")
    return (stem, int(index)) if index.isdigit() else (pool["name"], -1)


def _by_cluster(requests: Sequence[Request]) -> dict[ClusterId, list[Request]]:
    by_cluster: dict[ClusterId, list[Request]] = {}
    for request in requests:
        by_cluster.setdefault(request.cluster, []).append(request)
    return by_cluster


def _plan(client: Client, requests: Sequence[Request], check_mode: bool) -> list[PoolPlan]:
    plans = []
    for cluster, own in _by_cluster(requests).items():
        survey = Survey(client, cluster, may_be_missing=all(request.state == "absent" for request in own))
        planned = plan_pools(own, survey, check_mode)
        if not survey.exists:
            planned[0].warnings.append(
                f"There is no {cluster} in project {client.project}, so it has no pools to remove. "
                "If you expected some, check cluster, location and project."
            )
        plans += planned
    position = {id(request): index for index, request in enumerate(requests)}
    return sorted(plans, key=lambda plan: position[id(plan.request)])


def _try_policy(client: Client, policy: Policy, first_user: str) -> FlexstartError | None:
    progress.note(first_user, f"creating the {policy}")
    try:
        create_policy(client.api("compute"), policy)
    except FlexstartError as error:
        return error
    return None


def _predicted(plan: PoolPlan) -> Outcome:
    kept = plan.found if plan.action in (None, "update") and plan.after else None
    outcome = _outcome(plan, plan.after, kept, bool(plan.new_policy), wrote=True)
    outcome.error = broken(kept)
    return outcome


def _observed(run: PoolRun, policy_made: bool) -> Outcome:
    plan, pool = run.plan, run.pool
    if run.operation or pool is None:
        now = plan.after if run.operation else None
    else:
        applied = run.wrote and not (run.error and plan.action == "update")
        known = (plan.after if applied else plan.before) or plan.before or Settings()
        now = read_settings(pool, known.topology, known.node_count)
    outcome = _outcome(plan, now, pool, policy_made, run.wrote)
    outcome.result["operation"] = run.operation
    outcome.error = run.error
    if run.error and run.wrote:
        outcome.after = diff_side(now)
    return outcome


def _outcome(plan: PoolPlan, now: Settings | None, pool: Json | None, policy_made: bool, wrote: bool) -> Outcome:
    actions = [*(["create_policy"] if policy_made else []), *([plan.action] if plan.action and wrote else [])]
    result = pool_result(plan.name, plan.request.cluster, plan.group, now, pool)
    result.update(operation=None, previous=diff_side(plan.before) if plan.action and plan.before else None)
    result["slice_of"] = plan.request.name if plan.request.slices else None
    before, after = diff_side(plan.before), diff_side(plan.after if wrote else plan.before)
    if plan.action == "replace" and plan.found and broken(plan.found):
        before["status"] = plan.found["status"]
    if policy_made:
        after["new_workload_policy"] = str(plan.new_policy)
    return Outcome(f"pool {plan.name} of {plan.request.cluster}", result, actions, before, after, plan.warnings)
