# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What pools take from a cluster that the same run manages, which in check mode may not exist yet."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..._core import values
from ..._core.names import parse_service_account
from ..._gcp import client
from ..._project.apis import connect_patiently
from .options import parse_version
from .rules import is_older
from .wanted import MAX_POOLS, ClusterId, ManagedCluster, WantedPool, parse_cluster

OPTION = "managed_clusters"


def connect(options: Mapping[str, Any]) -> client.Client:
    """The APIs of a managed cluster's project may be off, or only just on."""
    return connect_patiently(options) if options.get(OPTION) else client.connect(options)


def parse_managed(options: Mapping[str, Any], *, is_foreseen: bool, is_teardown: bool = False) -> list[ClusterId]:
    """Only what pools need is read. The rest is for gke_cluster to judge."""

    def parse_item(item: object) -> ClusterId:
        given = values.without_blanks(values.parse_mapping("a cluster", item))
        values.refuse_missing(given, ("name", "location"))
        cluster = parse_cluster({"cluster": given["name"], "location": given["location"]})
        if is_teardown or given.get("state") == "absent":
            return replace(cluster, managed=ManagedCluster(is_foreseen))
        managed = ManagedCluster(
            is_foreseen,
            parse_service_account("node_service_account", given.get("node_service_account", "default")),
            parse_version("version", given["version"]) if "version" in given else "",
            values.parse_boolean("private_nodes", given.get("private_nodes", True)),
        )
        return replace(cluster, managed=managed)

    return values.parse_each("gke_clusters", options.get(OPTION) or [], parse_item, MAX_POOLS)


def recognise(cluster: ClusterId, managed: Sequence[ClusterId]) -> ClusterId:
    return next((each for each in managed if each == cluster), cluster)


def attach(pool: WantedPool, managed: Sequence[ClusterId]) -> WantedPool:
    return replace(pool, cluster=recognise(pool.cluster, managed))


def foresee(cluster: ClusterId, found: client.Json | None) -> client.Json | None:
    """The cluster once its own task has really run, as far as pools care."""
    managed = cluster.managed
    if not (managed and managed.is_foreseen):
        return found
    if found:
        is_upgraded = is_older(found.get("currentMasterVersion", ""), managed.version)
        return {**found, "currentMasterVersion": managed.version} if is_upgraded else found
    return {
        "currentMasterVersion": managed.version,  # Without one, it gets what the pools need.
        "workloadIdentityConfig": {"workloadPool": "planned"},
        "networkConfig": {"defaultEnablePrivateNodes": managed.private_nodes},
        "nodePools": [{"name": "", "config": {"machineType": "planned"}}],  # Its system pool.
    }
