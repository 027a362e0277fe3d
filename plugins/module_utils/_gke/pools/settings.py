# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A pool's settings under the module's option names, and how users' input becomes them."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..._core.durations import format_duration, parse_duration
from ..._core.errors import InputError, one_of
from ..._core.names import check_name, check_zone, last_segment
from ..._tpu.shapes import Shape, observed_shape, parse_topology

CAPACITIES = ["flex_start", "spot", "on_demand", "reservation"]
GROUP_LABEL = "flexstart-group"
TAINT_EFFECTS = {"NO_SCHEDULE": "NoSchedule", "PREFER_NO_SCHEDULE": "PreferNoSchedule", "NO_EXECUTE": "NoExecute"}
TPU_TAINT = {"key": "google.com/tpu", "value": "present", "effect": "NO_SCHEDULE"}
QUEUED_TAINT = {"key": "cloud.google.com/gke-queued", "value": "true", "effect": "NO_SCHEDULE"}
SCOPE_PREFIX = "https://www.googleapis.com/auth/"
MAX_RUN_SECONDS = 7 * 86400
MAX_NODES = 100_000

_MIN_RUN_SECONDS = 600
_MAX_LABEL_CHARACTERS = 1024
_KUBERNETES_NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_RESERVATION = (
    r"(?:(?P<owner>projects/[^/\s]+/)(?:zones/[^/]+/)?reservations/)?"
    r"(?P<name>[-a-z0-9]+(?:/reservationBlocks/[-a-z0-9]+(?:/reservationSubBlocks/[-a-z0-9]+)?)?)"
)


@dataclass(frozen=True)
class Settings:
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


def parse_settings(options: Mapping[str, Any]) -> Settings:
    """Check and normalise each option on its own. `options` has passed the argument spec."""
    given = {name: parse(name, options[name]) for name, parse in _PARSERS.items() if options.get(name) is not None}
    if given.get("reservation"):
        given.setdefault("capacity", "reservation")
    return Settings(**given)


def whole_number(lowest: int, highest: int) -> Callable[[str, Any], int]:
    def parse(option: str, value: Any) -> int:
        if isinstance(value, bool) or not lowest <= value <= highest:
            raise InputError(f"{option}: {value!r} must be a number from {lowest} to {highest}.")
        return int(value)

    return parse


def _matching(option: str, value: object, pattern: str, expected: str) -> str:
    text = str(value).strip()
    if not re.fullmatch(pattern, text):
        raise InputError(f"{option}: {value!r} is not {expected}.")
    return text


def _text(option: str, value: object) -> str:
    """YAML turns `true` and `7` into other types, which read back the same. It loses digits of `1.10`."""
    if isinstance(value, (float, list, Mapping)):
        raise InputError(f"{option}: {value!r} must be text. Put it in quotes.")
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value).strip()


def _capacity(option: str, value: str) -> str:
    return one_of(option, value.replace("-", "_"), CAPACITIES)


def _reservation(option: str, value: str) -> str:
    match = re.fullmatch(_RESERVATION, value.strip())
    if not match:
        raise InputError(
            f"{option}: {value!r} is not NAME or projects/OWNER/reservations/NAME, with an optional "
            "/reservationBlocks/BLOCK and /reservationSubBlocks/SUBBLOCK after it."
        )
    return f"{match['owner']}reservations/{match['name']}" if match["owner"] else match["name"]


def _run_duration(option: str, value: object) -> int:
    seconds = parse_duration(option, value)
    if not _MIN_RUN_SECONDS <= seconds <= MAX_RUN_SECONDS:
        raise InputError(
            f"{option}: {value!r} is {format_duration(seconds)}, but must be from "
            f"{format_duration(_MIN_RUN_SECONDS)} to {format_duration(MAX_RUN_SECONDS)}. Write it like 90m, 12h or 7d."
        )
    return seconds


def _kubernetes_pair(option: str, key: object, value: object) -> tuple[str, str]:
    rule = "up to 63 letters, digits and inner -_."
    name = _matching(option, key, f"([a-z0-9][-a-z0-9.]{{0,252}}/)?{_KUBERNETES_NAME}", f"a key ([DOMAIN/] and {rule})")
    return name, _matching(option, _text(option, value), f"({_KUBERNETES_NAME})?", f"a value for {name} ({rule})")


def _labels(option: str, value: Mapping[Any, Any]) -> dict[str, str]:
    labels = dict(_kubernetes_pair(option, key, text) for key, text in value.items())
    if (size := sum(len(key) + len(text) for key, text in labels.items())) > _MAX_LABEL_CHARACTERS:
        raise InputError(f"{option} has {size} characters, but GKE takes {_MAX_LABEL_CHARACTERS}. Remove some.")
    return labels


