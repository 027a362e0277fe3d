# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""gcsfuse daemons, and the processes that hold a mount. All of it comes from /proc, and never touches a mount."""

from __future__ import annotations

import os
import pwd
import re
import signal
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from .._core.durations import Deadline
from .fstab import unescape


@dataclass(frozen=True)
class Daemon:
    pid: int
    started: int  # In clock ticks since boot. It tells a process from a later one with the same pid.
    arguments: tuple[str, ...]  # Flags and bucket.
    path: str
    connection: int | None  # The minor device number of its mount, where the kernel tells.


@dataclass(frozen=True)
class Holder:
    pid: int
    command: str  # The name only: arguments can hold secrets.
    user: str

    def __str__(self) -> str:
        return f"{self.command} (pid {self.pid}, user {self.user})"


def find_daemons() -> list[Daemon]:
    """Every gcsfuse process of this mount namespace, oldest first. A container's are not ours."""
    daemons = []
    for pid in _pids():
        words = _read(f"/proc/{pid}/cmdline").rstrip("\0").split("\0")
        if os.path.basename(words[0]) != "gcsfuse" or len(words) < 2:
            continue
        connection = _connection(pid)
        started = _started(pid)
        if started is not None and _shares_our_mounts(pid):
            daemons.append(Daemon(pid, started, tuple(words[1:-1]), words[-1], connection))
    return sorted(daemons, key=lambda daemon: (daemon.started, daemon.pid))


def end(daemons: Iterable[Daemon]) -> None:
    """Kill the daemons, and wait briefly until they are gone."""
    doomed = [daemon for daemon in daemons if _started(daemon.pid) == daemon.started]
    for daemon in doomed:
        with suppress(ProcessLookupError):
            os.kill(daemon.pid, signal.SIGKILL)
    Deadline(2).wait_until(lambda: not any(_read(f"/proc/{daemon.pid}/cmdline") for daemon in doomed), 0.02)


def find_holders(devices: Mapping[str, str]) -> dict[str, list[Holder]]:
    """Who works in, or has open or mapped, something of each mount. `devices` gives each path's device number.

    Containers and bind mounts show a mount under other names, and can have another file system under its own.
    """
    holders: dict[str, list[Holder]] = {path: [] for path in devices}
    views: dict[str, list[tuple[str, str]]] = {"": []}  # By mount namespace.
    for pid in _pids():
        namespace = _link(f"/proc/{pid}/ns/mnt")
        if namespace not in views:
            views[namespace] = _folders_showing(set(devices.values()), pid)
        view = views[namespace]
        folders = tuple(folder for folder, _device in view)
        files = {f"{file}/" for file in _files_in_use(pid) if f"{file}/".startswith(folders)} if view else set()
        used = {device for file in files for folder, device in view if file.startswith(folder)}
        for path in (path for path, device in devices.items() if device in used):
            holders[path].append(Holder(pid, _read(f"/proc/{pid}/comm").strip(), _user(pid)))
    return holders


def _folders_showing(devices: Collection[str], pid: int) -> list[tuple[str, str]]:
    """Where the process sees these devices mounted, as folder and device."""
    lines = (line.split(" ") for line in _read(f"/proc/{pid}/mountinfo").split("\n") if line)
    return [(f"{unescape(line[4].encode())}/", line[2]) for line in lines if line[2] in devices]


def _files_in_use(pid: int) -> Iterator[str]:
    for link in ("cwd", "root", "exe", *(f"fd/{number}" for number in _list(f"/proc/{pid}/fd"))):
        yield _link(f"/proc/{pid}/{link}")
    yield from set(re.findall(r" (/.*)", _read(f"/proc/{pid}/maps")))


def _connection(pid: int) -> int | None:
    for number in _list(f"/proc/{pid}/fd"):
        if _link(f"/proc/{pid}/fd/{number}") == "/dev/fuse":
            found = re.search(r"^fuse_connection:\s*(\d+)", _read(f"/proc/{pid}/fdinfo/{number}"), re.MULTILINE)
            return int(found[1]) if found else None
    return None


def _shares_our_mounts(pid: int) -> bool:
    return _link(f"/proc/{pid}/ns/mnt") == _link("/proc/self/ns/mnt")


def _started(pid: int) -> int | None:
    fields = _read(f"/proc/{pid}/stat").rpartition(")")[2].split()
    return int(fields[19]) if fields else None


def _user(pid: int) -> str:
    found = re.search(r"^Uid:\s*(\d+)", _read(f"/proc/{pid}/status"), re.MULTILINE)
    if not found:
        return "unknown"
    try:
        return pwd.getpwuid(int(found[1])).pw_name
    except KeyError:
        return found[1]


def _pids() -> list[int]:
    return sorted(int(name) for name in _list("/proc") if name.isdigit())


# A process may end, or be closed to us, at any moment. It then reads as empty.


def _read(path: str) -> str:
    with suppress(OSError), open(path, "rb") as file:
        return file.read().decode(errors="replace")
    return ""


def _link(path: str) -> str:
    with suppress(OSError):
        return os.readlink(path)
    return ""


def _list(path: str) -> list[str]:
    with suppress(OSError):
        return os.listdir(path)
    return []
