# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""From what is wanted and what was found to the changes on a controller. Reads files, and writes none."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence, Sized
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from ..._core.disrupt import ask_permit
from ..._core.errors import DisruptionRefused, InputError
from ..._core.names import content_hash
from ..._core.words import first_few
from ..._host.files import File, FileChange, plan_files, text_file
from ..hostlist import compress
from ..records import DEFAULT_CONFIG, Config, Partition, Zone, dumps
from . import conf
from .conf import GRES_INCLUDE, SLURM_INCLUDE, Rendered
from .daemon import Job
from .program import program_files
from .site import Site, lower_keys, with_include, without_include
from .state import FoundController, WantedController, record_path, slurm_user


@dataclass
class ControllerPlan:
    wanted: WantedController
    found: FoundController
    config: Config
    records: Mapping[str, Partition]  # all of them afterwards, also those that this run does not name
    rendered: Rendered
    program_changes: list[FileChange] = field(default_factory=list)
    record_changes: list[FileChange] = field(default_factory=list)
    slurm_changes: list[FileChange] = field(default_factory=list)
    release: list[str] = field(default_factory=list)  # partitions
    cancel: list[str] = field(default_factory=list)  # jobs
    may_cancel: bool = False
    reload: str | None = None  # "restart" or "reconfigure"
    # By file, what the site has yet to add under manage_include: false.
    required_lines: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @property
    def is_included(self) -> bool:
        return f"Include {SLURM_INCLUDE}" not in self.required_lines.values()


def plan_controller(wanted: WantedController, found: FoundController) -> ControllerPlan:
    site = found.site()
    placement = wanted.placement or installed_placement(found)
    config = Config(
        project=placement["project"] or "",
        cluster_id=_cluster_id(wanted, found, site),
        compute_api=wanted.compute_api,
        api_endpoints=dict(placement["api_endpoints"]),
        credentials_file=wanted.credentials_file,
        slurm_conf=wanted.conf,
        slurm_bin_dir=found.daemon.bin_dir,
        slurm_user=slurm_user(site),
        site_programs=conf.site_programs(site),
    )
    records = {name: record for name, record in found.records.items() if name not in wanted.absent}
    records.update((record.name, _placed(record, config.cluster_id, placement)) for record in wanted.present)
    plan = ControllerPlan(wanted, found, config, records, conf.render(list(records.values()), site, found.version))
    if records:
        _check_controllers(site, found.hostname)
        plan.warnings += conf.check_fit(list(records.values()), site, found.gres(), plan.rendered)
    if records or found.records:
        files = program_files(wanted.archive, config.slurm_user, wanted.interval)
        plan.program_changes = plan_files({**files, DEFAULT_CONFIG: text_file(dumps(config))})
    texts = {record_path(record.name): text_file(dumps(records[record.name])) for record in wanted.present}
    plan.record_changes = plan_files({**texts, **{record_path(name): None for name in wanted.absent}})
    plan.release = [name for name in wanted.absent if name in found.records]
    _plan_cancellations(plan)
    _plan_slurm(plan, site)
    for record in wanted.present:
        state = found.partition_states.get(record.name, "up")
        if state != "up" and not plan.reload and lower_keys(record.settings["slurm_options"])["state"].upper() == "UP":
            plan.warnings.append(
                f"Partition {record.name} is {state}, by an administrator or after a removal that did not finish. "
                f"To open it: scontrol update PartitionName={record.name} State=UP"
            )
    return plan


def installed_placement(found: FoundController) -> dict[str, Any]:
    return {
        "project": found.config.project if found.config else None,
        "api_endpoints": found.config.api_endpoints if found.config else {},
        "zones": {name: [asdict(zone) for zone in record.zones] for name, record in found.records.items()},
    }


def describe_access(found: FoundController) -> dict[str, Any]:
    """The fields of a `SlurmAccess`: where a new node fetches its configuration, and how it proves who it is."""
    site = found.site()
    access: dict[str, Any] = {"conf_server": conf_server(site)}
    if site.settings.get("authtype", "").lower().endswith("slurm"):
        key_set = found.beside("slurm.jwks")
        access["key_path"] = key_set if os.path.exists(key_set) else found.beside("slurm.key")
        access["uses_munge"] = not site.settings.get("credtype", "").lower().endswith("slurm")
    return access


def conf_server(site: Site) -> str:
    port = site.settings.get("slurmctldport", "6817").partition("-")[0]
    for controller in site.controllers:
        if controller.address == "localhost" or controller.address.startswith("127."):
            raise InputError(
                f"slurm.conf gives the controller's address as {controller.address}, which a VM cannot reach. "
                "Set SlurmctldHost=NAME(ADDRESS) to its address in the VPC."
            )
    return ",".join(f"{controller.address}:{port}" for controller in site.controllers)