def _resource_labels(option: str, value: Mapping[Any, Any]) -> dict[str, str]:
    labels = {_text(option, key): _text(option, text) for key, text in value.items()}
    for key, text in labels.items():
        if is_reserved_resource_label(key):
            raise InputError(f"{option}: {key} is set by GKE or by this collection. Leave it out.")
        pair = f"{key}={text}"
        if pair != pair.lower() or not re.fullmatch(r"[^\W\d_][-\w]{0,62}=[-\w]{0,63}", pair):
            raise InputError(
                f"{option}: {pair} is not valid. Keys and values have up to 63 lower-case letters, digits, "
                "hyphens and underscores, and keys start with a letter."
            )
    return labels


def _entries(option: str, value: Sequence[Mapping[str, Any]], needed: set[str], optional: set[str]) -> None:
    for entry in value:
        if not needed <= {key for key in entry if entry[key]} or not entry.keys() <= needed | optional:
            keys = " and ".join(sorted(needed)) + "".join(f", and may have {key}" for key in optional)
            raise InputError(f"{option}: {dict(entry)} must have the keys {keys}.")


def _taints(option: str, value: Sequence[Mapping[str, Any]]) -> list[dict[str, str]]:
    _entries(option, value, {"key", "effect"}, {"value"})
    spellings = {**{api: api for api in TAINT_EFFECTS}, **{short: api for api, short in TAINT_EFFECTS.items()}}
    taints = []
    for entry in value:
        key, text = _kubernetes_pair(option, entry["key"], entry.get("value"))
        taint = {"key": key, "value": text, "effect": spellings[one_of(f"{option} effect", entry["effect"], spellings)]}
        if is_gke_taint(taint) and taint not in (TPU_TAINT, QUEUED_TAINT):
            raise InputError(f"{option}: GKE sets {key} itself, to another value or effect. Leave it out.")
        taints.append(taint)
    taints = sorted_taints(taints)
    if len({(taint["key"], taint["effect"]) for taint in taints}) < len(taints):
        raise InputError(f"{option}: two have the same key and effect but different values. Keep one.")
    return taints


def _networks(option: str, value: Sequence[Mapping[str, Any]]) -> list[dict[str, str]]:
    _entries(option, value, {"network", "subnetwork"}, set())
    return [{key: _text(option, entry[key]) for key in ("network", "subnetwork")} for entry in value]


def _tags(option: str, value: Sequence[str]) -> list[str]:
    return sorted({check_name(option, tag) for tag in value})


def _scopes(option: str, value: Sequence[str]) -> list[str]:
    if not value:
        raise InputError(f"{option} cannot be empty, as GKE would choose some. Name them, or leave it out.")
    scopes = {_matching(option, scope, r"(https://\S+/)?[-a-z0-9._]+", "an OAuth scope") for scope in value}
    return sorted({scope if "/" in scope else SCOPE_PREFIX + scope for scope in scopes})


def _version(option: str, value: object) -> str:
    if not isinstance(value, str):
        raise InputError(f'{option}: {value!r} must be in quotes, such as "1.30". YAML reads a bare 1.30 as 1.3.')
    pattern = r"[0-9]+\.[0-9]+(\.[0-9]+(-gke\.[0-9]+)?)?"
    return _matching(option, value.strip().removeprefix("v"), pattern, "a version such as 1.35 or 1.35.5-gke.1000000")


def _as_given(option: str, value: Any) -> Any:
    return value


_PARSERS: Mapping[str, Callable[[str, Any], Any]] = {
    "zone": check_zone,
    "machine_type": lambda option, value: value.strip().lower(),
    "topology": lambda option, value: "x".join(map(str, parse_topology(value))),
    "workload_policy": lambda option, value: check_name(option, last_segment(value)),
    "capacity": _capacity,
    "reservation": _reservation,
    "queued_provisioning": _as_given,
    "max_run_duration": _run_duration,
    "consolidation_delay": parse_duration,
    "node_count": whole_number(0, MAX_NODES),
    "min_nodes": whole_number(0, MAX_NODES),
    "max_nodes": whole_number(1, MAX_NODES),
    "labels": _labels,
    "resource_labels": _resource_labels,
    "taints": _taints,
    "network_tags": _tags,
    "node_service_account": lambda option, value: _matching(option, value, r"default|\S+@\S+", "an email address"),
    "oauth_scopes": _scopes,
    "disk_type": lambda option, value: _matching(
        option, value.lower(), r"(pd|hyperdisk)-[-a-z]+", "a disk type such as hyperdisk-balanced"
    ),
    "disk_size_gb": whole_number(10, 65536),
    "additional_networks": _networks,
    "version": _version,
    "auto_repair": _as_given,
    "auto_upgrade": _as_given,
}
