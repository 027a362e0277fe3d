# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""The flexstart program on the controller: its virtual environment, Slurm's hooks and the timer."""

from __future__ import annotations

import contextlib
import json
import os
import pwd
import shutil
from collections.abc import Sequence

from ..._core.durations import Deadline
from ..._core.errors import FlexstartError, InputError
from ..._host.commands import SYSTEM_PATH, run, systemctl, unit_state
from ..._host.files import File, read_text, text_file, write_file
from ..records import DEFAULT_CONFIG, Config

HOME = "/opt/flexstart"
COMMAND = "/usr/local/bin/flexstart"
ARCHIVE = f"{HOME}/flexstart.zip"
STATE_DIR = os.path.dirname(Config.lock_path)
TIMER = "flexstart.timer"
SERVICE = "flexstart.service"
REQUIREMENTS = ("google-api-python-client>=2.204.1", "google-auth>=2.40.0", "requests>=2.31.0")
# Each hook of the program, and the slurm.conf key that calls it.
HOOKS = {
    "resume": "ResumeProgram",
    "suspend": "SuspendProgram",
    "resume-fail": "ResumeFailProgram",
    "epilog": "EpilogSlurmctld",
}

_STEP_SECONDS = 15
_VENV = f"{HOME}/venv"
_VENV_STAMP = f"{_VENV}/flexstart.json"
_NOTE = "# Written by the flexstart.gcp.slurm_flex role, which overwrites any edit.\n"

_SERVICE = """\
[Unit]
Description=Reconcile Slurm's flex-start jobs with Compute Engine
After=slurmctld.service network-online.target
StartLimitIntervalSec=0

[Service]
Type=oneshot
User={user}
ExecStart={command} reconcile
SyslogIdentifier=flexstart
# Keeps systemd's own lines about each start out of the journal.
SyslogLevel=notice
LogLevelMax=notice
TimeoutStartSec=10min
"""
_TIMER = """\
[Unit]
Description=Reconcile Slurm's flex-start jobs every {interval} s

[Timer]
OnActiveSec={interval}
OnUnitInactiveSec={interval}
AccuracySec=1s

[Install]
WantedBy=timers.target
"""


def hook_path(hook: str) -> str:
    return f"{HOME}/hooks/{hook}"


def program_files(archive: bytes, slurm_user: str, interval: int) -> dict[str, File]:
    """Slurm takes a bare path for each hook, hence the wrappers."""

    def script(command: str) -> File:
        return text_file(f'#!/bin/sh\n{_NOTE}exec {command} "$@"\n', 0o755)

    return {
        ARCHIVE: File(archive),
        COMMAND: script(f"{_VENV}/bin/python -I {ARCHIVE}"),
        **{hook_path(hook): script(f"{COMMAND} hook {hook}") for hook in HOOKS},
        f"/etc/systemd/system/{SERVICE}": text_file(_NOTE + _SERVICE.format(user=slurm_user, command=COMMAND)),
        f"/etc/systemd/system/{TIMER}": text_file(_NOTE + _TIMER.format(interval=interval)),
    }


def find_python(python: str) -> str:
    found = shutil.which(python, path=f"{os.environ.get('PATH', '')}:{SYSTEM_PATH}")
    if found is None:
        raise InputError(f"slurm_flex_python: the controller has no {python}. Name a Python 3.10 or later.")
    return os.path.realpath(found)


def _stamp(python: str) -> str:
    return json.dumps({"format": 1, "python": python, "requirements": REQUIREMENTS})


def environment_is_current(python: str) -> bool:
    return read_text(_VENV_STAMP) == _stamp(python) and os.path.exists(f"{_VENV}/bin/python")


def check_python(python: str) -> None:
    try:
        run([python, "-c", "import sys, ensurepip; assert sys.version_info >= (3, 10), sys.version"], "use it")
    except FlexstartError as error:
        raise InputError(
            f"slurm_flex_python: {python} must be Python 3.10 or later with the venv module (on Debian and Ubuntu: "
            f"apt-get install python3-venv). It says: {error.msg.splitlines()[-1]}"
        ) from error


def install_environment(python: str, pip_args: Sequence[str]) -> None:
    """Built aside and moved in, so that a failed pip leaves the old one at work. Only its python is ever called."""
    new = f"{_VENV}.new"
    try:
        run([python, "-m", "venv", "--clear", new], "make a virtual environment", timeout=600)
        pip = [f"{new}/bin/python", "-m", "pip", "install", "--disable-pip-version-check", "--no-input", "--quiet"]
        purpose = "install the Google libraries on the controller (slurm_flex_pip_args can name an index or a folder)"
        run([*pip, *pip_args, *REQUIREMENTS], purpose, env=os.environ, timeout=1800)
        shutil.rmtree(_VENV, ignore_errors=True)
        os.rename(new, _VENV)
    finally:
        shutil.rmtree(new, ignore_errors=True)
    write_file(_VENV_STAMP, text_file(_stamp(python)))


def folders_are_ready(config: Config) -> bool:
    owned = os.path.isdir(STATE_DIR) and os.stat(STATE_DIR).st_uid == pwd.getpwnam(config.slurm_user).pw_uid
    return owned and os.path.isdir(config.partitions_dir)


def make_folders(config: Config) -> None:
    for folder in (config.partitions_dir, STATE_DIR):
        os.makedirs(folder, exist_ok=True)
    shutil.chown(STATE_DIR, config.slurm_user)


def timer_is_running() -> bool:
    state = unit_state(TIMER)
    return (state["ActiveState"], state["UnitFileState"]) == ("active", "enabled")


def last_step_failed() -> bool:
    """A step that is under way hides the result of the one before, so it is waited for. A very slow one counts."""
    deadline = Deadline(_STEP_SECONDS)
    while (state := unit_state(SERVICE))["ActiveState"] == "activating" and not deadline.expired():
        deadline.sleep(0.2)
    return state["ActiveState"] == "activating" or state["Result"] != "success"


def last_logged() -> str:
    command = ["journalctl", f"--unit={SERVICE}", "--identifier=flexstart", "--lines=1", "--output=cat"]
    return run(command, "read the journal").strip()


def start_timer() -> None:
    systemctl("daemon-reload")
    systemctl("enable", TIMER)
    systemctl("restart", TIMER)


def flexstart(config: Config, purpose: str, *arguments: str, timeout: float = 300) -> str:
    return run([COMMAND, *arguments], purpose, user=config.slurm_user, timeout=timeout)


def leftovers() -> list[str]:
    """What is installed. The configuration comes last: while it exists, a later run knows the cluster's id."""
    units = [f"/etc/systemd/system/{unit}" for unit in (TIMER, SERVICE)]
    return list(filter(os.path.exists, [*units, COMMAND, HOME, STATE_DIR, Config.partitions_dir, DEFAULT_CONFIG]))


def uninstall() -> None:
    if os.path.exists(f"/etc/systemd/system/{TIMER}"):
        systemctl("disable", "--now", TIMER)
    for verb in ("stop", "reset-failed"):
        with contextlib.suppress(FlexstartError):  # it may not be loaded
            systemctl(verb, SERVICE)
    for path in leftovers():
        if os.path.isdir(path):
            shutil.rmtree(path)
        else:
            os.unlink(path)
    with contextlib.suppress(OSError):  # the site may keep its credentials file there
        os.rmdir(os.path.dirname(DEFAULT_CONFIG))
    systemctl("daemon-reload")
