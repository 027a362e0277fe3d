# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""In which order pools change, so that one failure costs as few of them as can be.

A trial pool has no nodes, so it cannot show a lack of capacity or quota. Pools that draw on the same capacity therefore
form a chain: first those with nothing to lose and the replacements that an earlier run began, then one replacement
alone, then a few at a time.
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
    for plan in plans:
        is_unfinished = plan.found_trial is not None and not (plan.is_surplus or plan.wanted.state == "absent")
        if not (plan.after and (plan.makes_pool or is_unfinished)):
            continue
        plan.chain = (plan.wanted.cluster, plan.after.zone, plan.after.machine_type, plan.after.capacity)
        plan.must_work_first = is_unfinished
        if plan.action == "replace" and plan.found and plan.found.get("status") != "ERROR":
            at_risk.setdefault(plan.chain, []).append(plan)

    for first, *others in at_risk.values():
        first.stage = 1
        at_once = max(_FEWEST_AT_ONCE, math.ceil(len(others) / _MOST_ROUNDS))
        for index, plan in enumerate(others):
            plan.stage = 2 + index // at_once

    for plan in plans:
        if plan.makes_way and plan.action == "delete":
            _follow(plan, [other for other in plans if other.wanted is plan.wanted and not other.is_surplus])


def _follow(leaving: PoolPlan, successors: Sequence[PoolPlan]) -> None:
    """A pool goes only once all that take its place work, whichever run made them."""
    leaving.chain = next((plan.chain for plan in successors if plan.chain), leaving.wanted.name)
    leaving.stage = 1 + max(plan.stage for plan in successors)
    for plan in successors:
        plan.chain, plan.must_work_first = leaving.chain, True
