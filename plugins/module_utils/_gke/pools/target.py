# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The settings that a pool should end up with: what was asked for, over what exists, over the defaults."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from ..._core.errors import InputError
from ..._core.names import is_zone, last_segment
from ..._core.plan import Difference
from ..._tpu.shapes import Shape, matching_shapes
from .resource import inheritable_labels, with_gke_labels
from .rules import check_combinations
from .settings import MAX_RUN_SECONDS, SCOPE_PREFIX, Settings
from .wanted import Request

# GKE cannot change these on an existing TPU pool, or is not known to.
IMMUTABLE = frozenset(
    {
        "zone",
        "machine_type",
        "topology",
        "workload_policy",
        "capacity",
        "reservation",
        "queued_provisioning",
        "max_run_duration",
        "node_service_account",
        "oauth_scopes",
        "additional_networks",
    }
)
_ADDED_SCOPES = {SCOPE_PREFIX + name for name in ("logging.write", "monitoring", "monitoring.write", "userinfo.email")}


def choose_shape(request: Request, actual: Settings, policy_topology: str | None) -> Shape:
    """Of the shapes that fit the request: the existing one, else the named policy's, else the default."""
    wanted, shapes = request.settings, request.shapes
    if not shapes:
        machine_type = wanted.machine_type or actual.machine_type
        topology = wanted.topology or actual.topology or policy_topology
        if actual.shape and (machine_type, topology) == (actual.machine_type, actual.topology):
            return actual.shape
        if wanted.topology and not wanted.machine_type and actual.shape and actual.shape.generation:
            shapes = matching_shapes(f"{actual.shape.generation.name}-{topology}", None, None)
        else:
            shapes = matching_shapes(None, machine_type, topology)
    existing = [shape for shape in shapes if shape == actual.shape]
    return (existing or [shape for shape in shapes if shape.topology == policy_topology] or shapes)[0]


def extra_scopes(actual: Settings, wanted: Settings) -> list[str]:
    """Scopes that a pool has beyond the wanted ones. They are no drift, as GKE adds some of its own."""
    if wanted.oauth_scopes is None:
        return []
    return sorted({*(actual.oauth_scopes or ())} - {*wanted.oauth_scopes, *_ADDED_SCOPES})


def drift(actual: Settings, target: Settings) -> list[Difference]:
    return [
        Difference(option, getattr(actual, option), value)
        for option, value in vars(target).items()
        if value != getattr(actual, option)
    ]


def overlaid(actual: Settings, wanted: Settings, project: str) -> Settings:
    """`actual` with the options that were given, except where they only spell the same thing differently."""
    given = {
        option: value
        for option, value in vars(wanted).items()
        if value is not None and not _equivalent(option, value, actual, project)
    }
    if "labels" in given:
        given["labels"] = with_gke_labels(given["labels"], actual.labels or {})
    if wanted.node_count is not None:
        given.update(min_nodes=wanted.min_nodes, max_nodes=wanted.max_nodes)
    elif (wanted.min_nodes, wanted.max_nodes) != (None, None):
        given["node_count"] = None
    return replace(actual, **given)


def edited(actual: Settings, wanted: Settings, shape: Shape, project: str) -> Settings:
    """The pool after an edit in place, unless that would touch something immutable."""
    target = replace(overlaid(actual, wanted, project), machine_type=shape.machine_type, topology=shape.topology)
    return _with_both_bounds(target, shape, actual.node_count or 0)


def check_edit(actual: Settings, target: Settings, shape: Shape) -> None:
    """Only what changes is judged, as pools made by others may break rules that GKE does not enforce."""
    changes: dict[str, Any] = {difference.option: difference.wanted for difference in drift(actual, target)}
    if changes.keys() & {"min_nodes", "max_nodes"}:
        changes.update(min_nodes=target.min_nodes, max_nodes=target.max_nodes)
    check_combinations(Settings(capacity=target.capacity, **changes), shape)


