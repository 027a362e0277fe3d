#!/usr/bin/python
# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _slurm_flex_cloud
short_description: Private to the slurm_flex role
version_added: 0.1.0
description:
  - Makes or removes the templates and policies of a cluster's partitions.
  - B(Do not call it.) It may change or go in any release. Use the C(flexstart.gcp.slurm_flex) role.
author:
  - The flexstart.gcp maintainers (!UNKNOWN)
extends_documentation_fragment:
  - flexstart.gcp.cloud
  - flexstart.gcp.attributes
options:
  step:
    description: V(create) runs before the controller changes, and V(prune) after.
    type: str
    choices: [create, prune]
    required: true
  variables:
    description: The role's variables, without their prefix.
    type: dict
    required: true
  controller:
    description: What the role found on the controller.
    type: dict
    required: true
"""

EXAMPLES = r"""
# None: only the slurm_flex role calls this module.
"""

RETURN = r"""
resources:
  description: What was made or deleted, and what had to stay.
  returned: success
  type: list
  elements: dict
placement:
  description: The project, the endpoints and each zone's template and policy.
  returned: success
  type: dict
stale:
  description: Whether there is anything for the V(prune) step.
  returned: success
  type: bool
"""

from ..module_utils._gcp.client import connect
from ..module_utils._module import CLOUD_OPTIONS, Module, Options
from ..module_utils._slurm.controller.cloud import (
    Cluster,
    create_resources,
    describe_placement,
    plan_cloud,
    prune_resources,
)
from ..module_utils._slurm.controller.partitions import parse_munge_secret, parse_partitions

OPTIONS: Options = {
    "step": {"type": "str", "choices": ["create", "prune"], "required": True},
    "variables": {"type": "dict", "required": True},
    "controller": {"type": "dict", "required": True},
}


def main() -> None:
    with Module(OPTIONS, task_options=CLOUD_OPTIONS) as module:
        variables, found = module.params["variables"], module.params["controller"]
        partitions = parse_partitions(variables)
        cluster = Cluster(
            found["cluster_id"], found["conf_server"], parse_munge_secret(variables), found["installed_project"]
        )
        client = connect(module.params)
        plan = plan_cloud(client, cluster, partitions)
        if module.params["step"] == "create":
            outcomes = create_resources(client, plan, module.check_mode)
        else:
            removed = [partition.name for partition in partitions if partition.record is None]
            outcomes = prune_resources(client, cluster, plan, removed, module.check_mode)
        for outcome in outcomes:
            outcome.result = {"path": outcome.result["path"]}
        module.report(outcomes, "resources", placement=describe_placement(client, plan), stale=bool(plan.stale))


if __name__ == "__main__":
    main()
