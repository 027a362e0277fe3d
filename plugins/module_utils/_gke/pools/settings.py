# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A pool's settings under the module's option names, and how users' input becomes them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..._core.durations import parse_duration, parse_run_duration
from ..._core.errors import InputError
from ..._core.labels import parse_cloud_labels, parse_kubernetes_label
from ..._core.names import last_segment, parse_name, parse_names, parse_service_account, parse_topology, parse_zone
from ..._core.values import (
    Parser,
    bad_value,
    parse_boolean,
    parse_choice,
    parse_disk_size,
    parse_integer,
    parse_matching,
    parse_text,
    split_list,
)
from ..._tpu.shapes import Shape, observed_shape

CAPACITIES = ["flex_start", "spot", "on_demand", "reservation"]
GROUP_LABEL = "flexstart-group"
REQUEST_LABEL = "flexstart-request"
TAINT_EFFECTS = {"NO_SCHEDULE": "NoSchedule", "PREFER_NO_SCHEDULE": "PreferNoSchedule", "NO_EXECUTE": "NoExecute"}
TPU_TAINT = {"key": "google.com/tpu", "value": "present", "effect": "NO_SCHEDULE"}
QUEUED_TAINT = {"key": "cloud.google.com/gke-queued", "value": "true", "effect": "NO_SCHEDULE"}
SCOPE_PREFIX = "https://www.googleapis.com/auth/"
MAX_NODES = 100_000

_MAX_LABEL_CHARACTERS = 1024
_RESERVATION = (
    r"(?:(?P<owner>projects/[^/\s]+/)(?:zones/[^/]+/)?reservations/)?"
    r"(?P<name>[-a-z0-9]+(?:/reservationBlocks/[-a-z0-9]+(?:/reservationSubBlocks/[-a-z0-9]+)?)?)"
)


@dataclass(frozen=True)
class PoolSettings:
    """In what a user asked for, `None` means "leave it". In a real or planned pool it means "not set"."""

    zone: str | None = None  # Pools made by others may have several, joined by commas.
    machine_type: str | None = None
    topology: str | None = None
    workload_policy: str | None = None
    capacity: str | None = None
    reservation: str | None = None
    queued_provisioning: bool | None = None
    max_run_duration: int | None = None
    consolidation_delay: int | None = None
    node_count: int | None = None  # A fixed size, or else the two bounds of the autoscaler.
    min_nodes: int | None = None
    max_nodes: int | None = None
    labels: dict[str, str] | None = None
    resource_labels: dict[str, str] | None = None
    taints: list[dict[str, str]] | None = None
    network_tags: list[str] | None = None
    node_service_account: str | None = None
    oauth_scopes: list[str] | None = None
    disk_type: str | None = None
    disk_size_gb: int | None = None
    additional_networks: list[dict[str, str]] | None = None
    version: str | None = None
    auto_repair: bool | None = None
    auto_upgrade: bool | None = None

    @property
    def shape(self) -> Shape | None:
        return observed_shape(self.machine_type, self.topology) if self.machine_type and self.topology else None


def is_gke_label(key: str) -> bool:
    return key.startswith("cloud.google.com/")


def is_reserved_resource_label(key: str) -> bool:
    return key.startswith("goog-gke") or key == GROUP_LABEL


def is_gke_taint(taint: Mapping[str, str]) -> bool:
    return taint["key"] in (TPU_TAINT["key"], QUEUED_TAINT["key"])


def sorted_taints(taints: Sequence[Mapping[str, str]]) -> list[dict[str, str]]:
    """The user's own taints, each once, in a fixed order."""
    own = {(taint["key"], taint.get("value", ""), taint["effect"]) for taint in taints if not is_gke_taint(taint)}
    return [{"key": key, "value": value, "effect": effect} for key, value, effect in sorted(own)]


def parse_settings(options: Mapping[str, Any]) -> PoolSettings:
    """Check and normalise each option on its own. `options` has passed the argument spec."""
    given = {name: parse(name, options[name]) for name, parse in _PARSERS.items() if options.get(name) is not None}
    if given.get("reservation"):
        given.setdefault("capacity", "reservation")
    return PoolSettings(**given)


def _parse_capacity(option: str, value: str) -> str:
    return parse_choice(option, value.replace("-", "_"), CAPACITIES)


def _parse_reservation(option: str, value: str) -> str:
    match = re.fullmatch(_RESERVATION, value.strip())
    if not match:
        fix = "It may end in /reservationBlocks/BLOCK, and then /reservationSubBlocks/SUBBLOCK."
        raise bad_value(option, value, "NAME or projects/OWNER/reservations/NAME", fix)
    return f"{match['owner']}reservations/{match['name']}" if match["owner"] else match["name"]


def _parse_pair(option: str, given_key: object, value: object) -> tuple[str, str]:
    key, text = parse_kubernetes_label(option, given_key, value)
    if re.search(r"[A-Z_].*/", key):
        raise bad_value(option, key, "a key that GKE takes", "Write its domain in lower case, with no underscore.")
    return key, text


