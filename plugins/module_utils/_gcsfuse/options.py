# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Mount options in one normal form, and their spelling in fstab and on a daemon's command line.

The normal form is a dict from name to text. A switch has the value ``true`` or ``false``. An option with a
value that is not gcsfuse's own, such as ``x-systemd.requires=UNIT``, is a switch whose name is its whole text.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from .flags import FLAG_KINDS, PROFILES

Options = dict[str, str]

ON, OFF = "true", "false"

# Read by mount(8) and systemd only, so a running mount does not depend on them.
BOOT_SWITCHES = ("_netdev", "nofail", "noauto", "user")
# Passed to the kernel, and shown in mountinfo.
KERNEL_SWITCHES = ("ro", "allow_other", "noexec", "noatime", "sync", "dirsync", "lazytime")
# The kernel applies these to every gcsfuse mount, asked or not.
IMPLIED_SWITCHES = ("nodev", "nosuid")
# mount(8) applies these after gcsfuse has mounted.
_PROPAGATION = ("private", "rprivate", "shared", "rshared", "slave", "rslave", "unbindable", "runbindable")
MOUNT_SWITCHES = BOOT_SWITCHES + KERNEL_SWITCHES + IMPLIED_SWITCHES + _PROPAGATION
OPPOSITES = {
    "rw": "ro",
    "auto": "noauto",
    "nouser": "user",
    "exec": "noexec",
    "atime": "noatime",
    "async": "sync",
    "nolazytime": "lazytime",
}
# Passed to the kernel with a value. mount(8) drops the contexts on a host without SELinux.
KERNEL_SETTINGS = ("max_read", "context", "fscontext", "defcontext", "rootcontext")
# These mount, and change nothing: they are the default, or are about devices and setuid programs, which no bucket has.
NO_EFFECT = (
    *("defaults", "default_permissions", "no_netdev", "seclabel", "user_id=0", "group_id=0", "subtype=gcsfuse"),
    *("rootmode=40000", "nomand", "dev", "suid", "owner", "group"),
)
# These change nothing either, but only an older mount(8) keeps them from the kernel, which refuses them.
OUTDATED = ("diratime", "loud", "noiversion", "norelatime", "nostrictatime", "symfollow")

_GO_BOOLEANS = {
    **dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), ON),
    **dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), OFF),
}


def is_annotation(name: str) -> bool:
    return name.startswith(("x-", "X-", "comment="))


def is_boot_option(name: str) -> bool:
    return name in BOOT_SWITCHES or is_annotation(name)


def is_flag(name: str) -> bool:
    """Whether the option is for gcsfuse itself, rather than for mount(8), systemd or the kernel."""
    return name not in MOUNT_SWITCHES and not is_annotation(name) and not is_kernel_setting(name)


def is_kernel_setting(name: str) -> bool:
    return name.partition("=")[0] in KERNEL_SETTINGS


def is_in_mountinfo(name: str) -> bool:
    return name in KERNEL_SWITCHES or name.startswith("max_read=")


def is_mounted_by_hand(options: Options) -> bool:
    return options.get("noauto") == ON and options.get("x-systemd.automount") != ON


def settle(options: Options) -> Options:
    """Drop what need not be said. A gcsfuse flag that is off stays, as a profile or machine type may turn it on."""
    if options.get("user") == ON:
        options = {"noexec": ON, **options}
    return {name: value for name, value in options.items() if is_flag(name) or value == ON}


def expand_profile(options: Options) -> Options:
    """Replace the profile with the flags that it stands for. Explicit flags win, as in gcsfuse."""
    if options.get("profile") not in PROFILES:
        return options
    explicit = {name: value for name, value in options.items() if name != "profile"}
    return {**PROFILES[options["profile"]], **explicit}


def in_effect(options: Options) -> Options:
    """The part that a running mount depends on. Two mounts behave alike when this is equal."""
    running = {name: value for name, value in options.items() if is_flag(name) or is_in_mountinfo(name)}
    if running.get("disable_autoconfig") == ON:
        running.pop("profile", None)
    return expand_profile(running)


def render(options: Options) -> str:
    """The options field of an fstab line, before escaping: one spelling, in a stable order."""
    words = ["ro" if "ro" in options else "rw"]
    words += [name for name in MOUNT_SWITCHES if name in options and name != "ro"]
    if "user" in options and "noexec" not in options:
        words.append("exec")
    words += sorted(filter(is_kernel_setting, options))
    words += sorted(filter(is_annotation, options))
    for name in sorted(filter(is_flag, options)):
        bare = options[name] == ON and FLAG_KINDS.get(name) == "switch"
        words.append(name if bare else f"{name}={options[name]}")
    return ",".join(words)


def from_fstab(field: str) -> Options:
    """Read an existing line as strictly as gcsfuse does, so that a line which cannot mount equals no wanted one."""
    options: Options = {}
    spellings: dict[str, str] = {}
    for word in field.split(","):
        if word in OPPOSITES:
            options[OPPOSITES[word]] = OFF
        elif not is_flag(word):
            options[word] = ON
            if word == "user":  # It undoes an `exec` that stands before it.
                options["noexec"] = ON
        elif word and word not in NO_EFFECT:
            spelling, equals, text = word.partition("=")
            name = spelling.replace("-", "_")
            value = _flag_value(name, text if equals else ON)
            # Given in both spellings, a flag takes either value at random.
            contested = spellings.setdefault(name, spelling) != spelling and options[name] != value
            options[name if is_flag(name) and not contested else f"unusable {word}"] = value
    return settle(options)


def from_command_line(arguments: Sequence[str]) -> Options:
    """The flags of a daemon, given its arguments less the mount point. Kernel options come from mountinfo."""
    options: Options = {}
    words = list(arguments)
    while words:
        word = words.pop(0)
        if not word.startswith("-"):
            continue
        spelling, equals, value = word.lstrip("-").partition("=")
        name = spelling.replace("-", "_")
        if not equals:
            bare = FLAG_KINDS.get(name) == "switch" or not words or words[0].startswith("--")
            value = ON if bare else words.pop(0)
        if name not in ("o", "foreground"):
            options[name] = _flag_value(name, value)
    return options


def _flag_value(name: str, text: str) -> str:
    kind = FLAG_KINDS.get(name)
    if kind == "switch":
        return _GO_BOOLEANS.get(text, text)
    if kind == "mode" and re.fullmatch(r"[0-7]+", text):
        return f"{int(text, 8):03o}"
    if name == "only_dir":
        return text.strip("/")
    return text
