# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The one table of the status, drift and teardown playbooks."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

Result = Mapping[str, Any]  # what a task registered, or a role set

UNKNOWN = "unknown"

_KINDS = (
    "host",
    "pool",
    "slice",
    "slurm",
    "partition",
    "job",
    "request",
    "group",
    "template",
    "policy",
    "ray",
    "mount",
)
_PLACES_NAMED = 3


@dataclass(frozen=True)
class Row:
    kind: str
    name: str
    where: str
    state: str
    detail: str = ""
    in_inventory: bool = True


def failure_row(kind: str, where: str, result: Result, state: str = UNKNOWN) -> Row:
    reason = result.get("msg") or result.get("module_stderr") or "The task failed without a message."
    return Row(kind, "-", where, state, str(reason).strip())


def has_failed(result: Result) -> bool:
    return bool(result.get("failed") or result.get("unreachable"))


def joined(*parts: object) -> str:
    return "; ".join(str(part) for part in parts if part)


def spelled(actions: Iterable[str]) -> str:
    return ", ".join(action.replace("_", " ") for action in actions)


def ordered(rows: Iterable[Row]) -> list[Row]:
    """Without repeats, as a primary controller and its backup see the same cloud."""
    return sorted(dict.fromkeys(rows), key=lambda row: _KINDS.index(row.kind))


def table(rows: Sequence[Row]) -> list[str]:
    """Rows that differ only in their place share a line, so a fleet's table is as short as one host's."""
    places: dict[Row, list[str]] = {}
    for row in rows:
        places.setdefault(replace(row, where=""), []).append(row.where)
    cells = [("KIND", "NAME", "WHERE", "STATE", "DETAIL")]
    for row, where in places.items():
        texts = (row.kind, row.name, first_few(where), row.state, row.detail)
        kind, name, place, state, detail = map(_one_line, texts)
        cells.append((kind, name, place, state, detail))
    widths = [max(map(len, column)) for column in zip(*cells)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in cells]


def first_few(names: Sequence[str]) -> str:
    more = len(names) - _PLACES_NAMED
    return ", ".join(names[:_PLACES_NAMED]) + (f" and {more} more" if more > 0 else "")


def named(rows: Iterable[Row]) -> str:
    return first_few([f"{row.kind} {row.name} ({row.where})".replace(" - (", " (") for row in rows])


def _one_line(text: str) -> str:
    return " ".join("".join(char if char.isprintable() else " " for char in text).split())
