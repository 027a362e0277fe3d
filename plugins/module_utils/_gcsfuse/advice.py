# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Settings that are legal, but seldom what the user is after."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from .._core.converge import Outcome
from .._core.words import first_few
from .binary import Gcsfuse
from .config_files import FUSE_CONF, may_users_allow_other, read_text
from .live import HEALTHY, MountTable
from .options import OFF, ON, Options, in_effect
from .plan import MOUNT, MountPlan
from .wanted import Mount

_DEFEATING = {"implicit_dirs": OFF, "metadata_cache_ttl_secs": "0", "stat_cache_max_size_mb": "0"}


def _advise_on_options(mount: Mount, written: Options, neighbours: Sequence[Mount]) -> Iterator[str]:
    """`written` is what goes into fstab, where the profile may be spelled out."""
    yield from mount.notes
    options, running = mount.options, in_effect(written)
    if "profile" in written and options.get("disable_autoconfig") == ON:
        yield "disable_autoconfig turns the profile off. To skip only the machine lookup, set machine_type instead."
    for name, value in _DEFEATING.items():
        if "profile" in options and options.get(name) == value:
            yield f"{name}={value} turns off something that the profile is there for."
    if options.get("file_cache_cache_file_for_range_read") == ON and not {"cache_dir", "config_file"} & options.keys():
        yield "file_cache_cache_file_for_range_read does nothing without cache_dir."
    if "allow_other" not in written and {options.get("uid", "0"), options.get("gid", "0")} != {"0"}:
        yield "uid and gid let nobody in without allow_other: only root can use the mount."
    if running.get("metadata_cache_ttl_secs") == "-1" and any(_writes_into(other, mount) for other in neighbours):
        yield (
            "Metadata is cached for ever, so files changed through another mount of the same bucket can read stale. "
            "Use separate prefixes, or set metadata_cache_ttl_secs."
        )
    elif running.get("kernel_list_cache_ttl_secs") == "-1" and "ro" not in written:
        yield (
            "Listings are cached for ever, so files that other hosts add stay unlisted. "
            "Set kernel_list_cache_ttl_secs, or read_only for data that never changes."
        )


def _advise_on_access(plan: MountPlan) -> Iterator[str]:
    """Our defaults never widen what the path had in silence."""
    live = plan.found.live
    earlier = [entry.options for entry in plan.found.entries]
    if live and live.options is not None:
        earlier.append(live.options)
    is_opened = "allow_other" in plan.options and "allow_other" not in plan.mount.chosen
    if is_opened and any("allow_other" not in options for options in earlier):
        yield (
            "The mount was private, and allow_other, which is on by default, opens it to all users. "
            "To keep it private, set allow_other: false."
        )
    # Turned off by the key, or by an rw in the options, read-only was given up on purpose.
    is_writable = "ro" not in plan.options and "ro" not in plan.mount.chosen
    if is_writable and any("ro" in options for options in earlier):
        yield "The mount was read-only, and becomes writable by default. To keep it as it was, set read_only: true."


def _advise_on_host_files(plan: MountPlan) -> Iterator[str]:
    options = plan.options
    if "config_file" in options and read_text(options["config_file"]) is None:
        yield (
            f"{options['config_file']} cannot be read, so its fuse-options, such as ro, will not apply. "
            "Put the file in place first, or run this again after."
        )
    if "user" in options and "nofail" in options:
        yield "user lets people run `mount PATH`, but that fails with nofail. Add noauto, or set nofail to false."
    if "user" in options and "allow_other" in options and not may_users_allow_other():
        yield (
            f"Only root can mount it, because allow_other is on and {FUSE_CONF} lacks user_allow_other. "
            "Add that line, or set allow_other: false."
        )


def _writes_into(other: Mount, mount: Mount) -> bool:
    if other.path == mount.path or other.bucket != mount.bucket or "ro" in other.options:
        return False
    shorter, longer = sorted(f"{each.options.get('only_dir', '')}/".lstrip("/") for each in (mount, other))
    return longer.startswith(shorter)


def list_remarks(plan: MountPlan, mounts: Sequence[Mount], gcsfuse: Gcsfuse | None) -> Iterator[str]:
    """Advice on settings comes with the run that applies them, and not with every later one."""
    live, path = plan.found.live, plan.found.path
    if plan.mount.wants_line and plan.actions:
        yield from _advise_on_options(plan.mount, plan.options, mounts)
        yield from _advise_on_access(plan)
        yield from _advise_on_host_files(plan)
    if plan.mount.wants_line and live and live.health == HEALTHY and live.options is None:
        yield "The mount's daemon cannot be seen, so its options were not checked. Use become: true."
    if plan.live_action == MOUNT and gcsfuse is None:
        yield "gcsfuse is not installed yet, which the real run needs."
    elif plan.line_action and gcsfuse is None and "profile" in plan.options:
        yield "gcsfuse is not installed, so the line says profile=. Install 3.4.0 or later, or run this again after."
    if plan.live_action == MOUNT and not MountTable.read().has_automount(path):
        with suppress(OSError):
            if os.listdir(path):
                yield "The folder is not empty, and the mount hides what is in it."


def list_cache_remarks(plan: MountPlan, table: MountTable) -> Iterator[str]:
    options = plan.options
    if "cache_dir" not in options or options.get("file_cache_max_size_mb", "-1") != "-1":
        return
    disk_may_come = any(name.startswith("x-systemd.requires=") for name in options) and not table.at(plan.found.path)
    if table.holding(table.resolve(options["cache_dir"])) == "/" and not disk_may_come:
        yield (
            "The file cache is unlimited and on the root file system, which it can fill. "
            "Move cache_dir to another disk, or set file_cache_max_size_mb."
        )


def warn_once(outcomes: Sequence[Outcome], remarks: Mapping[str, Sequence[str]]) -> None:
    """A remark about several mounts is one warning that names them. `remarks` are by path."""
    concerned: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        for remark in dict.fromkeys(remarks[outcome.name]):
            concerned.setdefault(remark, []).append(outcome)
    for remark, group in concerned.items():
        group[0].warnings.append(f"{first_few(outcome.name for outcome in group)}: {remark}")
