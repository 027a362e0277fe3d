# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The private filters of the status, drift, teardown and request playbooks. Their pages are the _ops_*.yml files."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

from ..module_utils._gke.pools import requested as inventory
from ..module_utils._module import CLOUD_OPTIONS
from ..module_utils._report import teardown
from ..module_utils._report.report import host_rows
from ..module_utils._report.table import Result
from .tpu import _reporting


def tpu(pools: object, defaults: Mapping[str, Any]) -> dict[str, Any]:
    own_defaults = {name: value for name, value in defaults.items() if name not in CLOUD_OPTIONS}
    described = inventory.described_pools(pools, own_defaults)
    return {
        "cloud": inventory.picked(defaults, CLOUD_OPTIONS),
        "pools": described,
        "clusters": inventory.clusters(described, own_defaults),
    }


def rows(found: Mapping[str, Result], host: str, step: str) -> list[dict[str, Any]]:
    return [asdict(row) for row in host_rows(found, host, step)]


def teardown_answers(confirm: object, disrupt: object, states: Mapping[str, object]) -> dict[str, Any]:
    teardown.check_not_overridden(states)
    return asdict(teardown.parse_answers(confirm, disrupt))


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {
            "_ops_answers": _reporting(teardown_answers),
            "_ops_request": _reporting(inventory.requested_pool),
            "_ops_rows": _reporting(rows),
            "_ops_tpu": _reporting(tpu),
        }
