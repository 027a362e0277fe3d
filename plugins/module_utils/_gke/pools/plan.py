# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""From requests and a survey of the cluster to a plan for each pool. Nothing here writes."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from ..._compute.policies import Policy
from ..._core.durations import format_duration
from ..._core.errors import DisruptionRefused, FlexstartError, InputError
from ..._core.plan import Difference, may_disrupt
from ..._gcp.client import Json
from ..._tpu.shapes import Shape, is_tpu_machine
from .resource import edits, group_of, new_pool
from .rules import check_gke_version
from .settings import Settings
from .survey import Survey
from .target import IMMUTABLE, built, check_edit, choose_shape, drift, edited, extra_scopes
from .wanted import Request

_REPLACES_NODES = {"disk_type", "disk_size_gb", "version"}


@dataclass(frozen=True)
class Step:
    method: str  # Of nodePools.
    body: Json | None = None
    most_nodes: int | None = None  # Allowed only while no zone of the pool has more, so they are counted again.


@dataclass
class PoolPlan:
    name: str
    request: Request
    found: Json | None = None
    before: Settings | None = None
    after: Settings | None = None
    action: str | None = None
    steps: list[Step] = field(default_factory=list)
    new_policy: Policy | None = None
    warnings: list[str] = field(default_factory=list)

    @property
    def group(self) -> str | None:
        marked = group_of(self.found) if self.found else None
        return marked or (self.request.name if self.action in ("create", "replace") else None)


def plan_pools(requests: Sequence[Request], survey: Survey, check_mode: bool) -> list[PoolPlan]:
    """Plans for one cluster. Raises, with every pool's reason, if any of them is refused."""
    if survey.autopilot and any(request.state == "present" for request in requests):
        raise InputError(
            f"The {survey.cluster} is an Autopilot cluster, which makes its own pools. Use a Standard one."
        )
    claimed = {name for request in requests for name in request.pool_names}
    unclaimed: dict[str | None, list[str]] = {}
    for name in sorted(survey.pools.keys() - claimed, key=lambda name: (len(name), name)):
        unclaimed.setdefault(group_of(survey.pools[name]), []).append(name)

    plans, refusals = [], []
    for request in requests:
        names = [*request.pool_names, *unclaimed.get(request.name, ())]
        fellow = next(
            (survey.pools[n] for n in names if n in survey.pools and _is_fellow(request, survey.pools[n])), None
        )
        for name in names:
            plan = PoolPlan(name, request, survey.pools.get(name))
            try:
                _check_claim(plan)
                if request.state == "present" and name in claimed:
                    _plan_present(plan, survey, fellow, check_mode)
                else:
                    _plan_removal(plan, survey)
            except (InputError, DisruptionRefused) as error:
                refusals.append(type(error)(f"Pool {name}: {error.msg}"))
            plans.append(plan)
    if refusals:
        raise _first_few(refusals)
    return plans


def needs_existing_pool(request: Request) -> bool:
    """Whether the request alone could not create a pool. It is still valid if there is one to take the rest from."""
    try:
        if request.state == "present":
            built(request, Settings(), choose_shape(request, Settings(), None), project="")
    except InputError:
        return True
    return False


def _first_few(errors: Sequence[FlexstartError], count: int = 5) -> FlexstartError:
    more = f"\n(and {len(errors) - count} more pools)" if len(errors) > count else ""
    return type(errors[0])("\n".join(error.msg for error in errors[:count]) + more + "\nNothing was changed.")


def _is_fellow(request: Request, pool: Json) -> bool:
    """Whether a new slice may take the options that were left out from this pool, so that all slices match."""
    return is_tpu_machine(pool["config"]["machineType"]) and group_of(pool) in (None, request.name)


def _check_claim(plan: PoolPlan) -> None:
    if plan.found is None:
        return
    if not is_tpu_machine(machine_type := plan.found["config"]["machineType"]):
        raise InputError(f"it exists with {machine_type} machines, which are not TPUs. Use another name.")
    if plan.request.slices and (group := group_of(plan.found)) not in (None, plan.request.name):
        raise InputError(f"it was created under the name {group}, not as a slice of {plan.request.name}. Rename one.")


