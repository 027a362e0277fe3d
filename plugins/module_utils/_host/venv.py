# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Virtual environments, each with a stamp that says what it was made from."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from .._core.errors import FlexstartError, InputError
from .commands import run
from .files import read_text, text_file, write_file

STAMP = "flexstart.json"


def find_python(option: str, name: str, search_path: str) -> str:
    found = shutil.which(name, path=search_path)
    if found is None:
        raise InputError(f"{option}: this host has no {name}. Give a Python's absolute path.")
    return found


def check_python(option: str, python: str, oldest: tuple[int, int]) -> None:
    try:
        run([python, "-c", f"import sys, ensurepip; assert sys.version_info >= {oldest}, sys.version"], "use it")
    except FlexstartError as error:
        raise InputError(
            f"{option}: {python} cannot make a virtual environment of Python {oldest[0]}.{oldest[1]} or later. "
            f"{_tell_how_to_install()} It says: {error.msg.splitlines()[-1]}"
        ) from error


def _tell_how_to_install() -> str:
    if os.path.exists("/etc/redhat-release"):
        return "Run dnf install python3.11."
    return "On Debian and Ubuntu: apt-get install python3-venv."


def make_venv(python: str, folder: str) -> None:
    run([python, "-m", "venv", folder], "make a virtual environment", timeout=600)


def pip_install(folder: str, arguments: Sequence[str], purpose: str) -> None:
    """With the caller's environment, which may name a proxy or an index."""
    pip = [f"{folder}/bin/python", "-m", "pip", "install", "--disable-pip-version-check", "--no-input", "--quiet"]
    run([*pip, *arguments], purpose, env=os.environ, timeout=3600)


def read_stamp(folder: str) -> dict[str, Any]:
    """Empty if there is none."""
    with suppress(TypeError, ValueError):
        return dict(json.loads(read_text(f"{folder}/{STAMP}") or "{}"))
    return {}


def write_stamp(folder: str, stamp: Mapping[str, Any]) -> None:
    write_file(f"{folder}/{STAMP}", text_file(json.dumps(stamp)))
