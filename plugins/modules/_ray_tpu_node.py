#!/usr/bin/python
# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _ray_tpu_node
short_description: Private to the ray_tpu role
version_added: 0.1.0
description: Writes a host's Ray labels, installs Ray and runs it as a systemd unit.
extends_documentation_fragment: [flexstart.gcp.attributes, flexstart.gcp.attributes.private]
options:
  variables: {description: The role's variables without their prefix., type: dict, required: true}
  secrets: {description: The variables that may hold a secret (as JSON)., type: str, required: true}
  head_token: {description: The auth token that was read from the head., type: str, default: ""}
  was_idle: {description: Whether it was idle before this run changed its head., type: bool, default: false}
  facts: {description: What M(flexstart.gcp.tpu_facts) found., type: dict, required: true}
"""

EXAMPLES = "\n# None, as it is private.\n"
RETURN = "# Only its callers read the result."

from ..module_utils._core.converge import converge
from ..module_utils._module import Module, Options
from ..module_utils._ray.ensure import Ray
from ..module_utils._ray.settings import parse_settings

OPTIONS: Options = {
    "variables": {"type": "dict", "required": True},
    "secrets": {"type": "str", "required": True, "no_log": True},
    "head_token": {"type": "str", "default": "", "no_log": True},
    "was_idle": {"type": "bool", "default": False},
    "facts": {"type": "dict", "required": True},
}


def main() -> None:
    with Module(OPTIONS) as module:
        settings = parse_settings(module.params["variables"], module.params["secrets"])
        ray = Ray(module.params["facts"], module.params["head_token"], module.params["was_idle"])
        [outcome] = converge(ray, settings, module.check_mode)
        module.report([outcome], **outcome.result)


if __name__ == "__main__":
    main()