def built(request: Request, old: Settings, shape: Shape, project: str) -> Settings:
    """A new pool. It inherits from `old` whatever was left out and still fits."""
    wanted = request.settings
    capacity = wanted.capacity or old.capacity or "flex_start"
    flex = capacity == "flex_start"
    defaults = Settings(
        zone=request.cluster.location if is_zone(request.cluster.location) else None,
        queued_provisioning=False,
        node_count=None if flex else shape.hosts,
        min_nodes=0 if flex else None,
        labels={},
        resource_labels={},
        taints=[],
        network_tags=[],
        node_service_account="default",
        oauth_scopes=[f"{SCOPE_PREFIX}cloud-platform"],  # GKE's own default makes Cloud Storage read-only.
        disk_type="hyperdisk-balanced" if shape.generation and shape.generation.hyperdisk_only else None,
        additional_networks=[],
        auto_repair=not flex,
        auto_upgrade=True,
    )
    inherited = overlaid(defaults, _inheritance(old, shape, capacity), project)
    target = replace(edited(inherited, wanted, shape, project), capacity=capacity)
    if shape.needs_workload_policy and not target.workload_policy:
        target = replace(target, workload_policy=f"flexstart-{shape.topology}")

    if not target.zone or ("," in target.zone and shape.hosts > 1):
        raise InputError("zone must name the one zone of the TPUs, such as us-central1-c.")
    if capacity == "reservation" and not (wanted.reservation or (old.reservation and old.zone == target.zone)):
        raise InputError(f"capacity: reservation needs reservation, the name of one in zone {target.zone}.")
    check_combinations(target, shape)
    return target


def _inheritance(old: Settings, shape: Shape, capacity: str) -> Settings:
    if old.machine_type is None:
        return old
    kept = replace(old, labels=inheritable_labels(old.labels or {}))
    if capacity != old.capacity:
        kept = replace(kept, reservation=None, queued_provisioning=None)
    if "flex_start" in (capacity, old.capacity):
        # What flex-start imposes was nobody's choice.
        limit = None if old.max_run_duration == MAX_RUN_SECONDS else old.max_run_duration
        kept = replace(kept, auto_repair=None, max_run_duration=limit)
    if capacity == "flex_start":
        kept = replace(kept, node_count=None, min_nodes=0, max_nodes=old.max_nodes or old.node_count or None)
    if old.shape is None or old.shape.generation != shape.generation:
        kept = replace(kept, disk_type=None, version=None)
    if old.topology != shape.topology or shape.hosts == 1 or (shape.generation and not shape.needs_workload_policy):
        kept = replace(kept, workload_policy=None)
    if shape.hosts > 1 or (old.shape and old.shape.hosts > 1):
        # A slice's counts follow from its shape; only "none" or "all" carries over.
        kept = replace(
            kept,
            node_count=kept.node_count and shape.hosts,
            min_nodes=kept.min_nodes and shape.hosts,
            max_nodes=None if kept.max_nodes is None else shape.hosts,
        )
    return kept


def _with_both_bounds(settings: Settings, shape: Shape, nodes: int) -> Settings:
    if (settings.min_nodes, settings.max_nodes) == (None, None):
        return settings
    lowest = settings.min_nodes or 0
    highest = shape.hosts if shape.hosts > 1 else max(1, lowest, nodes)
    return replace(settings, min_nodes=lowest, max_nodes=highest if settings.max_nodes is None else settings.max_nodes)


def _equivalent(option: str, value: Any, actual: Settings, project: str) -> bool:
    found = getattr(actual, option)
    if found is None:
        return option == "consolidation_delay" and not value
    if option == "version":
        return re.match(re.escape(value) + r"($|[-.])", found) is not None
    if option == "oauth_scopes":
        return set(value) <= set(found)
    if option == "reservation":
        own = f"^projects/{re.escape(project)}/reservations/"
        ours, theirs = (re.sub(own, "", re.sub("/zones/[^/]+", "", path)) for path in (value, found))
        return ours == theirs
    if option == "additional_networks":
        ours_named, theirs_named = ([list(map(last_segment, n.values())) for n in side] for side in (value, found))
        return ours_named == theirs_named
    return False
