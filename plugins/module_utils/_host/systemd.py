# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Asking systemd, telling it, and reading its journal."""

from __future__ import annotations

import os
from contextlib import suppress

from .._core.errors import FlexstartError
from .commands import run


def has_systemd() -> bool:
    return os.path.isdir("/run/systemd/system")


def systemctl(*arguments: str, timeout: float = 300) -> str:
    return run(["systemctl", *arguments], f"run systemctl {' '.join(arguments)}", timeout=timeout)


def read_unit(unit: str) -> dict[str, str]:
    shown = systemctl("show", "--property=LoadState,ActiveState,UnitFileState,Result,InvocationID", "--", unit)
    return dict(line.split("=", 1) for line in shown.splitlines())


def forget_failure(unit: str) -> None:
    """Also lifts systemd's limit on starts."""
    with suppress(FlexstartError):  # The unit may not be loaded.
        systemctl("reset-failed", "--", unit)


def read_journal(unit: str, *filters: str) -> str:
    """It only ever explains another failure, so a journal that cannot be read is empty."""
    with suppress(FlexstartError):
        run(["journalctl", "--sync"], "flush the journal", timeout=5)
    with suppress(FlexstartError):
        command = ["journalctl", "--quiet", "--output=cat", f"--unit={unit}", *filters]
        return run(command, "read the journal", timeout=15).strip()
    return ""