def _plan_removal(plan: PoolPlan, survey: Survey) -> None:
    if plan.found is None or plan.found.get("status") == "STOPPING":
        return
    surplus = plan.request.state == "present"
    if surplus:
        count = plan.request.slices
        _permit(
            plan, survey, f"it is surplus to {f'slices: {count}' if count else 'a pool without slices'}, and would go"
        )
    plan.before, plan.action = survey.settings(plan.found), "delete"
    plan.steps = [Step("delete", most_nodes=0 if surplus and plan.request.disrupt == "if_idle" else None)]


def _plan_present(plan: PoolPlan, survey: Survey, fellow: Json | None, check_mode: bool) -> None:
    request, model = plan.request, plan.found or fellow
    old = survey.settings(model) if model else Settings()
    named = request.settings.workload_policy
    policy = survey.policy(named) if named and named != old.workload_policy else None
    shape = choose_shape(request, old, policy.accelerator_topology if policy else None)
    plan.warnings += filter(None, [shape.warning, request.warning])
    if old.topology is None and shape.hosts == 1 and old.machine_type == shape.machine_type:
        old = replace(old, topology=shape.topology)  # GKE does not report a single host's topology.

    if plan.found is None or plan.found.get("status") == "STOPPING":
        plan.action = "create"
    else:
        plan.before, plan.after = old, edited(old, request.settings, shape, survey.project)
        if reasons := _reasons_to_replace(plan, plan.found, drift(old, plan.after), survey):
            plan.action = "replace"
        else:
            _plan_edit(plan, plan.found, old, plan.after, shape, survey)

    if plan.action in ("create", "replace"):
        plan.after = built(request, old, shape, survey.project)
        check_gke_version(plan.after, shape, survey.version)
        if plan.after.capacity == "flex_start":
            _check_flex_start(plan, survey)
        if plan.action == "replace":
            _permit(plan, survey, f"{reasons}, so the pool would be deleted and created again")
            plan.steps = [Step("delete", most_nodes=0 if request.disrupt == "if_idle" else None)]
        plan.steps.append(Step("create", {"nodePool": new_pool(plan.name, plan.group or "", plan.after, model)}))
    elif scopes := extra_scopes(old, request.settings):
        plan.warnings.append(
            f"Pool {plan.name} has more than the wanted oauth_scopes: {', '.join(scopes)}. "
            "To take them away, remove the pool and create it again."
        )
    _plan_policy(plan, shape, survey, check_mode)


def _check_flex_start(plan: PoolPlan, survey: Survey) -> None:
    if not any(name != plan.name and not pool["config"].get("flexStart") for name, pool in survey.pools.items()):
        message = f"capacity: flex_start needs one pool without flex-start in the {survey.cluster}. Add one first."
        if plan.action == "replace":
            raise InputError(message)  # GKE would only refuse once the old pool is gone.
        plan.warnings.append(message)
    if (plan.request.slices or 1) > 1:
        plan.warnings.append(
            f"The flex-start slices of {plan.request.name} get their nodes one by one. Each is billed, and its run "
            "duration counts, from its own arrival, even while a workload waits for the others."
        )


def _reasons_to_replace(plan: PoolPlan, pool: Json, changes: Sequence[Difference], survey: Survey) -> str:
    if fixed := [change for change in changes if change.option in IMMUTABLE]:
        return _listed(fixed)
    # A broken pool is replaced where `disrupt` allows. Otherwise it fails on its own, and the other pools go on.
    status, disrupt = pool.get("status"), plan.request.disrupt
    if status not in ("ERROR", "RUNNING_WITH_ERROR") or disrupt == "never":
        return ""
    # RUNNING_WITH_ERROR often passes, and its nodes may be working.
    return f"it is in {status}" if (status, disrupt) == ("ERROR", "always") or not survey.use(pool) else ""


