# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The documented form of a pool, the same from both modules and in check mode."""

from __future__ import annotations

from typing import Any

from ..._core.secrets import hide_found_secrets
from ..._gcp.client import Json
from .resource import problems_of
from .settings import QUEUED_TAINT, TAINT_EFFECTS, TPU_TAINT, PoolSettings
from .wanted import ClusterId

_SHAPE_KEYS = ("generation", "tpu_type", "chips", "chips_per_host", "hosts")
_CAPACITY_LABELS = {"flex_start": "cloud.google.com/gke-flex-start", "spot": "cloud.google.com/gke-spot"}


def describe_pool(
    name: str, cluster: ClusterId, group: str | None, settings: PoolSettings | None, pool: Json | None
) -> dict[str, Any]:
    """`settings` is None for a pool that is absent, and `pool` also for one that is only planned."""
    shape = settings.shape if settings else None
    facts = shape.describe() if shape else {}
    return {
        "name": name,
        "cluster": cluster.name,
        "location": cluster.location,
        "group": group,
        "state": "present" if settings else "absent",
        "status": pool.get("status") if pool else None,
        "conditions": problems_of(pool) if pool else [],
        **_list_settings(settings),
        **{key: facts.get(key) for key in _SHAPE_KEYS},
        "chips_per_pod": facts.get("chips_per_host"),
        "node_selector": {**facts.get("node_selector", {}), **_select_pool(name, settings)} if settings else {},
        "tolerations": _list_tolerations(settings) if settings else [],
    }


def show_settings(settings: PoolSettings | None) -> dict[str, Any]:
    return {option: value for option, value in _list_settings(settings).items() if value not in (None, [], {})}


def _list_settings(settings: PoolSettings | None) -> dict[str, Any]:
    """A pool's metadata may hold a token that the task does not know, such as the one that it replaces."""
    options = vars(settings or PoolSettings())
    return {**options, "api_fields": hide_found_secrets(options["api_fields"])}


def _select_pool(name: str, settings: PoolSettings) -> dict[str, str]:
    label = _CAPACITY_LABELS.get(settings.capacity or "")
    return {"cloud.google.com/gke-nodepool": name, **({label: "true"} if label else {})}


def _list_tolerations(settings: PoolSettings) -> list[dict[str, str]]:
    taints = [TPU_TAINT, *([QUEUED_TAINT] if settings.queued_provisioning else []), *(settings.taints or ())]
    return [{**taint, "operator": "Equal", "effect": TAINT_EFFECTS.get(taint["effect"], "")} for taint in taints]
