# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""From the wanted pools and a survey of their cluster to a plan for each pool. Nothing here writes."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from ..._compute.policies import HIGH_THROUGHPUT, new_policy
from ..._core.converge import Step
from ..._core.differences import Difference
from ..._core.disrupt import ALWAYS, Permit, ask_permit
from ..._core.durations import format_duration
from ..._core.errors import DisruptionRefused, InputError, located, try_each
from ..._core.words import join_parts
from ..._gcp.client import Json
from ..._gcp.tables import Item
from ..._tpu.shapes import Shape, is_tpu_machine
from . import targets
from .resource import group_of, is_broken, is_requested, list_edits, new_pool
from .rules import check_gke_version
from .settings import PoolSettings
from .survey import Survey
from .wanted import WantedPool

_REPLACES_NODES = {"disk_type", "disk_size_gb", "version"}


@dataclass(frozen=True)
class Write:
    method: str  # Of nodePools.
    body: Json | None = None
    idle_up_to: int = 0  # In a step that is only_if_idle, the nodes that each zone may have.


@dataclass
class PoolPlan:
    name: str
    wanted: WantedPool
    survey: Survey
    found: Json | None = None
    # What left-out options are taken from: the pool itself or, for a new slice, another of its group.
    model: Json | None = None
    before: PoolSettings | None = None
    after: PoolSettings | None = None
    action: str | None = None
    writes: list[Step] = field(default_factory=list)
    new_policy: Item | None = None
    use: str | None = None
    is_spared: bool = False  # Someone else's, so neither waited for nor judged.
    blocker: str | None = None
    warnings: list[str] = field(default_factory=list)

    @property
    def group(self) -> str | None:
        marked = group_of(self.found) if self.found else None
        return marked or (self.wanted.name if self.makes_pool else None)

    @property
    def makes_pool(self) -> bool:
        return self.action in ("create", "replace")

    def add_write(self, write: Write, only_if_idle: bool = False) -> None:
        self.writes.append(Step(write, (str(self.action),), only_if_idle))


def plan_pools(wanted: Sequence[WantedPool], survey: Survey) -> list[PoolPlan]:
    """Plans for one cluster. Raises, with every pool's reason, if any of them is refused."""
    if survey.autopilot and any(pool.state == "present" for pool in wanted):
        raise InputError(
            f"The {survey.cluster} is an Autopilot cluster, which makes its own pools. Use a Standard one."
        )
    claimed = {name for pool in wanted for name in pool.pool_names}

    def complete(plan: PoolPlan) -> PoolPlan:
        with located(f"Pool {plan.name}"):
            _check_claim(plan)
            if plan.wanted.state == "present" and plan.name in claimed:
                _plan_present(plan)
            else:
                _plan_removal(plan)
        return plan

    try:
        return try_each(complete, _start_plans(wanted, survey, claimed))
    except (InputError, DisruptionRefused) as error:
        raise type(error)(f"{error.msg}\nNothing was changed.") from error


def _start_plans(wanted: Sequence[WantedPool], survey: Survey, claimed: Collection[str]) -> Iterator[PoolPlan]:
    """One for each pool that is wanted, and one for each former slice of it that nothing claims."""
    former_slices: dict[str | None, list[str]] = {}
    for name in sorted(survey.pools.keys() - claimed, key=lambda name: (len(name), name)):
        former_slices.setdefault(group_of(survey.pools[name]), []).append(name)
    for pool in wanted:
        names = [*pool.pool_names, *former_slices.get(pool.name, ())]
        existing = [survey.pools[name] for name in names if name in survey.pools]
        sibling = next((each for each in existing if _is_sibling(pool, each)), None)
        for name in names:
            found = survey.pools.get(name)
            yield PoolPlan(name, pool, survey, found, model=found or sibling)


def needs_existing_pool(wanted: WantedPool) -> bool:
    """Whether its options alone could not create a pool. They are still valid if there is one to take the rest from."""
    try:
        if wanted.state == "present":
            shape = targets.choose_shape(wanted, PoolSettings(), None)
            targets.settings_for_new_pool(wanted, PoolSettings(), shape, project="")
    except InputError:
        return True
    return False


def _is_sibling(wanted: WantedPool, pool: Json) -> bool:
    return is_tpu_machine(pool["config"]["machineType"]) and group_of(pool) in (None, wanted.name)


def _check_claim(plan: PoolPlan) -> None:
    if plan.found is None:
        return
    if not is_tpu_machine(machine_type := plan.found["config"]["machineType"]):
        raise InputError(f"it exists with {machine_type} machines, which are not TPUs. Use another name.")
    if plan.wanted.slices and (group := group_of(plan.found)) not in (None, plan.wanted.name):
        raise InputError(f"it was created under the name {group}, not as a slice of {plan.wanted.name}. Rename one.")


