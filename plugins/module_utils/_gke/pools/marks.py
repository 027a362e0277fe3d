# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A pool's labels, resource labels and taints, as users write them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..._core import values
from ..._core.errors import InputError
from ..._core.labels import parse_cloud_labels, parse_kubernetes_label
from .settings import (
    OWNER_LABEL,
    QUEUED_TAINT,
    TAINT_EFFECTS,
    TPU_TAINT,
    is_gke_taint,
    is_reserved_resource_label,
    sorted_taints,
)

_MAX_LABEL_CHARACTERS = 1024


def _parse_pair(option: str, given_key: object, value: object) -> tuple[str, str]:
    key, text = parse_kubernetes_label(option, given_key, value)
    if re.search(r"[A-Z_].*/", key):
        raise values.bad_value(option, key, "a key that GKE takes", "Use lower case and no _ in its domain.")
    return key, text


def parse_labels(option: str, value: Mapping[Any, Any]) -> dict[str, str]:
    labels = dict(_parse_pair(option, key, text) for key, text in value.items())
    if OWNER_LABEL in labels:
        raise InputError(f"{option}: {OWNER_LABEL} is set by this collection. Leave it out.")
    if (size := sum(len(key) + len(text) for key, text in labels.items())) > _MAX_LABEL_CHARACTERS:
        raise InputError(f"{option} has {size} characters, but GKE takes {_MAX_LABEL_CHARACTERS}. Remove some.")
    return labels


def parse_resource_labels(option: str, value: Mapping[Any, Any]) -> dict[str, str]:
    labels = parse_cloud_labels(option, value)
    for key in filter(is_reserved_resource_label, labels):
        raise InputError(f"{option}: {key} is set by GKE or by this collection. Leave it out.")
    return labels


def check_entries(option: str, value: Sequence[Mapping[str, Any]], needed: set[str], optional: set[str]) -> None:
    for entry in value:
        if not needed <= {key for key in entry if entry[key]} or not entry.keys() <= needed | optional:
            keys = " and ".join(sorted(needed)) + "".join(f", and may have {key}" for key in optional)
            raise InputError(f"{option}: {dict(entry)} must have the keys {keys}.")


def parse_taints(option: str, value: Sequence[Mapping[str, Any]]) -> list[dict[str, str]]:
    check_entries(option, value, {"key", "effect"}, {"value"})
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
