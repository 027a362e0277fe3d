# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Mount options as people write them (dict, list or string), checked and brought into the normal form."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from .._core.errors import InputError
from .._core.values import bad_value, parse_boolean, parse_integer, parse_matching
from .._core.words import find_nearest
from .flags import FLAG_KINDS
from .options import KERNEL_SETTINGS, MOUNT_SWITCHES, NO_EFFECT, OFF, ON, OPPOSITES, OUTDATED, Options, is_annotation

_KNOWN = (*FLAG_KINDS, *MOUNT_SWITCHES, *OPPOSITES, "defaults", "default_permissions", "max_read")
_UNUSABLE = {
    **dict.fromkeys(
        ("users", "relatime", "strictatime", "nodiratime", "allow_root", "nonempty", "remount", "bind"),
        "gcsfuse cannot mount with it",
    ),
    **dict.fromkeys(("foreground", "help", "version"), "the mount would never finish"),
}
# These would mount, but not as a mount that we can look after.
_LEFT_OUT = {
    **dict.fromkeys(("fsname", "subtype"), "a mount is known by its bucket and type in the mount table"),
    **dict.fromkeys(("user_id", "group_id", "rootmode"), "gcsfuse sets it. The files follow uid, gid and dir_mode"),
}
_DECIMAL = r"([0-9]+\.?[0-9]*|\.[0-9]+)"
_FORMATS = {
    "number": (rf"[-+]?{_DECIMAL}([eE][+-]?[0-9]+)?", "a number, such as 1.5"),
    "duration": (rf"[-+]?(0|({_DECIMAL}(ns|[u\u00b5]s|ms|s|m|h))+)", "a time with a unit (ms, s, m or h), such as 30s"),
    "path": (r"/.*", "an absolute path"),
    "owner": (r"-1|[^\s:-][^\s:]*", "a number or a name"),
}
_SMALLEST_READ = 4096  # The kernel raises max_read to this.
_MODE = 'three octal digits in quotes, such as "644"'
_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|[^\s,])+""")
_REPEATABLE = re.compile(r"x-systemd\.(requires|wants|after|before|wanted-by|required-by|\w+-mounts-for)=")


def parse_options(given: object, notes: list[str]) -> Options:
    """An empty value unsets an option. A name that we do not know is kept, for the installed gcsfuse to judge."""
    options: Options = {}
    for spelling, raw in _pairs(given, notes):
        if _is_left_out(_name(spelling), raw, notes):
            continue
        name, value = _option(spelling, raw, notes)
        if options.setdefault(name, value) != value:
            raise InputError(f"options gives {name} twice, as {options[name]!r} and {value!r}. Keep one.")
    return options


def overlay(lower: Options, upper: Options) -> Options:
    """Merge by name. Annotations carry their value in their name, so most replace their namesakes."""
    replaced = {name.partition("=")[0] for name in upper if not _REPEATABLE.match(name)}
    return {**{name: value for name, value in lower.items() if name.partition("=")[0] not in replaced}, **upper}


def closest_option(name: str, cutoff: float = 0.6) -> str | None:
    return find_nearest(name, _KNOWN, cutoff)


def parse_switch(name: str, value: object) -> str:
    return ON if parse_boolean(name, value) else OFF


def checked_text(name: str, value: object) -> str:
    """Text that stays one value on its way through fstab, systemd, mount(8) and gcsfuse."""
    if not isinstance(value, (str, int, float)):
        raise bad_value(name, value, "a single value")
    text = str(value).strip()
    if not text.isprintable() or re.search(r'[,"]|\\\\|\\$', text):
        raise InputError(
            f"{name} is {text!r}, but a mount option cannot hold a comma, a double quote, an invisible character, "
            "or a doubled or final backslash. Remove it, or set the value in a gcsfuse config_file."
        )
    return text


def _pairs(given: object, notes: list[str]) -> Iterator[tuple[str, object]]:
    if isinstance(given, Mapping):
        yield from ((str(name).strip(), value) for name, value in given.items())
    elif isinstance(given, (list, tuple)):
        for item in given:
            yield from _pairs(item, notes)
    elif isinstance(given, str):
        yield from _pairs_in_text(given, notes)
    elif given is not None:
        raise InputError(f"options holds {given!r}, but takes a dict, a list or a string such as 'ro,file_mode=644'.")


def _pairs_in_text(text: str, notes: list[str]) -> Iterator[tuple[str, object]]:
    """Commas and white space both separate, as YAML folds line ends into spaces."""
    for part in re.split(r"\\?\r?\n", text):
        words = [word for word in _WORD.findall(re.sub(r" *= *", "=", part)) if word not in ("-o", "--o", "\\")]
        while words:
            name, equals, value = re.sub(r"^(--)?o=", "", words.pop(0)).partition("=")
            if not equals and words and FLAG_KINDS.get(_name(name), "switch") != "switch" and "=" not in words[0]:
                equals, value = " ", words.pop(0)
            kind = FLAG_KINDS.get(_name(name))
            if value.startswith("--") or (equals and not value and kind not in ("switch", "text", "path")):
                raise InputError(f"option {name} needs a value. Write {name}=VALUE.")
            if equals and not value:
                notes.append(f"{name} has no value, so it counts as {'on' if kind == 'switch' else 'unset'}.")
                value = ON if kind == "switch" else ""
            value = value.replace("\\040", " ")  # As fstab writes a space.
            quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "\"'"
            yield name, (value[1:-1] if quoted else value) if equals else True


def _name(spelling: str) -> str:
    return spelling.removeprefix("--").replace("-", "_").lower()


def _is_left_out(name: str, raw: object, notes: list[str]) -> bool:
    if name in NO_EFFECT + OUTDATED or f"{name}={raw}" in NO_EFFECT or (name, raw) == ("comment", True):
        return True
    if name in _LEFT_OUT and raw:
        notes.append(f"{name} is left out, because {_LEFT_OUT[name]}.")
    return name in _LEFT_OUT


def _option(spelling: str, raw: object, notes: list[str]) -> tuple[str, str]:
    if spelling == "comment" or is_annotation(spelling):
        text = spelling if isinstance(raw, bool) else f"{spelling}={checked_text(spelling, raw)}"
        if re.search(r"\s", checked_text("an option", text)):
            raise InputError(f"option {text!r} holds a space, which systemd would split it at. Remove the space.")
        return text, OFF if raw is False else ON
    name = _name(spelling)
    if not re.fullmatch(r"[a-z_][a-z0-9_]+", name):
        raise InputError(
            f"options holds {spelling!r}, which is not an option's name. Write NAME or NAME=VALUE, "
            "and put quotes around a value that holds spaces."
        )
    if name in _UNUSABLE:
        raise InputError(f"option {name} is not allowed: {_UNUSABLE[name]}. Remove it.")
    if name in KERNEL_SETTINGS:
        return _kernel_setting(name, raw)
    if name in OPPOSITES:
        return OPPOSITES[name], OFF if parse_switch(name, raw) == ON else ON
    if name in MOUNT_SWITCHES or FLAG_KINDS.get(name) == "switch":
        return name, parse_switch(name, raw)
    return name, _value(name, raw, notes)


def _kernel_setting(name: str, raw: object) -> tuple[str, str]:
    if not raw:
        return name, OFF
    if name == "max_read":
        return f"{name}={parse_integer(name, raw, _SMALLEST_READ, 2**32 - 1)}", ON
    context = parse_matching(name, checked_text(name, raw), r"[-\w.]+(:[-\w.]+)+", "an SELinux context")
    return f"{name}={context}", ON


def _value(name: str, raw: object, notes: list[str]) -> str:
    kind = FLAG_KINDS.get(name)
    if raw is None or raw == "":
        return ""
    if isinstance(raw, bool):
        if kind is None:
            return ON if raw else OFF
        if name == "log_severity" and not raw:
            return "off"  # YAML reads a bare `off` as false.
        raise InputError(f"option {name} needs a value. Write {name}=VALUE, in quotes if it is a word like yes or no.")
    if kind == "mode":
        return _mode_from_number(name, raw, notes) if isinstance(raw, int) else _mode_from_text(name, raw, notes)
    if name == "only_dir" and not isinstance(raw, str):
        raise InputError(f"only_dir is {raw!r}, which YAML did not read as text. Put it in quotes.")
    text = checked_text(name, raw)
    if kind == "integer":
        return _integer_from_text(name, text, notes)
    if kind in _FORMATS and not re.fullmatch(_FORMATS[kind][0], text):
        raise bad_value(name, text, _FORMATS[kind][1])
    return text


def _integer_from_text(name: str, text: str, notes: list[str]) -> str:
    """As Go reads it, where a leading zero means octal."""
    spelling, is_octal = re.subn(r"^([-+]?)0(?=[0-9])", r"\g<1>0o", text)
    with suppress(ValueError):
        number = int(spelling, 0)
        if text.isascii() and abs(number) < 2**63:
            if is_octal:
                notes.append(f"{name}={text} counts as {number}, because gcsfuse reads a leading zero as octal.")
            return str(number)
    raise bad_value(name, text, "a whole number with no unit, such as 60 or -1")


def _mode_from_text(name: str, raw: object, notes: list[str]) -> str:
    text = checked_text(name, raw)
    if re.fullmatch(r"[0-7]{1,2}", text):
        notes.append(f"{name}={text} counts as {text:0>3}, which gives the owner no rights.")
        return f"{text:0>3}"
    digits = re.fullmatch(r"(?:0o|0*)([0-7]{3})", text)
    if not digits:
        raise bad_value(name, text, _MODE)
    # A template turns YAML's 0644 into the text 420.
    if text == digits[1] and not _is_plausible(int(text, 8)) and _is_plausible(int(text)):
        raise InputError(
            f"{name} is {text!r}, which is how YAML prints 0{int(text):o}. "
            f'Write "0{int(text):o}" or "0{text}", in quotes.'
        )
    return digits[1]


def _mode_from_number(name: str, number: int, notes: list[str]) -> str:
    """YAML hands us 644 for 644, but 420 for 0644. Take the reading that makes sense, if only one does."""
    readings = [number] if 0 <= number <= 0o777 else []
    if re.fullmatch(r"[0-7]{3}", str(number)):
        readings.append(int(str(number), 8))
    if not readings:
        raise bad_value(name, number, _MODE)
    plausible = [mode for mode in readings if _is_plausible(mode)]
    if len(plausible) != 1:
        meanings = " or ".join(f'"0{mode:03o}"' for mode in readings)
        raise InputError(f"{name} reached us as the number {number}, which is unclear. Write {meanings}, in quotes.")
    if len(readings) > 1:
        notes.append(
            f"{name} reached us as the number {number} and was read as mode {plausible[0]:o}. Put it in quotes."
        )
    return f"{plausible[0]:o}"


def _is_plausible(mode: int) -> bool:
    """The owner can read, nobody can write without reading, and rights never grow from owner to group to others."""
    owner, group, others = mode >> 6, mode >> 3 & 7, mode & 7
    write_only = any(rights & 6 == 2 for rights in (group, others))
    return 4 <= owner <= 7 and not write_only and not group & ~owner and not others & ~group
