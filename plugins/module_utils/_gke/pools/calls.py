# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The API calls about one pool. GKE has no request ids, so every write must bear being sent twice."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ..._core.errors import DeadlineExceeded
from ..._gcp.client import Api, Json
from ..._gcp.errors import ApiError
from ..._gcp.operations import wait_for
from ..._host import progress
from ..._project.delays import wait_for_new_account
from .model import Write
from .wanted import ClusterId

_POOLS = "projects.locations.clusters.nodePools"
_UNSETTLED = ("PROVISIONING", "STOPPING")


class PoolCalls:
    def __init__(self, container: Api, cluster: ClusterId, name: str, found: Json | None, title: str) -> None:
        """`title` stands for the pool in messages."""
        self.pool = found  # As last read.
        self.operation: Json | None = None  # Of the last write, until it is waited for.
        self.is_in_doubt = False  # Whether a write got no clear answer, and so may yet take effect.
        self._client = container.client
        self._container = container
        self._cluster = cluster
        self._name = name
        self._title = title
        self._action = ""  # Of the last write. It completes "Could not ...".

    @property
    def _path(self) -> str:
        return f"{self._cluster.path(self._client.project)}/nodePools/{self._name}"

    def read(self) -> Json | None:
        self.pool = self._container.get(f"{_POOLS}.get", name=self._path, action=f"read {self._title}")
        return self.pool

    def settle(self) -> Json | None:
        """Waits out a creation or deletion."""

        def find_obstacle() -> str | None:
            pool = self.read()
            if not pool or pool.get("status") not in _UNSETTLED:
                return None
            self.note(f"the pool is {pool['status']}")
            return f"it is still {pool['status']}."

        if self.pool and self.pool.get("status") in _UNSETTLED:
            self._client.wait_until(f"finish {self._title}", find_obstacle)
        return self.pool

    def name_action(self, write: Write) -> str:
        verb = write.method if write.method in ("create", "delete") else "update"
        return f"{verb} {self._title}"

    def send(self, write: Write, before_retry: Callable[[], None] = lambda: None) -> bool:
        """False if the pool to create was there already, or the one to delete was gone."""

        def on_retry(error: ApiError) -> None:
            self.is_in_doubt |= _is_inconclusive(error)
            if error.busy:
                self.note(f"waiting for its turn ({error.detail})")
            before_retry()

        self._action = self.name_action(write)
        parent = self._cluster.path(self._client.project)
        where: Json = {"parent": parent} if write.method == "create" else {"name": self._path}
        method = f"{_POOLS}.{write.method}"
        call = partial(self._container.call, method, write.body, action=self._action, on_retry=on_retry, **where)
        try:
            self.operation = wait_for_new_account(self._client, self._name, call) if self._cluster.managed else call()
        except DeadlineExceeded:
            self.is_in_doubt = True
            raise
        except ApiError as error:
            self.is_in_doubt |= _is_inconclusive(error)
            if (write.method, error.status) not in (("create", 409), ("delete", 404)):
                raise
            return False
        return True

    def await_operation(self) -> None:
        def note(operation: Json) -> None:
            self.note(f"{operation.get('operationType')} {operation['name']} is {operation['status']}")

        operation, self.operation = self.operation, None
        if operation:
            wait_for(self._container, operation, self._action, self._cluster.location, note)

    def note(self, state: str = "") -> None:
        progress.note(self._name, state)


def _is_inconclusive(error: ApiError) -> bool:
    """A busy GKE has not taken the write. After a fault or a lost reply, nobody knows."""
    return error.transient and not error.busy
