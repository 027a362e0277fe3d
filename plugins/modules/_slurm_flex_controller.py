#!/usr/bin/python
# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _slurm_flex_controller
short_description: Private to the slurm_flex role
version_added: 0.1.0
description:
  - Checks the role's variables, and installs flex-start partitions on a Slurm controller.
  - B(Do not call it.) It may change or go in any release. Use the C(flexstart.gcp.slurm_flex) role.
author:
  - The flexstart.gcp maintainers (!UNKNOWN)
extends_documentation_fragment:
  - flexstart.gcp.attributes
options:
  step:
    description: V(validate) contacts no host, V(inspect) only reads, and V(converge) makes the changes.
    type: str
    choices: [validate, inspect, converge]
    required: true
  variables:
    description: The role's variables, without their prefix. The action plugin hands them on checked.
    type: dict
    required: true
  placement:
    description: The result of the cloud task, for V(converge).
    type: dict
  pip_args:
    description: Further arguments of pip, which may hold a password.
    type: raw
  archive:
    description: The flexstart program in base64. The action plugin sets it.
    type: str
"""

EXAMPLES = r"""
# None: only the slurm_flex role calls this module.
"""

RETURN = r"""
report:
  description: The controller's part of C(slurm_flex_result).
  returned: unless O(step=validate)
  type: dict
"""

import base64
import shlex

from ..module_utils._core.converge import converge
from ..module_utils._module import Module, Options
from ..module_utils._slurm.controller.ensure import Controller, list_parts
from ..module_utils._slurm.controller.state import WantedController
from ..module_utils._slurm.records import parse_partition

OPTIONS: Options = {
    "step": {"type": "str", "choices": ["validate", "inspect", "converge"], "required": True},
    "variables": {"type": "dict", "required": True},
    "placement": {"type": "dict"},
    "pip_args": {"type": "raw", "no_log": True},
    # No secret, but too long for the host's log.
    "archive": {"type": "str", "no_log": True},
}


def main() -> None:
    with Module(OPTIONS) as module:
        variables = module.params["variables"]
        wanted = WantedController(
            **{**variables, "present": [parse_partition(text) for text in variables["present"]]},
            archive=base64.b64decode(module.params["archive"]),
            placement=module.params["placement"],
            pip_args=shlex.split(module.params["pip_args"] or ""),
        )
        is_first_look = module.params["step"] == "inspect"
        [outcome] = converge(Controller(is_first_look), wanted, module.check_mode or is_first_look)
        module.report([outcome, *list_parts(outcome)], **outcome.result)


if __name__ == "__main__":
    main()
