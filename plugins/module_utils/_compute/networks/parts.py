# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The four kinds of resource that a network is made of, how they are read, and a write to one of them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from ipaddress import IPv4Network

from ..._core.names import last_segment, region_of
from ..._core.parallel import in_parallel
from ..._gcp.client import Client, Json
from ..._gcp.errors import ApiError
from ..._gcp.tables import Collection, Item, Resource, from_body
from ..._project.apis import unless_off
from ..._project.users import Users, list_everywhere
from .wanted import PODS

KIND = "network"
NETWORK = Resource(KIND, "network", Collection("compute", "networks"))
SUBNETWORK = Resource(KIND, "subnetwork", Collection("compute", "subnetworks", "region"))
ROUTER = Resource(KIND, "router", Collection("compute", "routers", "region"))
RULE = Resource(KIND, "firewall rule", Collection("compute", "firewalls"))


@dataclass(frozen=True)
class Write:
    method: str  # Of the item's collection.
    item: Item
    body: Json | None = None  # Of an edit.
    before: Json | None = None  # These two are for the diff.
    after: Json | None = None


def network_of(part: Item) -> str:
    return last_segment(part.body.get("network", ""))


def list_added_nats(router: Item) -> list[str]:
    """Those that somebody has put on a router of ours, whose own NAT has the router's name."""
    return [f"NAT {nat['name']}" for nat in router.body.get("nats", ()) if nat["name"] != router.name]


def read_ranges(subnetwork: Item) -> dict[str, IPv4Network]:
    """The primary range under "", and the secondary ones by name."""
    entries = [subnetwork.body, *subnetwork.body.get("secondaryIpRanges", ())]
    return {each.get("rangeName", ""): IPv4Network(each["ipCidrRange"]) for each in entries if each.get("ipCidrRange")}


def read_pods_range(subnetwork: Item) -> IPv4Network | None:
    return read_ranges(subnetwork).get(PODS)


class Found:
    """Two lists, and two for each region. The rest is read only if a plan asks for it."""

    def __init__(self, client: Client, regions: Iterable[str]) -> None:
        self.project = client.project
        self.users = Users(client)
        self._client = client
        self._compute = client.api("compute")
        regional = [(resource, region) for region in sorted(set(regions)) for resource in (SUBNETWORK, ROUTER)]
        # The first call alone, so that an API that is off is found out once.
        networks = unless_off(lambda: self._list(NETWORK, ""), None)
        self.is_readable = networks is not None
        lists = in_parallel(lambda each: self._list(*each), [(RULE, ""), *regional]) if networks else []
        self._items = {item: item for items in (networks or [], *lists) for item in items}

    def _list(self, resource: Resource, region: str) -> list[Item]:
        place = {"region": region} if region else {}
        action = f"list the {resource.title}s" + (f" in {region}" if region else "")
        bodies = self._compute.items(f"{resource.collection.name}.list", "items", action=action, **place)
        return [from_body(resource, body) for body in bodies]

    def get(self, resource: Resource, name: str, region: str = "") -> Item | None:
        return self._items.get(Item(resource, name, region))

    def list_parts(self, resource: Resource, network: str) -> list[Item]:
        """In the regions that were read."""
        return [item for item in self._items if item.resource is resource and network_of(item) == network]

    def list_in_region(self, resource: Resource, region: str) -> list[Item]:
        return [item for item in self._items if item.resource is resource and item.place == region]

    def list_all_parts(self, network: str) -> list[Item]:
        return [
            *(item for item in self._regional_parts if network_of(item) == network),
            *self.list_parts(RULE, network),
        ]

    @cached_property
    def _regional_parts(self) -> list[Item]:
        return [
            from_body(resource, body)
            for resource in (SUBNETWORK, ROUTER)
            for body in list_everywhere(self._client, resource.collection.name)
        ]

    @cached_property
    def regions(self) -> set[str] | None:
        """None if they cannot be listed, which must not stop a network."""
        try:
            return {region_of(zone["name"]) for zone in self._compute.items("zones.list")} if self.is_readable else None
        except ApiError:
            return None

    def read_profile(self, name: str) -> Json | None:
        return self._compute.get("networkProfiles.get", networkProfile=name) if self.is_readable else {}
