# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The Ray that runs on this host, and what its cluster says about it."""

from __future__ import annotations

import contextlib
import ipaddress
import json
import os
import pwd
import socket
from dataclasses import dataclass, field
from pathlib import Path

from .._core.errors import FlexstartError
from .._host.commands import run
from .install import VENV
from .settings import Address

UNIT = "ray-tpu.service"

# Run by Ray's own Python. ray.init() would leave a job in the cluster's history on every run.
_QUESTION = """
import asyncio, json, sys
from ray._raylet import GcsClient

async def ask(address, node_id, about_work):
    gcs = GcsClient(address=address)
    nodes = [node for node in gcs.get_all_node_info(timeout=10).values() if node.node_id.hex() == node_id]
    labels = next((dict(node.labels) for node in nodes if node.state == node.ALIVE), None)
    work = 0
    if labels is not None and about_work:
        jobs = [job for job in gcs.get_all_job_info(timeout=10).values() if not job.is_dead]
        actors = (await gcs.async_get_all_actor_info(timeout=10)).values()
        work = sum(not job.config.ray_namespace.startswith("_ray_internal_") for job in jobs)
        work += sum(actor.state != actor.DEAD for actor in actors)
    print("\\n" + json.dumps({"labels": labels, "work": work}))

asyncio.run(ask(*sys.argv[1:]))
"""
_QUESTION_SECONDS = 30


@dataclass(frozen=True)
class Raylet:
    """The process that makes a host a Ray node."""

    ours: bool  # Whether our unit started it.
    pid: int
    from_our_venv: bool = False  # People may start Ray by hand from what the role installed.


@dataclass(frozen=True)
class Standing:
    """A node in its cluster's eyes."""

    labels: dict[str, str] | None = None  # None unless it is a live member.
    idle: bool = False
    problem: str = field(default="", compare=False)  # Why the cluster could not be asked.

    @property
    def disowned(self) -> bool:
        """The head answered and does not list it, as after the head's restart."""
        return self.labels is None and not self.problem


def _list_processes(name: str) -> list[Raylet]:
    found = []
    namespace = os.readlink("/proc/self/ns/pid")
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):  # It may have ended.
            # Ray in a container is a node of its own. A zombie has no command line.
            if (folder / "comm").read_bytes().strip() != name.encode() or not (
                words := _read_words(folder / "cmdline")
            ):
                continue
            if os.readlink(folder / "ns/pid") == namespace:
                in_unit = f"/{UNIT}" in (folder / "cgroup").read_text()
                found.append(Raylet(in_unit, int(folder.name), words[0].startswith(f"{VENV}/")))
    return found


def find_raylet() -> Raylet | None:
    return max(_list_processes("raylet"), key=lambda raylet: (raylet.ours, raylet.from_our_venv), default=None)


def runs_head() -> bool:
    return any(process.ours for process in _list_processes("gcs_server"))


def _read_words(path: Path) -> list[str]:
    return [os.fsdecode(word) for word in path.read_bytes().split(b"\0") if word]


def ask_cluster(raylet: Raylet, *, about_work: bool = False) -> Standing:
    """With the running Ray's own head, Python, user and token: the wanted ones may be others."""
    folder = Path(f"/proc/{raylet.pid}")
    try:
        flags = dict(word.partition("=")[::2] for word in _read_words(folder / "cmdline"))
        environment = dict(word.partition("=")[::2] for word in _read_words(folder / "environ"))
        parent = (folder / "stat").read_text().rpartition(")")[2].split()[1]
        python = _read_words(Path(f"/proc/{parent}/cmdline"))[0]
        output = run(
            [python, "-c", _QUESTION, flags["--gcs-address"], flags["--node_id"], "yes" if about_work else ""],
            f"ask the Ray head at {flags['--gcs-address']}",
            env={**environment, "RAY_py_gcs_connect_timeout_s": "5"},
            user=pwd.getpwuid(folder.stat().st_uid).pw_name,
            timeout=_QUESTION_SECONDS,
        )
        answer = json.loads(output.splitlines()[-1])
    except (FlexstartError, OSError, LookupError, ValueError) as error:
        return Standing(problem=str(error).splitlines()[-1])
    return Standing(answer["labels"], idle=about_work and answer["work"] == 0)


def own_addresses(head: Address) -> list[str]:
    """Those of the head's IP addresses that this host has, which only the head does."""
    try:
        candidates = socket.getaddrinfo(head.host, None, type=socket.SOCK_DGRAM)
    except (OSError, UnicodeError) as error:
        raise FlexstartError(
            f"ray_tpu_head_address: this host cannot resolve {head.host} ({error}). "
            "Give the head's internal IP address or DNS name; a name that only the inventory knows will not do."
        ) from error
    own = []
    for family, kind, _protocol, _name, address in candidates:
        # Connecting a datagram socket sends nothing. Its source address is the target's if that is ours.
        with contextlib.suppress(OSError), socket.socket(family, kind) as probe:
            probe.connect((address[0], head.port))
            if probe.getsockname()[0] == address[0] or ipaddress.ip_address(address[0]).is_loopback:
                own.append(str(address[0]))
    return own


def listens(head: Address) -> bool:
    try:
        with socket.create_connection((head.host, head.port), timeout=3):
            return True
    except OSError:
        return False
