# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Carrying out one pool's plan. GKE has no request ids, so every write must bear being sent twice."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ..._core.converge import Step
from ..._core.differences import Difference
from ..._core.errors import DisruptionRefused, FlexstartError
from ..._core.words import join_parts
from ..._gcp.client import Client, Json
from ..._gcp.errors import ApiError, OperationError
from ..._gcp.operations import wait_for
from . import progress
from .plan import PoolPlan, Write
from .resource import is_broken, policy_of, problems_of, read_settings
from .settings import PoolSettings
from .survey import instance_groups
from .targets import find_drift, overlay

# The steps that write nothing.
_SETTLE = Step("wait out what another run left going")
_AWAIT = Step("wait for the last write")
_VERIFY = Step("see what came of it")

_POOLS = "projects.locations.clusters.nodePools"
_UNSETTLED = ("PROVISIONING", "STOPPING")
_ADVICE = {
    "quota": "Ask for more TPU quota in this region, or use a smaller shape.",
    "stockout": "The zone has no such TPUs free: try later, another zone, or capacity: flex_start.",
    "lack of capacity": "The zone has no such TPUs free: try later, another zone, or capacity: flex_start.",
    "access to service account": "Give the caller roles/iam.serviceAccountUser on the nodes' service account.",
    "permission": "Give the caller roles/container.clusterAdmin.",
}


def list_steps(plan: PoolPlan, wait: bool) -> list[Step]:
    """Without `wait`, the last write is left running."""
    steps = [Step(plan.new_policy, ("create_policy",))] if plan.new_policy else []
    if plan.writes or wait:
        steps.append(_SETTLE)
    for write in plan.writes:
        is_left_running = not wait and write is plan.writes[-1]
        steps += [write] if is_left_running else [write, _AWAIT]
    return [*steps, _VERIFY]


def explain_breakage(pool: Json) -> FlexstartError:
    cause = " ".join(problems_of(pool)) or "GKE gives no reason."
    return FlexstartError(f"Pool {pool['name']} is in {pool['status']}: {cause}{_advice(cause)} {_way_out(pool)}")


def _advice(cause: str) -> str:
    return next((f" {advice}" for sign, advice in _ADVICE.items() if sign in cause.lower()), "")


def _way_out(pool: Json) -> str:
    allowed = "if_idle (always, if it waits for nodes)" if pool["status"] == "ERROR" else "if_idle once it has no nodes"
    return f"The pool is kept. To replace it, run again with disrupt: {allowed}. To remove it, use state: absent."


class _DoneAlready(Exception):
    """By a try whose reply was lost, or by another run."""


