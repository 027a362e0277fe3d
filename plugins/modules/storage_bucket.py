#!/usr/bin/python
# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: storage_bucket
short_description: Manage a Cloud Storage bucket
version_added: 0.2.0
description:
  - A new bucket has uniform access, and cannot be made public.
  - A bucket of the project that exists is adopted, and an option that is left out keeps its value. Another project's
    bucket is refused.
  - No bucket is replaced, and no object is ever deleted. Only an empty bucket that this module made can be deleted.
extends_documentation_fragment:
  - flexstart.gcp.cloud
  - flexstart.gcp.attributes
options:
  name:
    description: The bucket's name, which is unique in the world. Required, here or in each item of O(buckets).
    type: str
  location:
    description:
      - A region such as V(us-central1), or several such as V(us) or V(nam4).
      - Required to create it. It cannot change.
    type: str
  hierarchical_namespace:
    description: Whether it has real folders, which makes renaming a checkpoint quick. Off by default. It cannot change.
    type: bool
  uniform_access:
    description: Whether only IAM gives access, and no ACL. A new bucket gets V(true) by default.
    type: bool
  public_access_prevention:
    description: Whether it cannot be made public. A new bucket gets V(true) by default.
    type: bool
  soft_delete:
    description:
      - How long a deleted object can be restored, and is still billed. V(0), or from V(7d) to V(90d).
      - Google's default is V(7d), which is costly for checkpoints that are often overwritten.
    type: raw
  labels:
    description: Labels to set. Others stay.
    type: dict
  readers:
    description:
      - Who gets C(roles/storage.objectViewer) on the bucket. Nobody loses a role by being left out.
      - Each is a service account's short name or address, or a member such as V(group:ml@example.com).
    type: list
    elements: str
  writers:
    description: Who gets C(roles/storage.objectUser), which reads too. Written like O(readers).
    type: list
    elements: str
  state:
    description: Whether the bucket should exist.
    type: str
    choices: [present, absent]
    default: present
  disrupt:
    description:
      - Only V(always) turns on O(uniform_access) or O(public_access_prevention) for a bucket that has objects, since
        that can shut out their readers.
    type: str
    choices: [never, if_idle, always]
    default: never
  buckets:
    description:
      - Many buckets in one task. Items take the options above, and options beside the list are their defaults.
        Credentials, O(project) and O(timeout) are for the whole task.
      - All items are validated before any is changed.
    type: list
    elements: dict
"""

EXAMPLES = r"""
- name: Make a bucket for checkpoints
  flexstart.gcp.storage_bucket:
    name: acme-ml-checkpoints
    location: us-central1
    hierarchical_namespace: true
    soft_delete: 0
    writers: ["group:ml@example.com"]
"""

RETURN = r"""
buckets:
  description: One entry a bucket, in both forms.
  returned: unless the input is refused
  type: list
  elements: dict
  contains:
    name: {description: The bucket's name., type: str}
    state: {description: V(present) or V(absent)., type: str}
    location: {description: Its location in lower case., type: str, returned: when present}
    hierarchical_namespace: {description: Whether it has real folders., type: bool, returned: when present}
    uniform_access: {description: Whether only IAM gives access., type: bool, returned: when present}
    public_access_prevention: {description: Whether it cannot be made public., type: bool, returned: when present}
    soft_delete: {description: A duration or V(off)., type: str, returned: when present}
    labels: {description: All its labels., type: dict, returned: when present}
    changed: {description: Whether this bucket changed., type: bool}
    actions:
      description: What was done, from V(create), V(update), V(grant) and V(delete).
      type: list
      elements: str
    error: {description: Why this bucket failed., type: str, returned: when it failed}
"""

from ..module_utils._core.converge import converge
from ..module_utils._module import CLOUD_OPTIONS, Module
from ..module_utils._project.apis import connect_patiently
from ..module_utils._storage.buckets import Buckets
from ..module_utils._storage.wanted import OPTIONS, REQUIRED, parse_bucket


def main() -> None:
    with Module(OPTIONS, list_option="buckets", required=REQUIRED, task_options=CLOUD_OPTIONS) as module:
        wanted = module.wanted(parse_bucket)
        module.report(converge(Buckets(connect_patiently(module.params)), wanted, module.check_mode))


if __name__ == "__main__":
    main()
