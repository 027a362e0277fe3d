# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Cloud TPU VMs (the TPU API, not GKE) as inventory hosts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from .._core.errors import FlexstartError, InputError
from .._core.names import last_segment
from .._core.parallel import in_parallel
from .._gcp.client import Client, Json
from .._gcp.query import run_query

STATES = (
    *("CREATING", "READY", "RESTARTING", "REIMAGING", "DELETING", "REPAIRING", "STOPPED", "STOPPING", "STARTING"),
    *("PREEMPTED", "TERMINATED", "HIDING", "HIDDEN", "UNHIDING", "UNKNOWN"),
)
_ALL_ZONES = "-"
_PAGE_SIZE = 500


def list_workers(client: Client, zones: Sequence[str]) -> list[Json]:
    """One record a worker: its `name`, its `slice_group` and its host variables."""
    api = client.api("tpu", "v2")

    def read(zone: str) -> list[Json]:
        parent = f"projects/{client.project}/locations/{zone}"
        return list(api.pages("projects.locations.nodes.list", parent=parent, pageSize=_PAGE_SIZE))

    pages = [page for pages in in_parallel(read, zones or [_ALL_ZONES]) for page in pages]
    # A partial list would make AWX delete the hosts that it lacks.
    if unreachable := sorted({last_segment(zone) for page in pages for zone in page.get("unreachable", ())}):
        raise FlexstartError(
            f"The TPU API could not reach {', '.join(unreachable)}, so the list would be incomplete. "
            "Try again, or name only the zones that you use in zones."
        )
    nodes = {node["name"]: node for page in pages for node in page.get("nodes", ())}
    uses = Counter(map(last_segment, nodes))
    return [
        worker
        for path, node in sorted(nodes.items())
        for worker in _list_workers(client.project, node, name_is_shared=uses[last_segment(path)] > 1)
    ]


def _list_workers(project: str, node: Json, name_is_shared: bool) -> list[Json]:
    zone, _nodes, name = node["name"].split("/")[-3:]
    suffix = f".{zone}" if name_is_shared else ""
    endpoints = node.get("networkEndpoints", [])
    scheduling = node.get("schedulingConfig", {})
    # `metadata` is left out on purpose: start-up scripts hold secrets.
    return [
        {
            "name": f"{name}-w-{number}{suffix}",
            "slice_group": name + suffix,
            "tpu_slice_name": name,
            "tpu_worker_id": number,
            "tpu_hosts": len(endpoints),
            "tpu_type": node.get("acceleratorType"),
            "tpu_topology": node.get("acceleratorConfig", {}).get("topology"),
            "tpu_project": project,
            "tpu_zone": zone,
            "tpu_state": node.get("state", "UNKNOWN"),
            "tpu_health": node.get("health"),
            "tpu_runtime_version": node.get("runtimeVersion"),
            "tpu_spot": bool(scheduling.get("spot") or scheduling.get("preemptible")),
            "tpu_queued_resource": last_segment(node.get("queuedResource", "")) or None,
            "tpu_labels": node.get("labels", {}),
            "tpu_network_tags": node.get("tags", []),
            "tpu_internal_ip": endpoint.get("ipAddress"),
            "tpu_external_ip": endpoint.get("accessConfig", {}).get("externalIp"),
            "tpu_head_ip": endpoints[0].get("ipAddress"),
        }
        for number, endpoint in enumerate(endpoints)
    ]


def select_workers(workers: Sequence[Json], states: Sequence[str], query: str | None) -> list[Json]:
    """Those that `states` and `query` keep, each with the number of its slice's workers that were kept."""
    chosen = [worker for worker in workers if worker["tpu_state"] in states]
    if query and query.strip():
        chosen = _apply_query(chosen, query)
    listed = Counter(worker["slice_group"] for worker in chosen)
    return [{**worker, "tpu_listed_workers": listed[worker["slice_group"]]} for worker in chosen]


def _apply_query(workers: Sequence[Json], query: str) -> list[Json]:
    by_name = {worker["name"]: worker for worker in workers}
    result: Any = run_query(query, list(workers))
    if not isinstance(result, list) or not all(
        isinstance(item, dict) and str(item.get("name")) in by_name for item in result
    ):
        raise InputError(f"query: {query!r} must give a list of the workers, as [?tpu_type=='v6e-16'] does.")
    return [by_name[name] for name in dict.fromkeys(item["name"] for item in result)]
