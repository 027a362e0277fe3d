# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A booting VM's local SSDs and network file systems. Standard library only.

The start-up script runs at every boot, so nothing goes into fstab.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..._core.errors import FlexstartError
from ..._host.commands import execute, run

_DISKS = Path("/dev/disk")
_ARRAY = "/dev/md/flexstart"
_LABEL = "flexstart-ssd"
# Google's guest environment names local SSDs so. The boot disk is NVMe too, and must never be taken for one.
_LOCAL_SSD = re.compile(r"google-local-(nvme-)?ssd-[0-9]+")
_MOUNT_SECONDS = 180
_FORMAT_SECONDS = 600


def mount_local_ssd(path: str) -> None:
    """Stripes all local SSDs into one file system, in which every user may write."""
    if _is_mounted(path):
        return
    from_last_boot = _DISKS / "by-label" / _LABEL
    device = str(from_last_boot) if from_last_boot.exists() else _format_local_ssds()
    _mount(device, path, "ext4", "noatime")
    os.chmod(path, 0o1777)


def _format_local_ssds() -> str:
    disks = sorted(str(disk) for disk in _DISKS.glob("by-id/google-local-*") if _LOCAL_SSD.fullmatch(disk.name))
    if not disks:
        raise FlexstartError(f"This VM has no local SSD in {_DISKS}/by-id. Leave local_ssd out.")
    device = disks[0]
    if len(disks) > 1:
        device = _ARRAY
        stripe = ["mdadm", "--create", device, "--run", "--level=0", f"--raid-devices={len(disks)}", *disks]
        run(stripe, "stripe the local SSDs with mdadm")
    # The disks are new, so there is nothing to discard.
    make = ["mkfs.ext4", "-q", "-F", "-m", "0", "-E", "nodiscard", "-L", _LABEL, device]
    run(make, "format the local SSDs", timeout=_FORMAT_SECONDS)
    return device


def mount_file_systems(file_systems: Sequence[Mapping[str, str]]) -> None:
    for each in file_systems:
        if not _is_mounted(each["path"]):
            _mount(each["src"], each["path"], each["fstype"], each["opts"])


def _mount(source: str, path: str, fstype: str, options: str) -> None:
    os.makedirs(path, exist_ok=True)
    purpose = f"mount {source} at {path}"
    run(["mount", "-t", fstype, "-o", options, "--", source, path], purpose, timeout=_MOUNT_SECONDS)
    if not _is_mounted(path):
        raise FlexstartError(f"Could not {purpose}: mount gave no error, but nothing is mounted there.")


def _is_mounted(path: str) -> bool:
    return execute(["mountpoint", "--quiet", os.path.realpath(path)], f"look at {path}").returncode == 0
