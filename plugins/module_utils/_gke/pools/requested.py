# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What the playbooks derive from the gke_tpu role's variables, and from a request's answers."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..._core.errors import InputError

REQUEST_LABEL = "flexstart-request"


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    """Without what is null or blank, and without the spaces that a form lets through."""
    stripped = {name: value.strip() if isinstance(value, str) else value for name, value in options.items()}
    return {name: value for name, value in stripped.items() if value is not None and value != ""}


def described_pools(pools: object, defaults: Mapping[str, Any]) -> list[dict[str, Any]]:
    if not isinstance(pools, (list, tuple)) or not all(isinstance(pool, Mapping) for pool in pools):
        raise InputError("gke_tpu_pools must be a list, with a dash and a name for each pool.")
    return [{**given(defaults), **given(pool)} for pool in pools]


def picked(options: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: options[name] for name in names if name in options}


def clusters(pools: Sequence[Mapping[str, Any]], defaults: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The default cluster counts even without pools, since requests go there."""
    places = ((options.get("cluster"), options.get("location")) for options in (given(defaults), *pools))
    return [{"cluster": name, "location": location} for name, location in dict.fromkeys(places) if name and location]


def requested_pool(
    answers: Mapping[str, Any],
    defaults: Mapping[str, Any],
    described: Sequence[Mapping[str, Any]],
    existing: Sequence[Mapping[str, Any]],
) -> dict[str, Any]:
    """The module's item for a request, which can reach only pools that a request made."""
    pool = {"state": "present", "disrupt": "never", **given(answers)}
    for option in ("name", "tpu_type") if pool["state"] == "present" else ("name",):
        if option not in pool:
            raise InputError(f"request_{option} must be set.")
    name, cluster = str(pool["name"]), given(defaults).get("cluster")
    if not cluster or "location" not in given(defaults):
        raise InputError("Requests need gke_tpu_cluster and gke_tpu_location. Set them in the inventory.")

    for other in described:
        if other.get("cluster") == cluster and _overlap(name, str(other.get("name"))):
            raise InputError(f"request_name: {name} clashes with {other['name']} in gke_tpu_pools. Use another name.")
    for other in existing:
        requested = REQUEST_LABEL in other["resource_labels"] and other["group"] == name
        if not requested and (other["group"] == name or _is_slice(other["name"], name)):
            raise InputError(
                f"request_name: the pool {other['name']} exists, and no request named {name} made it. Use another name."
            )
    return {**pool, "resource_labels": {**(defaults.get("resource_labels") or {}), REQUEST_LABEL: "true"}}


def _is_slice(pool: str, group: str) -> bool:
    return re.fullmatch(rf"{re.escape(group)}(-[0-9]+)?", pool) is not None


def _overlap(one: str, other: str) -> bool:
    return _is_slice(one, other) or _is_slice(other, one)
