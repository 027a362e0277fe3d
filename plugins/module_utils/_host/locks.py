# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Advisory locks, which end with the process that holds them."""

from __future__ import annotations

import fcntl

from .._core.durations import Deadline


def take_lock(descriptor: int, seconds: float = 0) -> bool:
    """False if another process holds it for all that time."""

    def try_once() -> bool:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    return Deadline(seconds).wait_until(try_once, 0.05)


def release_lock(descriptor: int) -> None:
    fcntl.flock(descriptor, fcntl.LOCK_UN)
