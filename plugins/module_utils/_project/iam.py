# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""IAM policies. Google can only replace one whole, so each edit starts from a fresh read and carries its etag."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from .._core.names import account_email, parse_service_account
from .._core.values import bad_value, parse_matching
from .._gcp.client import Client, Json
from .._gcp.errors import ApiError
from .delays import wait_for_new_account

_VERSION = 3  # An older one hides conditions.
_CONFLICTS = (409, 412)
_MEMBER_TYPES = ("user", "group", "serviceAccount", "domain", "principal", "principalSet")
# Our own threads would only conflict with one another.
_ONE_EDIT_AT_A_TIME = threading.Lock()


@dataclass(frozen=True, order=True)
class Grant:
    role: str
    member: str


@dataclass(frozen=True)
class Policy:
    """Where one policy is read and written."""

    title: str
    read: Callable[[], Json]
    write: Callable[[Json], Json]


def parse_role(option: str, value: object) -> str:
    pattern = r"(roles/|(projects|organizations)/[-\w.:]+/roles/)?[A-Za-z0-9_.]+"
    role = parse_matching(option, value, pattern, "a role, such as roles/logging.logWriter")
    return role if "/" in role else f"roles/{role}"


def parse_member(option: str, value: object) -> str:
    """A service account's name or address, as it is, or any member with its type."""
    text = str(value).strip()
    given_type, _, name = text.partition(":")
    for member_type in _MEMBER_TYPES:
        if name and member_type.lower() == given_type.lower():
            return f"{member_type}:{name}"
    is_other_address = "@" in text and not text.endswith(".gserviceaccount.com")
    if name or is_other_address or text == "default":
        fix = "Write a service account's name, or user:ADDRESS or group:ADDRESS."
        raise bad_value(option, value, "somebody who can be given a role", fix)
    return parse_service_account(option, text)


def spell_member(member: str, project: str) -> str:
    return member if ":" in member else f"serviceAccount:{account_email(member, project)}"


def project_policy(client: Client) -> Policy:
    title = f"the IAM policy of project {client.project}"
    call = partial(client.api("cloudresourcemanager", "v3").call, resource=f"projects/{client.project}")
    options = {"options": {"requestedPolicyVersion": _VERSION}}
    return Policy(
        title,
        read=lambda: call("projects.getIamPolicy", options, action=f"read {title}"),
        write=lambda policy: call("projects.setIamPolicy", {"policy": policy}, action=f"change {title}"),
    )


def account_policy(client: Client, email: str) -> Policy:
    title = f"the IAM policy of {email}"
    call = partial(client.api("iam").call, resource=f"projects/{client.project}/serviceAccounts/{email}")
    options: Json = {"options.requestedPolicyVersion": _VERSION}
    methods = "projects.serviceAccounts"
    return Policy(
        title,
        read=lambda: call(f"{methods}.getIamPolicy", action=f"read {title}", **options),
        write=lambda policy: call(f"{methods}.setIamPolicy", {"policy": policy}, action=f"change {title}"),
    )


def bucket_policy(client: Client, bucket: str) -> Policy:
    title = f"the IAM policy of bucket {bucket}"
    call = partial(client.api("storage").call, bucket=bucket)
    return Policy(
        title,
        read=lambda: call("buckets.getIamPolicy", optionsRequestedPolicyVersion=_VERSION, action=f"read {title}"),
        write=lambda policy: call("buckets.setIamPolicy", policy, action=f"change {title}"),
    )


def list_missing(body: Json, grants: Iterable[Grant]) -> list[Grant]:
    """A role that is held only under a condition is missing."""
    plain = [binding for binding in body.get("bindings", ()) if "condition" not in binding]
    held = {(binding["role"], member.lower()) for binding in plain for member in binding.get("members", ())}
    return sorted({grant for grant in grants if (grant.role, grant.member.lower()) not in held})


def list_roles(body: Json, member: str) -> list[str]:
    return sorted({binding["role"] for binding in body.get("bindings", ()) if member in binding.get("members", ())})


def add_grants(client: Client, policy: Policy, grants: Iterable[Grant]) -> None:
    def add(body: Json) -> list[Json]:
        bindings = [dict(binding) for binding in body.get("bindings", ())]
        for grant in list_missing(body, grants):
            binding = next((each for each in bindings if each["role"] == grant.role and "condition" not in each), None)
            if binding is None:
                bindings.append({"role": grant.role, "members": [grant.member]})
            else:
                binding["members"] = [*binding.get("members", ()), grant.member]
        return bindings

    wait_for_new_account(client, policy.title, partial(_edit, client, policy, add))


def remove_member(client: Client, policy: Policy, member: str) -> None:
    def remove(body: Json) -> list[Json]:
        bindings = [
            {**binding, "members": [each for each in binding.get("members", ()) if each != member]}
            for binding in body.get("bindings", ())
        ]
        return [binding for binding in bindings if binding["members"]]

    _edit(client, policy, remove)


def _edit(client: Client, policy: Policy, make_bindings: Callable[[Json], list[Json]]) -> None:
    def find_obstacle() -> str | None:
        with _ONE_EDIT_AT_A_TIME:
            body = policy.read()
            bindings = make_bindings(body)
            if bindings == body.get("bindings", []):
                return None
            try:
                policy.write({**body, "version": _VERSION, "bindings": bindings})
            except ApiError as error:
                # A write whose reply was lost conflicts with itself. The next read shows that it was made.
                if error.status not in _CONFLICTS:
                    raise
                return "somebody else keeps changing it."
        return None

    client.wait_until(f"change {policy.title}", find_obstacle)
