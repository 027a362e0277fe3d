# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""Running a program on a managed host."""

from __future__ import annotations

import os
import pwd
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any

from .._core.errors import FlexstartError

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_OUTPUT_SHOWN = 3000


def run(
    argv: Sequence[str],
    purpose: str,
    *,
    env: Mapping[str, str] | None = None,
    user: str | None = None,
    timeout: float = 120,
) -> str:
    """The program's output, or an error "Could not <purpose>". It inherits no environment but `env`."""
    identity: dict[str, Any] = {}
    if user:
        account = pwd.getpwnam(user)
        groups = os.getgrouplist(user, account.pw_gid)
        identity = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": groups}
    try:
        done = subprocess.run(
            argv,
            env={"PATH": SYSTEM_PATH, **(env or {})},
            cwd="/",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=timeout,
            check=False,
            **identity,
        )
    except subprocess.TimeoutExpired:
        raise FlexstartError(f"Could not {purpose}: {argv[0]} did not finish in {timeout:.0f} s.") from None
    except OSError as error:
        raise FlexstartError(f"Could not {purpose}: {error}") from error
    if done.returncode:
        raise FlexstartError(f"Could not {purpose}: {(done.stderr or done.stdout).strip()[-_OUTPUT_SHOWN:]}")
    return str(done.stdout)


def systemctl(*arguments: str) -> str:
    return run(["systemctl", *arguments], f"run systemctl {' '.join(arguments)}", timeout=300)


def unit_state(unit: str) -> dict[str, str]:
    shown = systemctl("show", "--property=ActiveState,UnitFileState,Result,InvocationID", unit)
    return dict(line.split("=", 1) for line in shown.splitlines())