def _check_controllers(site: Site, hostname: str) -> None:
    """Exactly one host may reconcile, and with several it knows itself by its name."""
    if "," in site.controllers[0].name:
        raise InputError(
            f"SlurmctldHost={site.controllers[0].name} leaves failover to another program, and flexstart could not "
            "tell which host is in control. Give each controller a SlurmctldHost line of its own."
        )
    names = [controller.short_name for controller in site.controllers]
    if len(names) > 1 and hostname not in names:
        raise InputError(
            f"This host's name, {hostname}, is not among the controllers in slurm.conf ({', '.join(names)}), so it "
            "would never release a VM. Correct the host name or SlurmctldHost."
        )


def _cluster_id(wanted: WantedController, found: FoundController, site: Site) -> str:
    if not site.controllers:
        raise InputError(f"{wanted.conf} has no SlurmctldHost. Is slurm_flex_conf the file that slurmctld reads?")
    identity = [site.settings.get("clustername", "").lower(), site.controllers[0].name]
    cluster_id = wanted.cluster_id or content_hash(identity, 12)
    if found.config and found.records and found.config.cluster_id != cluster_id:
        raise InputError(
            f"The cluster id would change from {found.config.cluster_id} to {cluster_id}, and nothing would release "
            f"the VMs made under the old one. Set slurm_flex_cluster_id: '{found.config.cluster_id}'. If this host "
            f"is a copy of another cluster's controller, delete {os.path.dirname(DEFAULT_CONFIG)} on it instead."
        )
    return cluster_id


def _placed(record: Partition, cluster_id: str, placement: Mapping[str, Any]) -> Partition:
    # A VM takes its node's name, and two clusters in one project may well have partitions of one name.
    prefix = record.settings["node_prefix"] or f"{record.name}-{content_hash(cluster_id, 4)}"
    count = record.settings["max_nodes"]
    zones = tuple(Zone(**zone) for zone in placement["zones"].get(record.name, ()))
    return replace(record, nodes=f"{prefix}-[0-{count - 1}]" if count > 1 else f"{prefix}-0", zones=zones)


def find_interrupted_jobs(plan: ControllerPlan, jobs: Sequence[Job]) -> dict[str, str]:
    """Why each would end: its partition goes, or one of its nodes goes or gets other hardware."""
    wanted, found, site = plan.wanted, plan.found, plan.found.site()
    old = (found.loaded or conf.render(list(found.records.values()), site, found.version)).each_node()
    new = plan.rendered.each_node()
    lost = {name for name in old if name not in new or conf.hardware(old[name]) != conf.hardware(new[name])}
    removed = set(wanted.absent) - {entry["partitionname"] for entry in site.described("partitionname")}
    causes: dict[str, str] = {}
    for job in jobs:
        if names := removed.intersection(job.partitions):
            causes[job.id] = f"partition {min(names)} would be removed"
        elif names := lost.intersection(job.nodes):
            node = min(names)
            change = (
                f"go from {conf.hardware(old[node])} to {conf.hardware(new[node])}" if node in new else "be removed"
            )
            causes[job.id] = f"nodes of partition {job.partitions[0]} would {change}"
    return causes


def _plan_cancellations(plan: ControllerPlan) -> None:
    causes = find_interrupted_jobs(plan, plan.found.jobs)
    permit = ask_permit(plan.wanted.disrupt, lambda: first_few(causes, 10), harmless_if_idle=True)
    if not permit.granted:
        raise DisruptionRefused(
            f"Nothing was changed: {'; '.join(dict.fromkeys(causes.values()))}, which would end these jobs: "
            f"{permit.use}. slurm_flex_disrupt is {plan.wanted.disrupt}. Wait, or set it to always to cancel them.",
            jobs=list(causes),
        )
    plan.cancel, plan.may_cancel = list(causes), permit.may_end_work


