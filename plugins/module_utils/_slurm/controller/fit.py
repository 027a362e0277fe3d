# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Whether our partitions fit a site: what would harm it, what would keep them from working, and what to know."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from ..._core.errors import InputError, merge_errors
from ..._core.words import first_few
from ..hostlist import compress, expand, is_valid
from ..records import START_AND_EXIT, Partition
from . import conf
from .conf import Rendered, site_nodes, site_programs
from .defaults import shield_nodes
from .program import HOOKS
from .site import Site, lower_keys
from .topology import Topology

_MOST_NODES = 65536
_USUAL_MAX_TASKS = 512
_KNOWN_TOPOLOGIES = ("", "none", "default", "flat", "tree", "block", "3d_torus")


@dataclass(frozen=True)
class Fit:
    partitions: Sequence[Partition]
    site: Site
    gres: Site
    topology: Topology
    rendered: Rendered
    other_nodes: Collection[str]  # Those that slurmctld has beside ours, which includes dynamic ones.


def check_fit(fit: Fit, is_installed: bool) -> list[str]:
    """Returns warnings. An obstacle refuses only a first installation: a site that has our partitions is warned."""
    obstacles = list(_find_cluster_toolkit(fit.site))
    if is_installed or not obstacles:  # Otherwise, nothing else is worth mending.
        _refuse_harm(fit.partitions, fit.site, fit.gres, fit.rendered)
        obstacles += find_what_stops_slurmctld(fit)
        for find in (_find_power_actions, _find_defaults, _find_limits, _find_takers, _find_unlisted, _find_devices):
            obstacles += find(fit)
    if obstacles and not is_installed:
        raise InputError(merge_errors([InputError(obstacle) for obstacle in obstacles]))
    return [*obstacles, *_advise(fit)]


def _refuse_harm(partitions: Sequence[Partition], site: Site, gres: Site, rendered: Rendered) -> None:
    owners = dict.fromkeys(site_nodes(site), "slurm.conf")
    theirs = {entry["partitionname"]: entry for entry in site.described("partitionname")}
    for partition in partitions:
        if partition.name in theirs:
            raise InputError(f"slurm.conf already has a partition {partition.name}. Give ours another name.")
        names = expand(partition.nodes)
        if taken := [name for name in names if name in owners]:
            raise InputError(
                f"Partition {partition.name}: {owners[taken[0]]} already has the nodes {compress(taken)}. "
                "Set another node_prefix."
            )
        owners.update(dict.fromkeys(names, f"partition {partition.name}"))
    for entry in (*theirs.values(), *site.described("nodeset")):
        if entry.get("nodes", "").upper() == "ALL":
            raise InputError(
                f"In slurm.conf, {next(iter(entry.values()))} has Nodes=ALL. It would take in the flex-start nodes, "
                "and its jobs would land on VMs that were not requested for them. List its nodes by name."
            )
    idle_times = [entry.get("suspendtime", "") for entry in (site.settings, *theirs.values())]
    if any(time.isdecimal() for time in idle_times) and "suspend" not in site_programs(site):
        raise InputError(
            "slurm.conf sets SuspendTime but no SuspendProgram. Once power saving is on, Slurm would take the site's "
            "idle nodes for powered down. Remove SuspendTime from slurm.conf."
        )
    if site.settings.get("nodefeaturesplugins") and "resume" not in site_programs(site):
        raise InputError(
            "slurm.conf sets NodeFeaturesPlugins but no ResumeProgram. Once power saving is on, Slurm reboots a node "
            "for its features through ResumeProgram. Set one that reboots your nodes; it still gets them."
        )
    if rendered.gres and any(entry["name"] == "gpu" and "nodename" not in entry for entry in gres.described("name")):
        raise InputError(
            "gres.conf has a Name=gpu line for all nodes, which would apply to the flex-start nodes too. "
            "Start that line with NodeName= and the site's own nodes."
        )


