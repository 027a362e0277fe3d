# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A group's one resize request, and what each of Google's refusals means."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from .._core.errors import FlexstartError
from .._gcp.client import Api, Json
from .._gcp.errors import ApiError, OperationError
from .groups import Group, Mark, insert_once, quote_errors, start_change

# A fixed name, so that a repeated insert is refused instead of asking for the VMs twice.
REQUEST_NAME = "flexstart"
# Our word for the state of a request that does not exist.
NOT_REQUESTED = "NOT_REQUESTED"

# The kinds of failure.
PERMANENT = "permanent"  # Asking again, in any zone, cannot help.
WRONG_ZONE = "wrong zone"  # This zone will never take the request. Another may.
SHORTAGE = "shortage"  # This zone has no capacity now.
QUEUE_FULL = "queue full"  # The region has as many open requests as it may.
OTHER = "other"  # It may pass.

_WRONG_ZONE_CODES = ("AGGREGATE_RESERVATION_NOT_EXIST", "INVALID_MACHINE_TYPE", "INVALID_GPU_TYPE")
_SHORTAGE_CODES = ("ZONE_RESOURCE_POOL_EXHAUSTED", "QUEUING_INFEASIBLE_NO_CAPACITY", "LIMIT_EXCEEDED")
# Google does not list its codes, so only those that clearly blame the request count as permanent.
_PERMANENT_CODES = ("INVALID", "NOT_FOUND", "PERMISSION", "FORBIDDEN", "ACCESS_DENIED", "UNSUPPORTED", "CONDITION_NOT")
# Compute Engine answers 403 or 400 to some of these too, though they pass.
_PASSING_WORDS = ("quota", "limit", "exhausted", "unavailable")
_METHODS = "instanceGroupManagerResizeRequests"


@dataclass(frozen=True)
class Failure:
    text: str  # Google's words
    kind: str = OTHER


@dataclass(frozen=True)
class ResizeRequest:
    state: str
    failure: Failure | None = None
    is_indefinite: bool = False  # Google expects no capacity, and advises another zone.


def read_request(compute: Api, group: Group, wait_if_busy: bool = True) -> ResizeRequest:
    request = compute.get(f"{_METHODS}.get", resizeRequest=REQUEST_NAME, wait_if_busy=wait_if_busy, **group.address)
    if request is None:
        return ResizeRequest(NOT_REQUESTED)
    status = request.get("status", {})
    errors = (status.get("error") or status.get("lastAttempt", {}).get("error") or {}).get("errors", ())
    if not errors:
        return ResizeRequest(request["state"])
    text = quote_errors(errors)
    failure = Failure(text, _classify([error.get("code", "") for error in errors], text))
    return ResizeRequest(request["state"], failure, any(map(_is_indefinite, errors)))


def request_vms(compute: Api, mark: Mark, zone: str, names: Sequence[str]) -> None:
    body = {
        "name": REQUEST_NAME,
        "instances": [{"name": name} for name in names],
        "requestedRunDuration": {"seconds": str(mark.run_duration)},
    }
    place: Json = {"zone": zone, "instanceGroupManager": mark.group_name(zone)}
    conflict = insert_once(compute, f"{_METHODS}.insert", body, f"request VMs in {zone}", **place)
    # What exists already may be someone else's VM of one of these names.
    if conflict and compute.get(f"{_METHODS}.get", resizeRequest=REQUEST_NAME, **place) is None:
        raise conflict


def cancel_request(compute: Api, group: Group) -> None:
    """Only a queued request can be cancelled. Losing the race with its fulfilment or failure is no error."""
    start_change(compute, f"{_METHODS}.cancel", group, too_late=(400, 404, 409, 412), resizeRequest=REQUEST_NAME)


def to_failure(error: FlexstartError) -> Failure:
    """Of a refused insert."""
    if isinstance(error, OperationError):
        # Without the operation's name, or each try would change the job's comment.
        text = ": ".join(filter(None, [*error.reasons[:1], error.detail]))
        return Failure(text, _classify(error.reasons, error.detail))
    # A reply without a reason is a proxy's.
    if not isinstance(error, ApiError) or not is_definite(error) or not error.reasons:
        return Failure(error.msg)
    kind = _classify(error.reasons, error.detail)
    if kind in (PERMANENT, OTHER):
        may_pass = any(word in reason.lower() for reason in error.reasons for word in _PASSING_WORDS)
        kind = OTHER if may_pass else PERMANENT
    return Failure(error.msg, kind)


def is_definite(error: FlexstartError) -> bool:
    """Whether an insert certainly did not get through."""
    if isinstance(error, OperationError):
        return error.status != 409
    return isinstance(error, ApiError) and not error.transient and error.status in (400, 403, 404, 412)


def _classify(codes: Sequence[str], text: str) -> str:
    if "ACTIVE_RESIZE_REQUESTS" in text:
        return QUEUE_FULL
    if any(code in _WRONG_ZONE_CODES for code in codes) or "does not exist in zone" in text:
        return WRONG_ZONE
    if any(word in code.upper() for code in codes for word in _PERMANENT_CODES):
        return PERMANENT
    return SHORTAGE if any(code.startswith(_SHORTAGE_CODES) for code in codes) else OTHER


def _is_indefinite(error: Json) -> bool:
    facts = [detail.get("errorInfo", {}).get("metadatas", {}) for detail in error.get("errorDetails", ())]
    return any(each.get("estimatedAvailabilityTime", "").startswith("9999-") for each in facts)
