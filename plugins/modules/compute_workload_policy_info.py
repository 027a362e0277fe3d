#!/usr/bin/python
# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: compute_workload_policy_info
short_description: List Compute Engine workload policies
version_added: 0.1.0
description:
  - Reads a region's workload policies, with the operations that are running on them.
extends_documentation_fragment:
  - flexstart.gcp.cloud
  - flexstart.gcp.cloud.query
  - flexstart.gcp.attributes.info
options:
  region:
    description: The region to read.
    type: str
    required: true
  name:
    description: Only the policy of this name. If there is none, the list is empty.
    type: str
"""

EXAMPLES = r"""
- name: Find the policies that hold a 2x2x2 topology
  flexstart.gcp.compute_workload_policy_info:
    region: us-central1
    query: "[?accelerator_topology=='2x2x2'].name"
  register: found
"""

RETURN = r"""
policies:
  description: The policies, by name.
  returned: success
  type: list
  elements: dict
  contains:
    name: {description: The policy's name., type: str}
    region: {description: Its region., type: str}
    path: {description: How other resources refer to it., type: str}
    status: {description: Compute Engine's word for its state., type: str, sample: READY}
    type: {description: Its type., type: str}
    accelerator_topology: {description: Its topology or null., type: str}
    accelerator_topology_mode: {description: Its topology mode or null., type: str}
    max_topology_distance: {description: Its distance or null., type: str}
    description: {description: Its description or null., type: str}
    operations:
      description: The unfinished operations on it, each with C(name), C(type) and C(status).
      type: list
      elements: dict
query_result:
  description: The value of O(query).
  returned: when O(query) is set
  type: raw
"""

from ..module_utils._compute.policies import describe_policies
from ..module_utils._core.names import parse_region
from ..module_utils._gcp.client import connect
from ..module_utils._gcp.query import query_result
from ..module_utils._module import CLOUD_OPTIONS, Module, Options

OPTIONS: Options = {
    "region": {"type": "str", "required": True},
    "name": {"type": "str"},
    "query": {"type": "str"},
}


def main() -> None:
    with Module(OPTIONS, task_options=CLOUD_OPTIONS) as module:
        region = parse_region("region", module.params["region"])
        policies = describe_policies(connect(module.params), region, module.params["name"])
        module.exit(policies=policies, **query_result(module.params["query"], policies))


if __name__ == "__main__":
    main()
