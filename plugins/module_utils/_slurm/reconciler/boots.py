# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Failed boots and prologs: how a job's comment tells of them, and when they close a partition. Pure.

The comments are the only record, so Slurm keeps the count for as long as it keeps the jobs.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..._compute.group_vms import BootFailure
from ..._compute.groups import Group
from ..._core.words import first_few
from .. import hostlist
from ..records import Partition
from .model import PREFIX, ClosePartition, Comment, Job, SlurmAction, note, with_billed_tries

BOOT_FAILED = "Boot failed"
NEVER_STARTED = "times and never started"
PROLOG_FAILED = "The site's Prolog failed"

_CAUSES = f"{BOOT_FAILED}|{PROLOG_FAILED}|It got VMs [0-9]+ {NEVER_STARTED}"
_FAILED_BOOT = re.compile(rf"{PREFIX}(Held|Requeued) job \S+\. (?={_CAUSES})")
_CLOSED = re.compile(r" Partition \S+ is closed\. .*")
_QUOTED_CHARACTERS = 300
# One job's failures may be its own bad luck, as with a thousand nodes.
_FAILURES_TO_CLOSE, _JOBS_TO_CLOSE, _SECONDS_TO_CLOSE = 3, 2, 3600
_HAS_RUN = ("RUNNING", "SUSPENDED", "COMPLETED", "FAILED", "TIMEOUT", "OUT_OF_MEMORY")
_HELD_FOR_PROLOG = "launch failed requeued held"


@dataclass(frozen=True)
class FailedBoots:
    """A partition's, since a job last started in it."""

    count: int
    jobs: Sequence[Job]  # the latest last

    @property
    def last_words(self) -> str:
        return next(filter(None, (quote_failed_boot(job.last_note) for job in reversed(self.jobs))), "")


def describe_boot_failure(node: str, failure: BootFailure) -> str:
    """The VM's words are cut short and quoted, so that they cannot pass for the count that ends a comment."""
    words = " / ".join(failure.lines)
    if len(words) > _QUOTED_CHARACTERS:
        words = "..." + words[-_QUOTED_CHARACTERS:]
    return f"{BOOT_FAILED} on {node} at {failure.step}" + (f": '{words}'" if words else ".")


def quote_failed_boot(text: str) -> str:
    """What a note or a node's reason says about a failed boot, if it is about one."""
    match = _FAILED_BOOT.match(text)
    return _CLOSED.sub("", text[match.end() :]) if match else ""


def quote_last_try(job: Job) -> str:
    """Its note, less the requeue and the closed partition, which may no longer be true."""
    text = job.last_note.removeprefix(PREFIX).removeprefix(f"Requeued job {job.handle}. ")
    return _CLOSED.sub("", text)


def count_failed_boots(partition: Partition, history: Sequence[Job], since: float) -> FailedBoots:
    jobs = [job for job in history if partition.name in job.partitions]
    since = max([since, *(job.started for job in jobs if job.state in _HAS_RUN)])
    recent = sorted((job for job in jobs if _failed_at(job) > since and job.state not in _HAS_RUN), key=_failed_at)
    counts = {job: count for job in recent if (count := _count_own(job, partition))}
    return FailedBoots(sum(counts.values()), list(counts))


def plan_closing(partition: Partition, history: Sequence[Job], now: float) -> list[SlurmAction]:
    """For an open partition in which a boot has just failed."""
    failed = count_failed_boots(partition, history, now - _SECONDS_TO_CLOSE)
    if failed.count < _FAILURES_TO_CLOSE or len(failed.jobs) < _JOBS_TO_CLOSE:
        return []
    closed = f"Partition {partition.name} is closed. {tell_how_to_reopen(partition.name)}"
    told = [job for job in failed.jobs if quote_failed_boot(job.last_note)]
    return [
        ClosePartition(partition.name, f"{failed.count} boots in a row failed. {tell_how_to_reopen(partition.name)}"),
        *(
            Comment(job, with_billed_tries(f"{_CLOSED.sub('', job.last_note)} {closed}", job.billed_tries))
            for job in told
        ),
    ]


def tell_how_to_reopen(partition: str) -> str:
    return f"Once the cause is fixed, an administrator runs: scontrol update PartitionName={partition} State=UP"


def is_held_for_prolog(job: Job) -> bool:
    return job.reason.replace("_", " ") == _HELD_FOR_PROLOG


def find_failed_prologs(released: Sequence[Group], history: Sequence[Job]) -> dict[Group, Job]:
    """Slurm holds such a job itself."""
    held = {(job.id, job.restarts - 1): job for job in history if is_held_for_prolog(job)}
    return {group: job for group in released if (job := held.get((group.mark.job_id, group.mark.restarts)))}


def plan_prolog_comment(group: Group, job: Job, prolog: str | None) -> Comment:
    """Slurm does not record which of the fenced nodes failed."""
    names = first_few(hostlist.expand(group.mark.nodes), separator=" or ")
    cause = f"{PROLOG_FAILED} on {names}, or slurmd could not launch the job there."
    advice = f"Check that {prolog or 'each program that slurm.conf names'} is in the image, and works on a new VM."
    return Comment(job, note(f"Held job {job.handle}. {cause} {advice}"))


def _failed_at(job: Job) -> int:
    """A requeue renews the time of submission."""
    return job.ended or job.submitted


def _count_own(job: Job, partition: Partition) -> int:
    words = quote_failed_boot(job.last_note)
    if words.startswith(PROLOG_FAILED):
        return 1
    if words:
        return len(job.billed_tries) or partition.max_boot_attempts  # A hold clears the list.
    return len(job.billed_tries - {job.restarts + 1})
