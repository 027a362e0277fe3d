# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What administrators and the slurm_flex role ask of the controller: status, what is in use, and release."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

from ..._compute.groups import describe_groups, list_groups
from ..._core.durations import Deadline, format_duration
from ..._core.errors import DeadlineExceeded, DisruptionRefused, FlexstartError
from ..._core.words import format_table
from ..records import FORMAT, Config, load_partitions
from .model import note
from .slurm import Slurm
from .step import connect, reconcile

_POLL_SECONDS = 1.0


def status(config: Config) -> dict[str, Any]:
    compute = connect(config)
    return {
        "format": FORMAT,
        "requests": describe_groups(compute, list_groups(compute, config.cluster_id), time.time()),
    }


def status_table(requests: Sequence[dict[str, Any]]) -> str:
    if not requests:
        return "No flex-start requests."
    rows = [("JOB", "PARTITION", "NODES", "ZONE", "STATE", "WAITED", "EXPIRES", "GROUP", "LAST ERROR")]
    for row in requests:
        waited = "-" if row["waited_seconds"] is None else format_duration(row["waited_seconds"])
        error = note(row["last_error"], prefix="") if row["last_error"] else "-"
        where = (str(row["job_id"]), row["partition"], row["nodes"], row["zone"])
        rows.append((*where, row["state"], waited, row["expires"] or "-", row["group"], error))
    return "\n".join(format_table(rows))


def usage(config: Config, slurm: Slurm) -> dict[str, Any]:
    groups = list_groups(connect(config), config.cluster_id)
    return {
        "format": FORMAT,
        "templates": sorted({group.template for group in groups if group.template}),
        "policies": sorted({group.policy for group in groups if group.policy}),
        "groups": [
            {"name": group.name, "zone": group.zone, "partition": group.mark.partition, "job_id": group.mark.job_id}
            for group in groups
        ],
        "jobs": {each.name: slurm.jobs_in(each.name, each.nodes) for each in load_partitions(config.partitions_dir)},
    }


def release(config: Config, slurm: Slurm, names: Sequence[str], cancel_jobs: bool, timeout: int) -> dict[str, Any]:
    """Close the partitions, and reconcile until none of their groups is left."""
    deadline = Deadline(timeout)
    nodes_of = {partition.name: partition.nodes for partition in load_partitions(config.partitions_dir)}
    # A partition without a record may be the site's own. Only the groups that bear its name are ours.
    ours = [name for name in names if name in nodes_of]

    def groups_left() -> list[str]:
        return [
            group.name for group in list_groups(connect(config), config.cluster_id) if group.mark.partition in names
        ]

    def jobs_left() -> list[str]:
        jobs = list(dict.fromkeys(job for name in ours for job in slurm.jobs_in(name, nodes_of[name])))
        if jobs and not cancel_jobs:
            raise DisruptionRefused(f"{', '.join(ours)} has jobs: {', '.join(jobs)}. Let them end, or cancel them.")
        return jobs

    found = left = groups_left()
    jobs_left()
    closed = [name for name in ours if slurm.close_partition(name)]
    try:
        cancelled = jobs = jobs_left()
    except DisruptionRefused:  # one came in just before the partition closed
        for name in closed:
            slurm.open_partition(name)
        raise
    if jobs:
        slurm.cancel(jobs)
    errors: list[str] = []
    while left or jobs:
        if deadline.expired():
            raise DeadlineExceeded(
                f"After {format_duration(timeout)}, these are left: {', '.join(left + jobs)}. "
                f"{' '.join([*errors[:1], 'Run again to carry on.'])}"
            )
        try:
            if slurm.is_in_control():
                errors = reconcile(config, slurm)
            left, jobs = groups_left(), jobs_left()
        except FlexstartError as error:
            errors = [error.msg]
        if left or jobs:
            deadline.sleep(_POLL_SECONDS)
    changed = bool(found or closed or cancelled)
    return {"format": FORMAT, "changed": changed, "cancelled_jobs": cancelled, "deleted_groups": found}