def _plan_edit(plan: PoolPlan, pool: Json, actual: Settings, target: Settings, shape: Shape, survey: Survey) -> None:
    check_edit(actual, target, shape)
    changes = drift(actual, target)
    if not changes or pool.get("status") == "ERROR":
        plan.after = actual
        return
    changed = {change.option for change in changes}
    new = Settings(**{change.option: change.wanted for change in changes})
    check_gke_version(new, shape if new.version else None, survey.version)

    if replacing := [change for change in changes if change.option in _REPLACES_NODES]:
        _permit(plan, survey, f"{_listed(replacing)}, so its nodes would be replaced")
    risky = _risky_for_nodes(actual, target, changed, survey.nodes(pool) if new.node_count is not None else 0)
    if risky and plan.request.disrupt != "always" and (nodes := survey.nodes(pool)):
        raise DisruptionRefused(
            f"{_listed([change for change in changes if change.option in risky])}, which can interrupt work on its "
            f"{nodes} node(s). Wait until it has none, or set disrupt: always (now {plan.request.disrupt})."
        )
    guarded = bool(replacing or risky) and plan.request.disrupt != "always"
    # The guarded edits go first, before another edit can give the pool nodes.
    careful = {change.option for change in replacing} | risky if guarded else set()
    plan.steps = [Step(method, body, most_nodes=0) for method, body in edits(pool, target, careful)]
    for method, body in edits(pool, target, changed - careful):
        may_not_shrink = method == "setSize" and plan.request.disrupt != "always"
        plan.steps.append(Step(method, body, most_nodes=target.node_count if may_not_shrink else None))
    plan.action = "update"


def _risky_for_nodes(actual: Settings, target: Settings, changed: Collection[str], nodes: int) -> set[str]:
    """Edits that are harmless on an empty pool, but remove nodes, evict pods or may re-create nodes on another."""
    zones = len((actual.zone or "").split(","))
    added_taints = [taint for taint in target.taints or () if taint not in (actual.taints or ())]
    risks = {
        "node_count": target.node_count is not None and target.node_count * zones < nodes,
        "taints": any(taint["effect"] == "NO_EXECUTE" for taint in added_taints),
        "resource_labels": True,
    }
    return {option for option, risky in risks.items() if risky and option in changed}


def _permit(plan: PoolPlan, survey: Survey, change: str) -> None:
    disrupt = plan.request.disrupt
    use = survey.use(plan.found) if plan.found and disrupt == "if_idle" else None
    if may_disrupt(disrupt, idle=use is None):
        return
    if use:
        raise DisruptionRefused(f"{change}. disrupt is if_idle, but {use}. Run again later, or set disrupt: always.")
    raise DisruptionRefused(
        f"{change}, which disrupt: never forbids. Set disrupt: if_idle to allow it while the pool has no nodes, "
        "or disrupt: always."
    )


def _listed(changes: Sequence[Difference]) -> str:
    def readable(change: Difference) -> Difference:
        if change.option != "max_run_duration":
            return change
        return Difference(
            change.option, change.actual and format_duration(change.actual), format_duration(change.wanted)
        )

    return "; ".join(str(readable(change)) for change in changes)


def _plan_policy(plan: PoolPlan, shape: Shape, survey: Survey, check_mode: bool) -> None:
    target = plan.after
    if target is None or not target.workload_policy:
        return
    building = plan.action in ("create", "replace")
    # A policy cannot be deleted under nodes, so a fixed-size pool needs no look at it.
    if not building and (not shape.needs_workload_policy or target.node_count):
        return
    policy = survey.policy(target.workload_policy)
    what = f"workload policy {target.workload_policy} in {survey.region}"
    if policy is None and not plan.request.settings.workload_policy:
        plan.new_policy = Policy(target.workload_policy, survey.region, "HIGH_THROUGHPUT", shape.topology)
    elif policy is None:
        message = f"there is no {what}. Create it with compute_workload_policy, or leave workload_policy out."
        if not check_mode:
            raise InputError(message)
        plan.warnings.append(f"Unless an earlier task creates it, {message}")
    elif (policy.type, policy.accelerator_topology) != ("HIGH_THROUGHPUT", shape.topology):
        raise InputError(
            f"the {what} is {policy.type} with topology {policy.accelerator_topology or 'unset'}, but the pool needs "
            f"HIGH_THROUGHPUT with {shape.topology}. Policies cannot be edited: set workload_policy to another one."
        )
    elif policy.accelerator_topology_mode == "PROVISION_ONLY" and target.capacity != "reservation":
        raise InputError(
            f"the {what} is PROVISION_ONLY, which needs a reservation, but capacity is {target.capacity}. "
            "Set reservation, or another workload_policy."
        )
