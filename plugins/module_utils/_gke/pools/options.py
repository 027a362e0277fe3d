# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A pool's options, and how users' input becomes its settings."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from ..._core import values
from ..._core.disrupt import DISRUPT_CHOICES
from ..._core.durations import parse_duration, parse_run_duration
from ..._core.errors import InputError
from ..._core.labels import parse_cloud_labels, parse_kubernetes_label
from ..._core.names import last_segment, parse_name, parse_names, parse_service_account, parse_topology, parse_zone
from . import settings
from .settings import QUEUED_TAINT, SCOPE_PREFIX, TAINT_EFFECTS, TPU_TAINT, PoolSettings, is_gke_taint, sorted_taints

CAPACITIES = ["flex_start", "spot", "on_demand", "reservation"]
MAX_NODES = 100_000

_MAX_LABEL_CHARACTERS = 1024
_RESERVATION = (
    r"(?:(?P<owner>projects/[^/\s]+/)(?:zones/[^/]+/)?reservations/)?"
    r"(?P<name>[-a-z0-9]+(?:/reservationBlocks/[-a-z0-9]+(?:/reservationSubBlocks/[-a-z0-9]+)?)?)"
)


def parse_settings(options: Mapping[str, Any]) -> PoolSettings:
    """Check and normalise each option on its own. `options` has passed the argument spec."""
    given = {
        name: parse(name, options[name]) for name, (_type, parse) in _SETTINGS.items() if options.get(name) is not None
    }
    if given.get("reservation"):
        given.setdefault("capacity", "reservation")
    return PoolSettings(**given)


def _parse_capacity(option: str, value: str) -> str:
    return values.parse_choice(option, value.replace("-", "_"), CAPACITIES)


def _parse_reservation(option: str, value: str) -> str:
    match = re.fullmatch(_RESERVATION, value.strip())
    if not match:
        fix = "It may end in /reservationBlocks/BLOCK, and then /reservationSubBlocks/SUBBLOCK."
        raise values.bad_value(option, value, "NAME or projects/OWNER/reservations/NAME", fix)
    return f"{match['owner']}reservations/{match['name']}" if match["owner"] else match["name"]


def _parse_pair(option: str, given_key: object, value: object) -> tuple[str, str]:
    key, text = parse_kubernetes_label(option, given_key, value)
    if re.search(r"[A-Z_].*/", key):
        raise values.bad_value(option, key, "a key that GKE takes", "Use lower case and no _ in its domain.")
    return key, text


def _parse_labels(option: str, value: Mapping[Any, Any]) -> dict[str, str]:
    labels = dict(_parse_pair(option, key, text) for key, text in value.items())
    if (size := sum(len(key) + len(text) for key, text in labels.items())) > _MAX_LABEL_CHARACTERS:
        raise InputError(f"{option} has {size} characters, but GKE takes {_MAX_LABEL_CHARACTERS}. Remove some.")
    return labels


def _parse_resource_labels(option: str, value: Mapping[Any, Any]) -> dict[str, str]:
    labels = parse_cloud_labels(option, value)
    for key in filter(settings.is_reserved_resource_label, labels):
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
        effect = spellings[values.parse_choice(f"{option} effect", entry["effect"], spellings)]
        taint = {"key": key, "value": text, "effect": effect}
        if is_gke_taint(taint) and taint not in (TPU_TAINT, QUEUED_TAINT):
            raise InputError(f"{option}: GKE sets {key} itself, to another value or effect. Leave it out.")
        taints.append(taint)
    taints = sorted_taints(taints)
    if len({(taint["key"], taint["effect"]) for taint in taints}) < len(taints):
        raise InputError(f"{option}: two have the same key and effect but different values. Keep one.")
    return taints


def _parse_networks(option: str, value: Sequence[Mapping[str, Any]]) -> list[dict[str, str]]:
    _check_entries(option, value, {"network", "subnetwork"}, set())
    return [{key: values.parse_text(option, entry[key]) for key in ("network", "subnetwork")} for entry in value]


def _parse_scopes(option: str, value: Sequence[str]) -> list[str]:
    given = values.split_list(value)
    if not given:
        raise InputError(f"{option} cannot be empty, as GKE would choose some. Name them, or leave it out.")
    scopes = {values.parse_matching(option, scope, r"(https://\S+/)?[-a-z0-9._]+", "an OAuth scope") for scope in given}
    return sorted({scope if "/" in scope else SCOPE_PREFIX + scope for scope in scopes})


def _parse_version(option: str, value: object) -> str:
    if not isinstance(value, str):
        raise InputError(f'{option}: {value!r} must be in quotes, such as "1.30". YAML reads a bare 1.30 as 1.3.')
    pattern = r"[0-9]+\.[0-9]+(\.[0-9]+(-gke\.[0-9]+)?)?"
    version = value.strip().removeprefix("v")
    return values.parse_matching(option, version, pattern, "a version such as 1.35 or 1.35.5-gke.1000000")


def _parse_disk_type(option: str, value: str) -> str:
    return values.parse_matching(option, value.lower(), r"(pd|hyperdisk)-[-a-z]+", "a type such as hyperdisk-balanced")


_STR, _INT, _BOOL, _DICT, _RAW = ({"type": name} for name in ("str", "int", "bool", "dict", "raw"))
_STRS, _DICTS = ({"type": "list", "elements": name} for name in ("str", "dict"))
# For each setting, how Ansible converts it and how we check it.
_SETTINGS: Mapping[str, tuple[dict[str, str], values.Parser]] = {
    "zone": (_STR, parse_zone),
    "machine_type": (_STR, lambda option, value: value.strip().lower()),
    "topology": (_STR, parse_topology),
    "workload_policy": (_STR, lambda option, value: parse_name(option, last_segment(value))),
    "capacity": (_STR, _parse_capacity),
    "reservation": (_STR, _parse_reservation),
    "queued_provisioning": (_BOOL, values.parse_boolean),
    "max_run_duration": (_RAW, parse_run_duration),
    "consolidation_delay": (_RAW, parse_duration),
    "node_count": (_INT, partial(values.parse_integer, lowest=0, highest=MAX_NODES)),
    "min_nodes": (_INT, partial(values.parse_integer, lowest=0, highest=MAX_NODES)),
    "max_nodes": (_INT, partial(values.parse_integer, lowest=1, highest=MAX_NODES)),
    "labels": (_DICT, _parse_labels),
    "resource_labels": (_DICT, _parse_resource_labels),
    "taints": (_DICTS, _parse_taints),
    "network_tags": (_STRS, parse_names),
    "node_service_account": (_STR, parse_service_account),
    "oauth_scopes": (_STRS, _parse_scopes),
    "disk_type": (_STR, _parse_disk_type),
    "disk_size_gb": (_INT, values.parse_disk_size),
    "additional_networks": (_DICTS, _parse_networks),
    "version": (_RAW, _parse_version),
    "auto_repair": (_BOOL, values.parse_boolean),
    "auto_upgrade": (_BOOL, values.parse_boolean),
}
REQUIRED = ("name", "cluster", "location")
OPTIONS: Mapping[str, Mapping[str, Any]] = {
    **dict.fromkeys((*REQUIRED, "tpu_type"), _STR),
    **{name: conversion for name, (conversion, _parse) in _SETTINGS.items()},
    "slices": _INT,
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "disrupt": {"type": "str", "choices": DISRUPT_CHOICES, "default": "never"},
}
