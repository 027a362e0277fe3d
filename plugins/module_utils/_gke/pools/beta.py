# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Fields that only GKE's beta API shows, such as the hostMaintenancePolicy that xpk and Cluster Toolkit set.

A pool that is given one in `api_fields`, or that inherits one, is written through that API. All others use v1.
"""

from __future__ import annotations

from typing import Any

STABLE, BETA = "v1", "v1beta1"
# Older names for fields that v1 has too. Inherited, they could contradict a change.
_OLDER_NAMES = ("nodeMetadata", "sandboxType")


def add_beta_fields(stable: Any, beta: Any) -> Any:
    """A pool, or a part of one, as v1 shows it, with the fields that the beta API shows beyond that."""
    if isinstance(stable, dict) and isinstance(beta, dict):
        extra = {key: value for key, value in beta.items() if key not in _OLDER_NAMES}
        return {**extra, **{key: add_beta_fields(value, beta.get(key)) for key, value in stable.items()}}
    if isinstance(stable, list) and isinstance(beta, list) and len(stable) == len(beta):
        return list(map(add_beta_fields, stable, beta))
    return stable
