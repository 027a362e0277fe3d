"""Outcomes and refusals as data that can be compared."""

from __future__ import annotations

from collections.abc import Callable

from ansible_collections.flexstart.gcp.plugins.module_utils._core.converge import Outcome
from ansible_collections.flexstart.gcp.plugins.module_utils._gcp.client import Json
from ansible_collections.flexstart.gcp.plugins.module_utils._gcp.errors import ApiError


def actions_of(outcomes: list[Outcome]) -> list[str]:
    for outcome in outcomes:
        if outcome.error:
            raise outcome.error
    return [action for outcome in outcomes for action in outcome.actions]


def refusal_of(call: Callable[[], object]) -> Json:
    try:
        call()
    except ApiError as error:
        if error.status in (0, 401, 403):  # Not an answer about the resource.
            raise
        return {"status": error.status}
    return {"status": 200}
