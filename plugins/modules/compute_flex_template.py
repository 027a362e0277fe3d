#!/usr/bin/python
# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: compute_flex_template
short_description: Manage instance templates for flex-start VMs
version_added: 0.1.0
description:
  - Makes a regional instance template whose VMs are flex-start, for use in a resize request.
  - A template cannot be edited, so its name is O(name) plus a hash of its content, and other options make another
    version. Earlier versions stay until O(state=absent). An option that is left out takes its default.
  - At boot a VM runs O(startup_script), mounts O(mounts), fetches O(munge_secret) and joins O(slurm_conf_server), in
    that order, and stops at the first failure. The image needs bash and Python 3.9 or later.
  - The C(flexstart.gcp.slurm_flex) role makes its own templates. This module is for other uses.
extends_documentation_fragment:
  - flexstart.gcp.cloud
  - flexstart.gcp.attributes
options:
  name:
    description: The start of the template's name, at most 54 characters.
    type: str
    required: true
  region:
    description: The region of the groups that use it.
    type: str
    required: true
  state:
    description: V(absent) deletes every version that this module made under O(name), and fails on one in use.
    type: str
    choices: [present, absent]
    default: present
  machine_type:
    description:
      - Such as V(a4-highgpu-8g), V(a3-ultragpu-8g) or V(h4d-highmem-192). Required for O(state=present).
      - For these three families the name, the disk type and the network cards are checked. Other types pass as given.
    type: str
  image:
    description: V(NAME) or V(family/NAME) in this project, or a path or URL. Required for O(state=present).
    type: str
  disk_size_gb:
    description: The size of the boot disk. By default, that of the image.
    type: int
  disk_type:
    description: V(hyperdisk-balanced) for the three families; for others, by default Google's choice.
    type: str
  subnetwork:
    description: The first card's subnetwork, as a name or a path. By default, the network C(default).
    type: str
  additional_networks:
    description:
      - Further cards. An item is a subnetwork, or a dictionary with C(subnetwork), C(network) and C(nic_type).
      - A3 Ultra and A4 take an optional second C(GVNIC), then eight C(MRDMA) cards or none. H4D takes an optional
        second C(GVNIC), then one C(IRDMA) card or none. Left out, C(nic_type) follows from the length of the list.
    type: list
    elements: raw
  node_service_account:
    description: The VMs' service account, with the cloud-platform scope. By default, Compute Engine's default account.
    type: str
  network_tags:
    description: Network tags, for firewall rules.
    type: list
    elements: str
  labels:
    description: Labels of the VMs.
    type: dict
  startup_script:
    description: A script's text, run as root; by bash unless it starts with C(#!). It is metadata, so keep secrets out.
    type: str
  mounts:
    description: Buckets to mount, as in O(flexstart.gcp.gcsfuse_mount#module:mounts). The image needs gcsfuse.
    type: list
    elements: dict
  mount_defaults:
    description: Defaults for each item of O(mounts).
    type: dict
  max_run_duration:
    description: A VM's life, from V(10m) to V(7d), unless the resize request says otherwise. By default V(7d).
    type: raw
  slurm_conf_server:
    description: V(HOST) or V(HOST:PORT) of a configless Slurm controller. Left out, slurmd is not started.
    type: str
  munge_secret:
    description:
      - The name of the Secret Manager secret that holds the munge key, which the VM reads with its service account.
      - V(NAME) or V(projects/PROJECT/secrets/NAME), optionally with V(/versions/N). Left out, the image's key stays.
    type: str
"""

EXAMPLES = r"""
- name: Describe A4 VMs that mount a bucket
  flexstart.gcp.compute_flex_template:
    name: trainer
    region: us-central1
    machine_type: a4-highgpu-8g
    image: projects/acme-ml/global/images/family/slurm-node
    subnetwork: hpc
    max_run_duration: 12h
    mounts:
      - {bucket: acme-data, path: /gcs-training-data, read_only: true}

- name: Delete all its versions
  flexstart.gcp.compute_flex_template:
    name: trainer
    region: us-central1
    state: absent
"""

RETURN = r"""
template:
  description: The version that the options describe.
  returned: success
  type: dict
  contains:
    name: {description: Its full name; null for O(state=absent)., type: str, sample: trainer-1a2b3c4d}
    path:
      description: How a group refers to it; null for O(state=absent).
      type: str
      sample: projects/acme-ml/regions/us-central1/instanceTemplates/trainer-1a2b3c4d
    region: {description: Its region., type: str}
    state: {description: V(present) or V(absent)., type: str}
    other_versions: {description: The names of the other versions that exist., type: list, elements: str}
"""

from ..module_utils._compute.flex_vm.properties import instance_properties, parse_vm
from ..module_utils._compute.flex_vm.startup import parse_conf_server, parse_secret, secret_url
from ..module_utils._compute.templates import MAX_PREFIX_LENGTH, ensure_template
from ..module_utils._core.names import parse_name, parse_region
from ..module_utils._core.values import without_blanks
from ..module_utils._gcp.client import connect
from ..module_utils._module import CLOUD_OPTIONS, Module, Options

OPTIONS: Options = {
    "name": {"type": "str", "required": True},
    "region": {"type": "str", "required": True},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "machine_type": {"type": "str"},
    "image": {"type": "str"},
    "disk_size_gb": {"type": "int"},
    "disk_type": {"type": "str"},
    "subnetwork": {"type": "str"},
    "additional_networks": {"type": "list", "elements": "raw"},
    "node_service_account": {"type": "str"},
    "network_tags": {"type": "list", "elements": "str"},
    "labels": {"type": "dict"},
    "startup_script": {"type": "str"},
    "mounts": {"type": "list", "elements": "dict"},
    "mount_defaults": {"type": "dict"},
    "max_run_duration": {"type": "raw"},
    "slurm_conf_server": {"type": "str"},
    "munge_secret": {"type": "str", "no_log": False},
}


def main() -> None:
    with Module(OPTIONS, task_options=CLOUD_OPTIONS) as module:
        keys = without_blanks(module.params)
        prefix = parse_name("name", module.params["name"], MAX_PREFIX_LENGTH)
        region = parse_region("region", module.params["region"])
        server, secret = keys.get("slurm_conf_server"), keys.get("munge_secret")
        server = server and parse_conf_server("slurm_conf_server", server)
        secret = secret and parse_secret("munge_secret", secret)
        is_wanted = keys["state"] == "present"
        vm = parse_vm(keys, region, keys.get("mount_defaults"), require_unit=False) if is_wanted else None
        client = connect(module.params)
        munge_url = secret_url(secret, client.project, client.settings.endpoint("secretmanager"))
        properties = instance_properties(vm, client.project, server, munge_url) if vm else None
        outcomes, template = ensure_template(client, prefix, region, properties, module.check_mode)
        module.report(outcomes, template=template)


if __name__ == "__main__":
    main()