def find_what_stops_slurmctld(fit: Fit) -> Iterator[str]:
    """These refuse any run that would have slurmctld read its files."""
    count = len({*site_nodes(fit.site), *fit.other_nodes, *fit.rendered.each_node()})
    if count > _MOST_NODES:
        yield f"The cluster would have {count} nodes, and Slurm holds {_MOST_NODES}. Lower max_nodes."
    elif (limit := fit.site.number("MaxNodeCount")) and count > limit:
        yield (
            f"slurm.conf sets MaxNodeCount={limit}, and slurmctld would not start with {count} nodes. "
            f"Raise it to at least {count}, or lower max_nodes."
        )
    if fit.site.plugin("TopologyPlugin") == "3d_torus":
        yield (
            "slurm.conf sets TopologyPlugin=topology/3d_torus, which reads coordinates from each node's name. "
            "Flex-start nodes have none: use topology/tree, or no plugin."
        )


def _find_cluster_toolkit(site: Site) -> Iterator[str]:
    programs = site_programs(site)
    folder, name = os.path.split(programs.get("resume", ""))
    # Other clouds' power programs are called resume.py too.
    has_its_marks = (
        folder == "/slurm/scripts"
        or programs.get("suspend", "").endswith("/suspend_wrapper.sh")
        or os.path.exists(os.path.join(folder, "slurmsync.py"))
    )
    if name in ("resume_wrapper.sh", "resume.py") and has_its_marks:
        yield (
            f"This is a Cluster Toolkit controller (ResumeProgram={programs['resume']}). Its node sync fails on nodes "
            "that it does not own, and its next deploy drops our Include line, which ends the jobs on ours. Use the "
            "Toolkit's own dws_flex node sets here, or run this role on a controller that the Toolkit does not manage "
            "(docs/migration.md). state: absent removes partitions that are already here."
        )


def _find_power_actions(fit: Fit) -> Iterator[str]:
    actions = {entry["poweraction"].lower() for entry in fit.site.described("poweraction")}
    for hook, program in site_programs(fit.site).items():
        if program.lower() in actions:
            yield (
                f"slurm.conf sets {HOOKS[hook]} to the PowerAction {program}. Our hook takes its place, and can hand "
                "the site's nodes only to a program. Give that program's absolute path instead."
            )


def _find_defaults(fit: Fit) -> Iterator[str]:
    for partition in fit.partitions:
        for line, option, shield in (
            ("NodeName", "node_options", shield_nodes(partition.settings["node_options"], fit.site)),
            ("PartitionName", "slurm_options", conf.shield(partition, fit.site, fit.topology)),
        ):
            if shield.gaps:
                yield (
                    f"Partition {partition.name} inherits {' '.join(shield.gaps)} from {line}=DEFAULT in slurm.conf, "
                    f"and no option cancels that. Move it to the site's own lines, or set it in {option}."
                )


def _find_limits(fit: Fit) -> Iterator[str]:
    site = fit.site
    max_tasks = site.number("MaxTasksPerNode") or _USUAL_MAX_TASKS
    room = _count_room_to_power_up(site)
    for partition in fit.partitions:
        cpus = lower_keys(partition.settings["node_options"]).get("cpus", "")
        if cpus.isdecimal() and max_tasks < int(cpus):
            yield (
                f"MaxTasksPerNode is {max_tasks}, so no job could run a task on each of the {cpus} CPUs of partition "
                f"{partition.name}. Raise it in slurm.conf."
            )
        size = int(partition.settings["slurm_options"]["MaxNodes"])
        if room is not None and room < size:
            yield (
                f"max_powered_nodes in SlurmctldParameters leaves room for only {room} nodes, so a job of {size} in "
                f"partition {partition.name} would never start. Raise it, or lower max_nodes_per_job."
            )
    if site.has("CommunicationParameters", "DisableIPv4") and not site.has("SlurmctldParameters", "cloud_dns"):
        yield "CommunicationParameters has DisableIPv4, but flex-start nodes join over IPv4. Remove it from slurm.conf."
    if site.described("frontendname"):
        yield "slurm.conf has a FrontendName line, but each flex-start node runs its own slurmd. Use another cluster."
    if site.plugin("TopologyPlugin") not in _KNOWN_TOPOLOGIES:
        plugin = site.settings["topologyplugin"]
        yield f"TopologyPlugin={plugin} cannot place flex-start nodes. Use topology/tree, topology/block or no plugin."


