# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Ray's virtual environment and its user."""

from __future__ import annotations

import contextlib
import json
import os
import pwd
import shutil
import tempfile
from collections.abc import Callable

from .._core.errors import FlexstartError, InputError
from .._core.names import content_hash
from .._host.commands import SYSTEM_PATH, run
from .._host.files import read_text, text_file, write_file
from .settings import Settings, check_version

VENV = "/opt/ray-tpu"
OWN_USER = "ray"
_HOME = "/var/lib/ray-tpu"
_STAMP = f"{VENV}/flexstart.json"
_VENV_PYTHON = f"{VENV}/bin/python"


def ray_python(settings: Settings) -> str:
    return _VENV_PYTHON if settings.install else _named_python(settings)


def _named_python(settings: Settings) -> str:
    # Not the caller's PATH: the unit must not change with the way in which Ansible logs in.
    found = shutil.which(settings.python, path=SYSTEM_PATH)
    if found is None:
        raise InputError(f"ray_tpu_python: this host has no {settings.python}. Give a Python's absolute path.")
    return found


def installed_version(python: str, user: str | None = None) -> str | None:
    try:
        question = "from importlib.metadata import version; print(version('ray'))"
        return run([python, "-c", question], "find Ray", user=user).strip()
    except FlexstartError:
        return None


def check_existing_ray(settings: Settings) -> str:
    """The version of a Ray that the site installed, as Ray's user sees it."""
    python = _named_python(settings)
    version = installed_version(python, settings.user if user_exists(settings.user) else None)
    if version is None:
        raise InputError(
            f"ray_tpu_python: {python} has no Ray that the user {settings.user} can import. "
            "Name the Python that has it, or set ray_tpu_install to true."
        )
    check_version("ray_tpu_python", version)
    return version


def _requirements(settings: Settings) -> list[str]:
    return [f"ray=={settings.version}", *settings.packages]


def wanted_stamp(settings: Settings) -> dict[str, object]:
    # Only a digest of the packages, as a URL among them may hold a password.
    return {"format": 1, "python": _named_python(settings), "packages": content_hash(sorted(settings.packages))}


def stamp() -> dict[str, object]:
    """What our environment was made from; empty if there is none."""
    with contextlib.suppress(ValueError):
        return dict(json.loads(read_text(_STAMP) or "{}"))
    return {}


def check_installable(settings: Settings) -> None:
    if os.path.isdir(VENV) and os.listdir(VENV) and not os.path.exists(_STAMP):
        raise InputError(
            f"{VENV} exists, and the role did not make it. Move it away, or set ray_tpu_install to false and "
            "ray_tpu_python to a Python that has Ray."
        )
    try:
        run([_named_python(settings), "-c", "import ensurepip"], "use it")
    except FlexstartError as error:
        raise InputError(
            f"ray_tpu_python: {settings.python} cannot make a virtual environment. "
            "On Debian and Ubuntu: apt-get install python3-venv."
        ) from error


def install(settings: Settings, stop_ray: Callable[[], None] | None) -> None:
    """In place, so that what people added by hand stays."""
    wanted = wanted_stamp(settings)
    python = _named_python(settings)
    if stop_ray:
        # A running Ray stops only after a rehearsal, which also fills pip's cache.
        with tempfile.TemporaryDirectory(prefix="ray-tpu-", dir="/var/tmp") as scratch:
            _make_venv(python, scratch)
            _pip_install(scratch, settings)
        stop_ray()
    reusable = stamp().get("python") == python and os.path.exists(f"{VENV}/bin/pip")
    # Marks the folder as ours and as unfinished, whatever happens next.
    write_file(_STAMP, text_file(json.dumps({**wanted, "packages": None})))
    if not reusable:
        shutil.rmtree(f"{VENV}/bin", ignore_errors=True)  # venv would keep the link to the old Python.
        _make_venv(python, VENV)
    _pip_install(VENV, settings)
    write_file(_STAMP, text_file(json.dumps(wanted)))


def _make_venv(python: str, folder: str) -> None:
    run([python, "-m", "venv", folder], "make a virtual environment", timeout=600)


def _pip_install(venv: str, settings: Settings) -> None:
    pip = [f"{venv}/bin/python", "-m", "pip", "install", "--disable-pip-version-check", "--no-input", "--quiet"]
    purpose = f"install Ray {settings.version} (ray_tpu_pip_args can name an index or a folder)"
    run([*pip, *settings.pip_args, *_requirements(settings)], purpose, env=os.environ, timeout=3600)


def is_installed() -> bool:
    return os.path.exists(_STAMP)


def uninstall() -> None:
    shutil.rmtree(VENV)


def user_exists(name: str) -> bool:
    try:
        pwd.getpwnam(name)
    except KeyError:
        return False
    return True


def add_user(token_file: str) -> None:
    options = ["--system", "--user-group", "--create-home", "--home-dir", _HOME, "--shell", "/bin/false"]
    run(["useradd", *options, OWN_USER], f"add the user {OWN_USER}")
    # Where Ray looks by default, so that this user's drivers need no setting.
    run(["mkdir", "-p", f"{_HOME}/.ray"], "make Ray's folder", user=OWN_USER)
    run(["ln", "-sf", token_file, f"{_HOME}/.ray/auth_token"], "link Ray's token", user=OWN_USER)
