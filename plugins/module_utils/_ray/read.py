# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""How a host differs from what it should be in Ray."""

from __future__ import annotations

import os
from dataclasses import replace

from .._core.differences import Difference
from .._core.disrupt import ask_permit
from .._core.errors import InputError
from .._host import venv
from .._host.files import plan_files, read_text
from .._host.systemd import has_systemd, read_unit
from . import install as ray_install
from . import live as ray_live
from .live import UNIT
from .node import ENVIRONMENT, MARK, TOKEN, UNIT_FILE, Node, wanted_files
from .plan import FoundRay
from .settings import RaySettings


def read_ray(node: Node) -> FoundRay:
    settings = node.settings
    starts = settings.state == "started"
    if starts and not has_systemd():
        raise InputError("ray_tpu_state: started needs systemd. Use present, and run `ray start` yourself.")
    user_missing = starts and not ray_install.user_exists(settings.user)
    if user_missing and settings.user != ray_install.OWN_USER:
        raise InputError(f"ray_tpu_user: this host has no user {settings.user}. Add it first, or leave the default.")
    foreign = _find_foreign_files(node)
    raylet = ray_live.find_raylet()
    found = FoundRay(
        files=plan_files(wanted_files(node, ray_install.ray_python(settings) if starts else "", foreign)),
        software=_list_software_changes(settings),
        user_missing=user_missing,
        raylet=replace(raylet, ours=False) if raylet and UNIT_FILE in foreign else raylet,
    )
    if settings.state == "present" and not found.software:
        return found
    if settings.state != "present" and os.path.exists(UNIT_FILE) and UNIT_FILE not in foreign:
        unit = read_unit(UNIT)
        active = unit["ActiveState"] not in ("inactive", "failed")
        found = replace(found, unit_enabled=unit["UnitFileState"] == "enabled", unit_active=active)
    if found.raylet and found.running:
        # The list of jobs can be long, so it is read only where a stop or a restart depends on it.
        about_work = settings.state in ("stopped", "absent") or ask_permit(settings.disrupt, lambda: None).only_if_idle
        found = replace(found, standing=ray_live.ask_cluster(found.raylet, about_work=about_work))
    return found


def _find_foreign_files(node: Node) -> set[str]:
    """A site that starts Ray by itself may well use our names for its unit, environment and token."""
    environment, token = node.path(ENVIRONMENT), node.path(TOKEN)
    # `present` leaves the environment file alone, and so need not be able to read it.
    marked = [UNIT_FILE] if node.settings.state == "present" else [UNIT_FILE, environment]
    foreign = {path for path in marked if os.path.isfile(path) and MARK not in (read_text(path) or "")}
    # `started` takes over a token that it finds, and writes the environment file beside it.
    if node.settings.state == "absent" and (environment in foreign or not os.path.exists(environment)):
        foreign.add(token)
    return foreign


def _list_software_changes(settings: RaySettings) -> list[str]:
    if settings.state in ("stopped", "absent"):
        return [ray_install.VENV] if settings.state == "absent" and ray_install.is_installed() else []
    if not settings.install:
        return []
    found, wanted = venv.read_stamp(ray_install.VENV), ray_install.wanted_stamp(settings)
    version = ray_install.installed_version(ray_install.ray_python(settings))
    compared = [
        ("ray_tpu_version", version, settings.version),
        ("ray_tpu_python", found.get("python"), wanted["python"]),
    ]
    changes = [str(Difference(*sides)) for sides in compared if sides[1] != sides[2]]
    if found.get("packages") != wanted["packages"]:
        changes.append("ray_tpu_packages are not those last installed")
    if changes:
        ray_install.check_installable(settings)
    return changes
