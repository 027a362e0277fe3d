# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Checks the slurm_flex role's variables on the control node, and packs the program for the controller."""

from __future__ import annotations

import base64
from typing import Any

from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils._core.errors import FlexstartError
from ..module_utils._host.bundle import bundle
from ..module_utils._slurm.controller.partitions import parse_partitions
from ..module_utils._slurm.controller.variables import controller_variables, parse_pip_args


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        args = self._task.args
        try:
            partitions = parse_partitions(args["variables"])
            variables = controller_variables(args["variables"], partitions)
            pip_args = parse_pip_args(args.get("pip_args"))
        except FlexstartError as error:
            return {"failed": True, "changed": False, "msg": error.msg}
        for partition in partitions:
            for warning in partition.warnings:
                Display().warning(warning)
        if args["step"] == "validate":
            return {"changed": False, "has_api_fields": any(vm.api_fields for each in partitions for _, vm in each.vms)}
        archive = base64.b64encode(bundle("_slurm.cli")).decode()
        module_args = {**args, "variables": variables, "pip_args": pip_args, "archive": archive}
        try:
            return dict(self._execute_module(module_args=module_args, task_vars=task_vars))
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)
