# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""One reconcile step: lock, read the cloud, read Slurm, plan, apply."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import BinaryIO

from ..._compute import groups
from ..._compute.groups import Failure, Group, ResizeRequest, Vm
from ..._core.errors import FlexstartError
from ..._core.parallel import in_parallel
from ..._gcp.client import Api, Client, RetryPolicy
from ..._gcp.settings import resolve_settings
from ..._host.locks import release_lock, take_lock
from .. import hostlist
from ..records import Config, Partition, load_partitions
from .attempts import find_attempts
from .model import (
    Action,
    CancelRequest,
    Cloud,
    CloudAction,
    Comment,
    DeleteGroup,
    DeleteVms,
    Fence,
    Job,
    PowerDown,
    RecountGpus,
    Rejection,
    Reopen,
    RequestVms,
    Requeue,
    SlurmAction,
    note,
    with_billed_tries,
)
from .planner import plan
from .slurm import Slurm

log = logging.getLogger("flexstart")

# The next step is seconds away, so this one gives up early instead of keeping the lock.
RETRY = RetryPolicy(max_delay=1, max_faults=4)
_API_SECONDS = 60
_LOCK_SECONDS = 180
_MAX_ROUNDS = 5
_SLURM_CHANGES = (Fence, PowerDown, RecountGpus, Reopen, Requeue)
_CLOUD_ACTIONS = (RequestVms, CancelRequest, DeleteGroup, DeleteVms)


def connect(config: Config) -> Api:
    """From the configuration alone, so that a step by hand does what the timer's would."""
    options = {
        "project": config.project,
        "auth_kind": "serviceaccount" if config.credentials_file else "machineaccount",
        "service_account_file": config.credentials_file,
        "api_endpoints": config.api_endpoints,
        "timeout": _API_SECONDS,
    }
    return Client(resolve_settings(options, {}), RETRY).api("compute", config.compute_api)


def reconcile(config: Config, slurm: Slurm, *, unless_one_waits: bool = False) -> list[str]:
    """Run a step, and return the errors of the actions that failed. A failed read raises, and deletes nothing."""
    with _locked(config.lock_path, unless_one_waits) as locked:
        return _Step(config, slurm).run() if locked else []


def preview(config: Config, slurm: Slurm) -> list[Action]:
    partitions = load_partitions(config.partitions_dir)
    cloud = read_cloud(connect(config), config.cluster_id, partitions, slurm.read_jobs())
    return plan(config.cluster_id, partitions, cloud, slurm.read(partitions), time.time())


def read_cloud(compute: Api, cluster_id: str, partitions: Sequence[Partition], jobs: Sequence[Job]) -> Cloud:
    """`jobs` only chooses what is worth reading: one request for each job that still waits for one."""
    listed = groups.list_groups(compute, cluster_id)
    followed = [group for attempt in find_attempts(cluster_id, partitions, jobs, listed) if (group := attempt.current)]

    def read_requests(some: list[Group]) -> dict[str, ResizeRequest]:
        return dict(in_parallel(lambda group: (group.name, groups.read_request(compute, group)), some))

    requests = read_requests([group for group in followed if not group.fulfilled])
    booting = [group for group in followed if group.fulfilled or requests[group.name].state == "SUCCEEDED"]
    vms = _read_vms(compute, booting)
    # VMs can come and go while a request is still queued. Only its state tells whether they are lost.
    requests.update(read_requests([g for g in booting if g.name not in requests and len(vms[g.name]) < _size(g)]))
    shrunk = [group for group in listed if 0 < group.target_size < _size(group)]
    members = dict(in_parallel(lambda group: (group.name, list(groups.read_members(compute, group))), shrunk))
    return Cloud(listed, requests, vms, members)


def describe(action: Action) -> str:
    """A line for the journal and for --dry-run."""
    if isinstance(action, Comment):
        return f"comment on job {action.job.handle}: {action.text}"
    if isinstance(action, Requeue):
        return f"{'hold' if action.hold else 'requeue'} job {action.job.handle}: {action.reason}"
    if isinstance(action, (Fence, PowerDown)):
        verb = "fence" if isinstance(action, Fence) else "power down"
        return f"{verb} {hostlist.compress(action.nodes)}: {action.reason}"
    if isinstance(action, Reopen):
        return f"return {hostlist.compress(action.nodes)} to service"
    if isinstance(action, RecountGpus):
        return f"have Slurm count the GPUs in use in {action.partition} again"
    if isinstance(action, RequestVms):
        mark = action.mark
        return f"request {mark.nodes} in {action.zone} for job {mark.job_id} (group {mark.group_name(action.zone)})"
    group = f"group {action.group.name} in {action.group.zone} (job {action.group.mark.job_id})"
    if isinstance(action, DeleteVms):
        return f"delete {hostlist.compress(action.nodes)} from {group}"
    return f"cancel the request of {group}" if isinstance(action, CancelRequest) else f"delete {group}"


