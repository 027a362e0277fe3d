#!/usr/bin/python
# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: iam_service_account
short_description: Manage a service account and its roles in the project
version_added: 0.2.0
description:
  - Makes the account, and adds its roles to the project's IAM policy. Other members, conditions and audit settings stay
    as they are, also if somebody else edits the policy at the same time.
  - An account that exists is adopted. No role is taken from an account that stays, and no key is ever made.
  - Only an account that this module made is ever deleted, together with its roles in the project.
extends_documentation_fragment:
  - flexstart.gcp.cloud
  - flexstart.gcp.attributes
options:
  name:
    description:
      - The part of its address before the @, of 6 to 30 characters.
      - Required, here or in each item of O(service_accounts).
    type: str
  purpose:
    description:
      - V(gke_nodes) gives C(roles/container.defaultNodeServiceAccount) and C(roles/artifactregistry.reader).
      - V(slurm_nodes) gives C(roles/logging.logWriter) and C(roles/monitoring.metricWriter).
      - V(slurm_controller) gives those two and C(roles/compute.instanceAdmin.v1). It also gets
        C(roles/iam.serviceAccountUser) on each V(slurm_nodes) account of the same task.
    type: str
  roles:
    description: Further roles in the project, such as V(roles/storage.objectViewer).
    type: list
    elements: str
  display_name:
    description: What the console shows. A new account gets its name by default.
    type: str
  state:
    description: Whether the account should exist.
    type: str
    choices: [present, absent]
    default: present
  disrupt:
    description: Only V(always) deletes an account that a VM, an instance template or a node pool of the project uses.
    type: str
    choices: [never, if_idle, always]
    default: never
  service_accounts:
    description:
      - Many accounts in one task. Items take the options above, and options beside the list are their defaults.
        Credentials, O(project) and O(timeout) are for the whole task.
      - All items are validated before any is changed.
    type: list
    elements: dict
"""

EXAMPLES = r"""
- name: Make the accounts of a Slurm cluster
  flexstart.gcp.iam_service_account:
    service_accounts:
      - {name: hpc-controller, purpose: slurm_controller}
      - {name: hpc-nodes, purpose: slurm_nodes, roles: [roles/artifactregistry.reader]}
"""

RETURN = r"""
service_accounts:
  description: One entry an account, in both forms.
  returned: unless the input is refused
  type: list
  elements: dict
  contains:
    name: {description: The account's name., type: str}
    email: {description: Its address., type: str, sample: hpc-nodes@acme-ml.iam.gserviceaccount.com}
    state: {description: V(present) or V(absent)., type: str}
    roles:
      description: Its roles in the project. They are looked up only if the task gives some account a role.
      type: list
      elements: str
    changed: {description: Whether this account changed., type: bool}
    actions:
      description: What was done, from V(create), V(update), V(grant) and V(delete).
      type: list
      elements: str
    error: {description: Why this account failed., type: str, returned: when it failed}
"""

from ..module_utils._core.converge import converge
from ..module_utils._module import CLOUD_OPTIONS, Module
from ..module_utils._project.accounts import Accounts
from ..module_utils._project.apis import connect_patiently
from ..module_utils._project.purposes import OPTIONS, REQUIRED, link_accounts, parse_account


def main() -> None:
    with Module(OPTIONS, list_option="service_accounts", required=REQUIRED, task_options=CLOUD_OPTIONS) as module:
        wanted = link_accounts(module.wanted(parse_account))
        module.report(converge(Accounts(connect_patiently(module.params)), wanted, module.check_mode))


if __name__ == "__main__":
    main()
