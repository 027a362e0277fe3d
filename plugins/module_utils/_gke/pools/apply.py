# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Carrying out one pool's plan. GKE has no request ids, so every write must bear being sent twice."""

from __future__ import annotations

import itertools
from dataclasses import replace

from ..._core.errors import DisruptionRefused, FlexstartError
from ..._core.plan import Difference
from ..._gcp.client import Client, Json
from ..._gcp.errors import ApiError, OperationError
from ..._gcp.operations import poll_delay, wait_gke
from . import progress
from .plan import PoolPlan, Step
from .resource import policy_of, problems_of, read_settings
from .settings import Settings
from .survey import instance_groups
from .target import drift, overlaid

_POOLS = "projects.locations.clusters.nodePools"
_UNSETTLED = ("PROVISIONING", "STOPPING")
_ADVICE = {
    "quota": "Ask for more TPU quota in this region, or use a smaller shape.",
    "stockout": "The zone has no such TPUs free: try later, another zone, or capacity: flex_start.",
    "lack of capacity": "The zone has no such TPUs free: try later, another zone, or capacity: flex_start.",
    "access to service account": "Give the caller roles/iam.serviceAccountUser on the nodes' service account.",
    "permission": "Give the caller roles/container.clusterAdmin.",
}


def broken(pool: Json | None) -> FlexstartError | None:
    if pool is None or pool.get("status") not in ("ERROR", "RUNNING_WITH_ERROR"):
        return None
    cause = " ".join(problems_of(pool)) or "GKE gives no reason."
    return FlexstartError(f"Pool {pool['name']} is in {pool['status']}: {cause}{_advice(cause)} {_way_out(pool)}")


def _advice(cause: str) -> str:
    return next((f" {advice}" for sign, advice in _ADVICE.items() if sign in cause.lower()), "")


def _way_out(pool: Json) -> str:
    allowed = "if_idle (always, if it waits for nodes)" if pool["status"] == "ERROR" else "if_idle once it has no nodes"
    return f"The pool is kept. To replace it, run again with disrupt: {allowed}. To remove it, use state: absent."


