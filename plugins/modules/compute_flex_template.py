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
  - At boot a VM runs O(startup_script), mounts O(local_ssd), O(file_systems) and O(mounts), runs O(health_check),
    fetches O(auth_secret) and joins O(slurm_conf_server), in that order. The image needs bash and Python 3.9 or later.
  - It stops at the first failure, and writes that step and its last lines to the guest attribute
    C(flexstart/boot-failure).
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
  health_check:
    description: A script's text, like O(startup_script), run after the mounts. If it fails, slurmd does not start.
    type: str
    version_added: 0.2.0
  local_ssd:
    description: V(true) stripes the local SSDs and mounts them at /mnt/localssd, and a path mounts them there.
    type: raw
    version_added: 0.2.0
  file_systems:
    description:
      - NFS, Lustre or other file systems, each with C(src), C(path), C(fstype) and optionally C(opts).
      - The image needs their clients.
    type: list
    elements: dict
    version_added: 0.2.0
  metadata:
    description: Further instance metadata. Every user of the VM can read it.
    type: dict
    version_added: 0.2.0
  secure_boot:
    description: Makes Shielded VMs with Secure Boot, for which the image's drivers must be signed.
    type: bool
    version_added: 0.2.0
  api_fields:
    description:
      - Any other fields of the template's C(properties), in the API's spelling.
      - Items of C(disks) and C(networkInterfaces) are merged with the module's own by their position.
    type: dict
    version_added: 0.2.0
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
  slurm_auth:
    description: The cluster's C(AuthType). The key of V(slurm) is /etc/slurm/slurm.key.
    type: str
    choices: [munge, slurm]
    default: munge
    version_added: 0.2.0
  auth_secret:
    description:
      - The name of the Secret Manager secret that holds the cluster's key, which the VM reads with its service account.
      - V(NAME) or V(projects/PROJECT/secrets/NAME), optionally with V(/versions/N). Left out, the image's key stays.
    type: str
    version_added: 0.2.0
  munge_secret:
    description: Another name for O(auth_secret).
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

from dataclasses import replace

from ..module_utils._compute.flex_vm.properties import advise_on_vm, instance_properties, parse_vm
from ..module_utils._compute.flex_vm.startup import SlurmAccess, parse_auth_secret, parse_conf_server, secret_url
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
    "health_check": {"type": "str"},
    "local_ssd": {"type": "raw"},
    "file_systems": {"type": "list", "elements": "dict"},
    "metadata": {"type": "dict"},
    "secure_boot": {"type": "bool"},
    "api_fields": {"type": "dict"},
    "mounts": {"type": "list", "elements": "dict"},
    "mount_defaults": {"type": "dict"},
    "max_run_duration": {"type": "raw"},
    "slurm_conf_server": {"type": "str"},
    "slurm_auth": {"type": "str", "choices": ["munge", "slurm"], "default": "munge"},
    "auth_secret": {"type": "str", "no_log": False},
    "munge_secret": {"type": "str", "no_log": False},
}


def main() -> None:
    with Module(OPTIONS, task_options=CLOUD_OPTIONS) as module:
        keys = without_blanks(module.params)
        prefix = parse_name("name", module.params["name"], MAX_PREFIX_LENGTH)
        region = parse_region("region", module.params["region"])
        server = keys.get("slurm_conf_server")
        server = server and parse_conf_server("slurm_conf_server", server)
        secret = parse_auth_secret(keys)
        is_wanted = keys["state"] == "present"
        vm = parse_vm(keys, region, keys.get("mount_defaults"), require_unit=False) if is_wanted else None
        client = connect(module.params)
        slurm = SlurmAccess(server, secret_url(secret, client.project, client.settings.endpoint("secretmanager")))
        if keys["slurm_auth"] == "slurm":
            slurm = replace(slurm, key_path="/etc/slurm/slurm.key", uses_munge=False)
        properties = instance_properties(vm, client.project, slurm) if vm else None
        module.warn(f"Template {prefix}: {advice}" for advice in (advise_on_vm(vm) if vm else ()))
        outcomes, template = ensure_template(client, prefix, region, properties, module.check_mode)
        module.report(outcomes, template=template)


if __name__ == "__main__":
    main()