def _plan_slurm(plan: ControllerPlan, site: Site) -> None:
    wanted, found = plan.wanted, plan.found
    rendered = plan.rendered
    overridden = sorted(key for key in rendered.settings if key.lower() in site.set_after_ours)
    slurm_text, gres_text = found.slurm_text, found.gres_text or ""
    if wanted.manage_include:
        slurm_text = _edited(slurm_text, SLURM_INCLUDE, bool(rendered.nodes), site.includes_ours and not overridden)
        gres_text = _edited(gres_text, GRES_INCLUDE, bool(rendered.gres), found.gres().includes_ours)
    elif overridden:
        raise InputError(
            f"{wanted.conf} sets {', '.join(overridden)} after the line 'Include {SLURM_INCLUDE}', which undoes what "
            "flex-start partitions need. Move that line to the end of the file."
        )
    keeps_slurm = _keeps_include(plan, wanted.conf, SLURM_INCLUDE, found.site(slurm_text), rendered.nodes)
    keeps_gres = _keeps_include(plan, found.beside("gres.conf"), GRES_INCLUDE, found.gres(gres_text), rendered.gres)
    files: dict[str, File | None] = {
        found.beside(SLURM_INCLUDE): text_file(rendered.slurm_text()) if keeps_slurm else None,
        found.beside(GRES_INCLUDE): text_file(rendered.gres_text()) if keeps_gres else None,
    }
    files[wanted.conf] = text_file(slurm_text, None)
    if gres_text != (found.gres_text or ""):
        files[found.beside("gres.conf")] = text_file(gres_text, None) if gres_text else None
    # No Include line ever names a missing file: new files come first, and removals last.
    plan.slurm_changes = sorted(plan_files(files), key=lambda change: change.after is None)
    # After an interrupted removal, slurmctld still has nodes that no file names.
    has_old_nodes = not plan.records and found.loaded and found.loaded.each_node().keys() & set(found.nodes)
    if site.includes_ours or has_old_nodes or (rendered.nodes and plan.is_included):
        plan.reload = _reload(found, site, plan)
    if plan.reload:
        _check_other_hosts(wanted, site, plan)
    if plan.reload == "restart" and not wanted.allow_restart:
        raise DisruptionRefused(
            "Nothing was changed: Slurm {}.{:02} needs a restart of slurmctld for this change, ".format(*found.version)
            + "and slurm_flex_allow_restart is false. Set it to true for one run. Running jobs survive a restart."
        )


def _keeps_include(plan: ControllerPlan, main: str, include: str, site: Site, content: Sized) -> bool:
    """A file that is still included stays, though empty: Slurm does not start without it."""
    if content and not site.includes_ours:
        plan.required_lines[main] = f"Include {include}"
        plan.warnings.append(
            f"The flex-start partitions do not work yet, as slurm_flex_manage_include is false. Make the last line "
            f"of {main} 'Include {include}', give {include} to every host that has a copy of that file, and run "
            "the role again or restart slurmctld."
        )
    elif site.includes_ours and not content:
        plan.warnings.append(f"{include} is now empty. Remove its Include line from {main}, and run the role again.")
    return bool(content) or site.includes_ours


def _edited(text: str, include: str, is_needed: bool, is_in_place: bool) -> str:
    if not is_needed:
        return without_include(text, include)
    return text if is_in_place else with_include(text, include)


def _reload(found: FoundController, site: Site, plan: ControllerPlan) -> str | None:
    loaded = found.loaded or Rendered()
    # A backup controller cannot be asked: the primary answers.
    has_lost_nodes = found.is_primary and not loaded.each_node().keys() <= set(found.nodes)
    if loaded == plan.rendered and not plan.slurm_changes and not has_lost_nodes:
        return None
    moves_nodes = any(change.path == found.daemon.conf for change in plan.slurm_changes)
    was_edited = any(
        change.path == found.beside(SLURM_INCLUDE) and change.before != text_file(loaded.slurm_text())
        for change in plan.slurm_changes
    )
    if has_lost_nodes or moves_nodes or was_edited or not found.is_primary or not site.includes_ours:
        return "restart"
    return "restart" if conf.needs_restart(loaded, plan.rendered, found.version) else "reconfigure"


def _check_other_hosts(wanted: WantedController, site: Site, plan: ControllerPlan) -> None:
    if wanted.conf_distributed or not plan.records:
        return
    way_out = (
        f"If they share this folder, or you copy slurm.conf, gres.conf, {SLURM_INCLUDE} and {GRES_INCLUDE} to them "
        "yourself, set slurm_flex_conf_distributed: true."
    )
    controllers: list[str] = [controller.name for controller in site.controllers]
    if len(controllers) > wanted.hosts_in_play:
        raise InputError(
            f"Nothing was changed: slurm.conf names the controllers {', '.join(controllers)}, and this play does not "
            f"run on all of them, so some would not get the new configuration. Run it on all together. {way_out}"
        )
    if site.has("SlurmctldParameters", "enable_configless"):
        return
    if others := conf.site_nodes(site) - {*controllers, "localhost"}:
        raise InputError(
            f"Nothing was changed: {compress(others)} would not get the new configuration, because the cluster is not "
            f"configless (SlurmctldParameters=enable_configless, and slurmd --conf-server on each host). {way_out}"
        )
    plan.warnings.append(f"The cluster was not configless, so any login host keeps its old configuration. {way_out}")
