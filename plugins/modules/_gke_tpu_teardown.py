#!/usr/bin/python
# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _gke_tpu_teardown
short_description: Private to the teardown playbook
version_added: 0.1.0
description:
  - Removes TPU pools, and the workload policies that were made for them and that no other pool uses.
  - B(Do not call it.) It may change or go in any release. Use the C(flexstart.gcp.teardown) playbook.
author:
  - The flexstart.gcp maintainers (!UNKNOWN)
extends_documentation_fragment:
  - flexstart.gcp.cloud
  - flexstart.gcp.attributes
options:
  pools:
    description: Items as for M(flexstart.gcp.gke_tpu_nodepool), with their defaults filled in.
    type: list
    elements: dict
    required: true
  disrupt:
    description: Whether pools that have or wait for nodes may go. Check mode lists them either way.
    type: str
    choices: [if_idle, always]
    required: true
"""

EXAMPLES = r"""
# None: only the teardown playbook calls this module.
"""

RETURN = r"""
resources:
  description: The pools and policies that went, and the policies that had to stay.
  returned: success
  type: list
  elements: dict
"""

from ..module_utils._gcp.client import connect
from ..module_utils._gke.pools.requested import picked
from ..module_utils._gke.pools.teardown import parse_described, refuse_doubtful_place, tear_down
from ..module_utils._module import CLOUD_OPTIONS, Module, Options, check_options

OPTIONS: Options = {
    "pools": {"type": "list", "elements": "dict", "required": True},
    "disrupt": {"type": "str", "choices": ["if_idle", "always"], "required": True},
}
REQUIRED = ("name", "cluster", "location")
# Removal looks at nothing else, so a mistake in another option does not stand in its way.
POOL_OPTIONS: Options = {
    **{name: {"type": "str"} for name in (*REQUIRED, "tpu_type", "machine_type", "topology", "workload_policy")},
    "slices": {"type": "int"},
}


def main() -> None:
    with Module(OPTIONS, task_options=CLOUD_OPTIONS) as module:
        for pool in module.params["pools"]:
            refuse_doubtful_place(pool, CLOUD_OPTIONS)
        items = [check_options(POOL_OPTIONS, picked(pool, POOL_OPTIONS), REQUIRED) for pool in module.params["pools"]]
        described = [parse_described(item) for item in items]
        even_in_use = module.params["disrupt"] == "always"
        client = connect(module.params)
        outcomes, warnings = tear_down(client, described, even_in_use=even_in_use, check_mode=module.check_mode)
        for warning in warnings:
            module.ansible.warn(warning)
        module.report(outcomes, "resources")


if __name__ == "__main__":
    main()
