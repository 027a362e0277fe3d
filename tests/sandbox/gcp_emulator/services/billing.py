"""Whether the project has a billing account. Nothing else depends on it here."""

from __future__ import annotations

from ..errors import Json
from ..messages import Request
from ..service import Api, Service, control, serves
from ..world import PROJECT
from .service_usage import check_project


class Billing(Service):
    apis = (Api("cloudbilling", "v1", "/v1/projects/"),)

    def reset(self) -> None:
        self.set_billing(True)

    @control
    def set_billing(self, enabled: bool, account: str | None = "billingAccounts/012345-567890-ABCDEF") -> None:
        self._info = {"billingAccountName": account or "", "billingEnabled": enabled}

    @serves("cloudbilling.projects.getBillingInfo")
    def get_info(self, request: Request) -> Json:
        check_project(request.args["projectsId"])
        return {"name": f"projects/{PROJECT}/billingInfo", "projectId": PROJECT, **self._info}