def _plan_removal(plan: PoolPlan) -> None:
    wanted, found = plan.wanted, plan.found
    if found is None or found.get("status") == "STOPPING":
        return
    plan.before = plan.survey.settings(found)
    if wanted.is_teardown and is_requested(found):
        plan.after, plan.is_spared = plan.before, True
        plan.use = "a request made it. Take it out of the inventory, then release it"
        return
    if wanted.state == "present":
        count = f"slices: {wanted.slices}" if wanted.slices else "a pool without slices"
        permit = _require_permit(plan, f"it is surplus to {count}, and would go")
    else:
        plan.use = plan.survey.find_use(found) if wanted.is_teardown else None
        permit = ask_permit(wanted.disrupt if wanted.is_teardown else ALWAYS, lambda: plan.use, harmless_if_idle=True)
        if not permit.granted:
            raise DisruptionRefused(f"{permit.use}. Wait, or set teardown_disrupt=always.")
    plan.action = "delete"
    plan.add_write(Write("delete"), permit.only_if_idle)


def _plan_present(plan: PoolPlan) -> None:
    wanted, found = plan.wanted, plan.found
    old = plan.survey.settings(plan.model) if plan.model else PoolSettings()
    named = wanted.settings.workload_policy
    policy = plan.survey.policy(named) if named and named != old.workload_policy else None
    shape = targets.choose_shape(wanted, old, policy.values.get("accelerator_topology") if policy else None)
    plan.warnings += filter(None, [shape.warning, wanted.warning])
    if old.topology is None and shape.hosts == 1 and old.machine_type == shape.machine_type:
        old = replace(old, topology=shape.topology)  # GKE does not report a single host's topology.

    if found is None or found.get("status") == "STOPPING":
        _plan_new_pool(plan, old, shape)
    else:
        plan.before = old
        target = targets.settings_after_edit(old, wanted.settings, shape, plan.survey.project)
        if reason := _find_reason_to_replace(plan, found, targets.find_drift(old, target)):
            _plan_new_pool(plan, old, shape, reason)
        else:
            _plan_edit(plan, found, old, target, shape)
    _plan_policy(plan, shape)


def _plan_new_pool(plan: PoolPlan, old: PoolSettings, shape: Shape, reason_to_replace: str = "") -> None:
    plan.action = "replace" if reason_to_replace else "create"
    plan.after = targets.settings_for_new_pool(plan.wanted, old, shape, plan.survey.project)
    check_gke_version(plan.after, shape, plan.survey.version)
    if plan.after.capacity == "flex_start":
        _check_flex_start(plan)
    if reason_to_replace:
        permit = _require_permit(plan, f"{reason_to_replace}, so the pool would be deleted and created again")
        plan.add_write(Write("delete"), permit.only_if_idle)
    plan.add_write(Write("create", {"nodePool": new_pool(plan.name, plan.group or "", plan.after, plan.model)}))


def _check_flex_start(plan: PoolPlan) -> None:
    if not any(name != plan.name and not pool["config"].get("flexStart") for name, pool in plan.survey.pools.items()):
        message = f"capacity: flex_start needs one pool without flex-start in the {plan.survey.cluster}. Add one first."
        if plan.action == "replace":
            raise InputError(message)  # GKE would only refuse once the old pool is gone.
        plan.warnings.append(message)
    if (plan.wanted.slices or 1) > 1:
        plan.warnings.append(
            f"The flex-start slices of {plan.wanted.name} get their nodes one by one. Each is billed, and its run "
            "duration counts, from its own arrival, even while a workload waits for the others."
        )


def _find_reason_to_replace(plan: PoolPlan, pool: Json, drift: Sequence[Difference]) -> str:
    if fixed := [difference for difference in drift if difference.option in targets.IMMUTABLE]:
        return describe_drift(fixed)
    # A broken pool is replaced where `disrupt` allows. Otherwise it fails on its own, and the other pools go on.
    if not is_broken(pool) or not ask_permit(plan.wanted.disrupt, lambda: plan.survey.find_use(pool)).granted:
        return ""
    if pool["status"] == "RUNNING_WITH_ERROR" and plan.survey.find_use(pool):
        return ""  # That often passes, and its nodes may be working.
    return f"it is in {pool['status']}"


def _plan_edit(plan: PoolPlan, pool: Json, old: PoolSettings, target: PoolSettings, shape: Shape) -> None:
    if scopes := targets.find_extra_scopes(old, plan.wanted.settings):
        plan.warnings.append(
            f"Pool {plan.name} has more than the wanted oauth_scopes: {', '.join(scopes)}. "
            "To take them away, remove the pool and create it again."
        )
    targets.check_edit(old, target, shape)
    drift = targets.find_drift(old, target)
    if not drift or pool.get("status") == "ERROR":
        plan.after = old
        return
    plan.action, plan.after = "update", target
    new = PoolSettings(**{difference.option: difference.wanted for difference in drift})
    check_gke_version(new, shape if new.version else None, plan.survey.version)

    guarded = _permit_edits(plan, pool, drift, _list_risky_options(old, new, pool, plan.survey))
    # The guarded edits go first, before another edit can give the pool nodes.
    for method, body in list_edits(pool, target, guarded):
        plan.add_write(Write(method, body), only_if_idle=True)
    # A pool that is to grow may have grown further by then, and the same write would shrink it.
    may_shrink = ask_permit(plan.wanted.disrupt, lambda: None).may_end_work
    for method, body in list_edits(pool, target, {difference.option for difference in drift} - guarded):
        plan.add_write(Write(method, body, target.node_count or 0), only_if_idle=method == "setSize" and not may_shrink)


