# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Which parts of a network are ours, what uses them, and in which order they go."""

from __future__ import annotations

from dataclasses import dataclass

from ..._core.words import first_few
from ..._gcp.marks import has_text_mark
from ..._gcp.tables import Item
from ..._project.users import Users, to_local_path
from .parts import KIND, NETWORK, ROUTER, RULE, SUBNETWORK, Found, network_of
from .wanted import WantedNetwork


@dataclass(frozen=True)
class Holdings:
    networks: list[Item]
    ours: list[Item]  # In the order of their removal.
    others: list[Item]  # Somebody else's parts, and networks.

    def find_use(self, users: Users) -> str | None:
        """Anything in the network relies on its rules and its NAT."""
        paths = [to_local_path(part.body["selfLink"]) for part in (*self.ours, *self.others)]
        own_networks = [network for network in self.networks if network in self.ours]
        own_names = {network.name for network in own_networks}
        added = [str(part) for part in self.others if network_of(part) in own_names]
        added += [f"peering {each['name']}" for network in own_networks for each in network.body.get("peerings", ())]
        return users.find_use(paths) or (f"somebody has added the {first_few(added, 3)}" if added else None)


def list_holdings(wanted: WantedNetwork, found: Found) -> Holdings:
    networks = [network for vpc in wanted.vpcs if (network := found.get(NETWORK, vpc.name))]
    parts = [part for network in networks for part in (network, *found.list_all_parts(network.name))]
    ours = [part for part in parts if has_text_mark(part.body, KIND, wanted.name)]
    return Holdings(networks, sorted(ours, key=_rank), [part for part in parts if part not in ours])


def _rank(part: Item) -> int:
    """Subnetworks go first where they can. Google defends them, also against users in projects that we cannot see."""
    if any(nat.get("subnetworks") for nat in part.body.get("nats", ())):
        return -1
    return [SUBNETWORK, ROUTER, RULE, NETWORK].index(part.resource)
