#!/usr/bin/python
# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: compute_network
short_description: Manage a VPC network with its subnetwork, NAT and firewall rules
version_added: 0.2.0
description:
  - Makes all that VMs or a GKE cluster without public addresses need. Nothing is open to the internet unless you ask.
  - With O(rdma_for), it makes the networks for the further cards of an A4, A3 Ultra or H4D.
  - A network that exists is adopted, and gets the parts that it lacks. A NAT or a rule that already does the job
    counts, whatever its name. Somebody else's NAT is never changed, nor a rule that O(firewall_rules) does not list.
  - A network is never replaced. Only what this module made is ever deleted, and only while nothing uses it.
extends_documentation_fragment:
  - flexstart.gcp.cloud
  - flexstart.gcp.attributes
options:
  name:
    description: The name of the network and of its subnetwork. Required, here or in each item of O(networks).
    type: str
  region:
    description: The region of the subnetwork. Required, except with O(rdma_for) or to remove the network.
    type: str
  cidr:
    description:
      - The subnetwork's range, such as V(10.0.0.0/18). Required to create it. It can later grow around itself.
      - With O(rdma_for), it is cut into sixteen parts, and defaults to V(192.168.128.0/17).
    type: str
  pods_cidr:
    description:
      - The secondary range C(pods), for GKE. It can be added later, but not changed.
      - A new subnetwork gets a free /14 by default, or no range with V(none).
    type: str
  mtu:
    description: From 1300 to 8896, which a new network gets by default. It cannot change.
    type: int
  private_google_access:
    description: Whether VMs without a public address reach Google's APIs. Defaults to V(true).
    type: bool
  nat:
    description: Whether VMs without a public address reach the internet. Defaults to V(true).
    type: bool
  internal_rule:
    description: Whether the rule C(NAME-internal) lets in traffic from the subnetwork's ranges. Defaults to V(true).
    type: bool
  iap_rule:
    description: Whether the rule C(NAME-iap) lets in SSH through Identity-Aware Proxy. Defaults to V(true).
    type: bool
  firewall_rules:
    description:
      - Further rules that let traffic in, at most 100. Each is named C(NAME-RULE).
      - A rule has C(name), C(sources) (ranges), C(allow) (such as V(tcp:443), V(udp:8000-8100) or V(icmp)), and
        optionally C(target_tags) and C(state).
      - Leaving a rule out never removes it; its C(state) set to V(absent) does.
    type: list
    elements: dict
  rdma_for:
    description: The machine type that the network is for, such as V(a4-highgpu-8g). Needs O(zone).
    type: str
  zone:
    description: The one zone of a network with O(rdma_for).
    type: str
  state:
    description:
      - Whether the network should exist.
      - With V(absent), an adopted network loses only the parts that this module added, and stays.
    type: str
    choices: [present, absent]
    default: present
  disrupt:
    description: Only V(always) lets a network that is in use lose its NAT or Private Google Access.
    type: str
    choices: [never, if_idle, always]
    default: never
  networks:
    description:
      - Many networks in one task, made side by side. Items take the options above, and options beside the list are
        their defaults. Credentials, O(project) and O(timeout) are for the whole task.
      - All items are validated before any is changed. Ranges in one region must not overlap.
    type: list
    elements: dict
"""

EXAMPLES = r"""
- name: Make a network for VMs and a cluster, and one for the RDMA cards of A4 VMs
  flexstart.gcp.compute_network:
    networks:
      - name: training
        region: us-central1
        cidr: 10.0.0.0/18
        firewall_rules:
          - {name: dashboards, sources: 10.20.0.0/16, allow: "tcp:8265"}
      - {name: training-rdma, zone: us-central1-b, rdma_for: a4-highgpu-8g}
"""

RETURN = r"""
networks:
  description: One entry a network, in both forms.
  returned: unless the input is refused
  type: list
  elements: dict
  contains:
    name: {description: The network's name., type: str}
    region: {description: The region of its subnetworks., type: str}
    path: {description: How other resources refer to it., type: str, sample: projects/acme-ml/global/networks/training}
    state: {description: V(present) or V(absent)., type: str}
    subnetworks:
      description: The C(name), C(cidr) and C(pods_cidr) of each. For RDMA, in the order of a VM's further cards.
      type: list
      elements: dict
    changed: {description: Whether this network changed., type: bool}
    actions:
      description: What was done. Empty, or one of V(create), V(update), V(delete) and V(delete_only_our_parts).
      type: list
      elements: str
    error: {description: Why this network failed., type: str, returned: when it failed}
"""

from ..module_utils._compute.networks.ensure import Networks
from ..module_utils._compute.networks.wanted import OPTIONS, REQUIRED, check_together, parse_network
from ..module_utils._core.converge import converge
from ..module_utils._module import CLOUD_OPTIONS, Module
from ..module_utils._project.apis import connect_patiently


def main() -> None:
    with Module(OPTIONS, list_option="networks", required=REQUIRED, task_options=CLOUD_OPTIONS) as module:
        wanted = check_together(module.wanted(parse_network))
        module.report(converge(Networks(connect_patiently(module.params)), wanted, module.check_mode))


if __name__ == "__main__":
    main()
