# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What a step changes in the cloud. It makes each change once, and one that fails stops no other."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence

from ..._compute import groups
from ..._compute.groups import Group
from ..._compute.resize_requests import QUEUE_FULL, SHORTAGE, cancel_request, is_definite, request_vms, to_failure
from ..._core.errors import FlexstartError
from ..._core.names import region_of
from ..._core.parallel import in_parallel
from ..._core.tries import try_in_parallel
from ..._gcp.client import Api
from .. import hostlist
from .journal import describe
from .model import Action, CancelRequest, DeleteGroup, DeleteVms, Rejection, RequestVms

log = logging.getLogger("flexstart")


class CloudWriter:
    def __init__(self, compute: Api, report_error: Callable[[str], None]) -> None:
        self._compute = compute
        self._report_error = report_error
        self._done: set[Action] = set()
        self._full_regions: dict[str, Rejection] = {}
        self.released: list[Group] = []  # those that it tried to delete, in whole or in part

    def release(self, actions: Sequence[Action]) -> None:
        cancels = [a for a in actions if isinstance(a, CancelRequest) and a not in self._done]
        deletions = [a for a in actions if isinstance(a, (DeleteGroup, DeleteVms)) and a not in self._done]
        self._done.update(cancels, deletions)
        in_parallel(self._release, cancels)
        in_parallel(self._release, deletions)
        self.released += [action.group for action in deletions]

    def request(self, actions: Sequence[Action]) -> dict[str, Rejection]:
        """Returns the refusals, by group name."""
        new = [action for action in actions if isinstance(action, RequestVms) and action not in self._done]
        self._done.update(new)
        new.sort(key=lambda action: (action.create is not None, action.mark.job_id))
        # A group without a request may mean that the queue was full. Then one try tells whether it still is.
        alone = 1 if new and not new[0].create else 0
        answers = [*map(self._request, new[:alone]), *in_parallel(self._request, new[alone:])]
        return {action.mark.group_name(action.zone): answer for action, answer in zip(new, answers) if answer}

    def check_deletions(self) -> None:
        """A step does not wait for a deletion. One that failed shows when a later step has to ask again."""

        def read(zone: str) -> dict[str, str]:
            return groups.read_failed_deletions(self._compute, zone, [g.name for g in self.released if g.zone == zone])

        failures, errors = try_in_parallel(read, {group.zone for group in self.released})
        for error in list(errors.values())[:1]:
            log.warning("Cannot see whether deletions have failed. %s", error.msg)
        for zone, words_by_name in failures.items():
            for name, words in words_by_name.items():
                self._report_error(f"Could not delete from group {name} in {zone}; its VMs are still billed. {words}")

    def _release(self, action: CancelRequest | DeleteGroup | DeleteVms) -> None:
        log.info("%s", describe(action))
        try:
            if isinstance(action, CancelRequest):
                cancel_request(self._compute, action.group)
            elif isinstance(action, DeleteGroup):
                groups.delete_group(self._compute, action.group)
            else:
                groups.delete_vms(self._compute, action.group, action.nodes)
        except FlexstartError as error:
            self._report_error(error.msg)

    def _request(self, action: RequestVms) -> Rejection | None:
        region = region_of(action.zone)
        if region in self._full_regions:
            return self._full_regions[region]
        if self._compute.client.deadline.expired():
            return None  # the next step's, as releases must not wait behind a flood of new jobs
        log.info("%s", describe(action))
        try:
            if where := action.create:
                groups.create_group(self._compute, action.mark, where.zone, where.template, where.policy)
            request_vms(self._compute, action.mark, action.zone, hostlist.expand(action.mark.nodes))
        except FlexstartError as error:
            rejection = Rejection(to_failure(error), is_definite(error))
            if rejection.failure.kind == QUEUE_FULL:
                self._full_regions[region] = rejection
            if rejection.failure.kind in (QUEUE_FULL, SHORTAGE):
                log.info("%s", error.msg)  # Waiting for capacity is no fault.
            else:
                self._report_error(error.msg)
            return rejection
        return None
