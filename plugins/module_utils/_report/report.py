# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""One host's rows, and the verdict on all hosts' rows. A step is `read` (status, drift), `list` or `remove`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from . import status, teardown
from .table import Result, Row, failure_row, has_failed, ordered, table

FORMAT = 1


@dataclass(frozen=True)
class Report:
    rows: list[Row]
    problem: str | None = None
    note: str | None = None
    proceed: bool = False  # from a teardown's list to its removal

    def lines(self) -> list[str]:
        return [*(table(self.rows) if self.rows else ()), *([self.note] if self.note else ())]

    def stats(self) -> dict[str, Any]:
        return {"format": FORMAT, "ok": not self.problem, "rows": [asdict(row) for row in self.rows]}


def host_rows(found: Mapping[str, Result], host: str, step: str) -> list[Row]:
    """`found` has the result, or the failure, of each part that ran on `host`."""
    found = {part: result for part, result in found.items() if not result.get("skipped")}
    rows = status.status_rows(found, host) if step == "read" else teardown.teardown_rows(found, host, step == "remove")
    if has_failed(found.get("host", {})):
        rows.append(failure_row("host", host, found["host"]))
    return rows


def make_report(rows: Sequence[Row], step: str, answers: teardown.Answers | None, check_mode: bool) -> Report:
    rows = ordered(rows)
    if answers is None or step == "read":
        return Report(rows, status.drift_problem(rows), None if rows else "The inventory describes nothing here.")
    if step == "remove":
        return Report(rows, teardown.removal_problem(rows))
    if problem := teardown.refusal(rows, answers, check_mode):
        return Report(rows, problem)
    if not teardown.has_work(rows):
        return Report(rows, note="Nothing to remove.")
    if check_mode or not answers.confirm:
        return Report(rows, note="This is only a list: nothing was removed.")
    return Report(rows, proceed=True)
