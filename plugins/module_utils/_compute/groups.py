# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Flex-start groups: one managed instance group with one resize request, for one attempt of a Slurm job."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime, timezone
from typing import Any

from .._core.errors import FlexstartError
from .._core.names import content_hash, last_segment
from .._core.parallel import in_parallel
from .._gcp.client import Api, Json
from .._gcp.errors import ApiError, OperationError
from .._gcp.operations import call_and_wait

MARK_FORMAT = 1
# A fixed name, so that a repeated insert is refused instead of asking for the VMs twice.
REQUEST_NAME = "flexstart"
# Our word for the state of a request that does not exist.
NOT_REQUESTED = "NOT_REQUESTED"

# Google does not list the codes of a stock-out, so only codes that clearly blame the request count as permanent.
_PERMANENT_CODES = ("INVALID", "NOT_FOUND", "PERMISSION", "FORBIDDEN", "ACCESS_DENIED", "UNSUPPORTED", "CONDITION_NOT")
# Compute Engine answers 403 or 400 to some of these too, though they pass.
_PASSING_WORDS = ("quota", "limit", "exhausted", "unavailable")


@dataclass(frozen=True)
class Mark:
    """Who owns a group. It is kept in the group's description, as groups have no labels."""

    cluster_id: str
    partition: str
    job_id: int
    restarts: int
    submitted: int
    nodes: str  # a Slurm host list
    run_duration: int

    @property
    def attempt(self) -> tuple[str, int, int, int, str]:
        """A job keeps its id over a requeue or a crash of slurmctld, but not all of these."""
        return (self.partition, self.job_id, self.restarts, self.submitted, self.nodes)

    def group_name(self, zone: str) -> str:
        return f"flexstart-{self.job_id}-{content_hash([self.cluster_id, zone, *self.attempt], 12)}"

    def description(self) -> str:
        return json.dumps({"flexstart": MARK_FORMAT, **asdict(self)}, separators=(",", ":"))


@dataclass(frozen=True)
class Group:
    name: str
    zone: str
    mark: Mark
    created: float
    target_size: int = 0
    running: int = 0
    deleting: int = 0
    template: str | None = None
    policy: str | None = None

    @property
    def fulfilled(self) -> bool:
        """Every VM that it wants exists, so its request need not be read."""
        return 0 < self.target_size == self.running


@dataclass(frozen=True)
class Failure:
    """Google's words. It is `permanent` if asking again, in any zone, cannot help."""

    text: str
    permanent: bool = False


@dataclass(frozen=True)
class ResizeRequest:
    state: str
    failure: Failure | None = None


@dataclass(frozen=True)
class Vm:
    created: float
    expires: float | None


def list_groups(compute: Api, cluster_id: str | None = None) -> list[Group]:
    """The project's marked groups in all zones, oldest first. A partial answer is an error."""
    groups: list[Group] = []
    for page in compute.pages("instanceGroupManagers.aggregatedList", action="list the instance groups"):
        scopes = page.get("items", {})
        unread = [*page.get("unreachables", ()), *(name for name, scope in scopes.items() if _is_partial(scope))]
        if unread or _is_partial(page):
            raise FlexstartError(f"Compute Engine's list of instance groups is incomplete: {', '.join(unread)}")
        for scope in scopes.values():
            found = (_parse_group(item, cluster_id) for item in scope.get("instanceGroupManagers", ()))
            groups.extend(group for group in found if group)
    return sorted(groups, key=lambda group: (group.created, group.name))


def group_exists(compute: Api, mark: Mark, zone: str) -> bool:
    return compute.get("instanceGroupManagers.get", zone=zone, instanceGroupManager=mark.group_name(zone)) is not None


def read_request(compute: Api, group: Group) -> ResizeRequest:
    request = compute.get("instanceGroupManagerResizeRequests.get", resizeRequest=REQUEST_NAME, **_address(group))
    if request is None:
        return ResizeRequest(NOT_REQUESTED)
    status = request.get("status", {})
    errors = (status.get("error") or status.get("lastAttempt", {}).get("error") or {}).get("errors", ())
    text = " ".join(dict.fromkeys(_error_text(error) for error in errors))
    failure = Failure(text, _any_permanent(error.get("code", "") for error in errors)) if errors else None
    return ResizeRequest(request["state"], failure)


