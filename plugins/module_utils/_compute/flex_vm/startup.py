# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The start-up script of a flex-start VM: node.py and its settings in one text."""

from __future__ import annotations

import base64
import json
from collections.abc import Mapping
from functools import cache
from typing import Any

from ..._core.errors import InputError
from ..._core.values import parse_matching
from ..._host.bundle import bundle
from .node import FOLDER

# Stands for the node's program in a template's name. Raise it when the program changes; a test insists.
PROGRAM_VERSION = 2

_METADATA_VALUE_LIMIT = 256 * 1024
_HOST = r"[A-Za-z0-9][-A-Za-z0-9_.]*(:[0-9]+)?"
_SECRET = r"(projects/[-a-z0-9.:]+/secrets/)?[-A-Za-z0-9_]+(/versions/[-A-Za-z0-9_]+)?"

# The settings are one line of JSON, so nothing in them can end their here-document.
_SCRIPT = """\
#!/bin/bash
# Made by flexstart.gcp (format 1). Runs the start-up script, mounts the buckets, then starts slurmd.
set -eu
install -d -m 700 {folder}
cat > {folder}/settings.json <<'END-OF-SETTINGS'
{settings}
END-OF-SETTINGS
base64 -d > {folder}/node.zip <<'END-OF-PROGRAM'
{program}END-OF-PROGRAM
exec python3 {folder}/node.zip {folder}/settings.json
"""


def parse_conf_server(option: str, value: object) -> str:
    return parse_matching(option, value, f"{_HOST}(,{_HOST})*", "HOST or HOST:PORT, or several with commas between")


def parse_secret(option: str, value: object) -> str:
    """The message leaves the value out, in case it is the key itself."""
    try:
        return parse_matching(option, value, _SECRET, "")
    except InputError:
        raise InputError(
            f"{option} takes the name of a Secret Manager secret, not its content: "
            "NAME or projects/PROJECT/secrets/NAME, optionally followed by /versions/N."
        ) from None


def secret_url(secret: str | None, project: str, endpoint: str | None) -> str | None:
    if not secret:
        return None
    path = secret if secret.startswith("projects/") else f"projects/{project}/secrets/{secret}"
    version = "" if "/versions/" in secret else "/versions/latest"
    return f"{endpoint or 'https://secretmanager.googleapis.com/'}v1/{path}{version}:access"


@cache
def _program() -> str:
    return base64.encodebytes(bundle("_compute.flex_vm.node", compress=True)).decode()


def startup_script(settings: Mapping[str, Any]) -> str:
    """`settings` are those that node.main reads."""
    script = _SCRIPT.format(folder=FOLDER, settings=json.dumps(settings, sort_keys=True), program=_program())
    if (excess := len(script) - _METADATA_VALUE_LIMIT) > 0:
        raise InputError(
            f"startup_script and mounts are {excess} bytes too long for instance metadata. "
            "Put the long part in the image or a bucket, and call it from startup_script."
        )
    return script


def replace_program_by_version(script: str) -> str:
    """What a template's name hashes, so that an edited comment or another zlib does not rename it."""
    return script.replace(_program(), f"program {PROGRAM_VERSION}\n")