def _list_risky_options(old: PoolSettings, new: PoolSettings, pool: Json, survey: Survey) -> set[str]:
    """Edits that are harmless on an empty pool, but remove nodes, evict pods or may re-create nodes on another."""
    zones = len((old.zone or "").split(","))
    added_taints = [taint for taint in new.taints or () if taint not in (old.taints or ())]
    risks = {
        "node_count": new.node_count is not None and new.node_count * zones < survey.nodes(pool),
        "taints": any(taint["effect"] == "NO_EXECUTE" for taint in added_taints),
        "resource_labels": new.resource_labels is not None,
    }
    return {option for option, is_risky in risks.items() if is_risky}


def _permit_edits(plan: PoolPlan, pool: Json, drift: Sequence[Difference], risky: Collection[str]) -> set[str]:
    """Refuses what `disrupt` forbids. Returns the options that may change only while the pool is idle."""
    guarded: set[str] = set()
    if replacing := [difference for difference in drift if difference.option in _REPLACES_NODES]:
        permit = _require_permit(plan, f"{describe_drift(replacing)}, so its nodes would be replaced")
        if permit.only_if_idle:
            guarded.update(difference.option for difference in replacing)

    def count_nodes() -> str | None:
        return f"{plan.survey.nodes(pool)} node(s)" if plan.survey.nodes(pool) else None

    if risky:
        permit = ask_permit(plan.wanted.disrupt, count_nodes, harmless_if_idle=True)
        if not permit.granted:
            edits = describe_drift([difference for difference in drift if difference.option in risky])
            raise DisruptionRefused(
                f"{edits}, which can interrupt work on its {permit.use}. "
                f"Wait until it has none, or set disrupt: always (now {plan.wanted.disrupt})."
            )
        if permit.only_if_idle:
            guarded.update(risky)
    return guarded


def _require_permit(plan: PoolPlan, change: str) -> Permit:
    permit = ask_permit(plan.wanted.disrupt, lambda: plan.survey.find_use(plan.found) if plan.found else None)
    if permit.granted:
        return permit
    if use := permit.use:
        raise DisruptionRefused(f"{change}. disrupt is if_idle, but {use}. Run again later, or set disrupt: always.")
    raise DisruptionRefused(
        f"{change}, which disrupt: never forbids. Set disrupt: if_idle to allow it while the pool has no nodes, "
        "or disrupt: always."
    )


def describe_drift(drift: Sequence[Difference]) -> str:
    def make_readable(difference: Difference) -> Difference:
        found, wanted = difference.found, difference.wanted
        if difference.option == "max_run_duration":
            found, wanted = found and format_duration(found), wanted and format_duration(wanted)
        return Difference(difference.option, None if found in ([], {}) else found, wanted)

    return join_parts(*map(make_readable, drift))


def _plan_policy(plan: PoolPlan, shape: Shape) -> None:
    target = plan.after
    if target is None or not target.workload_policy:
        return
    # A policy cannot be deleted under nodes, so a fixed-size pool needs no look at it.
    if not plan.makes_pool and (not shape.needs_workload_policy or target.node_count):
        return
    needed = new_policy(target.workload_policy, plan.survey.region, accelerator_topology=shape.topology)
    if policy := plan.survey.policy(needed.name):
        _check_policy_fits(policy, target, shape)
    elif plan.wanted.settings.workload_policy:
        problem = f"there is no {needed}. Create it with compute_workload_policy, or leave workload_policy out."
        plan.blocker = f"Pool {plan.name}: {problem}"
        plan.warnings.append(f"Unless an earlier task creates it, {problem}")
    else:
        plan.new_policy = needed


def _check_policy_fits(policy: Item, target: PoolSettings, shape: Shape) -> None:
    policy_type, topology = policy.values.get("type"), policy.values.get("accelerator_topology")
    if (policy_type, topology) != (HIGH_THROUGHPUT, shape.topology):
        raise InputError(
            f"the {policy} is {policy_type} with topology {topology or 'unset'}, but the pool needs "
            f"{HIGH_THROUGHPUT} with {shape.topology}. Policies cannot be edited: set workload_policy to another one."
        )
    if policy.values.get("accelerator_topology_mode") == "PROVISION_ONLY" and target.capacity != "reservation":
        raise InputError(
            f"the {policy} is PROVISION_ONLY, which needs a reservation, but capacity is {target.capacity}. "
            "Set reservation, or another workload_policy."
        )
