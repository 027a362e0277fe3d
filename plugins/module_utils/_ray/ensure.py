# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Reads one host for the ray_tpu role, and carries out its plan."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from .._core.durations import Deadline, format_duration
from .._core.errors import DeadlineExceeded, FlexstartError, InputError
from .._core.plan import Difference
from .._host.commands import run, systemctl, unit_state
from .._host.files import FileChange, apply_changes, plan_files, read_text
from . import install as ray_install
from . import live as ray_live
from . import token as ray_token
from .live import UNIT
from .plan import (
    ENVIRONMENT,
    LABELS,
    MARK,
    RESOURCES,
    TOKEN,
    UNIT_FILE,
    Found,
    Node,
    Plan,
    plan_node,
    refuse_blind_change,
    wanted_files,
    wanted_node,
)
from .settings import Settings

_POLL_SECONDS = 0.5
_STALE = "Ray is running, and keeps its old labels and resources until it is started again."


def converge(
    settings: Settings, facts: Mapping[str, Any], head_token: str, check_mode: bool, was_idle: bool = False
) -> tuple[dict[str, Any], list[str]]:
    """The module's result, and warnings."""
    starts = settings.state == "started"
    head_ips = ray_live.own_addresses(settings.head_address) if starts and settings.head_address else []
    node = wanted_node(settings, facts, head_ips)
    if starts:
        version = settings.version if settings.install else ray_install.check_existing_ray(settings)
        if ray_token.is_ours_to_provide(settings, version):
            node = replace(node, token=ray_token.choose(settings, node.path(TOKEN), head_token, bool(head_ips)))
    found = replace(_read(node), was_idle=was_idle)
    refuse_blind_change(node, found.files, facts["metadata_silent"])
    plan = plan_node(node, found)
    # Workers need their head to start, and to tell whether they are idle before they stop.
    goes_first = bool(head_ips) if starts else not ray_live.runs_head()
    running = found.running
    if not check_mode:
        mask = os.umask(0o022)  # Ray's user must be able to read its environment and folders.
        try:
            _apply(node, found, plan)
        finally:
            os.umask(mask)
        running = starts or (running and settings.state == "present")
    result = {
        "changed": bool(plan.actions),
        "pending": bool(plan.actions) or plan.must_wait,
        "goes_first": goes_first,
        "follows_head_token": node.token is not None and not head_ips and not settings.auth_token,
        "lacks_token": node.token == "",
        "token_file": node.path(TOKEN),
        "diff": [_diff(node, change) for change in found.files],
        "node": {
            "changed": bool(plan.actions),
            "actions": plan.actions,
            "state": settings.state,
            "running": running,
            "restart_pending": plan.leaves_ray_stale or (check_mode and "restart" in plan.actions),
            "is_head": bool(head_ips),
            "head_address": str(settings.head_address) if settings.head_address else None,
            "slice_hosts": facts["hosts"],
            "labels": node.labels,
            "resources": node.resources,
            "labels_file": node.path(LABELS),
            "resources_file": node.path(RESOURCES),
        },
    }
    return result, [_STALE] if plan.leaves_ray_stale else []


def _diff(node: Node, change: FileChange) -> dict[str, str]:
    if change.path not in (node.path(ENVIRONMENT), node.path(TOKEN)):
        return change.diff()
    return {"prepared": f"{change.path} changes. It is not shown, as it may hold secrets.\n"}


def _read(node: Node) -> Found:
    settings = node.settings
    starts = settings.state == "started"
    if starts and not os.path.isdir("/run/systemd/system"):
        raise InputError("ray_tpu_state: started needs systemd. Use present, and run `ray start` yourself.")
    user_missing = starts and not ray_install.user_exists(settings.user)
    if user_missing and settings.user != ray_install.OWN_USER:
        raise InputError(f"ray_tpu_user: this host has no user {settings.user}. Add it first, or leave the default.")
    foreign = _foreign_files(node)
    raylet = ray_live.find_raylet()
    found = Found(
        files=plan_files(wanted_files(node, ray_install.ray_python(settings) if starts else "", foreign)),
        software=_software_changes(settings),
        user_missing=user_missing,
        raylet=replace(raylet, ours=False) if raylet and UNIT_FILE in foreign else raylet,
    )
    if settings.state == "present" and not found.software:
        return found
    if settings.state != "present" and os.path.exists(UNIT_FILE) and UNIT_FILE not in foreign:
        unit = unit_state(UNIT)
        active = unit["ActiveState"] not in ("inactive", "failed")
        found = replace(found, unit_enabled=unit["UnitFileState"] == "enabled", unit_active=active)
    if found.raylet and found.running:
        about_work = settings.disrupt == "if_idle" or settings.state in ("stopped", "absent")
        found = replace(found, standing=ray_live.ask_cluster(found.raylet, about_work=about_work))
    return found


