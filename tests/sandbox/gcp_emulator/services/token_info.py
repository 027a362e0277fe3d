"""Whom an access token stands for."""

from __future__ import annotations

from ..errors import Json
from ..messages import Request
from ..service import Api, Service, serves


class TokenInfo(Service):
    apis = (Api("oauth2", "v2", "/oauth2/v2/"),)

    @serves("oauth2.tokeninfo")
    def describe(self, request: Request) -> Json:
        """Only a person's token has the email scope."""
        is_person = "@" in request.principal and not request.principal.endswith(".gserviceaccount.com")
        named = {"email": request.principal, "verified_email": True} if is_person else {}
        return {"scope": "https://www.googleapis.com/auth/cloud-platform", "expires_in": 3599, **named}
