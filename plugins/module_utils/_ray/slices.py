# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Whether the hosts that Ray will run on make whole slices."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from .._core.words import first_few
from .._tpu.host_facts import SLICE_NAME, TOPOLOGY, WORKER_ID

_MAX_NAMED = 12


@dataclass(frozen=True)
class Member:
    """A host, under the labels that Ray will know it by."""

    host: str
    labels: Mapping[str, str]
    slice_hosts: int | None = None  # How many hosts it says that its slice has.

    @property
    def slice_name(self) -> str:
        return self.labels.get(SLICE_NAME, "")

    @property
    def worker_id(self) -> int | None:
        return int(self.labels[WORKER_ID]) if WORKER_ID in self.labels else None


@dataclass(frozen=True)
class Slice:
    name: str
    members: Sequence[Member]

    @property
    def hosts(self) -> int | None:
        # The largest: without its host bounds, worker 0 of a 2x4 slice takes itself for the only host.
        return max((member.slice_hosts for member in self.members if member.slice_hosts), default=None)

    @property
    def missing(self) -> list[int]:
        if self.hosts == len(self.members) == 1 and self.members[0].worker_id is None:
            return []
        return sorted(set(range(self.hosts or 0)) - {member.worker_id for member in self.members})

    def faults(self, elsewhere: Iterable[int] = ()) -> list[str]:
        """What keeps it from being whole, given the ids that are known to be another run's."""
        by_id = _group_hosts((member.worker_id, member.host) for member in self.members)
        by_topology = _group_hosts((member.labels.get(TOPOLOGY), member.host) for member in self.members)
        by_topology.pop(None, None)
        unranked = by_id.pop(None, [])
        faults = [
            f"{name_some(hosts)} share worker id {number} (give two slices of one name each its own {SLICE_NAME} label)"
            for number, hosts in by_id.items()
            if len(hosts) > 1
        ]
        if len(by_topology) > 1:
            sides = " but ".join(f"{topology} on {name_some(hosts)}" for topology, hosts in by_topology.items())
            faults.append(f"its topology is {sides}")
        if self.hosts is None:
            return [*faults, f"its size is unknown (set TPU_TOPOLOGY on {name_some(m.host for m in self.members)})"]
        if unranked and max(self.hosts, len(self.members)) > 1:
            faults.append(f"no worker id was found on {name_some(unranked)} (set TPU_WORKER_ID there)")
        if beyond := [m.host for m in self.members if (m.worker_id or 0) >= self.hosts]:
            faults.append(f"its last worker id is {self.hosts - 1}, yet a higher one is on {name_some(beyond)}")
        if missing := sorted(set(self.missing) - set(elsewhere)):
            found = name_some(member.host for member in self.members)
            which = f"worker {missing[0]} is" if len(missing) == 1 else f"workers {name_some(missing)} are"
            faults.append(f"it needs {self.hosts} hosts, and {which} missing (found {found})")
        return faults


def slices_of(in_play: Sequence[Member], others: Iterable[Member] = ()) -> list[Slice]:
    """The slices that the play touches. A broken slice that it leaves alone is not its concern."""
    members: dict[str, list[Member]] = {member.slice_name: [] for member in in_play if member.slice_name}
    for member in (*in_play, *others):
        if member.slice_name in members:
            members[member.slice_name].append(member)
    return [Slice(name, found) for name, found in sorted(members.items())]


def nameless_faults(in_play: Iterable[Member]) -> list[str]:
    hosts = [member.host for member in in_play if not member.slice_name and (member.slice_hosts or 1) > 1]
    if not hosts:
        return []
    return [
        f"No slice name was found on {name_some(hosts)}, so Ray could not tell which hosts belong together. "
        f"Set {SLICE_NAME} in their ray_tpu_labels, or TPU_NAME in their environment."
    ]


def name_some(items: Iterable[object]) -> str:
    return first_few(items, _MAX_NAMED)


def _group_hosts(pairs: Iterable[tuple[object, str]]) -> dict[object, list[str]]:
    hosts = defaultdict(list)
    for key, host in pairs:
        hosts[key].append(host)
    return dict(hosts)
