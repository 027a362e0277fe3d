# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The verdict on all hosts' rows: whether a drift check fails, and whether a teardown may go ahead."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from .._core.converge import BROKEN, DRIFT, UNKNOWN
from .._core.disrupt import ALWAYS, IF_IDLE, ask_permit
from .._core.values import is_blank, parse_boolean, parse_choice
from .rows import FAILED, IN_USE, INVENTORY, READ, REMOVE, WOULD_GO, Row, format_rows, name_rows, sort_rows

FORMAT = 1
_SEE_TABLE = "The table above says why"


@dataclass(frozen=True)
class Answers:
    confirm: bool | None = None  # None: not answered.
    disrupt: str = IF_IDLE
    foundation: bool = False


@dataclass(frozen=True)
class Report:
    rows: list[Row]
    problem: str | None = None
    note: str | None = None
    proceed: bool = False  # From a teardown's list to its removal.

    def lines(self) -> list[str]:
        return [*(format_rows(self.rows) if self.rows else ()), *([self.note] if self.note else ())]

    def stats(self) -> dict[str, Any]:
        return {"format": FORMAT, "ok": not self.problem, "rows": [asdict(row) for row in self.rows]}


def parse_answers(confirm: object, disrupt: object, foundation: object = None) -> Answers:
    return Answers(
        confirm=_parse_whole_word("teardown_confirm", confirm),
        disrupt=IF_IDLE if is_blank(disrupt) else parse_choice("teardown_disrupt", disrupt, (IF_IDLE, ALWAYS)),
        foundation=bool(_parse_whole_word("teardown_foundation", foundation)),
    )


def _parse_whole_word(option: str, value: object) -> bool | None:
    """A removal is allowed by a whole word only, so that a stray key in a survey cannot do it."""
    if is_blank(value):
        return None
    return parse_boolean(option, parse_choice(option, value, ("true", "yes", "false", "no")))


def make_report(rows: Sequence[Row], step: str, answers: Answers, check_mode: bool) -> Report:
    rows = sort_rows(rows)
    if step == READ:
        return Report(rows, _find_drift(rows), None if rows else "The inventory describes nothing here.")
    # A misplaced list must not keep the rest running and billed, so it fails a teardown only at its end.
    misplaced = [row.detail for row in rows if row.kind == INVENTORY]
    report = _judge_teardown([row for row in rows if row.kind != INVENTORY], step, answers, check_mode)
    if misplaced and not report.proceed:
        problems = [report.problem, "What a misplaced list describes is not removed.", *misplaced]
        return Report(rows, " ".join(filter(None, problems)))
    return replace(report, rows=rows)


def _judge_teardown(rows: list[Row], step: str, answers: Answers, check_mode: bool) -> Report:
    if step == REMOVE:
        failed = _name_those(rows, FAILED, UNKNOWN)
        return Report(rows, f"Not removed: {failed}. {_SEE_TABLE}. Run again to carry on." if failed else None)
    if unread := _name_those(rows, UNKNOWN):
        way_on = "To go on without a host, add --limit 'all:localhost:!HOST'."
        return Report(rows, f"Nothing was removed, because this could not be read: {unread}. {_SEE_TABLE}. {way_on}")
    if not _name_those(rows, WOULD_GO, IN_USE):
        return Report(rows, note="Nothing to remove.")
    if check_mode or answers.confirm is False:
        return Report(rows, note="This is only a list: nothing was removed.")
    needs = [] if answers.confirm else ["To remove what the table lists, set teardown_confirm=true."]
    permit = ask_permit(answers.disrupt, lambda: _name_those(rows, IN_USE))
    if not permit.granted:
        needs.append(f"In use: {permit.use}. Wait for that work, or set teardown_disrupt=always to end it.")
    return Report(rows, " ".join(["Nothing was removed.", *needs])) if needs else Report(rows, proceed=True)


def _find_drift(rows: Sequence[Row]) -> str | None:
    """What could not be read may have drifted, so it fails the check too."""
    described = [row for row in rows if row.in_inventory and row.kind != INVENTORY]
    headings = {DRIFT: "Differs from the inventory", BROKEN: "Broken", UNKNOWN: "Could not be checked"}
    problems = [
        f"{heading}: {names}." for state, heading in headings.items() if (names := _name_those(described, state))
    ]
    if problems:
        problems.append(f"{_SEE_TABLE}; site.yml applies the inventory.")
    misplaced = [row.detail for row in rows if row.kind == INVENTORY]
    return " ".join([*misplaced, *problems]) or None


def _name_those(rows: Sequence[Row], *states: str) -> str:
    return name_rows(row for row in rows if row.state in states)