class _Step:
    def __init__(self, config: Config, slurm: Slurm) -> None:
        self._cluster_id = config.cluster_id
        self._slurm = slurm
        self._partitions = load_partitions(config.partitions_dir)
        self._errors: list[str] = []
        self._changed: set[Action] = set()
        jobs = slurm.read_jobs()
        try:
            self._compute = connect(config)
            self._cloud = read_cloud(self._compute, self._cluster_id, self._partitions, jobs)
        except FlexstartError as error:
            self._tell_waiting_jobs(error)
            raise

    def run(self) -> list[str]:
        actions = self._settle_slurm()
        # A refusal leaves no trace in the cloud, so what follows from it has to be planned in this step.
        while rejections := self._change_cloud(actions):
            self._cloud = replace(self._cloud, rejections={**self._cloud.rejections, **rejections})
            actions = self._settle_slurm()
        for comment in actions:
            if isinstance(comment, Comment):
                self._apply_in_slurm(comment)
        return self._errors

    def _change_cloud(self, actions: Sequence[Action]) -> dict[str, Rejection]:
        """Releases go first: they are the ones that rely on a fresh reading."""
        new = [action for action in actions if isinstance(action, _CLOUD_ACTIONS) and action not in self._changed]
        self._changed.update(new)
        rejections = {}
        for kinds in ((CancelRequest,), (DeleteGroup, DeleteVms), (RequestVms,)):
            batch = [action for action in new if isinstance(action, kinds)]
            for action, error in zip(batch, in_parallel(self._apply_in_cloud, batch)):
                if error and isinstance(action, RequestVms):
                    failure = Failure(error.msg, groups.is_permanent(error))
                    rejections[action.mark.group_name(action.zone)] = Rejection(failure, groups.is_definite(error))
        return rejections

    def _settle_slurm(self) -> list[Action]:
        """Change nodes and jobs, reading again after each round. Returns a plan from a reading that is still fresh."""
        for rounds_left in reversed(range(_MAX_ROUNDS)):
            cluster = self._slurm.read(self._partitions)
            actions = plan(self._cluster_id, self._partitions, self._cloud, cluster, time.time())
            changes = [a for a in actions if isinstance(a, _SLURM_CHANGES) and a not in self._changed]
            if not changes or not rounds_left:
                break
            self._changed.update(changes)
            for action in changes:
                self._apply_in_slurm(action)
        return actions

    def _apply_in_slurm(self, action: SlurmAction) -> None:
        try:
            absent = action.unless_group if isinstance(action, Requeue) else None
            if not (absent and groups.group_exists(self._compute, *absent)):
                log.info("%s", describe(action))
                self._slurm.apply(action)
        except FlexstartError as error:
            self._failed(error)

    def _apply_in_cloud(self, action: CloudAction) -> FlexstartError | None:
        if isinstance(action, RequestVms) and self._compute.client.deadline.expired():
            return None  # the next step's, as releases must not wait behind a flood of new jobs
        log.info("%s", describe(action))
        try:
            if isinstance(action, RequestVms):
                if where := action.create:
                    groups.create_group(self._compute, action.mark, where.zone, where.template, where.policy)
                groups.request_vms(self._compute, action.mark, action.zone, hostlist.expand(action.mark.nodes))
            elif isinstance(action, CancelRequest):
                groups.cancel_request(self._compute, action.group)
            elif isinstance(action, DeleteGroup):
                groups.delete_group(self._compute, action.group)
            else:
                groups.delete_vms(self._compute, action.group, action.nodes)
        except FlexstartError as error:
            self._failed(error)
            return error
        return None

    def _failed(self, error: FlexstartError) -> None:
        log.error("%s", error.msg)
        self._errors.append(error.msg)

    def _tell_waiting_jobs(self, error: FlexstartError) -> None:
        """They are not held, as their requests may be queued."""
        text = note(f"Cannot read Compute Engine; trying again. {error.msg}")
        jobs = self._slurm.read(self._partitions).jobs
        for attempt in find_attempts(self._cluster_id, self._partitions, jobs, ()):
            if attempt.job.last_note != text:
                self._apply_in_slurm(Comment(attempt.job, with_billed_tries(text, attempt.job.billed_tries)))


def _size(group: Group) -> int:
    return len(hostlist.expand(group.mark.nodes))


def _read_vms(compute: Api, booting: Sequence[Group]) -> dict[str, dict[str, Vm]]:
    """One list a zone, however many jobs are booting there."""
    names_of = {group.name: hostlist.expand(group.mark.nodes) for group in booting}
    in_zone = {
        zone: groups.read_vms(compute, zone, (name for g in booting if g.zone == zone for name in names_of[g.name]))
        for zone in {group.zone for group in booting}
    }
    return {
        group.name: {name: in_zone[group.zone][name] for name in names_of[group.name] if name in in_zone[group.zone]}
        for group in booting
    }


@contextmanager
def _locked(path: str, unless_one_waits: bool) -> Iterator[bool]:
    """A step that is waiting already will see all that this one would, so hooks need not pile up behind it."""
    with _open_lock(path) as lock, _open_lock(path + ".next") as next_in_line:
        if not take_lock(next_in_line.fileno()) and unless_one_waits:
            yield False
            return
        if not take_lock(lock.fileno(), _LOCK_SECONDS):
            raise FlexstartError(f"Another step has held {path} for more than {_LOCK_SECONDS} s.")
        release_lock(next_in_line.fileno())
        yield True


def _open_lock(path: str) -> BinaryIO:
    try:
        return os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "rb")
    except OSError as error:
        raise FlexstartError(f"Cannot open the lock: {error}. Its folder must belong to SlurmUser.") from error
