# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Mounting and unmounting: within a deadline, and leaving nothing behind when it fails."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from .._core.durations import Deadline
from .._core.errors import FlexstartError
from .._host.systemd import forget_failure, has_systemd, read_journal, read_unit, systemctl
from .live import MountTable
from .options import Options, is_boot_option, render
from .processes import end, find_daemons

HOUSEKEEPING_SECONDS = 30.0


class MountFailed(FlexstartError):
    pass


class Busy(FlexstartError):
    pass


def unit_name(path: str, suffix: str = "mount") -> str:
    """As `systemd-escape --path` names it."""
    escaped = re.sub(rb"^\.|[^A-Za-z0-9:_./]", lambda match: b"\\x%02x" % match[0][0], os.fsencode(path.strip("/")))
    return f"{escaped.decode().replace('/', '-')}.{suffix}"


class Mounter:
    """Where systemd runs, it starts the daemons. They would otherwise end with the login that mounted them."""

    def __init__(self, system_fstab: bool) -> None:
        self._systemd = has_systemd()
        self._units = self._systemd and system_fstab

    def reload(self) -> None:
        """Have systemd make its units from fstab again."""
        if self._units:
            systemctl("daemon-reload")

    def missing_units(self, options: Options) -> list[str]:
        """Of the services and targets that are required. Other kinds of unit can appear with a reload or a disk."""
        required = (re.fullmatch(r"x-systemd\.requires=(.+\.(?:service|target))", name) for name in options)
        units = [match[1] for match in required if match and self._units]
        return [unit for unit in units if read_unit(unit)["LoadState"] in ("not-found", "masked")]

    def mount_line(self, bucket: str, path: str, options: Options, deadline: Deadline) -> None:
        """Mount what fstab says for the path."""
        if not self._units:
            self.mount(bucket, path, options, deadline)
            return
        unit, since = unit_name(path), time.time()
        self.cancel_waiting(path)
        self.reload()
        try:
            with _nothing_left_on_failure(path):
                # Until systemd has noticed an unmount, starting the unit succeeds and does nothing.
                while not MountTable.read().ours(path):
                    run_mounter(["systemctl", "start", "--", unit], deadline)
        except MountFailed as error:
            timed_out = deadline.expired()
            log = _gist(read_journal(unit, f"--since=@{since:.6f}"))
            with suppress(FlexstartError):
                _stop(unit)
            forget_failure(unit)
            raise MountFailed(f"{_no_answer(deadline)} {log}".strip() if timed_out else log or str(error)) from error

    def mount(self, bucket: str, path: str, options: Options, deadline: Deadline) -> None:
        """Mount without fstab. `mount PATH` would hand nofail to the kernel, which refuses it."""
        spelled_out = render({name: value for name, value in options.items() if not is_boot_option(name)})
        # Without --no-canonicalize, mount takes a bucket for a path if a file has that name.
        command = ["mount", "--no-canonicalize", "-t", "gcsfuse", "-o", spelled_out, bucket, path]
        if self._systemd:
            command = ["systemd-run", "--scope", "--quiet", "--collect", *command]
        with _nothing_left_on_failure(path):
            run_mounter(command, deadline)

    def cancel_waiting(self, path: str) -> None:
        """After a boot with storage down, the unit may still be trying to mount an earlier line."""
        if self._units:
            with suppress(FlexstartError):
                if read_unit(unit_name(path))["ActiveState"] == "activating":
                    _stop(unit_name(path))

    def stop_automount(self, path: str) -> None:
        if self._units and MountTable.read().has_automount(path):
            _stop(unit_name(path, "automount"))


def unmount(path: str, *, detach: bool) -> None:
    """Take off every gcsfuse layer. With `detach`, users keep the old mount until they let go of it.

    `umount -f` would break a busy mount and leave it in place, and stopping the unit would stop all that need it.
    """
    for _layer in MountTable.read().ours(path):
        try:
            run_mounter(["umount", "--no-canonicalize", *(["--lazy"] if detach else []), path])
        except MountFailed as error:
            if "busy" in str(error):
                raise Busy(f"{path} is in use") from error
            if MountTable.read().ours(path):
                raise MountFailed(f"Cannot unmount {path}: {error}") from error


def run_mounter(command: Sequence[str], deadline: Deadline | None = None) -> str:
    """Unlike an ordinary command, this one may start a daemon, or hang where no signal reaches it."""
    deadline = deadline or Deadline(HOUSEKEEPING_SECONDS)
    if deadline.expired():
        raise MountFailed(_no_answer(deadline))
    # A file and not a pipe, which a daemon could hold open.
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd="/",
            env={**os.environ, "LC_ALL": "C"},
            start_new_session=True,
        )
        problem = ""
        try:
            process.wait(deadline.remaining())
        except subprocess.TimeoutExpired:
            problem = _no_answer(deadline)
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(1)
        output.seek(0)
        said = output.read().decode(errors="replace").strip()
    if process.returncode != 0:
        raise MountFailed(f"{problem} {_gist(said)}".strip() or f"{command[0]} exited with {process.returncode}.")
    return said


def _stop(unit: str) -> None:
    """Only this unit. A plain stop would take along every service that requires it, such as slurmd."""
    systemctl("stop", "--job-mode=ignore-dependencies", "--", unit, timeout=HOUSEKEEPING_SECONDS)


@contextmanager
def _nothing_left_on_failure(path: str) -> Iterator[None]:
    """A daemon outlives a mount command that is killed, and would mount later, when nobody expects it."""
    earlier = {daemon.pid for daemon in find_daemons()}
    try:
        yield
    except BaseException:
        end(daemon for daemon in find_daemons() if daemon.path == path and daemon.pid not in earlier)
        unmount(path, detach=True)
        raise


def _no_answer(deadline: Deadline) -> str:
    return (
        f"no answer within {deadline.seconds:.0f} s. "
        "Check the network, the endpoint, the credentials and the required units, or raise timeout."
    )


def _gist(output: str) -> str:
    """gcsfuse's own error, less the Go functions that passed it on, or else the last lines that are not routine."""
    errors = re.findall(r"^Error: (.*(?:\n+error .*)*)", output, re.MULTILINE)
    if errors:
        return " ".join(re.sub(r"^.*(mountWith\w+|NewServer|create file system): ", "", errors[-1]).split())[:1000]
    routine = re.compile(r'Calling gcsfuse|severity"?[:=]"?(INFO|DEBUG|TRACE)|^Mounting |^running gcsfuse: exit|^\s*$')
    return " ".join([line.strip()[:500] for line in output.splitlines() if not routine.search(line)][-3:])
