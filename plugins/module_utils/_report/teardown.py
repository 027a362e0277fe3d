# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The rows of a teardown, and whether it may go ahead."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from .._core.errors import InputError, one_of
from .status import resource_row
from .table import UNKNOWN, Result, Row, failure_row, has_failed, named, spelled

WOULD_GO, IN_USE, REMOVED, STAYS, FAILED = "would go", "in use", "removed", "stays", "failed"


@dataclass(frozen=True)
class Answers:
    confirm: bool | None  # None: not answered
    disrupt: str


def parse_answers(confirm: object, disrupt: object) -> Answers:
    """Surveys and `-e` give strings. Only a plain yes confirms, and a word that is neither yes nor no is a mistake."""
    confirm, disrupt = ("" if value is None else str(value).strip() for value in (confirm, disrupt))
    return Answers(
        one_of("teardown_confirm", confirm, ("true", "yes", "false", "no")) in ("true", "yes") if confirm else None,
        one_of("teardown_disrupt", disrupt or "if_idle", ("if_idle", "always")),
    )


def check_not_overridden(states: Mapping[str, object]) -> None:
    """An extra variable beats the `absent` that we give a role, which would then install instead of remove."""
    for variable, state in states.items():
        if state != "absent":
            raise InputError(f"{variable} is given as an extra variable, which teardown cannot override. Leave it out.")


def refusal(rows: Sequence[Row], answers: Answers, check_mode: bool) -> str | None:
    """Why the run fails after its listing."""
    if unread := [row for row in rows if row.state == UNKNOWN]:
        return (
            f"Nothing was removed, because this could not be read: {named(unread)}. The table above says why. "
            "To go on without a host, add --limit 'all:localhost:!HOST'."
        )
    if check_mode or answers.confirm is False or not has_work(rows):
        return None
    needs = [] if answers.confirm else ["To remove what the table lists, set teardown_confirm=true."]
    if answers.disrupt != "always" and (busy := [row for row in rows if row.state == IN_USE]):
        needs.append(f"In use: {named(busy)}. Wait for that work, or set teardown_disrupt=always to end it.")
    return " ".join(["Nothing was removed.", *needs]) if needs else None


def has_work(rows: Sequence[Row]) -> bool:
    return any(row.state in (WOULD_GO, IN_USE) for row in rows)


def removal_problem(rows: Sequence[Row]) -> str | None:
    failed = [row for row in rows if row.state in (FAILED, UNKNOWN)]
    return f"Not removed: {named(failed)}. The table above says why. Run again to carry on." if failed else None


def teardown_rows(found: Mapping[str, Result], host: str, done: bool) -> list[Row]:
    """What would go from `host` or, once `done`, what went."""
    rows = list(_ray_rows(found.get("ray_tpu", {}), found.get("ray_removal", {}), host, done))
    for part, kind, items, read in (
        ("slurm_flex", "slurm", "resources", _slurm_rows),
        ("gke_tpu", "pool", "resources", _tpu_rows),
        ("gcsfuse", "mount", "mounts", _mount_rows),
    ):
        result = found.get(part, {})
        own = list(read(result, host, done)) if result.get(items) or not has_failed(result) else []
        if has_failed(result) and not any(row.state in (FAILED, UNKNOWN) for row in own):
            own.append(failure_row(kind, host, result, state=FAILED if done else UNKNOWN))
        rows += own
    return rows


def _fate(item: Result, done: bool, use: str | None = None) -> tuple[str, str]:
    if item.get("error"):
        return FAILED if done else UNKNOWN, item["error"]
    if not item["actions"]:
        return STAYS, use or "something still uses it"
    if done:
        return REMOVED, ""
    return (IN_USE, use) if use else (WOULD_GO, "")


def _slurm_rows(result: Result, host: str, done: bool) -> Iterator[Row]:
    if result.get("actions"):
        partitions = ", ".join(partition["name"] for partition in result["partitions"])
        yield Row("slurm", partitions, host, _fate(result, done)[0], spelled(result["actions"]))
    for job in result.get("cancelled_jobs", ()):
        yield Row("job", str(job), host, *((REMOVED, "cancelled") if done else (IN_USE, "queued or running")))
    for resource in result.get("resources", ()):
        yield resource_row(resource["path"], *_fate(resource, done))


def _ray_rows(plan: Result, removal: Result, host: str, done: bool) -> Iterator[Row]:
    if has_failed(plan):
        yield failure_row("ray", host, plan, FAILED if done else UNKNOWN)
    elif has_failed(removal):
        yield failure_row("ray", host, removal, FAILED if done else IN_USE)
    elif actions := plan.get("node", {}).get("actions"):
        yield Row("ray", "-", host, REMOVED if done else WOULD_GO, spelled(actions))


def _tpu_rows(result: Result, _host: str, done: bool) -> Iterator[Row]:
    for resource in result.get("resources", ()):
        yield Row(resource["kind"], resource["name"], resource["where"], *_fate(resource, done, resource["use"]))


def _mount_rows(result: Result, host: str, done: bool) -> Iterator[Row]:
    for mount in result.get("mounts", ()):
        if mount["actions"] or mount.get("error"):
            users = ", ".join(dict.fromkeys(f"{holder['command']} ({holder['user']})" for holder in mount["holders"]))
            yield Row("mount", mount["path"], host, *_fate(mount, done, f"used by {users}" if users else None))