def _foreign_files(node: Node) -> set[str]:
    """A site that starts Ray by itself may well use our names for its unit, environment and token."""
    environment, token = node.path(ENVIRONMENT), node.path(TOKEN)
    # `present` leaves the environment file alone, and so need not be able to read it.
    marked = [UNIT_FILE] if node.settings.state == "present" else [UNIT_FILE, environment]
    foreign = {path for path in marked if os.path.isfile(path) and MARK not in (read_text(path) or "")}
    # `started` takes over a token that it finds, and writes the environment file beside it.
    if node.settings.state == "absent" and (environment in foreign or not os.path.exists(environment)):
        foreign.add(token)
    return foreign


def _software_changes(settings: Settings) -> list[str]:
    if settings.state in ("stopped", "absent"):
        return [ray_install.VENV] if settings.state == "absent" and ray_install.is_installed() else []
    if not settings.install:
        return []
    actual, wanted = ray_install.stamp(), ray_install.wanted_stamp(settings)
    version = ray_install.installed_version(ray_install.ray_python(settings))
    compared = [
        ("ray_tpu_version", version, settings.version),
        ("ray_tpu_python", actual.get("python"), wanted["python"]),
    ]
    changes = [str(Difference(*sides)) for sides in compared if sides[1] != sides[2]]
    if actual.get("packages") != wanted["packages"]:
        changes.append("ray_tpu_packages are not those last installed")
    if changes:
        ray_install.check_installable(settings)
    return changes


def _apply(node: Node, found: Found, plan: Plan) -> None:
    settings, actions = node.settings, plan.actions
    launches = "start" in actions or "restart" in actions
    if launches and settings.state == "started":
        _check_head(node, found)
    if node.token == "":
        raise InputError(f"The auth token of the Ray head could not be read. {ray_token.HOW_TO_GET_ONE}")
    if found.running and found.standing.disowned and {"stop", "restart"} & set(actions):
        with contextlib.suppress(FlexstartError):  # It may just have ended.
            systemctl("kill", "--signal=KILL", UNIT)  # It has no work left, and would wait in vain to be drained.
    if "stop" in actions:
        _stop()
    if "disable" in actions:
        systemctl("disable", UNIT)
    if "add_user" in actions:
        ray_install.add_user(node.path(TOKEN))
    if "install" in actions:
        ray_install.install(settings, _stop if "restart" in actions else None)
    elif "restart" in actions:
        _stop()  # Before the write, so that a running Ray always matches its files.
    apply_changes(found.files)
    if node.token:
        shutil.chown(node.path(TOKEN), settings.user)
    if "remove" in actions:
        _remove(node, found)
    if launches or any(change.path == UNIT_FILE for change in found.files):
        systemctl("daemon-reload")
    if "enable" in actions:
        systemctl("enable", UNIT)
    if launches:
        systemctl("restart", UNIT)  # It may be active with no raylet, retrying with old settings.
    if launches or plan.must_wait:
        _wait_until_member(settings, launched=launches)


def _stop() -> None:
    systemctl("stop", UNIT)
    with contextlib.suppress(FlexstartError):  # `ray start --block` exits with 1 when it is told to end.
        systemctl("reset-failed", UNIT)


def _remove(node: Node, found: Found) -> None:
    if found.software:
        ray_install.uninstall()
    with contextlib.suppress(OSError):  # The site may keep files of its own there.
        os.rmdir(node.settings.config_dir)


def _check_head(node: Node, found: Found) -> None:
    head = node.head
    if node.head_ips:
        if not found.unit_active and ray_live.listens(head):
            raise InputError(f"ray_tpu_head_address: another program listens on {head}. Give another port.")
    elif not _wait(node.settings, lambda: ray_live.listens(head)):
        raise DeadlineExceeded(
            f"No Ray head answered at {head} within {format_duration(node.settings.timeout)}, so nothing was changed "
            "here. ray_tpu_head_address must be an internal address of the head, and the head must be running or in "
            "this play. Check the firewall too."
        )


def _wait(settings: Settings, done: Callable[[], bool]) -> bool:
    deadline = Deadline(settings.timeout)
    while not done():
        if deadline.expired():
            return False
        deadline.sleep(_POLL_SECONDS)
    return True


def _wait_until_member(settings: Settings, launched: bool) -> None:
    problem = ""
    tries: set[str] = set()

    def is_member() -> bool:
        nonlocal problem
        unit = unit_state(UNIT)
        tries.update(filter(None, [unit["InvocationID"]]))
        # One exit may be chance: Ray gives itself only 30 s to start, however busy the host is.
        if launched and len(tries) - (unit["ActiveState"] == "active") > 1:
            raise FlexstartError(f"Ray exited as it started. systemd keeps trying.\n{_journal()}")
        raylet = ray_live.find_raylet()
        standing = ray_live.ask_cluster(raylet) if raylet else ray_live.Standing(problem="no raylet runs")
        problem = standing.problem or "the head does not list this node"
        return standing.labels is not None

    if not _wait(settings, is_member):
        raise DeadlineExceeded(
            f"Ray did not join its cluster within {format_duration(settings.timeout)} (ray_tpu_timeout): {problem}.\n"
            + _journal()
        )


def _journal() -> str:
    try:
        lines = run(["journalctl", "--unit", UNIT, "--lines=20", "--output=cat", "--no-pager"], "read the journal")
    except FlexstartError as error:
        return error.msg
    return f"The end of `journalctl -u {UNIT}`:\n{lines.strip()}"
