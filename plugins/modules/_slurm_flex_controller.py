#!/usr/bin/python
# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _slurm_flex_controller
short_description: Private to the slurm_flex role
version_added: 0.1.0
description: Checks the variables, inspects a Slurm controller, compares it with the play's others, or installs on it.
extends_documentation_fragment: [flexstart.gcp.attributes, flexstart.gcp.attributes.private]
options:
  variables: {description: The role's variables without their prefix., type: dict}
  step: {description: Which of them., type: str, choices: [validate, inspect, compare, converge], required: true}
  placement: {description: The result of the cloud task., type: dict}
  installation_id: {description: That of the primary controller., type: str}
  pip_args: {description: Further arguments of pip. They may hold a password., type: raw}
  archive: {description: The flexstart program in base64. The action plugin sets it., type: str}
"""

EXAMPLES = "\n# None, as it is private.\n"
RETURN = "# Only its callers read the result."

import base64
import shlex

from ..module_utils._core.converge import converge
from ..module_utils._module import Module, Options
from ..module_utils._slurm.controller.ensure import Controller, list_parts
from ..module_utils._slurm.controller.state import WantedController
from ..module_utils._slurm.records import parse_partition

OPTIONS: Options = {
    "step": {"type": "str", "choices": ["validate", "inspect", "compare", "converge"], "required": True},
    "variables": {"type": "dict"},
    "placement": {"type": "dict"},
    "installation_id": {"type": "str"},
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
            installation_id=module.params["installation_id"],
            pip_args=shlex.split(module.params["pip_args"] or ""),
        )
        is_first_look = module.params["step"] == "inspect"
        controller = Controller(is_first_look)
        [outcome] = converge(controller, wanted, module.check_mode or is_first_look)
        module.report([outcome, *list_parts(outcome, controller.findings)], **outcome.result)


if __name__ == "__main__":
    main()
