# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What a new cluster is built on: its subnetwork, zone and versions. Each is read once, and only when asked for."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ..._core.errors import InputError
from ..._core.names import is_zone, last_segment, region_of
from ..._core.words import first_few, suggest
from ..._gcp.client import Client, Json
from ..._gcp.errors import ApiError
from ..pools.wanted import ClusterId
from .calls import read_clusters
from .wanted import WantedCluster, find_project

PODS_RANGE = "pods"  # As the role foundation names it.


class MissingNetwork(InputError):
    """Unlike other mistakes, an earlier task may be about to put this right."""


@dataclass(frozen=True)
class Attachment:
    """A cluster's place in a network. The first two are paths."""

    network: str
    subnetwork: str
    pods_range: str | None  # Without one, GKE makes its own.


class Lookups:
    def __init__(self, client: Client) -> None:
        self.project = client.project
        self.warnings: list[str] = []
        self.apis_off: set[str] = set()
        self._client = client
        self._answers: dict[tuple[str, ...], Any] = {}

    def find_attachment(self, wanted: WantedCluster) -> Attachment:
        """If the network cannot be read, the names are taken on trust."""
        assumed = assume_attachment(wanted, self.project)
        try:
            subnetworks = self._list_subnetworks(wanted, assumed)
        except ApiError as error:
            if error.status not in (400, 404):
                raise
            raise InputError(f"{error.msg.rstrip('.')}. Correct location, or the project in network.") from error
        if subnetworks is None:
            return assumed
        subnetwork = _choose_subnetwork(wanted, assumed, subnetworks)
        pods_range = _choose_pods_range(wanted, subnetwork, is_shared=find_project(assumed.network) != self.project)
        return Attachment(_path_of(subnetwork["network"]), _path_of(subnetwork["selfLink"]), pods_range)

    def lacks_nat(self, attachment: Attachment, region: str) -> bool:
        """A Shared VPC's routers are its host project's affair."""
        if find_project(attachment.network) != self.project:
            return False
        routers = self._list("compute", "routers.list", region=region)
        if routers is None:
            return False
        return not any(each.get("nats") and _path_of(each["network"]) == attachment.network for each in routers)

    def choose_zone(self, wanted: WantedCluster) -> str | None:
        """For the system pool, beside the TPUs if that is an ordinary zone. None if there is no way to tell."""
        named: str | None = wanted.id.location if is_zone(wanted.id.location) else wanted.settings.get("node_zone")
        listed = self._list("compute", "zones.list")
        zones = sorted(zone["name"] for zone in listed or () if region_of(zone["name"]) == wanted.region)
        if listed is not None and not zones:
            raise InputError(f"location: this project has no region {wanted.region}. Use one that it has.")
        if named and zones and named not in zones:
            raise InputError(f"zone {named} does not exist in this project. Its region has {', '.join(zones)}.")
        beside_pools = [zone for zone in wanted.pool_zones if zone in zones or not zones]
        return named or next((zone for zone in (*beside_pools, *zones) if re.search("-[a-z]$", zone)), None)

    def find_offer(self, location: str, channel: str) -> Json | None:
        """What a release channel has."""
        name = f"projects/{self.project}/locations/{location}"
        container = self._client.api("container")
        method = "projects.locations.getServerConfig"
        config = self._read(("container", name), lambda: container.call(method, name=name)) or {}
        return next((each for each in config.get("channels", ()) if each.get("channel") == channel.upper()), None)

    def lacks_cluster(self, cluster: ClusterId) -> bool:
        found = self._read(("container", str(cluster)), lambda: read_clusters(self._client, [cluster]))
        return found is not None and cluster not in found

    def list_accounts(self) -> list[str] | None:
        accounts = self._list("iam", "projects.serviceAccounts.list", "accounts", name=f"projects/{self.project}")
        return None if accounts is None else [account["email"] for account in accounts]

    def _list_subnetworks(self, wanted: WantedCluster, assumed: Attachment) -> list[Json] | None:
        """The likely one is read on its own, as a Shared VPC's user may be allowed to see no other."""
        place: Json = {"project": find_project(assumed.subnetwork), "region": wanted.region}

        def read_likely() -> list[Json]:
            compute = self._client.api("compute")
            found = compute.get("subnetworks.get", subnetwork=last_segment(assumed.subnetwork), **place)
            return [found] if found else []

        likely: list[Json] | None = self._read(("compute", assumed.subnetwork), read_likely)
        if likely is None or _select_fitting(wanted, assumed, likely):
            return likely
        return self._list("compute", "subnetworks.list", **place) or likely

    def _list(self, api: str, method: str, key: str = "items", **params: Any) -> list[Json] | None:
        items: list[Json] | None = self._read(
            (api, method, *params.values()), lambda: self._client.api(api).items(method, key, **params)
        )
        return items

    def _read(self, key: tuple[str, ...], read: Callable[[], Any]) -> Any:
        """None if the API, which starts the key, is off or denies it."""
        if key not in self._answers:
            try:
                self._answers[key] = read()
            except ApiError as error:
                if error.is_api_off:
                    self.apis_off.add(key[0])
                elif error.status != 403:
                    raise
                elif not self.warnings:
                    self.warnings.append(f"Not every name of a cluster was checked ahead. {error.msg}")
                self._answers[key] = None
        return self._answers[key]


