# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A host's place in its TPU slice, and what Ray calls it. Runs on nodes: standard library only."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from .._core.errors import InputError
from .shapes import GENERATIONS, Generation, parse_sides

SLICE_NAME = "ray.io/tpu-slice-name"
WORKER_ID = "ray.io/tpu-worker-id"
TOPOLOGY = "ray.io/tpu-topology"
POD_TYPE = "ray.io/tpu-pod-type"
ACCELERATOR_TYPE = "ray.io/accelerator-type"

METADATA_KEYS = ("instance-id", "agent-worker-number", "accelerator-type", "tpu-env")
_USUAL_HOST_CHIPS = 4
_TWO_CORE_ELDERS = ("v2", "v3")  # Too old for the table of shapes.


@dataclass
class Sources:
    """The environment, then the metadata server, which is asked only for what the environment lacks."""

    environ: Mapping[str, str]
    read_metadata: Callable[[], Mapping[str, str] | None]
    metadata_silent: bool = False

    @cached_property
    def _attributes(self) -> Mapping[str, str]:
        attributes = self.read_metadata()
        self.metadata_silent = attributes is None
        return attributes or {}

    def get(self, variable: str, attribute: str = "", tpu_env_key: str = "") -> str:
        if value := self.environ.get(variable, "").strip():
            return value
        tpu_env = parse_tpu_env(self._attributes.get("tpu-env", ""))
        # Cloud TPU VMs write WORKER_ID; Compute Engine's write TPU_WORKER_ID.
        found = self._attributes.get(attribute, "").strip()
        return found or tpu_env.get(tpu_env_key) or tpu_env.get(f"TPU_{tpu_env_key}", "")


def parse_tpu_env(text: str) -> dict[str, str]:
    """One `KEY: 'value'` a line."""
    lines = (line.partition(":") for line in text.splitlines())
    return {key.strip(): value.strip().strip("'\"").strip() for key, _colon, value in lines if key.strip()}


def host_facts(sources: Sources) -> tuple[dict[str, Any], list[str]]:
    """`ansible_facts.tpu`, and a warning for each value of a TPU host that could not be used."""
    warnings = []

    def checked(what: str, text: str, pattern: str) -> str | None:
        if re.fullmatch(pattern, text.lower()):
            return text.lower()
        if text:
            warnings.append(f"The TPU {what} {text!r} is not valid, so its Ray label is left out.")
        return None

    reported_type = sources.get("TPU_ACCELERATOR_TYPE", "accelerator-type", "ACCELERATOR_TYPE")
    tpu_type = checked("type", reported_type, r"(v|tpu)[0-9]+[a-z]*-[0-9]+")
    topology = checked("topology", sources.get("TPU_TOPOLOGY", "", "TOPOLOGY"), r"[1-9][0-9]*(x[1-9][0-9]*){1,2}")
    number = checked("worker id", sources.get("TPU_WORKER_ID", "agent-worker-number", "WORKER_ID"), r"[0-9]{1,9}")
    worker_id = None if number is None else int(number)
    # A name is no proof: people export TPU_NAME on the workstation from which they manage a TPU.
    present = bool(tpu_type or topology or number)
    slice_name = (sources.get("TPU_NAME", "instance-id") or None) if present else None

    pod_type = re.sub("^tpu", "v", tpu_type) if tpu_type else None
    chips = _count_chips(tpu_type, topology)
    chips_per_host = _count_chips_per_host(sources, _find_generation(tpu_type), chips, worker_id) if chips else None
    labels = {
        SLICE_NAME: slice_name,
        WORKER_ID: worker_id,
        TOPOLOGY: topology,
        POD_TYPE: pod_type,
        ACCELERATOR_TYPE: f"TPU-{pod_type.partition('-')[0].upper()}" if pod_type else None,
    }
    ray_labels = {key: str(value) for key, value in labels.items() if value is not None}
    facts = {
        "present": present,
        "slice_name": slice_name,
        "worker_id": worker_id,
        "is_head": worker_id == 0,
        "tpu_type": tpu_type,
        "topology": topology,
        "chips": chips,
        "chips_per_host": chips_per_host,
        "hosts": math.ceil(chips / chips_per_host) if chips and chips_per_host else None,
        "ray_labels": ray_labels,
        "ray_resources": ray_resources(ray_labels),
        "metadata_silent": sources.metadata_silent,
    }
    return facts, warnings if present else []


def ray_resources(labels: Mapping[str, str]) -> dict[str, float]:
    """The custom resources through which Ray reserves a slice."""
    if not all(labels.get(key) for key in (SLICE_NAME, WORKER_ID, POD_TYPE)):
        return {}
    head = {f"TPU-{labels[POD_TYPE]}-head": 1} if labels[WORKER_ID] == "0" else {}
    return {labels[SLICE_NAME]: 1, **head}


def _find_generation(tpu_type: str | None) -> Generation | None:
    prefix = (tpu_type or "").partition("-")[0]
    return next((known for known in GENERATIONS if prefix in known.prefixes), None)


def _count_chips(tpu_type: str | None, topology: str | None) -> int | None:
    try:
        return math.prod(parse_sides(topology or ""))
    except InputError:
        prefix, _dash, cores = (tpu_type or "").partition("-")
        if generation := _find_generation(tpu_type):
            return int(cores) // generation.cores_per_chip or None
        return (int(cores) // 2 or None) if prefix in _TWO_CORE_ELDERS else None


def _count_chips_per_host(sources: Sources, generation: Generation | None, chips: int, worker_id: int | None) -> int:
    usual = min(chips, _USUAL_HOST_CHIPS)
    if generation and (chips == usual or chips not in generation.host_sizes):
        return usual
    # Eight chips of v5e or v6e are one large host or two small ones, and of new hardware we know nothing.
    bounds = sources.get("TPU_CHIPS_PER_HOST_BOUNDS", "", "CHIPS_PER_HOST_BOUNDS").replace(" ", "")
    if re.fullmatch(r"[1-9][0-9]?(,[1-9][0-9]?)*", bounds):
        stated = math.prod(map(int, bounds.split(",")))
        if generation is None or stated in (usual, chips):
            return min(stated, chips)
    return chips if generation and not worker_id else usual