def _count_room_to_power_up(site: Site) -> int | None:
    """max_powered_nodes also counts the nodes that are always on."""
    parameters = dict(item.lower().partition("=")[::2] for item in site.items("SlurmctldParameters"))
    if not (limit := parameters.get("max_powered_nodes", "")).isdecimal():
        return None
    state, always_on = "", 0
    for entry in site.described("nodename"):
        if entry["nodename"].upper() == "DEFAULT":
            state = entry.get("state", state)
        elif entry.get("state", state).upper() not in ("CLOUD", "FUTURE"):
            always_on += len(expand(entry["nodename"]))
    return max(0, int(limit) - always_on)


def _find_takers(fit: Fit) -> Iterator[str]:
    """The site's partitions and node sets that name our nodes, or pick them by a feature."""
    for partition in fit.partitions:
        figures = lower_keys(conf.describe_nodes(partition, fit.site))
        features = (figures.get("features") or figures.get("feature", "")).split(",")
        names = set(expand(partition.nodes))
        for entry in (*fit.site.described("partitionname"), *fit.site.described("nodeset")):
            hosts = entry.get("nodes", "")
            has_feature = entry.get("feature") and entry["feature"] in features
            if has_feature or (is_valid(hosts) and names.intersection(expand(hosts))):
                yield (
                    f"In slurm.conf, {fit.site.spell(entry)[0]} takes in nodes of partition {partition.name}, whose "
                    "VMs are requested only for that partition's jobs. Leave those nodes and their features out of it."
                )


def _find_unlisted(fit: Fit) -> Iterator[str]:
    topology = fit.topology
    unlisted = [partition for partition in fit.partitions if topology.leaves_out(partition)]
    if unlisted and not topology.flat_name:
        yield (
            f"{topology.path} (topology/{topology.kind}) lacks the nodes of "
            f"{first_few(partition.name for partition in unlisted)}, so Slurm would reject every job for them. "
            f"{topology.tell_what_to_add(unlisted)}"
        )


def _find_devices(fit: Fit) -> Iterator[str]:
    for entry in fit.gres.described("name"):
        if "nodename" not in entry and (devices := entry.get("file") or entry.get("multiplefiles")):
            yield (
                f"gres.conf has a Name={entry['name']} line for all nodes, and slurmd does not start on one that lacks "
                f"{devices}. Start that line with NodeName= and the site's own nodes."
            )


def _advise(fit: Fit) -> Iterator[str]:
    site = fit.site
    for partition in fit.partitions:
        if rules := conf.shield(partition, site, fit.topology).lifted_rules:
            yield (
                f"Partition {partition.name} does not inherit {' '.join(rules)} from PartitionName=DEFAULT in "
                "slurm.conf, so it may be open to more users. Say in its slurm_options what should apply."
            )
    for controller in site.controllers:
        if not {".", ":"} & set(controller.address):
            yield (
                f"slurm.conf gives the controller as {controller.address}. Under zonal DNS, a VM in another zone "
                f"cannot resolve that short name, and never joins. Write SlurmctldHost={controller.name}(IP)."
            )
    room = _count_room_to_power_up(site)
    if room is not None and room < len(fit.rendered.each_node()):
        yield f"max_powered_nodes in SlurmctldParameters lets only {room} flex-start nodes run or wait for VMs at once."
    if site.number("JobRequeue") == 0:
        yield "With JobRequeue=0, a stock-out or a failed boot ends a batch job. Submit flex-start jobs with --requeue."
    if site.has("SchedulerParameters", "nohold_on_prolog_fail"):
        yield (
            "With nohold_on_prolog_fail in SchedulerParameters, a Prolog that fails on a new VM does not hold the job, "
            "which can then get new VMs again and again. Make sure that it works in the image."
        )
    if (site.number("KillWait") or 0) > START_AND_EXIT:
        yield (
            f"KillWait is {site.number('KillWait')} s, but VMs are requested for only {START_AND_EXIT} s more than a "
            "job's limit and boot_margin. Leave the difference spare in boot_margin."
        )
