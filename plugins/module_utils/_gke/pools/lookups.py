# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Whether the zone, machine type and reservation of a new pool exist. Each list is read only once."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._core.errors import InputError
from ..._core.names import region_of
from ..._core.words import first_few
from ..._gcp.api_fields import read_field
from ..._gcp.client import Client, Json
from ..._gcp.errors import ApiError
from .settings import PoolSettings


class Catalogue:
    def __init__(self, client: Client, must_read: bool = False) -> None:
        """With `must_read`, a list that cannot be read is an error."""
        self._client = client
        self._must_read = must_read
        self._lists: dict[tuple[str, ...], Mapping[str, Json] | ApiError] = {}
        self._first_failure: str | None = None

    def check(self, pool: PoolSettings) -> list[str]:
        """Refuses what does not exist. Returns warnings, as a list that cannot be read must not stop the pool."""
        warnings = []
        for zone in (pool.zone or "").split(","):
            self._check_zone(zone)
            warnings += self._check_machine_type(pool, zone)
            if pool.reservation:
                self._check_reservation(pool.reservation, pool.machine_type, zone)
        if self._first_failure:
            warnings.append(f"Not every zone, machine type and reservation was checked ahead. {self._first_failure}")
        return warnings

    def check_machine(self, zone: str, machine_type: str) -> None:
        """For a machine without TPUs."""
        self._check_zone(zone)
        if self._list("machineTypes", zone=zone, filter=f"name eq {machine_type}") == {}:
            raise InputError(f"zone {zone} does not offer {machine_type}. Use another zone or machine_type.")

    def list_zones(self) -> Mapping[str, Json] | None:
        return self._list("zones")

    def _check_zone(self, zone: str) -> None:
        zones = self.list_zones()
        if zones is not None and zone not in zones:
            nearby = sorted(name for name in zones if region_of(name) == region_of(zone))
            raise InputError(
                f"zone {zone} does not exist in this project. Its region has {', '.join(nearby) or 'none'}."
            )

    def _check_machine_type(self, pool: PoolSettings, zone: str) -> list[str]:
        offered = self._list("machineTypes", zone=zone, filter="name eq (ct|tpu).*")
        if offered is None or pool.machine_type in offered:
            return []
        problem = f"zone {zone} does not offer {pool.machine_type}. Its TPUs are: {first_few(offered, 12) or 'none'}."
        if pool.shape and pool.shape.generation:
            raise InputError(f"{problem} Use another zone or tpu_type.")
        return [f"Unless it is a preview that is not listed, {problem}"]

    def _check_reservation(self, path: str, machine_type: str | None, zone: str) -> None:
        parts = path.split("/")
        is_shared = parts[0] == "projects" and len(parts) > 3
        owner, name = (parts[1], parts[3]) if is_shared else (self._client.project, parts[0])
        reservations = self._list("reservations", project=owner, zone=zone)
        if reservations is None:
            return
        if name not in reservations:
            raise InputError(
                f"project {owner} has no reservation {name} in zone {zone}. There it has: "
                f"{first_few(reservations) or 'none'}. A shared one is written projects/OWNER/reservations/NAME."
            )
        reserved = read_field(reservations[name], ("specificReservation", "instanceProperties", "machineType"))
        if reserved not in (None, machine_type):
            raise InputError(f"reservation {name} is for {reserved}, not {machine_type}. Change one of the two.")

    def _list(self, collection: str, **params: Any) -> Mapping[str, Json] | None:
        """By name, or None if it cannot be read."""
        key = (collection, *params.values())
        if key not in self._lists:
            try:
                items = self._client.api("compute").items(f"{collection}.list", **params)
                self._lists[key] = {item["name"]: item for item in items}
            except ApiError as error:
                self._lists[key] = error
                if not error.is_api_off:  # Then this is a prediction for a new project.
                    self._first_failure = self._first_failure or error.msg
        found = self._lists[key]
        if isinstance(found, ApiError) and self._must_read:
            raise found
        return None if isinstance(found, ApiError) else found
