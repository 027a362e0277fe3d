#!/usr/bin/python
# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gcsfuse_mount
short_description: Mount Cloud Storage buckets with gcsfuse
version_added: 0.1.0
description:
  - Keeps one fstab line for each mount and makes the running mount match it. It finds and repairs a wrong bucket,
    changed options, a dead daemon and stacked mounts.
  - A mount is described in full, so an option that is left out is removed.
  - A mount that fails or hangs is undone. The previous line and the previous mount come back.
  - Where systemd runs, it starts the mounts, so they outlive the login.
extends_documentation_fragment:
  - flexstart.gcp.attributes
requirements:
  - Linux, root and gcsfuse 2.8 or later, to mount. O(state=present) needs only a writable O(fstab).
options:
  bucket:
    description:
      - The bucket's name, or V(gs://BUCKET/PREFIX) to mount one folder of it. V(_) mounts every permitted bucket.
      - Required when O(state) is V(mounted) or V(present).
    type: str
  path:
    description:
      - The absolute mount point, which is created if need be. Required, here or in each item of O(mounts).
      - A folder of the system is refused, as is a path that another file system has, in fstab or mounted.
    type: str
  profile:
    description:
      - Tunes gcsfuse for a workload. One of V(aiml-training), V(aiml-checkpointing) and V(aiml-serving).
      - If the installed gcsfuse has no profiles, the equivalent options are written. O(options) win over either.
      - All three cache metadata for ever. Set C(metadata_cache_ttl_secs) if others rewrite the objects.
    type: str
  options:
    description:
      - More gcsfuse flags and mount options, as a dict, a list or a comma-separated string. Hyphens and underscores
        are the same, and a leading C(--) is ignored.
      - C(uid) and C(gid) take names. Put C(file_mode) and C(dir_mode) in quotes; a number that YAML may have read
        in two ways is refused.
      - C(_netdev) and C(nofail) are added unless they are set to V(false). With C(noauto), C(nofail) is not added.
      - The C(fuse-options) of a C(config_file) are copied into the line, because gcsfuse would otherwise drop them.
      - In the list form, an item's options are merged over those beside the list, name by name.
    type: raw
  cache_dir:
    description:
      - Turns the file cache on. The mount gets a folder of its own in this one, and at boot waits for the disk that
        fstab mounts there.
    type: str
  read_only:
    description: Mount read-only. Left out, the mount is writable unless O(options) has C(ro).
    type: bool
  allow_other:
    description:
      - Let users other than root in, as far as C(uid), C(gid) and the modes allow.
      - It is left out of a C(noauto,user) line with O(state=present) if it would keep users from mounting it.
    type: bool
    default: true
  requires:
    description: Units that systemd must start first, such as the service that mounts a local SSD.
    type: list
    elements: str
  state:
    description:
      - V(mounted) writes the line and mounts. V(present) only writes the line.
      - V(unmounted) only unmounts. V(absent) unmounts, and removes the line and the empty mount point.
    type: str
    choices: [mounted, present, unmounted, absent]
    default: mounted
  remove_mount_point:
    description: Whether O(state=absent) also removes the mount point, if it is empty.
    type: bool
    default: true
    version_added: 0.2.0
  disrupt:
    description:
      - Whether a working mount may be interrupted to apply a change. If not, fstab is still updated, with a warning
        and RV(mounts[].remount_pending).
      - Under V(always) a busy mount is detached. Its users keep the files that they have open, and none is killed.
      - Unmounting a busy mount fails unless this is V(always). A dead mount is repaired whatever this says.
    type: str
    choices: [never, if_idle, always]
    default: if_idle
  fstab:
    description: The file to edit, of at most 1 MiB. Only C(/etc/fstab) is read at boot.
    type: path
    default: /etc/fstab
  backup:
    description: Copy O(fstab) to a file with a time stamp before the task first changes it.
    type: bool
    default: false
  timeout:
    description: How long each mount may take, such as V(90s) or V(2m), or in seconds. A rollback is not counted.
    type: raw
    default: 60
  mounts:
    description:
      - Many mounts in one task, at most 500. Items take the options above, and options beside the list are their
        defaults.
      - All items are validated before any is changed. If one then fails to mount, the others are still done.
    type: list
    elements: dict
notes:
  - gcsfuse hands C(nofail) to the kernel, which refuses it, so C(mount PATH) fails on a line that has it.
    Use C(systemctl start PATH), or the option C(noauto).
