# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What uses a network or runs as an account. Google would let us delete an account, a rule or a NAT under it."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

from .._core.errors import FlexstartError
from .._core.words import first_few
from .._gcp.api_fields import read_field
from .._gcp.client import Client, Json
from .apis import unless_off


@dataclass(frozen=True)
class _User:
    title: str
    uses: set[str]  # Accounts' addresses, and the local paths of networks and subnetworks.


def to_local_path(link: str) -> str:
    """Without the project, which a link may name by id or by number."""
    return re.sub(r".*?projects/[^/]+/", "", link)


def list_everywhere(client: Client, collection: str) -> list[Json]:
    """A Compute Engine collection in all zones and regions. It fails if one does not answer."""
    pages = client.api("compute").pages(f"{collection}.aggregatedList", action=f"list the project's {collection}")
    return [item for page in pages for scope in page.get("items", {}).values() for item in scope.get(collection, ())]


class Users:
    """One look, taken when it is first needed."""

    def __init__(self, client: Client) -> None:
        self._client = client

    def find_use(self, used: Collection[str]) -> str | None:
        titles = [user.title for user in self._users if user.uses.intersection(used)]
        return f"it is used by {first_few(titles, 3)}" if titles else None

    @cached_property
    def _users(self) -> list[_User]:
        clusters = unless_off(lambda: list(self._list_clusters()), list[_User]())
        return clusters + unless_off(lambda: list(self._list_vms()), list[_User]())

    def _list_vms(self) -> Iterator[_User]:
        for vm in list_everywhere(self._client, "instances"):
            yield _User(f"VM {vm['name']}", _list_used_by_vm(vm))
        # A group or a partition that has no VM now makes its next one from a template.
        for template in list_everywhere(self._client, "instanceTemplates"):
            yield _User(f"instance template {template['name']}", _list_used_by_vm(template.get("properties", {})))

    def _list_clusters(self) -> Iterator[_User]:
        parent = f"projects/{self._client.project}/locations/-"
        reply = self._client.api("container").call("projects.locations.clusters.list", parent=parent)
        if missing := reply.get("missingZones"):
            raise FlexstartError(f"GKE cannot list its clusters in {first_few(missing)} now. Try again later.")
        for cluster in reply.get("clusters", ()):
            links = [read_field(cluster, ("networkConfig", key)) for key in ("network", "subnetwork")]
            accounts = [read_field(pool, ("config", "serviceAccount")) for pool in cluster.get("nodePools", ())]
            accounts.append(read_field(cluster, ("autoscaling", "autoprovisioningNodePoolDefaults", "serviceAccount")))
            yield _User(f"cluster {cluster['name']}", {to_local_path(each) for each in (*links, *accounts) if each})


def _list_used_by_vm(vm: Json) -> set[str]:
    links = [card.get(key, "") for card in vm.get("networkInterfaces", ()) for key in ("network", "subnetwork")]
    return {*map(to_local_path, links), *(account.get("email", "") for account in vm.get("serviceAccounts", ()))}
