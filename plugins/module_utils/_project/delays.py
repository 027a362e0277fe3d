# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""For some minutes, parts of Google Cloud deny that a new API is on or that a new account exists."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TypeVar

from .._core.durations import Deadline
from .._gcp.client import Client
from .._gcp.errors import ApiError
from .._host import progress

_Result = TypeVar("_Result")

# The name may be a mistake, so this is less than the task's timeout.
_ACCOUNT_PATIENCE = 300
_UNKNOWN_ACCOUNT = re.compile(
    r"service ?account.*(does not exist|may not exist|not found)|unknown service account", re.IGNORECASE
)


def wait_out(
    client: Client, title: str, call: Callable[[], _Result], explain: Callable[[ApiError], str | None]
) -> _Result:
    """Repeats `call` for as long as `explain` gives a reason why its refusal is only a delay."""
    attempt = 0
    try:
        while True:
            try:
                return call()
            except ApiError as error:
                reason = explain(error)
                if reason is None:
                    raise
                progress.note(title, reason)
                attempt += 1
                client.deadline.sleep(client.retry.delay(attempt))
                if client.deadline.expired():
                    raise client.out_of_time(error.action, error.detail, **error.fields) from error
    finally:
        if attempt:
            progress.note(title)


def wait_for_new_account(client: Client, title: str, write: Callable[[], _Result]) -> _Result:
    """For a write that names a service account, which may have been made a moment ago."""
    patience = Deadline(_ACCOUNT_PATIENCE)

    def explain(error: ApiError) -> str | None:
        is_late = _UNKNOWN_ACCOUNT.search(error.detail) and not patience.expired()
        return "waiting for a new service account to be known everywhere" if is_late else None

    return wait_out(client, title, write, explain)
