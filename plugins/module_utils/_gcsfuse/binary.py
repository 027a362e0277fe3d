# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What the installed gcsfuse can do. We ask it, because version numbers of third-party builds mislead."""

from __future__ import annotations

import os
import re

from .._core.errors import FlexstartError
from .._host.commands import execute

# Where mount.gcsfuse looks. It ignores PATH.
LOCATIONS = ("/usr/bin/gcsfuse", "/usr/local/bin/gcsfuse")


class Gcsfuse:
    def __init__(self, path: str) -> None:
        self.path = path
        self._answers: dict[str, bool] = {}

    @classmethod
    def find(cls) -> Gcsfuse | None:
        return next((cls(path) for path in LOCATIONS if os.access(path, os.X_OK)), None)

    def has_flag(self, name: str) -> bool:
        """One process reads the help page. A flag that it does not list may be hidden, and costs one more."""
        if not self._answers:
            listed = re.findall(r"^\s+(?:-\w, )?--([\w-]+)", self._help(), re.MULTILINE)
            if not listed:
                raise FlexstartError(f"{self.path} --help lists no options. Install gcsfuse again.")
            self._answers = {flag.replace("-", "_"): True for flag in listed}
        if name not in self._answers:
            flag = name if name.startswith("debug_") else name.replace("_", "-")
            self._answers[name] = not re.search("unknown flag|provided but not defined", self._help(f"--{flag}=0"))
        return self._answers[name]

    def _help(self, *flags: str) -> str:
        done = execute([self.path, *flags, "--help"], f"run {self.path} --help", env=os.environ, timeout=30)
        return done.stdout + done.stderr
