# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""How what was found differs from what is wanted."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Difference:
    """One option whose found value is not the wanted one."""

    option: str
    found: Any
    wanted: Any

    def __str__(self) -> str:
        return f"{self.option} is {_shown(self.found)} but should be {_shown(self.wanted)}"


def _shown(value: Any) -> str:
    return "unset" if value is None else json.dumps(value, sort_keys=True, default=str)


def find_differences(found: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[Difference]:
    """Compare only what the user set: `None` in `wanted` means "leave it"."""
    return [
        Difference(option, found.get(option), value)
        for option, value in wanted.items()
        if value is not None and value != found.get(option)
    ]
