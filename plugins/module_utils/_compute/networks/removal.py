# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Which parts of a network are ours, what uses them, and in which order they go."""

from __future__ import annotations

from dataclasses import dataclass

from ..._core.words import first_few
from ..._gcp.marks import has_text_mark
from ..._gcp.tables import Item
from ..._project.users import Users, to_local_path
from .parts import KIND, NETWORK, ROUTER, RULE, SUBNETWORK, Found, list_added_nats, network_of
from .wanted import name_gvnic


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
        added += [nat for part in self.ours for nat in list_added_nats(part)]
        added += [f"peering {each['name']}" for network in own_networks for each in network.body.get("peerings", ())]
        return users.find_use(paths) or (f"somebody has added the {first_few(added, 3)}" if added else None)


def list_holdings(name: str, found: Found) -> Holdings:
    """By name and mark alone, as the item's other options may have changed since the network was made."""

    def list_parts(vpc: str) -> list[Item]:
        network = found.get(NETWORK, vpc)
        return [network, *found.list_all_parts(vpc)] if network else []

    def is_ours(part: Item) -> bool:
        return has_text_mark(part.body, KIND, name)

    parts, gvnic_parts = list_parts(name), list_parts(name_gvnic(name))
    if any(map(is_ours, gvnic_parts)):
        parts += gvnic_parts
    networks = [part for part in parts if part.resource is NETWORK]
    ours = [part for part in parts if is_ours(part)]
    return Holdings(networks, sorted(ours, key=_rank), [part for part in parts if part not in ours])


def _rank(part: Item) -> int:
    """Subnetworks go first where they can. Google defends them, also against users in projects that we cannot see."""
    if any(nat.get("subnetworks") for nat in part.body.get("nats", ())):
        return -1
    return [SUBNETWORK, ROUTER, RULE, NETWORK].index(part.resource)