def read_members(compute: Api, group: Group) -> dict[str, float | None]:
    """The group's VMs by name, each with its expiry."""
    try:
        members = compute.items("instanceGroupManagers.listManagedInstances", "managedInstances", **_address(group))
    except ApiError as error:
        if error.status != 404:
            raise
        return {}
    return {member.get("name") or last_segment(member["instance"]): _expiry(member) for member in members}


def read_vms(compute: Api, zone: str, names: Iterable[str]) -> dict[str, Vm]:
    """Those of the named VMs that exist. A list can lag, so each absence is confirmed."""
    wanted = set(names)
    prefix = os.path.commonprefix(list(wanted))  # noqa: RUF071 (these are not paths)
    listed = compute.items(
        "instances.list",
        zone=zone,
        filter=f"name eq '{prefix}.*'",
        fields="nextPageToken,items(name,creationTimestamp,resourceStatus/scheduling)",
    )
    found = {instance["name"]: instance for instance in listed if instance["name"] in wanted}
    late = in_parallel(lambda name: compute.get("instances.get", zone=zone, instance=name), wanted - found.keys())
    found.update((instance["name"], instance) for instance in late if instance)
    return {
        name: Vm(_seconds(instance["creationTimestamp"]), _expiry(instance.get("resourceStatus", {})))
        for name, instance in found.items()
    }


def create_group(compute: Api, mark: Mark, zone: str, template: str, policy: str | None) -> None:
    body: Json = {
        "name": mark.group_name(zone),
        "description": mark.description(),
        "targetSize": 0,
        "versions": [{"instanceTemplate": template}],
        "instanceLifecyclePolicy": {"defaultActionOnFailure": "DO_NOTHING"},
    }
    if policy:
        body["resourcePolicies"] = {"workloadPolicy": policy}
    _insert(compute, "instanceGroupManagers.insert", body, f"create a group in {zone}", zone=zone)


def request_vms(compute: Api, mark: Mark, zone: str, names: Sequence[str]) -> None:
    body = {
        "name": REQUEST_NAME,
        "instances": [{"name": name} for name in names],
        "requestedRunDuration": {"seconds": str(mark.run_duration)},
    }
    method = "instanceGroupManagerResizeRequests.insert"
    place: Json = {"zone": zone, "instanceGroupManager": mark.group_name(zone)}
    conflict = _insert(compute, method, body, f"request VMs in {zone}", **place)
    # What exists already may be someone else's VM of one of these names.
    if conflict and compute.get("instanceGroupManagerResizeRequests.get", resizeRequest=REQUEST_NAME, **place) is None:
        raise conflict


def cancel_request(compute: Api, group: Group) -> None:
    """Only a queued request can be cancelled. Losing the race with its fulfilment or failure is no error."""
    method = "instanceGroupManagerResizeRequests.cancel"
    _unless_too_late(
        lambda: compute.call(method, resizeRequest=REQUEST_NAME, wait_if_busy=False, **_address(group)),
        lambda error: error.busy or error.status in (400, 404, 409, 412),
    )


def delete_group(compute: Api, group: Group) -> None:
    """Start deleting the group with its request and VMs. A busy group is left for the caller's next try."""
    _unless_too_late(lambda: compute.call("instanceGroupManagers.delete", wait_if_busy=False, **_address(group)))


def delete_vms(compute: Api, group: Group, names: Sequence[str]) -> None:
    body = {
        "instances": [f"zones/{group.zone}/instances/{name}" for name in names],
        "skipInstancesOnValidationError": True,
    }
    _unless_too_late(
        lambda: compute.call("instanceGroupManagers.deleteInstances", body, wait_if_busy=False, **_address(group))
    )


def is_permanent(error: FlexstartError) -> bool:
    """Whether a refused insert would be refused again."""
    if isinstance(error, OperationError):
        return _any_permanent(error.reasons)
    # A reply without a reason is a proxy's.
    if not isinstance(error, ApiError) or not is_definite(error) or not error.reasons:
        return False
    passing = any(word in why.lower() for why in error.reasons for word in _PASSING_WORDS)
    return error.status in (400, 403, 404, 412) and not passing


