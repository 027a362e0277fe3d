# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Looks at the options ahead of Ansible, runs the module, and meanwhile prints what it is waiting for."""

from __future__ import annotations

import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ansible.plugins.action.normal import ActionModule as NormalAction
from ansible.utils.display import Display

from ..module_utils._core.errors import FlexstartError
from ..module_utils._gke.pools.gcloud import respell
from ..module_utils._gke.pools.hints import refuse_unknown_options
from ..module_utils._gke.pools.progress import PROGRESS_FILE, summary
from ..modules.gke_tpu_nodepool import TASK_OPTIONS

_FIRST_REPORT_SECONDS = 3
_REPORT_SECONDS = 30
# Beside a task's credentials, these are google.cloud's options for signing in, and not about the nodes.
_SIGN_IN_ELSEWHERE = {"scopes", "service_account_email"}


class ActionModule(NormalAction):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> Any:
        # The role's private module shares this plugin for its progress lines, and has other options.
        if self._task.action.endswith("gke_tpu_nodepool"):
            try:
                # Ansible's own refusal of an unknown option has no hint.
                refuse_unknown_options(self._task.args.keys() - _SIGN_IN_ELSEWHERE, {*TASK_OPTIONS, "pools"})
            except FlexstartError as error:
                return {"failed": True, "changed": False, "msg": error.msg}
            self._task.args = respell(self._task.args)
        if self._task.async_val or self._task.no_log or self._task.check_mode:
            return super().run(tmp, task_vars)
        with _show_progress() as path:
            environment = self._task.environment
            inherited = environment if isinstance(environment, list) else [environment] if environment else []
            self._task.environment = [*inherited, {PROGRESS_FILE: path}]
            try:
                return super().run(tmp, task_vars)
            finally:
                self._task.environment = environment


@contextmanager
def _show_progress() -> Iterator[str]:
    done, started = threading.Event(), time.monotonic()

    def show(path: str) -> None:
        pause = _FIRST_REPORT_SECONDS
        while not done.wait(pause):
            with open(path, encoding="utf-8") as lines:
                report = summary(lines, time.monotonic() - started)
            if report:
                Display().display("\n".join(f"  {line}" for line in report))
                pause = _REPORT_SECONDS

    with tempfile.NamedTemporaryFile(prefix="flexstart-progress-") as file:
        thread = threading.Thread(target=show, args=(file.name,), daemon=True)
        thread.start()
        try:
            yield file.name
        finally:
            done.set()
            thread.join()
