# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What is mounted right now, with which options, and whether it works."""

from __future__ import annotations

import os
import select
import signal
import threading
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from .._core.durations import Deadline
from .fstab import unescape
from .options import ON, Options, from_command_line, is_in_mountinfo
from .processes import Daemon, Holder, find_daemons, find_holders

PROBE_SECONDS = 5.0
HEALTHY, DEAD, HUNG = "healthy", "dead", "hung"

# Looking at a name on these file systems can block for good, or set off a mount.
_REMOTE_TYPES = ("fuse.", "nfs", "cifs", "lustre", "autofs")


@dataclass(frozen=True)
class Layer:
    """One line of mountinfo. Mounts can stack, so a path may have several."""

    path: str
    type: str
    source: str
    device: str
    switches: frozenset[str]

    @property
    def is_gcsfuse(self) -> bool:
        return self.type == "fuse.gcsfuse"


@dataclass(frozen=True)
class Live:
    """The gcsfuse mount at a path. Bucket, options and health are those of the top layer."""

    bucket: str
    options: Options | None  # None if its daemon cannot be found.
    health: str = HEALTHY
    layers: int = 1
    daemon: Daemon | None = None
    holders: tuple[Holder, ...] = ()


class MountTable:
    def __init__(self, layers: Sequence[Layer]) -> None:
        self._resolved: dict[str, str] = {}
        self._by_path: dict[str, list[Layer]] = {}
        for layer in layers:
            self._by_path.setdefault(layer.path, []).append(layer)

    @classmethod
    def read(cls) -> MountTable:
        try:
            with open("/proc/self/mountinfo", "rb") as file:
                return cls([_layer(line) for line in file])
        except FileNotFoundError:  # Off Linux only fstab can be managed.
            return cls([])

    def at(self, path: str) -> list[Layer]:
        """Bottom first, without the trigger that x-systemd.automount puts under a mount."""
        return [layer for layer in self._by_path.get(path, ()) if layer.type != "autofs"]

    def ours(self, path: str) -> list[Layer]:
        return [layer for layer in self.at(path) if layer.is_gcsfuse]

    def has_automount(self, path: str) -> bool:
        return any(layer.type == "autofs" for layer in self._by_path.get(path, ()))

    def below(self, path: str) -> list[str]:
        return [other for other in self._by_path if other.startswith(f"{path}/")]

    def holding(self, path: str) -> str:
        """The mount point of the file system that a resolved path is on."""
        while path != "/" and path not in self._by_path:
            path = os.path.dirname(path)
        return path

    def resolve(self, path: str) -> str:
        """Like os.path.realpath, which would hang on a mount that does not answer."""
        if path not in self._resolved:
            self._resolved[path] = self._follow(path)
        return self._resolved[path]

    def _follow(self, path: str) -> str:
        resolved, remaining, links = "/", path.split("/"), 0
        while remaining:
            candidate = os.path.normpath(os.path.join(resolved, remaining.pop(0)))
            target = self._link(candidate) if links < 40 else None
            if target is None:
                resolved = candidate
            else:
                resolved = "/" if target.startswith("/") else resolved
                remaining, links = target.split("/") + remaining, links + 1
        return resolved

    def _link(self, path: str) -> str | None:
        holding = self.holding(path)
        if holding != "/" and self._by_path[holding][-1].type.startswith(_REMOTE_TYPES):
            return None
        try:
            return os.readlink(path)
        except OSError:
            return None


def read_live(table: MountTable, paths: Collection[str]) -> dict[str, Live]:
    """The gcsfuse mounts among `paths`. The cost is one pass over /proc and one probe, however many there are."""
    stacks = {path: table.ours(path) for path in paths if table.ours(path)}
    if not stacks:
        return {}
    daemons = find_daemons()
    holders = find_holders({path: layers[-1].device for path, layers in stacks.items()})
    health = probe(list(stacks))
    found = {}
    for path, layers in stacks.items():
        top = layers[-1]
        daemon = _daemon_of(top, daemons) if health[path] != DEAD else None
        switches = dict.fromkeys(filter(is_in_mountinfo, top.switches), ON)
        options = {**switches, **from_command_line(daemon.arguments)} if daemon else None
        # A mount of all buckets has the source `gcsfuse`.
        bucket = "_" if top.source == "gcsfuse" else top.source
        found[path] = Live(bucket, options, health[path], len(layers), daemon, tuple(holders[path]))
    return found


def probe(paths: Sequence[str]) -> dict[str, str]:
    """Ask each daemon for its free space, the one question that the kernel never answers from its cache.

    A daemon that hangs can hold the asking process beyond SIGKILL, so a child asks, and nobody waits for it.
    """
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            _probe_in_child(paths, writer)
        finally:
            os._exit(0)
    os.close(writer)
    answers = b""
    deadline = Deadline(PROBE_SECONDS)
    while select.select([reader], [], [], deadline.remaining())[0]:
        chunk = os.read(reader, 65536)
        if not chunk:
            os.waitpid(child, 0)
            break
        answers += chunk
    else:
        os.kill(child, signal.SIGKILL)
    os.close(reader)
    health = dict(line.split() for line in answers.decode().splitlines())
    return {path: health.get(str(number), HUNG) for number, path in enumerate(paths)}


def _probe_in_child(paths: Sequence[str], writer: int) -> None:
    def ask(number: int, path: str) -> None:
        health = HEALTHY
        try:
            os.statvfs(path)
        except PermissionError:  # Says nothing about the daemon.
            pass
        except OSError:
            health = DEAD
        os.write(writer, f"{number} {health}\n".encode())

    # If it gets stuck, the child must hold neither the fstab lock nor the output that Ansible waits on.
    os.closerange(0, writer)
    os.closerange(writer + 1, 1024)
    threads = [threading.Thread(target=ask, args=question) for question in enumerate(paths)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def _daemon_of(layer: Layer, daemons: Sequence[Daemon]) -> Daemon | None:
    """Several daemons can name one path. Where the kernel does not say which one serves it, it is the newest."""
    minor = int(layer.device.partition(":")[2])
    exact = [daemon for daemon in daemons if daemon.connection == minor]
    named = [daemon for daemon in daemons if daemon.connection is None and daemon.path == layer.path]
    return next(reversed(exact or named), None)


def _layer(line: bytes) -> Layer:
    mount, _separator, file_system = line.rstrip(b"\n").partition(b" - ")
    device, _root, path, switches = mount.split(b" ")[2:6]
    kind, source, more_switches = map(unescape, file_system.split(b" ")[:3])
    words = f"{switches.decode()},{more_switches}".split(",")
    return Layer(unescape(path), kind, source, device.decode(), frozenset(words))
