# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The Slurm configuration that a set of partition records stands for. Pure."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..._core.errors import InputError
from ..hostlist import compress, expand
from ..records import Partition
from .program import HOOKS, hook_path
from .site import Site, lower_keys

SLURM_INCLUDE = "flexstart.conf"
GRES_INCLUDE = "flexstart-gres.conf"

Version = tuple[int, int]
OLDEST: Version = (22, 5)
_LONGEST_WAIT = 65535

_HEADER = "# Written by the flexstart.gcp.slurm_flex role, which overwrites any edit.\n"
_MERGE_NOTE = "# Lists repeat the site's own items. After changing those in slurm.conf, run the role again.\n"


@dataclass(frozen=True)
class Rendered:
    settings: dict[str, str] = field(default_factory=dict)
    nodes: dict[str, str] = field(default_factory=dict)  # a host list, and the rest of its line
    partitions: list[str] = field(default_factory=list)
    gres: list[str] = field(default_factory=list)

    def slurm_text(self) -> str:
        settings = [f"{key}={value}" for key, value in sorted(self.settings.items())]
        nodes = [f"NodeName={names} {options}" for names, options in sorted(self.nodes.items())]
        return _HEADER + _MERGE_NOTE + "".join(f"{line}\n" for line in (*settings, *nodes, *self.partitions))

    def gres_text(self) -> str:
        return _HEADER + "".join(f"{line}\n" for line in self.gres)

    def each_node(self) -> dict[str, str]:
        return {name: options for names, options in self.nodes.items() for name in expand(names)}


def render(partitions: Sequence[Partition], site: Site, version: Version) -> Rendered:
    if not partitions:
        return Rendered()
    inherits_gres = any(node["nodename"].upper() == "DEFAULT" and "gres" in node for node in site.described("nodename"))
    nodes, lines, gres = {}, [], []
    for partition in sorted(partitions, key=lambda partition: partition.name):
        figures = partition.settings["node_options"]
        no_gres = {"Gres": ""} if inherits_gres and "gres" not in lower_keys(figures) else {}
        nodes[partition.nodes] = _pairs({**figures, **no_gres, "State": "CLOUD"})
        one_job_a_boot = {"PowerDownOnIdle": "YES"} if version >= (23, 2) else {}
        options = _pairs({**partition.settings["slurm_options"], **one_job_a_boot})
        lines.append(f"PartitionName={partition.name} Nodes={partition.nodes} {options}")
        gres += _gres_lines(partition.nodes, lower_keys(figures).get("gres", ""))
    return Rendered(_settings(site, version, has_gpus=bool(gres)), nodes, lines, gres)


def _pairs(options: Mapping[str, str]) -> str:
    return " ".join(
        f"{key}={value}" if value and " " not in value else f'{key}="{value}"' for key, value in sorted(options.items())
    )


def _gres_lines(nodes: str, gres: str) -> list[str]:
    lines, first = [], 0
    for match in filter(None, (re.fullmatch(r"gpu(?::(.+?))??(?::([0-9]+))?", item) for item in gres.split(","))):
        if count := int(match[2] or 1):
            devices = first if count == 1 else f"[{first}-{first + count - 1}]"
            kind = f" Type={match[1]}" if match[1] else ""
            lines.append(f"NodeName={nodes} AutoDetect=off Name=gpu{kind} File=/dev/nvidia{devices}")
            first += count
    return lines


def _settings(site: Site, version: Version, has_gpus: bool) -> dict[str, str]:
    # Before 23.02 there is no PowerDownOnIdle, and the epilog does its work.
    settings = {key: hook_path(hook) for hook, key in HOOKS.items() if hook != "epilog" or version < (23, 2)}
    if "resume" not in site_programs(site):  # else the rates protect the site's own nodes
        settings.update(ResumeRate="0", SuspendRate="0")
    if version < (23, 2) and "suspend" not in site_programs(site):
        # srun and salloc give up on their nodes after five times this. Our partitions have a value of their own.
        settings["SuspendTimeout"] = str(_LONGEST_WAIT // 5)
    lists = {
        "SlurmctldParameters": ["enable_configless", "idle_on_node_suspend"],
        "SchedulerParameters": ["salloc_wait_nodes", "sbatch_wait_nodes"],
        "PrivateData": ["cloud"] if version < (23, 2) else [],  # despite its name, this shows powered-down nodes
        "GresTypes": ["gpu"] if has_gpus else [],
    }
    if version < (23, 11) and not site.has("SlurmctldParameters", "cloud_dns"):
        lists["SlurmctldParameters"].append("cloud_reg_addrs")
        settings["TreeWidth"] = "65533"  # only the controller knows the addresses, so nodes cannot forward messages
    for key, items in lists.items():
        if missing := [item for item in items if not site.has(key, item)]:
            settings[key] = ",".join(site.items(key) + missing)
    return {key: value for key, value in settings.items() if site.settings.get(key.lower()) != value}


def site_programs(site: Site) -> dict[str, str]:
    """The site's own power programs, to which ours hand the site's nodes."""
    programs = {hook: site.settings.get(key.lower(), "") for hook, key in HOOKS.items()}
    return {hook: path for hook, path in programs.items() if path and path != hook_path(hook)}


def hardware(node_options: str) -> str:
    """The part of a node's line that a running VM is checked against."""
    keys = "cpus|boards|sockets|socketsperboard|corespersocket|threadspercore|realmemory|tmpdisk|gres|port"
    return " ".join(re.findall(f'(?:^| )((?:{keys})=[^ "]+)', node_options, re.IGNORECASE))


def needs_restart(old: Rendered, new: Rendered, version: Version) -> bool:
    """Otherwise `scontrol reconfigure` is enough. On 22.05 that kills slurmctld if the nodes have changed."""
    if old.settings != new.settings:
        return True
    if version >= (24, 11):
        return not old.each_node().items() <= new.each_node().items()
    return (old.nodes, old.gres) != (new.nodes, new.gres)


def site_nodes(site: Site) -> set[str]:
    lists = [node["nodename"] for node in site.described("nodename") if node["nodename"].upper() != "DEFAULT"]
    return {name for names in lists for name in expand(names)}


def check_fit(partitions: Sequence[Partition], site: Site, gres: Site, rendered: Rendered) -> list[str]:
    """Refuses a site that our partitions would harm or not work in. Returns warnings."""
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
    if re.search("tree|block", site.settings.get("topologyplugin", "")):
        return [
            "slurm.conf sets TopologyPlugin, so jobs of several nodes start only if topology.conf lists the "
            f"flex-start nodes: {','.join(partition.nodes for partition in partitions)}."
        ]
    return []
