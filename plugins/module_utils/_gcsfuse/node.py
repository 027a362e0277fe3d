# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Mounts for a node that boots after Ansible has left. Items are written as for the gcsfuse_mount module."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from .._core.errors import FlexstartError
from .ensure import ensure_mounts
from .wanted import parse_mounts, unknown_flag


def validate(items: Sequence[Mapping[str, Any]], defaults: Mapping[str, Any] | None = None) -> None:
    """Raises InputError. An option that we do not know is refused: the node would find out after hours in a queue."""
    for mount in parse_mounts(items, defaults):
        for name in mount.unknown_flags:
            raise unknown_flag(mount, name, "is not one that we know (a newer one can go in a config_file)")


def mount_all(items: Sequence[Mapping[str, Any]], defaults: Mapping[str, Any] | None = None) -> int:
    """Returns an exit status, which is 0 only if every mount works."""
    try:
        outcomes = ensure_mounts(parse_mounts(items, defaults), check_mode=False)
    except (FlexstartError, OSError) as error:
        _log(f"error: {error}")
        return 1
    for outcome in outcomes:
        for warning in outcome.warnings:
            _log(f"warning: {warning}")
        done = ", ".join(outcome.actions) or "unchanged"
        _log(f"error: {outcome.error.msg}" if outcome.error else f"{outcome.result['path']}: {done}")
    return int(any(outcome.error for outcome in outcomes))


def _log(message: str) -> None:
    sys.stderr.write(f"gcsfuse: {message}\n")
