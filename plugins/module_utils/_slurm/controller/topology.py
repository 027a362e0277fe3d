# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The site's network topology, as far as it decides whether Slurm gives our nodes to a job."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..._host.files import read_text
from ..hostlist import expand, is_valid
from ..records import Partition
from .site import Site, Version, lower_keys, read_site

_YAML_SINCE: Version = (25, 5)
_FLAT_NAME = "flexstart"


@dataclass(frozen=True)
class Topology:
    """With a `kind`, tree or block, a job gets only the nodes that the file lists."""

    kind: str = ""
    path: str = ""
    nodes: frozenset[str] = frozenset()
    flat_name: str | None = None  # Of another topology in the file, which takes any node.

    def leaves_out(self, partition: Partition) -> bool:
        given = lower_keys({**partition.settings["slurm_options"], **partition.settings["node_options"]})
        return bool(self.kind) and "topology" not in given and not self.nodes.issuperset(expand(partition.nodes))

    def tell_what_to_add(self, partitions: Sequence[Partition]) -> str:
        if self.path.endswith(".yaml"):
            return f"Add the lines '- topology: {_FLAT_NAME}' and '  flat: true' to it, and the role will use that."
        key = "SwitchName" if self.kind == "tree" else "BlockName"
        lines = ", ".join(f"'{key}=flexstart-{partition.name} Nodes={partition.nodes}'" for partition in partitions)
        hint = "with RouteTree, under the top switch" if self.kind == "tree" else "split to suit BlockSizes"
        return f"Add to it ({hint}): {lines}."


def read_topology(site: Site, folder: str, version: Version) -> Topology:
    yaml_path = os.path.join(folder, "topology.yaml")
    if version >= _YAML_SINCE and (text := read_text(yaml_path)) is not None:
        topology = _parse_yaml(yaml_path, text)
    elif (kind := site.plugin("TopologyPlugin")) in ("tree", "block"):
        path = os.path.join(folder, "topology.conf")
        entries = read_site(path, read_text(path) or "", "").entries
        topology = Topology(kind, path, _expand_all(entry.get("nodes", "") for entry in entries))
    else:
        return Topology()
    is_optional = site.has("TopologyParam", "TopoOptional") and not site.has("TopologyParam", "RouteTree")
    return Topology() if topology.kind == "tree" and is_optional else topology


def _parse_yaml(path: str, text: str) -> Topology:
    """A controller need not have a YAML library, and the few keys that matter each have one meaning in this file."""
    text = re.sub(r"""#.*|["']""", "", text)
    first_dash = re.search(r"^ *-(?=\s)", text, re.MULTILINE)
    items = re.split(rf"^{first_dash[0]}(?=\s)", text, flags=re.MULTILINE)[1:] if first_dash else [text]
    flat_ones = [item for item in items if _is_true("flat", item)]
    default = next((item for item in items if _is_true("cluster_default", item)), items[0])
    if default in flat_ones:
        return Topology()
    names = [match[1] for item in flat_ones if (match := re.search(r"\btopology:\s*([-\w.]+)", item))]
    nodes = _expand_all(hosts.rstrip(",}") for hosts in re.findall(r"\bnodes:\s*([^\s}]+)", default))
    return Topology("tree" if re.search(r"\btree:", default) else "block", path, nodes, next(iter(names), None))


def _is_true(key: str, item: str) -> bool:
    return re.search(rf"\b{key}:\s*(true|yes)\b", item, re.IGNORECASE) is not None


def _expand_all(host_lists: Iterable[str]) -> frozenset[str]:
    return frozenset(name for hosts in host_lists if is_valid(hosts) for name in expand(hosts))