def assume_attachment(wanted: WantedCluster, project: str) -> Attachment:
    """A network and its subnetwork usually share their name."""
    network, subnetwork = wanted.settings.get("network", ""), wanted.settings.get("subnetwork", "")
    host = find_project(network) or find_project(subnetwork) or project
    network_name = last_segment(network or subnetwork or "default")
    return Attachment(
        f"projects/{host}/global/networks/{network_name}",
        f"projects/{host}/regions/{wanted.region}/subnetworks/{last_segment(subnetwork) or network_name}",
        wanted.settings.get("pods_range", PODS_RANGE if wanted.has_foundation_network else None),
    )


def _select_fitting(wanted: WantedCluster, assumed: Attachment, subnetworks: Sequence[Json]) -> list[Json]:
    """Those kept for a load balancer's proxies and the like take no nodes."""
    fitting = [each for each in subnetworks if each.get("purpose", "PRIVATE") in ("PRIVATE", "PRIVATE_RFC_1918")]
    if "subnetwork" in wanted.settings:
        fitting = [each for each in fitting if each["name"] == last_segment(assumed.subnetwork)]
    if "network" in wanted.settings or "subnetwork" not in wanted.settings:
        fitting = [each for each in fitting if last_segment(each["network"]) == last_segment(assumed.network)]
    return fitting


def _choose_subnetwork(wanted: WantedCluster, assumed: Attachment, subnetworks: Sequence[Json]) -> Json:
    network = last_segment(assumed.network)
    fitting = _select_fitting(wanted, assumed, subnetworks)
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        names = first_few(each["name"] for each in fitting)
        raise InputError(f"network {network} has several subnetworks in {wanted.region}. Set subnetwork: {names}.")
    missing = f"network {network} with a subnetwork"
    if "subnetwork" in wanted.settings:
        missing = f"subnetwork {last_segment(assumed.subnetwork)}"
        missing += f" of network {network}" if "network" in wanted.settings else ""
    there = first_few(f"{each['name']} of network {last_segment(each['network'])}" for each in subnetworks)
    raise MissingNetwork(
        f"project {find_project(assumed.network)} has no {missing} in {wanted.region}. "
        f"Its subnetworks there are: {there or 'none'}. Name one of those, or add the network to foundation_networks. "
        "A Shared VPC is written projects/HOST/global/networks/NAME."
    )


def _choose_pods_range(wanted: WantedCluster, subnetwork: Json, is_shared: bool) -> str | None:
    ranges = [each["rangeName"] for each in subnetwork.get("secondaryIpRanges", ())]
    named: str | None = wanted.settings.get("pods_range")
    has = f"Subnetwork {subnetwork['name']} has the secondary ranges: {first_few(ranges) or 'none'}."
    if named and named not in ranges:
        raise MissingNetwork(f"pods_range {named} does not exist.{suggest(named, ranges)} {has} Name one of them.")
    if not named and is_shared and PODS_RANGE not in ranges:
        raise InputError(f"pods_range must be set, as GKE makes no range in a Shared VPC. {has}")
    return named or (PODS_RANGE if PODS_RANGE in ranges else None)


def _path_of(link: str) -> str:
    return link[link.find("projects/") :]
