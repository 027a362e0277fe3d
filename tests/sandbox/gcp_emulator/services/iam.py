"""Service accounts, the project, and the IAM policies of both and of buckets."""

from __future__ import annotations

import base64
import re

from ..errors import ApiError, Json
from ..messages import Request
from ..selection import page
from ..service import Api, Service, control, serves
from ..world import PROJECT, PROJECT_NUMBER
from .permissions import Permissions
from .service_usage import check_project

_DOMAIN = f"@{PROJECT}.iam.gserviceaccount.com"
_ACCOUNTS = "iam.projects.serviceAccounts"
_PROJECTS = "cloudresourcemanager.projects"
_MEMBER = (
    r"all(Authenticated)?Users|(deleted:)?(user|group|serviceAccount):\S+@\S+|(domain|principal\w*|project\w+):\S+"
)
# The emulator believes in any predefined role of these services.
_SERVICES = (
    "artifactregistry|cloudkms|compute|container|iam|iap|logging|monitoring|resourcemanager|secretmanager"
    "|serviceusage|stackdriver|storage"
)
_ROLE = rf"roles/(owner|editor|viewer|({_SERVICES})\.[\w.]+)|(projects|organizations)/[^/]+/roles/[\w.]+"


class IamPolicies(Service):
    """By resource: "" for the project, an account's address or a bucket's name."""

    def reset(self) -> None:
        self._policies: dict[str, Json] = {}
        self._store("", {"bindings": [{"role": "roles/owner", "members": ["user:owner@example.com"]}]})

    def _store(self, resource: str, policy: Json) -> Json:
        etag = base64.b64encode(f"etag{self.world.serial()}".encode()).decode()
        version = 3 if any("condition" in binding for binding in policy.get("bindings", ())) else 1
        fields = {key: value for key, value in policy.items() if value}
        self._policies[resource] = {**fields, "version": version, "etag": etag}
        return self._policies[resource]

    @control
    def iam_policy(self, resource: str = "") -> Json:
        return self._policies.get(resource) or self._store(resource, {})

    def read(self, resource: str, version: int) -> Json:
        """A reader that does not ask for version 3 gets no conditions, and a made-up role for each."""
        policy = self.iam_policy(resource)
        if policy["version"] <= max(version, 1):
            return policy
        bindings = [
            {"role": f"{binding['role']}_withcond_2b17cc25d2cd9e2c54d8", "members": binding["members"]}
            if "condition" in binding
            else binding
            for binding in policy["bindings"]
        ]
        return {**policy, "version": 1, "bindings": bindings}

    def write(self, resource: str, policy: Json, conflict: ApiError, mask: str = "") -> Json:
        """Without an etag it overwrites whatever is there."""
        old = self.iam_policy(resource)
        if policy.get("etag", old["etag"]) != old["etag"]:
            raise conflict
        bindings = [binding for binding in policy.get("bindings", ()) if binding.get("members")]
        has_conditions = any("condition" in binding for binding in bindings)
        if policy.get("version", 1) < 3 and (has_conditions or ("etag" in policy and old["version"] == 3)):
            raise ApiError(400, "Specified policy version (1) must be at least 3 based on the policy's contents.")
        known = {member for binding in old.get("bindings", ()) for member in binding["members"]}
        for binding in bindings:
            if not re.fullmatch(_ROLE, binding.get("role", "")) or "_withcond_" in binding["role"]:
                raise ApiError(400, f"Role {binding.get('role')} is not supported for this resource.")
            for member in set(binding["members"]) - known:
                if not re.fullmatch(_MEMBER, member):
                    raise ApiError(400, f"The member {member} is of an unknown type. Please set a valid type prefix.")
                if member.startswith("serviceAccount:"):
                    self.world.service(Accounts).refuse_unknown(member.partition(":")[2])
        audit = (policy if "auditConfigs" in mask else old).get("auditConfigs")
        return self._store(resource, {"bindings": bindings, "auditConfigs": audit})

    def set_by_request(self, resource: str, request: Request) -> Json:
        message = "There were concurrent policy changes. Please retry the whole read-modify-write."
        conflict = ApiError(409, message, "aborted", "ABORTED")
        return self.write(resource, request.body.get("policy", {}), conflict, request.body.get("updateMask", ""))

    def forget(self, resource: str) -> None:
        self._policies.pop(resource, None)

    def mark_deleted(self, account: Json) -> None:
        member = f"serviceAccount:{account['email']}"
        ghost = f"deleted:{member}?uid={account['uniqueId']}"
        for policy in self._policies.values():
            for binding in policy.get("bindings", ()):
                binding["members"] = [ghost if each == member else each for each in binding["members"]]


class Project(Service):
    apis = (
        Api("cloudresourcemanager", "v3", "/v3/projects/"),
        Api("cloudresourcemanager", "v1", "/v1/projects/", None),
    )

    @serves(f"{_PROJECTS}.get")
    def get(self, request: Request) -> Json:
        check_project(request.args.get("projectsId") or request.args["projectId"])
        if request.version == "v1":
            return {"projectNumber": PROJECT_NUMBER, "projectId": PROJECT, "lifecycleState": "ACTIVE"}
        return {"name": f"projects/{PROJECT_NUMBER}", "projectId": PROJECT, "state": "ACTIVE"}

    @serves("compute.projects.get")
    def get_from_compute(self, request: Request) -> Json:
        check_project(request.args["project"])
        return {"kind": "compute#project", "name": PROJECT}

    @serves(f"{_PROJECTS}.getIamPolicy")
    def get_policy(self, request: Request) -> Json:
        check_project(request.args.get("projectsId") or request.args["resource"])
        return self.world.service(IamPolicies).read(
            "", request.body.get("options", {}).get("requestedPolicyVersion", 1)
        )

    @serves(f"{_PROJECTS}.setIamPolicy")
    def set_policy(self, request: Request) -> Json:
        check_project(request.args.get("projectsId") or request.args["resource"])
        return self.world.service(IamPolicies).set_by_request("", request)


