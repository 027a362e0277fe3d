#!/usr/bin/python
# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: compute_workload_policy
short_description: Manage Compute Engine workload policies
version_added: 0.1.0
description:
  - A workload policy gives a multi-host TPU 7x pool its topology, or keeps a group of VMs close together.
  - Policies cannot be edited, so a different setting means a replacement, which O(disrupt) must allow.
  - An option that is left out keeps its value on an existing policy.
extends_documentation_fragment:
  - flexstart.gcp.cloud
  - flexstart.gcp.attributes
options:
  name:
    description: The policy's name. Required, here or in each item of O(policies).
    type: str
  region:
    description: The region of the pools or groups that use it. Required, here or in each item of O(policies).
    type: str
  type:
    description: V(HIGH_THROUGHPUT), which a new policy gets by default, or V(HIGH_AVAILABILITY).
    type: str
  accelerator_topology:
    description: The shape of a slice, such as V(2x2x2). Excludes O(max_topology_distance).
    type: str
  accelerator_topology_mode:
    description: V(AUTO_CONNECT), Google's default, or V(PROVISION_ONLY). Needs O(accelerator_topology).
    type: str
  max_topology_distance:
    description: How far apart the VMs may be. One of V(SUBBLOCK), V(BLOCK) and V(CLUSTER), or V(1), V(2) and V(3).
    type: raw
  description:
    description: Free text. Changing it also means a replacement.
    type: str
  state:
    description: Whether the policy should exist.
    type: str
    choices: [present, absent]
    default: present
  disrupt:
    description:
      - Whether a policy with other settings may be replaced.
      - Compute Engine refuses to delete a policy in use, even under V(always). Check mode cannot foresee that refusal.
    type: str
    choices: [never, if_idle, always]
    default: never
  policies:
    description:
      - Many policies in one task, at most 1000. Items take the options above, and options beside the list are
        their defaults. Credentials, O(project) and O(timeout) are for the whole task.
      - All items are validated before any is changed.
    type: list
    elements: dict
"""

EXAMPLES = r"""
- name: Hold the topology of a TPU 7x slice
  flexstart.gcp.compute_workload_policy:
    name: ironwood-2x2x2
    region: us-central1
    accelerator_topology: 2x2x2

- name: Manage several policies in one task
  flexstart.gcp.compute_workload_policy:
    region: us-central1
    policies:
      - {name: one-block, max_topology_distance: BLOCK}
      - {name: ironwood-2x2x2, state: absent}
"""

RETURN = r"""
policies:
  description: One entry a policy, in both forms.
  returned: unless the input is refused
  type: list
  elements: dict
  contains:
    name: {description: The policy's name., type: str}
    region: {description: Its region., type: str}
    path:
      description: How other resources refer to it.
      type: str
      sample: projects/acme-ml/regions/us-central1/resourcePolicies/one-block
    state: {description: V(present) or V(absent)., type: str}
    type: {description: Its type., type: str}
    accelerator_topology: {description: Its topology or null., type: str}
    accelerator_topology_mode: {description: Its topology mode or null., type: str}
    max_topology_distance: {description: Its distance or null., type: str}
    description: {description: Its description or null., type: str}
    changed: {description: Whether this policy changed., type: bool}
    actions:
      description: What was done. Empty, or one of V(create), V(replace) and V(delete).
      type: list
      elements: str
    error: {description: Why this policy failed., type: str, returned: when it failed}
"""

from ..module_utils._compute.policies import parse_policy
from ..module_utils._core.converge import converge
from ..module_utils._core.disrupt import DISRUPT_CHOICES
from ..module_utils._gcp.client import connect
from ..module_utils._gcp.resources import Resources
from ..module_utils._module import CLOUD_OPTIONS, Module, Options

OPTIONS: Options = {
    "name": {"type": "str"},
    "region": {"type": "str"},
    "type": {"type": "str"},
    "accelerator_topology": {"type": "str"},
    "accelerator_topology_mode": {"type": "str"},
    "max_topology_distance": {"type": "raw"},
    "description": {"type": "str"},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "disrupt": {"type": "str", "choices": DISRUPT_CHOICES, "default": "never"},
}


def main() -> None:
    with Module(OPTIONS, list_option="policies", required=("name", "region"), task_options=CLOUD_OPTIONS) as module:
        wanted = module.wanted(parse_policy)
        module.report(converge(Resources(connect(module.params)), wanted, module.check_mode))


if __name__ == "__main__":
    main()
