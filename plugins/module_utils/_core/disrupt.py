# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The one reading of `disrupt`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from .values import parse_choice

NEVER, IF_IDLE, ALWAYS = "never", "if_idle", "always"
DISRUPT_CHOICES = [NEVER, IF_IDLE, ALWAYS]


@dataclass(frozen=True)
class Permit:
    granted: bool
    only_if_idle: bool = False  # Granted since nothing uses the resource, which may change before the write.
    use: str | None = None  # The work that stands in the way. None in a refusal means that `disrupt` is never.

    @property
    def may_end_work(self) -> bool:
        return self.granted and not self.only_if_idle


def parse_disrupt(option: str, value: object) -> str:
    return parse_choice(option, value, DISRUPT_CHOICES)


def ask_permit(disrupt: str, find_use: Callable[[], str | None], *, harmless_if_idle: bool = False) -> Permit:
    """May a change interrupt a resource? `find_use` names the work on it, and is called only if that matters.

    `never` forbids a replacement or a restart, even of what is idle. It does not forbid a change that is
    `harmless_if_idle`, such as a removal that the user asked for.
    """
    if disrupt == ALWAYS:
        return Permit(granted=True)
    if disrupt == NEVER and not harmless_if_idle:
        return Permit(granted=False)
    use = find_use()
    return Permit(granted=not use, only_if_idle=not use, use=use or None)
