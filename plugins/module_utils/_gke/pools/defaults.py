# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A pool's own options over the defaults beside it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._core.values import without_blanks
from ..._core.words import first_few
from ..._gcp.api_fields import list_leaves
from .options import REQUIRED, is_none
from .settings import CLEARABLE

# `state: none` may well be meant as absent, so it must not pass for the default.
_NOT_CANCELLED = (*REQUIRED, "state")


def merge_defaults(item: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """The word none cancels a default. It stays for the options to which it also means "nothing"."""
    merged = {**without_blanks(defaults), **without_blanks(item)}
    return {name: value for name, value in merged.items() if not is_none(value) or name in CLEARABLE + _NOT_CANCELLED}


def list_dropped_defaults(item: Mapping[str, Any], defaults: Mapping[str, Any]) -> list[str]:
    """A warning for each dictionary of the pool's own that takes the place of a default one with other keys."""
    warnings = []
    for option, own in item.items():
        default = defaults.get(option)
        if not (own and isinstance(own, Mapping) and isinstance(default, Mapping)):
            continue
        kept = {path for path, _value in list_leaves(own)}
        if dropped := [".".join(map(str, path)) for path, _value in list_leaves(default) if path not in kept]:
            warnings.append(
                f"its own {option} take the place of the default ones, so it does not get {first_few(dropped)}. "
                f"To keep a key, repeat it in the pool's {option}."
            )
    return warnings
