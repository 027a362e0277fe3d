"""Which APIs are on. One that is off, or was only just enabled, refuses every call."""

from __future__ import annotations

import uuid

from ..errors import ApiError, Json, failed_precondition
from ..messages import Request
from ..service import Api, Service, control, serves
from ..world import PROJECT, PROJECT_NUMBER, last_part
from .compute_networks import Networks
from .faults import Faults

_SUFFIX = ".googleapis.com"
_ON_IN_A_NEW_PROJECT = {"serviceusage", "storage", "logging", "monitoring"}
_KNOWN = {
    *_ON_IN_A_NEW_PROJECT,
    *("artifactregistry", "cloudbilling", "cloudkms", "cloudresourcemanager", "compute", "container", "file"),
    *("iam", "iamcredentials", "iap", "lustre", "secretmanager", "tpu"),
}
_DEPENDENCIES = {"container": {"artifactregistry", "compute"}, "iam": {"iamcredentials"}}


def check_project(project: str) -> None:
    if project not in (PROJECT, PROJECT_NUMBER):
        raise ApiError(403, f"Project '{project}' not found or permission denied.")


def _short_name(service: str) -> str:
    if not service.endswith(_SUFFIX) or service.removesuffix(_SUFFIX) not in _KNOWN:
        raise ApiError(403, f"Not found or permission denied for service(s): {service}.")
    return service.removesuffix(_SUFFIX)


class ServiceUsage(Service):
    apis = (Api("serviceusage", "v1", "/v1/"),)

    def reset(self) -> None:
        self._enabled = set(_ON_IN_A_NEW_PROJECT if self.world.starts_empty else _KNOWN)
        self._refusals_left: dict[str, int] = {}
        self._operations: dict[str, Json] = {}

    def refuse_if_off(self, request: Request) -> None:
        if request.api != "oauth2":  # It belongs to no project.
            self.refuse_unless_on(request.api)

    def refuse_unless_on(self, api: str) -> None:
        if self._refusals_left.get(api):
            self._refusals_left[api] -= 1
        elif api in self._enabled:
            return
        facts = {"consumer": f"projects/{PROJECT_NUMBER}", "service": api + _SUFFIX}
        info = {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "SERVICE_DISABLED", "metadata": facts}
        message = f"{api}{_SUFFIX} has not been used in project {PROJECT} before or it is disabled."
        raise ApiError(403, message, "accessNotConfigured", details=[info])

    def _describe(self, service: str) -> Json:
        state = "ENABLED" if _short_name(service) in self._enabled else "DISABLED"
        parent = f"projects/{PROJECT_NUMBER}"
        return {"name": f"{parent}/services/{service}", "config": {"name": service}, "state": state, "parent": parent}

    @serves("serviceusage.services.batchGet")
    def batch_get(self, request: Request) -> Json:
        check_project(request.args["v1Id1"])
        names = request.query.get("names", "").split()
        if not 1 <= len(names) <= 30:
            raise ApiError(400, "A single request can get from 1 to 30 services.")
        return {"services": [self._describe(last_part(name)) for name in names]}

    @serves("serviceusage.services.get")
    def get(self, request: Request) -> Json:
        check_project(request.args["v1Id1"])
        return self._describe(request.args["servicesId"])

    @serves("serviceusage.services.list")
    def list_services(self, request: Request) -> Json:
        check_project(request.args["v1Id1"])
        services = [self._describe(name + _SUFFIX) for name in sorted(_KNOWN)]
        state = request.query.get("filter", "").removeprefix("state:")
        return {"services": [service for service in services if state in ("", service["state"])]}

    @serves("serviceusage.services.batchEnable")
    def batch_enable(self, request: Request) -> Json:
        check_project(request.args["v1Id1"])
        services = request.body.get("serviceIds", ())
        if not 1 <= len(services) <= 20:
            raise ApiError(400, "A single request can enable from 1 to 20 services.")
        names = {_short_name(service) for service in services}
        if any(not operation.get("done") for operation in self._operations.values()):
            raise failed_precondition("Another activation or deactivation is in progress for these services.")
        if names <= self._enabled:
            # Google keeps no such operation, so nobody may read it.
            return {"name": "operations/noop.DONE_OPERATION", "done": True, "response": {}}
        operation: Json = {"name": f"operations/acf.p2-{PROJECT_NUMBER}-{uuid.uuid4()}"}
        self._operations[last_part(operation["name"])] = operation
        failure = self.world.service(Faults).take_operation_failure(request)

        def end() -> None:
            if failure:
                operation.update(done=True, error={"code": failure.code or 13, "message": failure.message})
                return
            operation.update(done=True, response={})
            for name in names.union(*(_DEPENDENCIES.get(name, ()) for name in names)) - self._enabled:
                self._refusals_left[name] = self.world.settings.api_lag_calls
                self.set_api(name, True)

        self.world.later(0 if request.arranged else self.world.settings.compute_operation_seconds, end)
        return operation

    @serves("serviceusage.operations.get")
    def get_operation(self, request: Request) -> Json:
        if operation := self._operations.get(request.args["operationsId"]):
            return operation
        raise ApiError(403)

    @control
    def set_api(self, name: str, enabled: bool) -> None:
        name = _short_name(name + _SUFFIX)
        self._enabled = self._enabled | {name} if enabled else self._enabled - {name}
        if name == "compute" and enabled:
            self.world.service(Networks).add_default()

    @control
    def enabled_apis(self) -> list[str]:
        return sorted(self._enabled)