class PoolWriter:
    def __init__(self, client: Client, plan: PoolPlan, wait: bool) -> None:
        self.pool = plan.found  # As last read.
        self.operation: Json | None = None  # Of the last write, until it is waited for.
        self._plan = plan
        self._wait = wait
        self._client = client
        self._container = client.api("container")
        self._cluster_path = plan.wanted.cluster.path(client.project)
        self._path = f"{self._cluster_path}/nodePools/{plan.name}"
        self._action = ""  # Of the last write. It completes "Could not ...".

    def take(self, step: Step, before_retry: Callable[[], None]) -> None:
        try:
            if step is _SETTLE:
                self._prepare()
            elif step is _AWAIT:
                self._await_operation()
            elif step is _VERIFY:
                self._verify()
            else:
                self._send(step.does, before_retry)
        except FlexstartError as error:
            raise self._explain(error) from error
        finally:
            progress.note(self._plan.name)

    def require_idle(self, write: Write) -> None:
        compute = self._client.api("compute")
        for zone, name in instance_groups(self.pool or {}):
            group = compute.get("instanceGroupManagers.get", zone=zone, instanceGroupManager=name) or {}
            if group.get("targetSize", 0) > write.idle_up_to:
                leave = "teardown_disrupt=always" if self._plan.wanted.is_teardown else "disrupt: always"
                raise DisruptionRefused(
                    f"Did not {self._name_action(write)}: it has asked for nodes since this task began. "
                    f"Run again later, or set {leave}."
                )

    def _prepare(self) -> None:
        self._settle()
        if self._plan.writes and self._client.deadline.expired():
            # Starting now could delete a pool, with no time left to create it again.
            raise self._client.out_of_time(f"{self._plan.action} pool {self._plan.name}", "its turn had not come.")

    def _verify(self) -> None:
        plan = self._plan
        if plan.writes:
            self._read()
        if not self._wait:
            return
        self._settle()
        if plan.after is None and self.pool is not None:
            raise FlexstartError(f"Pool {plan.name} is still there after its deletion. Run again.")
        if plan.after is not None and self.pool is None:
            raise FlexstartError(f"Pool {plan.name} was deleted by someone else meanwhile. Run again.")

    def _read(self) -> None:
        self.pool = self._container.get(f"{_POOLS}.get", name=self._path, action=f"read pool {self._plan.name}")

    def _settle(self) -> None:
        def is_unsettled() -> bool:
            return self.pool is not None and self.pool.get("status") in _UNSETTLED

        def find_obstacle() -> str | None:
            self._read()
            if not self.pool or not is_unsettled():
                return None
            progress.note(self._plan.name, f"the pool is {self.pool['status']}")
            return f"it is still {self.pool['status']}."

        if is_unsettled():
            self._client.wait_until(f"finish pool {self._plan.name}", find_obstacle)

    def _name_action(self, write: Write) -> str:
        verb = write.method if write.method in ("create", "delete") else "update"
        return f"{verb} pool {self._plan.name}"

    def _send(self, write: Write, before_retry: Callable[[], None]) -> None:
        def look_again(error: ApiError) -> None:
            if error.busy:
                progress.note(self._plan.name, f"waiting for its turn ({error.detail})")
            if write.method == "delete" and self._is_deleted_already():
                raise _DoneAlready
            before_retry()

        self._action = self._name_action(write)
        method = f"{_POOLS}.{write.method}"
        where: Json = {"parent": self._cluster_path} if write.method == "create" else {"name": self._path}
        try:
            self.operation = self._container.call(method, write.body, action=self._action, on_retry=look_again, **where)
        except _DoneAlready:
            return
        except ApiError as error:
            if (write.method, error.status) == ("create", 409):
                self._adopt()
            elif (write.method, error.status) != ("delete", 404):
                raise

    def _await_operation(self) -> None:
        def note(operation: Json) -> None:
            state = f"{operation.get('operationType')} {operation['name']} is {operation['status']}"
            progress.note(self._plan.name, state)

        operation, self.operation = self.operation, None
        if operation:
            wait_for(self._container, operation, self._action, self._plan.wanted.cluster.location, note)

    def _is_deleted_already(self) -> bool:
        """Also if a run beside ours has put the wanted pool in its place."""
        self._read()
        if self.pool is None:
            return True
        is_healthy = self.pool.get("status") in ("PROVISIONING", "RUNNING")
        return self._plan.after is not None and is_healthy and not self._find_drift(self.pool)

    def _find_drift(self, pool: Json) -> list[Difference]:
        target = self._plan.after or PoolSettings()
        found = read_settings(pool, target.topology if policy_of(pool) else None, target.node_count)
        found = replace(found, topology=found.topology or target.topology)
        return find_drift(found, overlay(found, target, self._client.project))

    def _adopt(self) -> None:
        """Accept a pool that appeared under our name only if it is the one that we asked for."""
        self._read()
        if self.pool and (drift := self._find_drift(self.pool)):
            raise FlexstartError(
                f"Someone else created pool {self._plan.name} meanwhile, and {join_parts(*drift)}. "
                "Run again to bring it in line, or use another name."
            )

    def _explain(self, error: FlexstartError) -> FlexstartError:
        """A failed operation can leave a pool behind, so look at what is there now."""
        message = error.msg + (_advice(error.msg) if isinstance(error, (ApiError, OperationError)) else "")
        try:
            self._read()
        except FlexstartError:
            return FlexstartError(message, **error.fields)
        if self.pool and is_broken(self.pool):
            message += f" Its status is {self.pool['status']}. {_way_out(self.pool)}"
        elif self.pool is None and self._plan.action == "replace":
            message += " The old pool is already deleted; its settings are in this task's result, under previous."
        return FlexstartError(message, **error.fields)
