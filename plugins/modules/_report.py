#!/usr/bin/python
# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _report
short_description: Private to the status, drift and teardown playbooks
version_added: 0.2.0
description:
  - Prints the table of each host's C(_report_results), and judges it. It runs on the control node.
  - B(Do not call it.) It may change or go in any release.
author:
  - The flexstart.gcp maintainers (!UNKNOWN)
options:
  step:
    description: V(read) is for status and drift, and the others for teardown. V(answers) only checks the answers.
    type: str
    choices: [read, answers, list, remove]
    required: true
  confirm: {description: A teardown's C(teardown_confirm)., type: raw}
  disrupt: {description: A teardown's C(teardown_disrupt)., type: raw}
  with_pools: {description: Whether the play includes the control node., type: bool}
"""

EXAMPLES = r"""
# None: only the collection's playbooks call this module.
"""

RETURN = r"""
problem: {description: Why a drift check or a teardown fails., returned: success, type: str}
proceed: {description: Whether a teardown goes on to remove what it listed., returned: success, type: bool}
stats: {description: What is handed to AWX., returned: success, type: dict}
"""
