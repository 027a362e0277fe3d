# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The pools of the request playbook. A request can reach only pools that a request made."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..._core.errors import InputError
from ..._core.values import parse_mapping, without_blanks
from ..._gcp.client import Json
from .resource import group_of, is_requested
from .settings import REQUEST_LABEL


def describe_request(
    answers: Mapping[str, Any], defaults: Mapping[str, Any], inventory: Sequence[Mapping[str, Any]]
) -> dict[str, Any]:
    """The pool's options. A request never inherits leave to disrupt."""
    typed = {key: value.strip() if isinstance(value, str) else value for key, value in without_blanks(answers).items()}
    pool = {"state": "present", "disrupt": "never", **typed}
    for option in ("name", "tpu_type") if pool["state"] == "present" else ("name",):
        if option not in pool:
            raise InputError(f"request_{option} must be set.")
    if "cluster" not in defaults or "location" not in defaults:
        raise InputError("Requests need gke_tpu_cluster and gke_tpu_location. Set them in the inventory.")

    name = str(pool["name"])
    for other in inventory:
        other_name = str(other.get("name")).strip()
        is_same_cluster = str(other.get("cluster")).strip() == str(defaults["cluster"]).strip()
        if is_same_cluster and (_is_slice(name, other_name) or _is_slice(other_name, name)):
            raise InputError(f"request_name: {name} clashes with {other_name} in gke_tpu_pools. Use another name.")
    labels = parse_mapping("resource_labels", defaults.get("resource_labels"))
    return {**defaults, **pool, "resource_labels": {**labels, REQUEST_LABEL: "true"}}


def refuse_other_pools(name: str, existing: Sequence[Json]) -> None:
    for pool in existing:
        is_ours = is_requested(pool) and group_of(pool) == name
        if not is_ours and (group_of(pool) == name or _is_slice(pool["name"], name)):
            raise InputError(
                f"request_name: the pool {pool['name']} exists, and no request named {name} made it. Use another name."
            )


def list_requests(existing: Sequence[Json]) -> list[str]:
    return sorted({group_of(pool) or pool["name"] for pool in existing if is_requested(pool)})


def _is_slice(pool: str, group: str) -> bool:
    return re.fullmatch(rf"{re.escape(group)}(-[0-9]+)?", pool) is not None
