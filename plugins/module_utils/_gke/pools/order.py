# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""In which order pools change, so that one failure costs as few of them as can be.

A trial pool has no nodes, so it cannot show a lack of capacity or quota. Pools that draw on the same capacity therefore
form a chain: first those with nothing to lose, then one replacement alone, then a few at a time.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence

from .model import PoolPlan

_FEWEST_AT_ONCE = 2
_MOST_ROUNDS = 8  # After the first, so that a large group still fits in a timeout.


def order_plans(plans: Sequence[PoolPlan]) -> None:
    """Sets each plan's chain and stage."""
    at_risk: dict[Hashable, list[PoolPlan]] = {}
    growing: dict[str, Hashable] = {}
    for plan in plans:
        if not (plan.makes_pool and plan.after):
            continue
        plan.chain = (plan.wanted.cluster, plan.after.zone, plan.after.machine_type, plan.after.capacity)
        if plan.action == "create":
            growing[plan.wanted.name] = plan.chain
        elif plan.found and plan.found.get("status") != "ERROR":
            at_risk.setdefault(plan.chain, []).append(plan)

    for first, *others in at_risk.values():
        first.stage = 1
        at_once = max(_FEWEST_AT_ONCE, math.ceil(len(others) / _MOST_ROUNDS))
        for index, plan in enumerate(others):
            plan.stage = 2 + index // at_once

    # A pool that makes way for slices, or slices that make way for a pool, go only once those exist.
    for plan in plans:
        if plan.is_surplus and plan.wanted.name in growing:
            plan.chain, plan.stage = growing[plan.wanted.name], 1