def _parse_labels(option: str, value: Mapping[Any, Any]) -> dict[str, str]:
    labels = dict(_parse_pair(option, key, text) for key, text in value.items())
    if (size := sum(len(key) + len(text) for key, text in labels.items())) > _MAX_LABEL_CHARACTERS:
        raise InputError(f"{option} has {size} characters, but GKE takes {_MAX_LABEL_CHARACTERS}. Remove some.")
    return labels


def _parse_resource_labels(option: str, value: Mapping[Any, Any]) -> dict[str, str]:
    labels = parse_cloud_labels(option, value)
    for key in filter(is_reserved_resource_label, labels):
        raise InputError(f"{option}: {key} is set by GKE or by this collection. Leave it out.")
    return labels


def _check_entries(option: str, value: Sequence[Mapping[str, Any]], needed: set[str], optional: set[str]) -> None:
    for entry in value:
        if not needed <= {key for key in entry if entry[key]} or not entry.keys() <= needed | optional:
            keys = " and ".join(sorted(needed)) + "".join(f", and may have {key}" for key in optional)
            raise InputError(f"{option}: {dict(entry)} must have the keys {keys}.")


def _parse_taints(option: str, value: Sequence[Mapping[str, Any]]) -> list[dict[str, str]]:
    _check_entries(option, value, {"key", "effect"}, {"value"})
    spellings = {**{api: api for api in TAINT_EFFECTS}, **{short: api for api, short in TAINT_EFFECTS.items()}}
    taints = []
    for entry in value:
        key, text = _parse_pair(option, entry["key"], entry.get("value"))
        taint = {
            "key": key,
            "value": text,
            "effect": spellings[parse_choice(f"{option} effect", entry["effect"], spellings)],
        }
        if is_gke_taint(taint) and taint not in (TPU_TAINT, QUEUED_TAINT):
            raise InputError(f"{option}: GKE sets {key} itself, to another value or effect. Leave it out.")
        taints.append(taint)
    taints = sorted_taints(taints)
    if len({(taint["key"], taint["effect"]) for taint in taints}) < len(taints):
        raise InputError(f"{option}: two have the same key and effect but different values. Keep one.")
    return taints


def _parse_networks(option: str, value: Sequence[Mapping[str, Any]]) -> list[dict[str, str]]:
    _check_entries(option, value, {"network", "subnetwork"}, set())
    return [{key: parse_text(option, entry[key]) for key in ("network", "subnetwork")} for entry in value]


def _parse_scopes(option: str, value: Sequence[str]) -> list[str]:
    if not split_list(value):
        raise InputError(f"{option} cannot be empty, as GKE would choose some. Name them, or leave it out.")
    scopes = {
        parse_matching(option, scope, r"(https://\S+/)?[-a-z0-9._]+", "an OAuth scope") for scope in split_list(value)
    }
    return sorted({scope if "/" in scope else SCOPE_PREFIX + scope for scope in scopes})


def _parse_version(option: str, value: object) -> str:
    if not isinstance(value, str):
        raise InputError(f'{option}: {value!r} must be in quotes, such as "1.30". YAML reads a bare 1.30 as 1.3.')
    pattern = r"[0-9]+\.[0-9]+(\.[0-9]+(-gke\.[0-9]+)?)?"
    return parse_matching(
        option, value.strip().removeprefix("v"), pattern, "a version such as 1.35 or 1.35.5-gke.1000000"
    )


_PARSERS: Mapping[str, Parser] = {
    "zone": parse_zone,
    "machine_type": lambda option, value: value.strip().lower(),
    "topology": parse_topology,
    "workload_policy": lambda option, value: parse_name(option, last_segment(value)),
    "capacity": _parse_capacity,
    "reservation": _parse_reservation,
    "queued_provisioning": parse_boolean,
    "max_run_duration": parse_run_duration,
    "consolidation_delay": parse_duration,
    "node_count": partial(parse_integer, lowest=0, highest=MAX_NODES),
    "min_nodes": partial(parse_integer, lowest=0, highest=MAX_NODES),
    "max_nodes": partial(parse_integer, lowest=1, highest=MAX_NODES),
    "labels": _parse_labels,
    "resource_labels": _parse_resource_labels,
    "taints": _parse_taints,
    "network_tags": parse_names,
    "node_service_account": parse_service_account,
    "oauth_scopes": _parse_scopes,
    "disk_type": lambda option, value: parse_matching(
        option, value.lower(), r"(pd|hyperdisk)-[-a-z]+", "a disk type such as hyperdisk-balanced"
    ),
    "disk_size_gb": parse_disk_size,
    "additional_networks": _parse_networks,
    "version": _parse_version,
    "auto_repair": parse_boolean,
    "auto_upgrade": parse_boolean,
}