class Accounts(Service):
    apis = (Api("iam", "v1", "/v1/"),)

    def reset(self) -> None:
        self._misses_left: dict[str, int] = {}

    def resources(self) -> dict[str, list[Json]]:
        return {"accounts": list(self.world.store["accounts"].values())}

    def _is_known(self, email: str) -> bool:
        if self._misses_left.get(email):
            self._misses_left[email] -= 1
            return False
        return email in self.world.store["accounts"]

    def refuse_unknown(self, email: str) -> None:
        """Only this project's own accounts can be told."""
        if email.endswith(_DOMAIN) and not self._is_known(email):
            raise ApiError(400, f"Service account {email} does not exist.")

    def _addressed(self, request: Request) -> Json:
        if request.args["projectsId"] != "-":
            check_project(request.args["projectsId"])
        email = request.args["serviceAccountsId"]
        if not self._is_known(email):
            if self._misses_left.get(email, 0) % 2:
                raise ApiError(403, "Permission 'iam.serviceAccounts.get' denied on resource (or it may not exist).")
            raise ApiError(404, "Unknown service account")
        return self.world.store["accounts"][email]

    @serves("iam.roles.get")
    def get_role(self, request: Request) -> Json:
        name = f"roles/{request.args['rolesId']}"
        held = self.world.service(Permissions).list_held_by(name)
        if not (held or re.fullmatch(_ROLE, name)):
            raise ApiError(404, f"The role named {name} was not found.")
        return {"name": name, "stage": "GA", **({"includedPermissions": held} if held else {})}

    @serves(f"{_ACCOUNTS}.testIamPermissions")
    def test_permissions(self, request: Request) -> Json:
        email = request.args["serviceAccountsId"]
        if email != f"{PROJECT_NUMBER}-compute@developer.gserviceaccount.com":
            self._addressed(request)
        return self.world.service(Permissions).test(request, email)

    @serves(f"{_ACCOUNTS}.create")
    def create(self, request: Request) -> Json:
        check_project(request.args["projectsId"])
        name, given = request.body.get("accountId", ""), request.body.get("serviceAccount", {})
        if not re.fullmatch(r"[a-z][-a-z0-9]{4,28}[a-z0-9]", name):
            raise ApiError(400, f'The account ID "{name}" does not have a length between 6 and 30, or is malformed.')
        _check_texts(given)
        email = name + _DOMAIN
        if email in self.world.store["accounts"]:
            raise ApiError(409, f"Service account {name} already exists within project projects/{PROJECT}.")
        unique_id = str(10**20 + self.world.serial())
        self.world.store["accounts"][email] = {
            **{key: given[key] for key in ("displayName", "description") if given.get(key)},
            "name": f"projects/{PROJECT}/serviceAccounts/{email}",
            "projectId": PROJECT,
            "email": email,
            "uniqueId": unique_id,
            "oauth2ClientId": unique_id,
        }
        self._misses_left[email] = 0 if request.arranged else self.world.settings.account_lag_calls
        return self.world.store["accounts"][email]

    @serves(f"{_ACCOUNTS}.get")
    def get(self, request: Request) -> Json:
        return self._addressed(request)

    @serves(f"{_ACCOUNTS}.list")
    def list_accounts(self, request: Request) -> Json:
        check_project(request.args["projectsId"])
        known = {email: account for email, account in self.world.store["accounts"].items() if self._is_known(email)}
        size = min(int(request.query.get("pageSize", 20)), 100, self.world.settings.page_size)
        found, more = page(known, request.query.get("pageToken"), size)
        return {"accounts": list(found.values()), **more} if found else {}

    @serves(f"{_ACCOUNTS}.patch")
    def patch(self, request: Request) -> Json:
        account, given = self._addressed(request), request.body.get("serviceAccount", {})
        _check_texts(given)
        for field in request.body.get("updateMask", "").split(","):
            if field not in ("displayName", "description"):
                raise ApiError(400, f"The update mask may hold only displayName and description, not {field!r}.")
            account[field] = given.get(field, "")
        return account

    @serves(f"{_ACCOUNTS}.delete")
    def delete(self, request: Request) -> Json:
        """Google deletes an account whether or not anything runs as it."""
        account = self.world.store["accounts"].pop(self._addressed(request)["email"])
        self.world.service(IamPolicies).forget(account["email"])
        self.world.service(IamPolicies).mark_deleted(account)
        return {}

    @serves(f"{_ACCOUNTS}.getIamPolicy")
    def get_policy(self, request: Request) -> Json:
        version = int(request.query.get("options.requestedPolicyVersion", 1))
        return self.world.service(IamPolicies).read(self._addressed(request)["email"], version)

    @serves(f"{_ACCOUNTS}.setIamPolicy")
    def set_policy(self, request: Request) -> Json:
        return self.world.service(IamPolicies).set_by_request(self._addressed(request)["email"], request)


def _check_texts(account: Json) -> None:
    for field, limit in (("displayName", 100), ("description", 256)):
        if len(account.get(field, "").encode()) > limit:
            raise ApiError(400, f"{field} must be at most {limit} bytes.")
