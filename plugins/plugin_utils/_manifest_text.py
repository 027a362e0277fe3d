# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Kubernetes objects as YAML that kubectl reads back the same."""

from __future__ import annotations

import json
import re
from typing import Any

import yaml

# kubectl's YAML reader, Go's, takes more bare words for a boolean, a number or a date than Python's does.
_NOT_TEXT_TO_GO = re.compile(
    r"[yn]|[-+]?(\.?[0-9][0-9.]*(e[-+]?[0-9]+)?|0[box][-+]?[0-9a-f]+)|[0-9]{4}-[0-9]+-[0-9].*", re.IGNORECASE
)


class _Dumper(yaml.SafeDumper):
    pass


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    style = None
    if not text.replace("\n", "").isprintable():
        style = '"'  # The only style with escapes.
    elif _NOT_TEXT_TO_GO.fullmatch(text.replace("_", "")):
        style = "'"
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)


def format_manifest(manifest: Any) -> str:
    plain = json.loads(json.dumps(manifest))  # Ansible has text types of its own.
    return yaml.dump(plain, Dumper=_Dumper, indent=2, allow_unicode=True, sort_keys=False).removesuffix("\n")
