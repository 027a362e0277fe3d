# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The whole foundation in one task: first the APIs, then networks, accounts and buckets side by side."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from .._compute.networks import parts as network_parts
from .._compute.networks.ensure import Networks
from .._core.converge import Outcome, converge
from .._core.together import Part, Together
from .._gcp.client import Client
from .._project import accounts
from .._project.removal import Teardown
from .._project.services import Services
from .._storage import buckets
from .inventory import Foundation

# The keys of foundation_result, by the kind of outcome.
RESULT_KEYS = {network_parts.KIND: "networks", accounts.KIND: "service_accounts", buckets.KIND: "buckets"}


def _list_parts(client: Client, foundation: Foundation, teardown: Teardown | None = None) -> list[Part]:
    return [
        Part(Networks(client, teardown), network_parts.KIND, foundation.networks),
        Part(accounts.Accounts(client, teardown), accounts.KIND, foundation.accounts),
        Part(buckets.Buckets(client, teardown), buckets.KIND, foundation.buckets),
    ]


def enable_apis(client: Client, foundation: Foundation, apis: Sequence[str], check_mode: bool) -> Outcome:
    """It is a run of its own, since nothing behind an API can be read until it is on."""
    # Enabling is a write too, so a dry run of the rest first brings up the refusals that need no such read.
    dry_run = partial(ensure_resources, client, foundation, check_mode=True, is_report=False)
    return converge(Services(client, may_skip=not foundation.own_apis, check_first=dry_run), apis, check_mode)[0]


def ensure_resources(client: Client, foundation: Foundation, check_mode: bool, is_report: bool) -> list[Outcome]:
    return converge(Together(is_report), _list_parts(client, foundation), check_mode)


def tear_down(client: Client, foundation: Foundation, teardown: Teardown, check_mode: bool) -> list[Outcome]:
    return converge(Together(), _list_parts(client, foundation, teardown), check_mode)
