# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Several kinds on the driver at once: all their refusals come first, and their changes run side by side."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .converge import DRIFT, Change, Kind, Outcome, Step
from .errors import DisruptionRefused, InputError, try_each
from .parallel import in_parallel


@dataclass(frozen=True)
class Part:
    kind: Kind[Any, Any, Any]
    title: str  # The kind of its rows.
    items: Sequence[Any]  # What is wanted. Each has a `name`, and can be planned without the others.


@dataclass(frozen=True)
class _Origin:
    kind: Kind[Any, Any, Any]
    change: Change[Any]


class Together:
    changes_at_once = 16

    def __init__(self, is_report: bool = False) -> None:
        """In a report, a refused item is drift, and does not hide the others."""
        self._is_report = is_report

    def read(self, wanted: Sequence[Part]) -> list[Any]:
        return in_parallel(lambda part: part.kind.read(part.items) if part.items else None, wanted)

    def plan(self, wanted: Sequence[Part], found: list[Any]) -> list[Change[Any]]:
        items = [(part, item, state) for part, state in zip(wanted, found) for item in part.items]
        return [change for changes in try_each(lambda each: self._plan_item(*each), items) for change in changes]

    def _plan_item(self, part: Part, item: Any, found: Any) -> list[Change[Any]]:
        try:
            return [replace(change, plan=_Origin(part.kind, change)) for change in part.kind.plan([item], found)]
        except (InputError, DisruptionRefused) as refusal:
            if not self._is_report:
                raise
            return [Change(part.title, item.name, "", refusal.msg)]

    def require_idle(self, change: Change[_Origin], step: Step) -> None:
        change.plan.kind.require_idle(change.plan.change, step)

    def apply(self, change: Change[_Origin], step: Step, before_retry: Callable[[], None]) -> None:
        change.plan.kind.apply(change.plan.change, step, before_retry)

    def observe(self, change: Change[Any], outcome: Outcome) -> None:
        if isinstance(change.plan, _Origin):
            change.plan.kind.observe(change.plan.change, outcome)
        else:
            outcome.health, outcome.detail = DRIFT, change.plan
