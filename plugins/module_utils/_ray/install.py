# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Ray's virtual environment and its user."""

from __future__ import annotations

import os
import pwd
import shutil
import tempfile

from .._core.errors import FlexstartError, InputError
from .._core.names import content_hash
from .._host import venv
from .._host.commands import SYSTEM_PATH, run
from .settings import RaySettings, check_version

VENV = "/opt/ray-tpu"
OWN_USER = "ray"
_HOME = "/var/lib/ray-tpu"
_VENV_PYTHON = f"{VENV}/bin/python"


def ray_python(settings: RaySettings) -> str:
    return _VENV_PYTHON if settings.install else _find_named_python(settings)


def _find_named_python(settings: RaySettings) -> str:
    # Not the caller's PATH: the unit must not change with the way in which Ansible logs in.
    return venv.find_python("ray_tpu_python", settings.python, SYSTEM_PATH)


def installed_version(python: str, user: str | None = None) -> str | None:
    try:
        question = "from importlib.metadata import version; print(version('ray'))"
        return run([python, "-c", question], "find Ray", user=user).strip()
    except FlexstartError:
        return None


def check_existing_ray(settings: RaySettings) -> str:
    """The version of a Ray that the site installed, as Ray's user sees it."""
    python = _find_named_python(settings)
    version = installed_version(python, settings.user if user_exists(settings.user) else None)
    if version is None:
        raise InputError(
            f"ray_tpu_python: {python} has no Ray that the user {settings.user} can import. "
            "Name the Python that has it, or set ray_tpu_install to true."
        )
    check_version("ray_tpu_python", version)
    return version


def wanted_stamp(settings: RaySettings) -> dict[str, object]:
    # Only a digest of the packages, as a URL among them may hold a password.
    return {"format": 1, "python": _find_named_python(settings), "packages": content_hash(sorted(settings.packages))}


def check_installable(settings: RaySettings) -> None:
    if os.path.isdir(VENV) and os.listdir(VENV) and not is_installed():
        raise InputError(
            f"{VENV} exists, and the role did not make it. Move it away, or set ray_tpu_install to false and "
            "ray_tpu_python to a Python that has Ray."
        )
    venv.check_python("ray_tpu_python", _find_named_python(settings), oldest=(3, 9))


def rehearse(settings: RaySettings) -> None:
    """Proves that Ray can be installed, before a running one is stopped for that. It also fills pip's cache."""
    with tempfile.TemporaryDirectory(prefix="ray-tpu-", dir="/var/tmp") as scratch:
        venv.make_venv(_find_named_python(settings), scratch)
        _install_packages(scratch, settings)


def install(settings: RaySettings) -> None:
    """In place, so that what people added by hand stays."""
    stamp = wanted_stamp(settings)
    python = _find_named_python(settings)
    is_reusable = venv.read_stamp(VENV).get("python") == python and os.path.exists(f"{VENV}/bin/pip")
    # Marks the folder as ours and as unfinished, whatever happens next.
    venv.write_stamp(VENV, {**stamp, "packages": None})
    if not is_reusable:
        shutil.rmtree(f"{VENV}/bin", ignore_errors=True)  # venv would keep the link to the old Python.
        venv.make_venv(python, VENV)
    _install_packages(VENV, settings)
    venv.write_stamp(VENV, stamp)


def _install_packages(folder: str, settings: RaySettings) -> None:
    purpose = f"install Ray {settings.version} (ray_tpu_pip_args can name an index or a folder)"
    venv.pip_install(folder, [*settings.pip_args, f"ray=={settings.version}", *settings.packages], purpose)


def is_installed() -> bool:
    return os.path.exists(f"{VENV}/{venv.STAMP}")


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
