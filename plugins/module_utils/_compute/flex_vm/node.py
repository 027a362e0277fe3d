# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What a flex-start VM runs when it boots. Standard library only.

slurmd starts last, so that no job lands on a node whose script or mounts failed.
"""

from __future__ import annotations

import base64
import json
import os
import shutil
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Sequence
from pathlib import Path

from ..._core.durations import Deadline
from ..._core.errors import FlexstartError
from ..._gcsfuse.node import mount_all
from ..._host.metadata import read_value
from ..._host.systemd import forget_failure, systemctl

FOLDER = "/var/lib/flexstart-node"
_MUNGE_KEY = Path("/etc/munge/munge.key")
_FETCH_TRIES = 8
_FETCH_SECONDS = 30


def main(argv: Sequence[str]) -> int:
    settings = json.loads(Path(argv[0]).read_text(encoding="utf-8"))
    try:
        if settings["startup_script"]:
            _run_script(settings["startup_script"])
        if settings["mounts"] and mount_all(settings["mounts"], settings["mount_defaults"]):
            raise FlexstartError("A bucket did not mount.")
        if settings["munge_secret_url"]:
            _install_munge_key(read_secret(settings["munge_secret_url"]))
        if settings["conf_server"]:
            _start_slurmd(settings["conf_server"])
    except (FlexstartError, OSError, subprocess.CalledProcessError) as error:
        sys.stderr.write(f"flexstart: this node did not finish starting: {error}\n")
        return 1
    return 0


def _run_script(text: str) -> None:
    path = Path(FOLDER, "startup_script")
    path.write_text(text if text.startswith("#!") else f"#!/bin/bash\n{text}", encoding="utf-8")
    path.chmod(0o700)
    subprocess.run([str(path)], check=True, stdin=subprocess.DEVNULL)


def read_secret(url: str) -> bytes:
    """A Secret Manager version's content, read as the VM's service account."""
    problem = ""
    for attempt in range(_FETCH_TRIES):
        try:
            request = urllib.request.Request(url, headers={"Authorization": f"Bearer {_read_token()}"})
            with urllib.request.build_opener().open(request, timeout=_FETCH_SECONDS) as reply:
                return base64.b64decode(json.load(reply)["payload"]["data"])
        except urllib.error.HTTPError as error:
            problem = f"HTTP {error.code}: {' '.join(error.read().decode(errors='replace').split())}"
            if error.code < 500 and error.code != 429:
                break
        except OSError as error:
            problem = str(error)
        time.sleep(0.25 * 2**attempt)
    raise FlexstartError(f"Could not read {url}: {problem}")


def _read_token() -> str:
    answer = read_value("service-accounts/default/token", os.environ, Deadline(_FETCH_SECONDS))
    if not answer:
        raise ConnectionError("the metadata server gave no token for the VM's service account")
    return str(json.loads(answer)["access_token"])


def _install_munge_key(key: bytes) -> None:
    _MUNGE_KEY.touch(mode=0o600)
    _MUNGE_KEY.chmod(0o600)
    _MUNGE_KEY.write_bytes(key)
    shutil.chown(_MUNGE_KEY, "munge", "munge")
    # An image without a key leaves the unit failed, perhaps past its start limit.
    forget_failure("munge")
    systemctl("restart", "munge")


def _start_slurmd(conf_server: str) -> None:
    # Slurm waits for a boot later than its request. A container can be quicker than that, so -b has to claim one.
    # A VM never is, and there -b would make every restart of slurmd look like a reboot under the job.
    rebooted = " -b" if os.path.exists("/run/systemd/container") else ""
    folder = Path("/run/systemd/system/slurmd.service.d")
    folder.mkdir(parents=True, exist_ok=True)
    environment = folder / "flexstart.env"
    environment.write_text(f'SLURMD_OPTIONS="--conf-server {conf_server}{rebooted}"\n', encoding="utf-8")
    # Some packages start slurmd only where slurm.conf exists. Retries outlast a restart of the controller.
    (folder / "flexstart.conf").write_text(
        f"[Unit]\nConditionPathExists=\n[Service]\nEnvironmentFile={environment}\nRestart=on-failure\nRestartSec=5\n",
        encoding="utf-8",
    )
    systemctl("daemon-reload")
    systemctl("start", "munge")
    systemctl("restart", "slurmd")
