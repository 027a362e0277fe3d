# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What the host has at each mount's path, and what it cannot do."""

from __future__ import annotations

import grp
import os
import pwd
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from .._core.errors import InputError
from .binary import LOCATIONS, Gcsfuse
from .config_files import may_users_allow_other, read_fuse_options
from .flags import FLAG_KINDS
from .fstab import Entry, FstabFile, entries
from .live import MountTable, read_live
from .mounter import Mounter
from .options import ON, Options, expand_profile, is_boot_option, is_flag, is_mounted_by_hand
from .plan import MOUNT, REMOUNT, FoundMount, MountPlan
from .wanted import Mount, refuse_overlaps, refuse_system_folder, unknown_flag

_SYSTEM_TREES = re.compile(r"/(boot|etc|s?bin|lib|lib64|usr(?!/local/))/")


def read_mounts(mounts: Sequence[Mount], files: Mapping[str, FstabFile]) -> list[FoundMount]:
    table = MountTable.read()
    paths = [refuse_system_folder(table.resolve(mount.path), mount.wants_line) for mount in mounts]
    refuse_overlaps([replace(mount, path=path) for mount, path in zip(mounts, paths)])
    lines = {name: entries_by_path(file.read(), table) for name, file in files.items()}
    live = read_live(table, paths)
    leaving = {path for mount, path in zip(mounts, paths) if not mount.wants_line}
    found = []
    for mount, path in zip(mounts, paths):
        foreign = tuple(layer.type for layer in table.at(path) if not layer.is_gcsfuse)
        below = tuple(other for other in table.below(path) if other not in leaving)
        found.append(FoundMount(path, tuple(lines[mount.fstab].get(path, ())), live.get(path), foreign, below))
        if mount.state == "mounted" and path not in live and not foreign and not table.has_automount(path):
            _refuse_bad_mount_point(mount, path, table, leaving)
        if mount.wants_line and not found[-1].entries and not table.at(path):
            _refuse_hiding_system_files(mount, path)
    return found


def _refuse_hiding_system_files(mount: Mount, path: str) -> None:
    with suppress(OSError):
        if _SYSTEM_TREES.match(path) and os.listdir(path):
            raise InputError(
                f"path {mount.path} holds files of the system, which the mount would hide. "
                "Choose a folder of its own, such as /gcs."
            )


def _refuse_bad_mount_point(mount: Mount, path: str, table: MountTable, leaving: Collection[str]) -> None:
    outer = table.holding(path)
    if outer in leaving:
        return
    if table.ours(outer):
        raise InputError(
            f"path {mount.path} is inside the bucket mounted at {outer}, which could then never be remounted. "
            "Choose a place on a local disk."
        )
    if os.path.isfile(path):
        raise InputError(f"path {mount.path} is a file, but must be a folder. Move the file, or choose another path.")


def find_blocker(plan: MountPlan, file: FstabFile, gcsfuse: Gcsfuse | None, missing_unit: str | None) -> str | None:
    """What only a real run needs."""
    if plan.line_action and not os.access(file.folder, os.W_OK):
        return f"{file.path} must change, but {file.folder} is not writable. Use become: true."
    if plan.live_action and os.geteuid() != 0:
        return f"Only root can {plan.live_action} {plan.mount.path}. Use become: true."
    if plan.live_action in (MOUNT, REMOUNT) and gcsfuse is None:
        return (
            f"Cannot mount {plan.mount.path}: there is no gcsfuse at {' or '.join(LOCATIONS)}. "
            "Install it, as the flexstart.gcp.gcsfuse role does, or use state: present."
        )
    return missing_unit if plan.mount.state == "mounted" else None


def find_missing_unit(plan: MountPlan, file: FstabFile) -> str | None:
    for unit in Mounter(file.is_system).missing_units(plan.options) if plan.actions else ():
        return (
            f"The mount at {plan.mount.path} requires {unit}, but this host has no such unit, "
            "so no boot could mount it. Correct the name, or install the unit first."
        )
    return None


def entries_by_path(content: bytes, table: MountTable) -> dict[str, list[Entry]]:
    found: dict[str, list[Entry]] = {}
    for entry in entries(content):
        if entry.path.startswith("/"):
            found.setdefault(table.resolve(entry.path), []).append(entry)
    return found


def fit_options(mount: Mount, gcsfuse: Gcsfuse | None) -> Options:
    """The mount's options as this host's gcsfuse needs them."""
    options = {
        name: _look_up_id(mount, name) if name in ("uid", "gid") else value for name, value in mount.options.items()
    }
    if _would_stop_users(mount):
        del options["allow_other"]
    if "config_file" in options:
        options = _add_fuse_options(mount, options)
    if gcsfuse is None:
        for name in mount.unknown_flags:
            raise unknown_flag(mount, name, "is not one that we know, and no gcsfuse is installed to ask")
        return options
    if "profile" in options and not gcsfuse.has_flag("profile"):
        options = expand_profile(options)
    for name in filter(is_flag, options):
        if gcsfuse.has_flag(name):
            continue
        if name not in FLAG_KINDS:
            raise unknown_flag(mount, name, f"{gcsfuse.path} does not know")
        raise InputError(
            f"The mount at {mount.path} needs the option {name}, which {gcsfuse.path} lacks. "
            f"Upgrade gcsfuse, or remove {'the option' if name in mount.options else 'the profile'}."
        )
    return options


def _would_stop_users(mount: Mount) -> bool:
    """Whether our default allow_other would make fusermount refuse a line that is only there for users to mount."""
    is_for_users = mount.state == "present" and "user" in mount.options and is_mounted_by_hand(mount.options)
    return is_for_users and "allow_other" not in mount.chosen and not may_users_allow_other()


def _add_fuse_options(mount: Mount, options: Options) -> Options:
    """gcsfuse drops all of a config_file's fuse-options if the line has a single kernel option, so it gets them all."""
    in_file = read_fuse_options(options["config_file"])
    chosen = {name.partition("=")[0] for name in mount.chosen}
    options = {**options, **{name: ON for name in in_file if name.partition("=")[0] not in chosen}}
    if "ro" in in_file and not mount.is_declared_writable:  # For gcsfuse too, the file's ro beats an rw in the line.
        options["ro"] = ON
    displaces_them = any(not is_flag(name) and not is_boot_option(name) for name in options) or "user" in options
    for name in () if displaces_them else in_file:
        raise InputError(
            f"The mount at {mount.path} turns {name} off, but {options['config_file']} has it in its fuse-options. "
            "Keep one of the two."
        )
    return options


def _look_up_id(mount: Mount, option: str) -> str:
    name = mount.options[option]
    if re.fullmatch(r"-?[0-9]+", name):
        return str(int(name))
    try:
        return str(pwd.getpwnam(name).pw_uid if option == "uid" else grp.getgrnam(name).gr_gid)
    except KeyError:
        kind = "user" if option == "uid" else "group"
        raise InputError(
            f"The mount at {mount.path} has {option}={name}, but this host has no such {kind}. "
            "Create it first, or give the number."
        ) from None