def is_definite(error: FlexstartError) -> bool:
    """Whether an insert certainly did not get through."""
    if isinstance(error, OperationError):
        return error.status != 409
    return isinstance(error, ApiError) and not error.transient and error.status in (400, 403, 404, 412)


def describe_groups(compute: Api, groups: Sequence[Group], now: float) -> list[Json]:
    """One row a group, for `flexstart status` and playbooks."""

    def describe(group: Group) -> Json:
        request = read_request(compute, group)
        members = read_members(compute, group) if request.state == "SUCCEEDED" else {}
        expires = min(filter(None, members.values()), default=None)
        waited = None
        if expires:
            waited = expires - group.mark.run_duration - group.created
        elif request.state not in ("SUCCEEDED", "FAILED", "CANCELLED"):
            waited = now - group.created
        return {
            "cluster_id": group.mark.cluster_id,
            "partition": group.mark.partition,
            "job_id": group.mark.job_id,
            "nodes": group.mark.nodes,
            "group": group.name,
            "zone": group.zone,
            "state": request.state,
            "vms": group.running,
            "created": format_time(group.created),
            "waited_seconds": None if waited is None else max(0, round(waited)),
            "run_duration_seconds": group.mark.run_duration,
            "expires": format_time(expires) if expires else None,
            "last_error": request.failure.text if request.failure and request.state != "SUCCEEDED" else None,
            "template": group.template,
            "workload_policy": group.policy,
        }

    return in_parallel(describe, groups)


def format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


def _parse_group(item: Json, cluster_id: str | None) -> Group | None:
    """None for a group that is not ours: one without a mark, or with a mark copied from another group."""
    try:
        fields = dict(json.loads(item.get("description", "")))
        if fields.pop("flexstart") != MARK_FORMAT:
            return None
        mark = Mark(**fields)
        zone = last_segment(item["zone"])
    except (KeyError, TypeError, ValueError):
        return None
    if cluster_id not in (None, mark.cluster_id) or item["name"] != mark.group_name(zone):
        return None
    actions = item.get("currentActions", {})
    return Group(
        name=item["name"],
        zone=zone,
        mark=mark,
        created=_seconds(item["creationTimestamp"]),
        target_size=item.get("targetSize", 0),
        running=actions.get("none", 0),
        deleting=actions.get("deleting", 0),
        template=_path(next(iter(item.get("versions", ())), item).get("instanceTemplate")),
        policy=_path(item.get("resourcePolicies", {}).get("workloadPolicy")),
    )


def _insert(compute: Api, method: str, body: Json, action: str, **params: Any) -> FlexstartError | None:
    """Names are derived from the attempt, so "already exists" is returned: an earlier try may have got through."""
    try:
        call_and_wait(compute, method, body, action, **params)
    except (ApiError, OperationError) as error:
        if error.status != 409:
            raise
        return error
    return None


def _unless_too_late(
    call: Callable[[], object], harmless: Callable[[ApiError], bool] = lambda error: error.busy or error.status == 404
) -> None:
    try:
        call()
    except ApiError as error:
        if not harmless(error):
            raise


def _is_partial(listing: Json) -> bool:
    return listing.get("warning", {}).get("code") in ("UNREACHABLE", "PARTIAL_SUCCESS")


def _any_permanent(codes: Iterable[str]) -> bool:
    return any(word in code.upper() for code in codes for word in _PERMANENT_CODES)


def _error_text(error: Json) -> str:
    return ": ".join(filter(None, [error.get("code"), error.get("message")]))


def _address(group: Group) -> Json:
    return {"zone": group.zone, "instanceGroupManager": group.name}


def _path(url: str | None) -> str | None:
    return url[max(0, url.find("projects/")) :] if url else None


def _expiry(holder: Json) -> float | None:
    timestamp = holder.get("scheduling", {}).get("terminationTimestamp")
    return _seconds(timestamp) if timestamp else None


def _seconds(timestamp: str) -> float:
    """Before 3.11, Python reads neither "Z" nor every length of fraction."""
    whole, _dot, rest = timestamp.replace("Z", "+00:00").partition(".")
    offset = rest.lstrip("0123456789")
    return datetime.fromisoformat(whole + offset).timestamp() + float(f"0.{rest[: len(rest) - len(offset)]}")
