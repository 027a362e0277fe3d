# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""How a cluster differs from what is wanted. Only what was given counts."""

from __future__ import annotations

from ipaddress import ip_network
from typing import Any

from ..._core.differences import Difference
from ..._core.names import last_segment
from ..._gcp.api_fields import Path, nest_field, read_field, select_fields
from ..._gcp.client import Json
from ..pools.rules import is_older
from .settings import read_settings
from .wanted import WantedCluster, find_project

API_FIELDS = "api_fields."
# GKE changes each key of these on its own, and any other top-level field as a whole.
_SPLIT_FIELDS = ("addonsConfig", "networkConfig")


def find_drift(wanted: WantedCluster, cluster: Json) -> list[Difference]:
    """The api_fields come first, as they may hold what an add-on needs."""
    drift = []
    selected = select_fields(cluster, wanted.api_fields)
    for part in list_parts(wanted.api_fields):
        ours, theirs = read_field(wanted.api_fields, part), read_field(selected, part)
        if ours != theirs:
            drift.append(Difference(API_FIELDS + ".".join(part), theirs, ours))
    found = read_settings(cluster, wanted.system_pool_name)
    return drift + [
        Difference(option, found.get(option), value)
        for option, value in wanted.settings.items()
        if not _agrees(option, found.get(option), value)
    ]


def list_parts(api_fields: Json) -> list[Path]:
    parts: list[Path] = []
    for key, value in api_fields.items():
        parts += [(key, inner) for inner in value] if key in _SPLIT_FIELDS and value else [(key,)]
    return parts


def find_part(option: str) -> Path:
    return tuple(option.removeprefix(API_FIELDS).split("."))


def as_fields(difference: Difference) -> Json:
    """For a difference in api_fields."""
    return nest_field(find_part(difference.option), difference.wanted)


def _agrees(option: str, found: Any, wanted: Any) -> bool:
    if option == "node_service_account":  # A default for new pools, which no existing one is compared with.
        return True
    if option == "version":  # GKE upgrades a control plane by itself, and never takes it back.
        return not is_older(found, wanted)
    if option in ("network", "subnetwork") and not find_project(wanted):
        return last_segment(found or "") == last_segment(wanted)
    if option == "authorized_networks":
        return {str(ip_network(each, strict=False)) for each in found} == set(wanted)
    return bool(found == wanted)
