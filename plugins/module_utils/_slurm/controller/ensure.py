# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""Read, plan and apply on a Slurm controller."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from typing import Any

from ..._core.errors import FlexstartError
from ..._host.files import FileChange, apply_changes, plan_files, text_file, undo_changes
from . import program
from .conf import GRES_INCLUDE, SLURM_INCLUDE
from .planner import Plan, conf_server, installed_placement, plan_controller
from .site import lower_keys, with_include
from .state import LOADED, Found, Wanted, loaded_file, read_controller

_RELEASE_MINUTES = 30


def inspect_controller(wanted: Wanted) -> dict[str, Any]:
    """Every check that needs no write, and what the cloud task has to know."""
    found, plan, actions = _prepare(wanted)
    placement = installed_placement(found)
    placement["zones"] = {record.name: placement["zones"].get(record.name) for record in wanted.present}
    return {
        "report": _report(wanted, found, plan, []),
        "cluster_id": plan.config.cluster_id,
        "warnings": plan.warnings,
        "pending": bool(actions) or (bool(plan.records) and program.last_step_failed()),
        "placement": placement,
        "installed_project": placement["project"] if found.records else None,
        "conf_server": conf_server(found.site()) if wanted.present else None,
    }


def converge_controller(wanted: Wanted, check_mode: bool) -> dict[str, Any]:
    found, plan, actions = _prepare(wanted)
    if not check_mode:
        _apply(wanted, found, plan, actions)
    problem = None
    if plan.records and not actions and program.last_step_failed():
        program.flexstart(plan.config, "reconcile (see journalctl -t flexstart)", "reconcile", "--dry-run")
        # Reading works, but a refused delete would leak VMs. A stock-out fails a step too, so this is no error.
        problem = (
            "The last reconcile step failed or is very slow. If that goes on, VMs may not be released: see "
            f"journalctl -t flexstart. Its last line: {program.last_logged()}"
        )
    changes = [*(plan.program_changes if plan.records else ()), *plan.record_changes, *plan.slurm_changes]
    return {
        "report": {**_report(wanted, found, plan, actions), "reconcile_error": problem},
        "changed": bool(actions),
        "warnings": [problem] if problem else [],
        "diff": [change.diff() for change in changes],
    }


def _prepare(wanted: Wanted) -> tuple[Found, Plan, list[str]]:
    found = read_controller(wanted)
    plan = plan_controller(wanted, found)
    if plan.slurm_changes and plan.records:
        # Checked as if included, also where the site has yet to add the line.
        files = {
            os.path.basename(wanted.conf): with_include(found.slurm_text, SLURM_INCLUDE),
            SLURM_INCLUDE: plan.rendered.slurm_text(),
            GRES_INCLUDE: plan.rendered.gres_text(),
        }
        found.daemon.check({name: text_file(text) for name, text in files.items()})
    needs_program = bool(plan.records or plan.release)
    needs_libraries = needs_program and not program.environment_is_current(program.find_python(wanted.python))
    if needs_libraries:
        program.check_python(program.find_python(wanted.python))
    steps = {
        "install_libraries": needs_libraries,
        "install_program": needs_program and (plan.program_changes or not program.folders_are_ready(plan.config)),
        "start_timer": plan.records and (plan.program_changes or not program.timer_is_running()),
        "cancel_jobs": plan.cancel,
        "release": plan.release,
        "write_records": plan.record_changes,
        "write_configuration": plan.slurm_changes,
        plan.reload or "": plan.reload,
        "uninstall": not plan.records and program.leftovers(),
    }
    return found, plan, [step for step, is_due in steps.items() if is_due]


