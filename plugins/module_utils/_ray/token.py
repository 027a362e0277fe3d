# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The token that Ray's nodes and drivers share. Ray demands one by default since 2.61."""

from __future__ import annotations

import secrets

from .._host.files import read_text
from .settings import RaySettings, release_of

_ON_BY_DEFAULT = (2, 61)
HOW_TO_GET_ONE = (
    "Put the head in the inventory, under the address in ray_tpu_head_address, or set ray_tpu_auth_token to the "
    "cluster's token."
)


def is_ours_to_provide(settings: RaySettings, version: str) -> bool:
    if settings.environment.keys() & {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"}:
        return False
    mode = settings.environment.get("RAY_AUTH_MODE", "").lower()
    return mode == "token" if mode else bool(settings.auth_token) or release_of(version) >= _ON_BY_DEFAULT


def choose(settings: RaySettings, path: str, head_token: str, is_head: bool) -> str:
    """Empty for a worker that has yet to be told its head's."""
    known = settings.auth_token or head_token.strip() or (read_text(path) or "").strip()
    return known or (secrets.token_hex(32) if is_head else "")
