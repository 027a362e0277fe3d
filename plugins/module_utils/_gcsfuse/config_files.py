# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What the host's own files say about mounting: a gcsfuse config_file, and fuse.conf."""

from __future__ import annotations

import os
import re
from contextlib import suppress

from .._core.errors import InputError
from .options import ON, Options, from_fstab, is_in_mountinfo, is_kernel_setting

FUSE_CONF = "/etc/fuse.conf"
_MAX_BYTES = 2**20


def read_text(path: str) -> str | None:
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                content = file.read(_MAX_BYTES)
            return content.decode("utf-16" if b"\0" in content else "utf-8-sig", errors="replace")
    return None


def may_users_allow_other() -> bool:
    return re.search(r"^\s*user_allow_other\b", read_text(FUSE_CONF) or "", re.MULTILINE) is not None


def read_fuse_options(config_file: str) -> Options:
    """The kernel's options in a config_file. Nodes have no YAML library, and this one key needs none."""
    text = re.sub(r"(^|\s)#.*", "", read_text(config_file) or "", flags=re.MULTILINE)
    value = _find_value(text, r"""(?i)(?<![\w/-])fuse-options["']?[ \t]*:""")
    if alias := re.match(r"\s*\*([\w-]+)", value):
        value = _find_value(text, rf"&{alias[1]}(?![\w-])")
    if "*" in value:
        raise InputError(f"The fuse-options of {config_file} hold a YAML alias, which is not followed. Write them out.")
    words = re.findall(r"\w[\w=:.-]*", value.replace('\\"', ""))
    options = from_fstab(",".join(words))
    return {name: ON for name in options if is_in_mountinfo(name) or is_kernel_setting(name)}


def _find_value(text: str, before: str) -> str:
    """What follows the pattern: a list in brackets, a text in quotes, or all up to the next key."""
    found = re.search(before, text)
    rest = text[found.end() :] if found else ""
    if closed := re.match(r"""\s*(?:[&!]\S+\s+)*(\[[^]]*]|"[^"]*"|'[^']*')""", rest):
        return closed[1]
    return re.sub(r"[&!]\S+", "", re.split(r"""[\w"'<-]+[ \t]*:(?:\s|$)|}""", rest)[0])
