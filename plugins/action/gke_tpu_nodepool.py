# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Looks at the options ahead of Ansible, and then runs the module."""

from __future__ import annotations

from typing import Any

from ..module_utils._core.errors import FlexstartError
from ..module_utils._gke.pools.gcloud import respell
from ..module_utils._gke.pools.hints import refuse_unknown_options
from ..modules.gke_tpu_nodepool import TASK_OPTIONS
from ._with_progress import ActionModule as ProgressAction

# Beside a task's credentials, these are google.cloud's options for signing in, and not about the nodes.
_SIGN_IN_ELSEWHERE = {"scopes", "service_account_email"}


class ActionModule(ProgressAction):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> Any:
        try:
            # Ansible's own refusal of an unknown option has no hint.
            refuse_unknown_options(self._task.args.keys() - _SIGN_IN_ELSEWHERE, {*TASK_OPTIONS, "pools"})
        except FlexstartError as error:
            return {"failed": True, "changed": False, "msg": error.msg}
        self._task.args = respell(self._task.args)
        return super().run(tmp, task_vars)