def _apply(wanted: Wanted, found: Found, plan: Plan, actions: Sequence[str]) -> None:
    os.umask(0o022)  # SlurmUser has to read all of it
    if "install_libraries" in actions:
        program.install_environment(program.find_python(wanted.python), wanted.pip_args)
    if "install_program" in actions or "install_libraries" in actions:
        _install_program(plan, had_program=found.config is not None)
    # Before slurm.conf changes: if the run is cut short after that, the timer already covers the new jobs.
    if "start_timer" in actions:
        program.start_timer()
    if plan.cancel:
        found.daemon.cancel(plan.cancel)
    if plan.release and found.is_primary:
        # A job may have come since the plan. Without --cancel-jobs, that stops the removal.
        flags = ["--cancel-jobs"] if wanted.disrupt == "always" else []
        arguments = ["release", *plan.release, *flags, "--timeout", f"{_RELEASE_MINUTES}m"]
        purpose = f"release the VMs of {', '.join(plan.release)}"
        program.flexstart(plan.config, purpose, *arguments, timeout=(_RELEASE_MINUTES + 5) * 60)
    _switch(found, plan, [*plan.record_changes, *plan.slurm_changes])
    if plan.records:
        apply_changes(plan_files({LOADED: loaded_file(plan.rendered)}))
        if any(change.before and change.after for change in plan.record_changes):
            # Waits out any step that read the old records, since their templates are deleted next.
            with contextlib.suppress(FlexstartError):
                program.flexstart(plan.config, "reconcile", "reconcile")
    elif "uninstall" in actions:
        program.uninstall()


def _install_program(plan: Plan, had_program: bool) -> None:
    program.make_folders(plan.config)
    apply_changes(plan.program_changes)
    account = plan.config.credentials_file or "the VM's own service account"
    try:
        program.flexstart(plan.config, f"read Compute Engine as {plan.config.slurm_user}, with {account}", "check")
    except FlexstartError as error:
        undo_changes(plan.program_changes)
        kept = "The program's earlier settings are back" if had_program else "Slurm's configuration is untouched"
        raise FlexstartError(
            f"{error.msg}\n{kept}. That account needs roles/compute.instanceAdmin.v1 and the cloud-platform scope; "
            "slurm_flex_credentials_file names another."
        ) from error


def _switch(found: Found, plan: Plan, changes: Sequence[FileChange]) -> None:
    """Installs the files and has slurmctld load them, or leaves both as they were."""
    try:
        apply_changes(changes)
        if plan.reload:
            _load(found, plan.reload, set(plan.rendered.each_node()))
    except (FlexstartError, OSError) as error:
        undo_changes(changes)
        try:
            if plan.reload:
                _load(found, plan.reload if found.daemon.is_running() else "restart", set(), is_rollback=True)
        except FlexstartError as second:
            raise FlexstartError(
                f"{error}\nThe old files are back, but SLURMCTLD IS DOWN with them too: {second.msg}"
            ) from error
        raise FlexstartError(f"{error}\nThe old files are back, and slurmctld runs with them.") from error


def _load(found: Found, how: str, nodes: set[str], is_rollback: bool = False) -> None:
    if how == "restart":
        found.daemon.restart()
        found.daemon.wait_until_serving(nodes if found.is_primary else None)
    if found.is_primary:
        try:
            found.daemon.reconfigure()
        except FlexstartError:
            # slurmctld has these files already, and a dead backup alone makes the command time out.
            if how != "restart" and not is_rollback:
                raise
        found.daemon.wait_until_serving(nodes)


def _report(wanted: Wanted, found: Found, plan: Plan, actions: list[str]) -> dict[str, Any]:
    partitions: list[dict[str, Any]] = []
    for record in (plan.records[record.name] for record in wanted.present):
        options = lower_keys(record.settings["slurm_options"])
        partitions.append(
            {
                "name": record.name,
                "state": "present",
                "machine_type": record.settings["machine_type"],
                "slurm_state": options["state"].lower() if plan.reload else found.partition_states.get(record.name),
                "nodes": record.nodes,
                "max_nodes_per_job": int(options["maxnodes"]),
                "max_time_seconds": int(options["maxtime"]) * 60,
                "zones": [vars(zone) for zone in record.zones],
            }
        )
    return {
        "cluster_id": plan.config.cluster_id,
        "is_primary": found.is_primary,
        "slurm_version": "{}.{:02}".format(*found.version),
        "partitions": partitions + [{"name": name, "state": "absent"} for name in wanted.absent],
        "required_lines": plan.required_lines,
        "actions": actions,
        "cancelled_jobs": plan.cancel,
        "reconcile_error": None,
    }
