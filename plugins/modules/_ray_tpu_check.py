#!/usr/bin/python
# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _ray_tpu_check
short_description: Private to the ray_tpu role
version_added: 0.1.0
description: Checks, on the control node, the role's variables or that the play's TPU slices are whole.
extends_documentation_fragment: [flexstart.gcp.attributes.info, flexstart.gcp.attributes.private]
options:
  variables: {description: The role's variables without their prefix., type: dict, required: true}
  step: {description: What to check., type: str, choices: [variables, slices], required: true}
  secrets: {description: The variables that may hold a secret (as JSON)., type: str}
  answers: {description: The TPU facts of the hosts that an earlier check asked for., type: list, elements: dict}
"""

EXAMPLES = "\n# None, as it is private.\n"
RETURN = "# Only its callers read the result."