class PoolRun:
    """After `run`, `pool` is the pool as last read, `wrote` says if GKE took a write, and `error` what went wrong."""

    def __init__(self, client: Client, plan: PoolPlan, wait: bool) -> None:
        self.plan = plan
        self.pool = plan.found
        self.wrote = False
        self.operation: str | None = None  # One that was left running.
        self.error: FlexstartError | None = None
        self._client, self._container, self._wait = client, client.api("container"), wait
        self._cluster_path = plan.request.cluster.path(client.project)
        self._path = f"{self._cluster_path}/nodePools/{plan.name}"

    def run(self) -> None:
        try:
            self._run()
        except FlexstartError as error:
            self.error = self._explained(error)
        finally:
            progress.note(self.plan.name)

    def _run(self) -> None:
        steps = self.plan.steps
        if steps or self._wait:
            self._settle()  # What a killed run, or one beside ours, left going.
        if steps and self._client.deadline.expired():
            # Starting now could delete a pool, with no time left to create it again.
            raise self._client.out_of_time(f"{self.plan.action} pool {self.plan.name}", "its turn had not come.")
        for step in steps:
            self._take(step, wait=self._wait or step is not steps[-1])
        if steps:
            self._read()
        if not self._wait:
            self.error = None if steps else broken(self.pool)
            return
        self._settle()
        if self.plan.after is None and self.pool is not None:
            raise FlexstartError(f"Pool {self.plan.name} is still there after its deletion. Run again.")
        if self.plan.after is not None and self.pool is None:
            raise FlexstartError(f"Pool {self.plan.name} was deleted by someone else meanwhile. Run again.")
        self.error = broken(self.pool)

    def _read(self) -> None:
        self.pool = self._container.get(f"{_POOLS}.get", name=self._path, action=f"read pool {self.plan.name}")

    def _settle(self) -> None:
        for attempt in itertools.count():
            if self.pool is None or (status := self.pool.get("status")) not in _UNSETTLED:
                return
            progress.note(self.plan.name, f"the pool is {status}")
            self._pause(poll_delay(self._client, attempt), f"finish pool {self.plan.name}", f"it is still {status}.")
            self._read()

    def _pause(self, seconds: float, action: str, state: str) -> None:
        self._client.deadline.sleep(seconds)
        if self._client.deadline.expired():
            raise self._client.out_of_time(action, state)

    def _take(self, step: Step, wait: bool) -> None:
        action = f"{step.method if step.method in ('create', 'delete') else 'update'} pool {self.plan.name}"
        operation = self._start(step, action)
        self.wrote = True
        if operation is None:
            if step.method == "create":
                self._adopt()
        elif wait:
            wait_gke(self._container, self.plan.request.cluster.location, operation, action, self._note)
        else:
            self.operation = operation["name"]

    def _note(self, operation: Json) -> None:
        progress.note(self.plan.name, f"{operation.get('operationType')} {operation['name']} is {operation['status']}")

    def _start(self, step: Step, action: str) -> Json | None:
        """The operation, or None if the step was done already: by a try whose reply was lost, or by another run.

        A busy cluster is waited out here and not in the client, as the pool can change meanwhile.
        """
        where = {"parent": self._cluster_path} if step.method == "create" else {"name": self._path}
        for attempt in itertools.count():
            if attempt and step.method == "delete" and self._replaced_already():
                break
            if step.most_nodes is not None:
                self._require_at_most(step.most_nodes, action)
            try:
                return self._container.call(
                    f"{_POOLS}.{step.method}", step.body, action=action, wait_if_busy=False, **where
                )
            except ApiError as error:
                if error.busy:
                    progress.note(self.plan.name, f"waiting for its turn ({error.detail})")
                    self._pause(max(error.retry_after, self._client.retry.delay(attempt)), action, error.detail)
                elif (step.method, error.status) in (("create", 409), ("delete", 404)):
                    break
                else:
                    raise
        return None

    def _replaced_already(self) -> bool:
        self._read()
        if self.pool is None:
            return True
        healthy = self.pool.get("status") in ("PROVISIONING", "RUNNING")
        return self.plan.after is not None and healthy and not self._drift(self.pool)

    def _drift(self, pool: Json) -> list[Difference]:
        target = self.plan.after or Settings()
        actual = read_settings(pool, target.topology if policy_of(pool) else None, target.node_count)
        actual = replace(actual, topology=actual.topology or target.topology)
        return drift(actual, overlaid(actual, target, self._client.project))

    def _require_at_most(self, nodes: int, action: str) -> None:
        compute = self._client.api("compute")
        for zone, name in instance_groups(self.pool or {}):
            group = compute.get("instanceGroupManagers.get", zone=zone, instanceGroupManager=name) or {}
            if group.get("targetSize", 0) > nodes:
                raise DisruptionRefused(
                    f"Did not {action}: it has asked for nodes since this task began. "
                    "Run again later, or set disrupt: always."
                )

    def _adopt(self) -> None:
        """Accept a pool that appeared under our name only if it is the one that we asked for."""
        self._read()
        if self.pool and (changes := self._drift(self.pool)):
            raise FlexstartError(
                f"Someone else created pool {self.plan.name} meanwhile, and {'; '.join(map(str, changes))}. "
                "Run again to bring it in line, or use another name."
            )

    def _explained(self, error: FlexstartError) -> FlexstartError:
        """A failed operation can leave a pool behind, so look at what is there now."""
        message = error.msg + (_advice(error.msg) if isinstance(error, (ApiError, OperationError)) else "")
        try:
            self._read()
        except FlexstartError:
            return FlexstartError(message, **error.fields)
        if self.pool and broken(self.pool):
            message += f" Its status is {self.pool['status']}. {_way_out(self.pool)}"
        elif self.pool is None and self.plan.action == "replace":
            message += " The old pool is already deleted; its settings are in this task's result, under previous."
        return FlexstartError(message, **error.fields)
