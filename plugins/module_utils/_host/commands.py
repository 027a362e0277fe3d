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


def run(argv: Sequence[str], purpose: str, **how: Any) -> str:
    """Like `execute`, but gives the output alone, and a status other than 0 is an error too."""
    done = execute(argv, purpose, **how)
    if done.returncode:
        raise FlexstartError(f"Could not {purpose}: {(done.stderr or done.stdout).strip()[-_OUTPUT_SHOWN:]}")
    return done.stdout


def execute(
    argv: Sequence[str | bytes],
    purpose: str,
    *,
    env: Mapping[str, str] | None = None,
    user: str | None = None,
    timeout: float = 120,
) -> subprocess.CompletedProcess[str]:
    """The finished program, or an error "Could not <purpose>". It inherits no environment but `env`."""
    identity: dict[str, Any] = {}
    if user:
        account = pwd.getpwnam(user)
        groups = os.getgrouplist(user, account.pw_gid)
        identity = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": groups}
    try:
        return subprocess.run(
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
        program = os.fsdecode(argv[0])
        raise FlexstartError(f"Could not {purpose}: {program} did not finish in {timeout:.0f} s.") from None
    except OSError as error:
        raise FlexstartError(f"Could not {purpose}: {error}") from error