seealso:
  - name: Cloud Storage FUSE options
    description: Every gcsfuse flag.
    link: https://cloud.google.com/storage/docs/cloud-storage-fuse/cli-options
"""

EXAMPLES = r"""
- name: Mount training data
  become: true
  flexstart.gcp.gcsfuse_mount:
    bucket: gs://acme-data/imagenet
    path: /gcs-training-data
    profile: aiml-training
    read_only: true

- name: Mount several buckets, with caches on the local SSD
  become: true
  flexstart.gcp.gcsfuse_mount:
    cache_dir: /mnt/localssd
    options: {file_mode: "666", dir_mode: "777"}
    mounts:
      - {bucket: acme-ckpt, path: /gcs-checkpoints, profile: aiml-checkpointing}
      - {bucket: acme-models, path: /gcs-model-serving, profile: aiml-serving, read_only: true}

- name: Remove a mount even if it is in use
  become: true
  flexstart.gcp.gcsfuse_mount:
    path: /gcs-scratch
    state: absent
    disrupt: always
"""

RETURN = r"""
mounts:
  description: One entry a mount, in both forms.
  returned: unless the input is refused
  type: list
  elements: dict
  contains:
    path: {description: The mount point., type: str}
    bucket: {description: The wanted bucket's name. Null if the state needs none., type: str}
    state: {description: The wanted state., type: str}
    profile: {description: The wanted profile or null., type: str}
    options: {description: The wanted options in fstab's spelling. Null if the state needs none., type: str}
    cache_dir: {description: The mount's own cache folder or null., type: str}
    line:
      description: The path's line in fstab after the task, or null.
      type: str
      sample: acme-data /data gcsfuse ro,_netdev,nofail,allow_other,profile=aiml-training 0 0
    mounted: {description: Whether gcsfuse is mounted there. In check mode this is the present state., type: bool}
    healthy: {description: Whether it is mounted and its daemon answers. Cloud Storage is not asked., type: bool}
    remount_pending: {description: Whether the running mount differs and may not be interrupted., type: bool}
    differences:
      description: How the running mount differed from the wanted one when the task began.
      type: list
      elements: str
    holders:
      description: The first 100 processes that use the mount.
      type: list
      elements: dict
      sample: [{pid: 4242, command: python3, user: alice}]
    changed: {description: Whether this mount changed., type: bool}
    actions:
      description:
        - What was done. At most one of V(add_line), V(update_line) and V(remove_line), and one of V(mount),
          V(remount) and V(unmount).
      type: list
      elements: str
    backup_file: {description: The copy of fstab., type: str, returned: when O(backup) is set and the line changed}
    error: {description: Why this mount failed., type: str, returned: when it failed}
"""

from ..module_utils._core.disrupt import DISRUPT_CHOICES
from ..module_utils._gcsfuse.ensure import ensure_mounts
from ..module_utils._gcsfuse.wanted import DEFAULTS, STATES, parse_mount, refuse_long_list
from ..module_utils._module import Module, Options

OPTIONS: Options = {
    "bucket": {"type": "str"},
    "path": {"type": "str"},
    "profile": {"type": "str"},
    "options": {"type": "raw"},
    "cache_dir": {"type": "str"},
    "read_only": {"type": "bool"},
    "allow_other": {"type": "bool", "default": DEFAULTS["allow_other"]},
    "requires": {"type": "list", "elements": "str"},
    "state": {"type": "str", "choices": STATES, "default": DEFAULTS["state"]},
    "remove_mount_point": {"type": "bool", "default": DEFAULTS["remove_mount_point"]},
    "disrupt": {"type": "str", "choices": DISRUPT_CHOICES, "default": DEFAULTS["disrupt"]},
    "fstab": {"type": "path", "default": DEFAULTS["fstab"]},
    "backup": {"type": "bool", "default": DEFAULTS["backup"]},
    "timeout": {"type": "raw", "default": DEFAULTS["timeout"]},
}


def main() -> None:
    with Module(OPTIONS, list_option="mounts", required=("path",)) as module:
        refuse_long_list(module.params["mounts"] or ())
        wanted = module.wanted(lambda item: parse_mount(item, module.params["options"]))
        module.report(ensure_mounts(wanted, module.check_mode))


if __name__ == "__main__":
    main()
