# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Shields our node and partition lines from the site's DEFAULT lines and cluster-wide defaults. Pure.

An option is added only where the site has a default for it, so a plain site gets plain lines, and no release of Slurm
is given an option that it does not know.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from .site import Site, lower_keys

# For each option, the value that amounts to not setting it.
_NODE = {
    "CoreSpecCount": "0",
    "CpuBind": "none",
    "Features": "",
    "Gres": "",
    "MemSpecLimit": "0",
    "Reason": "",
    "RestrictedCoresPerGPU": "0",
    "TmpDisk": "0",
    "Weight": "1",
}
_PARTITION = {
    "Alternate": "",
    "CpuBind": "none",
    "Default": "NO",
    "DefCpuPerGPU": "0",
    "DefMemPerGPU": "0",
    "Exclusive": "NODE",
    "GraceTime": "0",
    "Hidden": "NO",
    "LLN": "NO",
    "MaxCPUsPerNode": "UNLIMITED",
    "MaxCPUsPerSocket": "UNLIMITED",
    "MinNodes": "0",
    "OverTimeLimit": "0",
    "PreemptMode": "OFF",
    "Priority": "1",
    "PriorityJobFactor": "1",
    "PriorityTier": "1",
}
# Who may submit, and what they are charged. The administrator is told when ours go without them.
_RULES = {
    "AllowAccounts": "ALL",
    "AllowGroups": "ALL",
    "AllowQos": "ALL",
    "DenyAccounts": "",
    "DenyQos": "",
    "ReqResv": "NO",
    "RootOnly": "NO",
    "TRESBillingWeights": "",
}
# Settings of the whole cluster that count as every partition's default.
_CLUSTER_WIDE = (
    *("defcpupergpu", "defmempercpu", "defmempergpu", "defmempernode", "maxmempercpu", "maxmempernode"),
    *("overtimelimit", "preemptmode"),
)
# Slurm takes these on a DEFAULT line but passes them to no other, or our own options overrule them.
_NOT_INHERITED = (
    *("disablerootjobs", "exclusivetopo", "exclusiveuser", "powerdownonidle", "selecttypeparameters"),
    *("nodes", "shared", "state", "tresweights"),
)
_OTHER_NAMES = {"feature": "features", "procs": "cpus"}
LAYOUT = ("cpus", "boards", "sockets", "socketsperboard", "corespersocket", "threadspercore")


@dataclass(frozen=True)
class Shield:
    options: dict[str, str]  # To add to our line.
    gaps: list[str]  # The site's defaults that no option cancels, as the site wrote them.
    lifted_rules: list[str]


def shield_nodes(options: Mapping[str, str], site: Site) -> Shield:
    ours = _by_usual_name(lower_keys(options))
    theirs = _by_usual_name(site.defaults("nodename"))
    inherited = {key: value for key, value in theirs.items() if key not in ours and key not in _NOT_INHERITED}
    added = _cancel(inherited, _NODE)
    if _take(inherited, *LAYOUT):
        added.update(_complete_layout(ours))
    # One port for all nodes is how the site's firewall is laid out. A list has one for each of the site's own nodes.
    if not inherited.pop("port", "0").isdecimal():
        added["Port"] = site.settings.get("slurmdport", "6818")
    return Shield(added, site.spell(inherited), [])


def shield_partition(options: Mapping[str, str], figures: Mapping[str, str], site: Site, keeps_rules: bool) -> Shield:
    """With `keeps_rules`, the site's rules and its DefaultTime go on applying."""
    ours = lower_keys(options)
    cluster_wide = {key: site.settings.get(key, "0") for key in _CLUSTER_WIDE}
    cluster_wide = {key: value for key, value in cluster_wide.items() if value.upper() not in ("0", "OFF")}
    theirs = {**cluster_wide, **site.defaults("partitionname")}
    inherited = {key: value for key, value in theirs.items() if key not in ours and key not in _NOT_INHERITED}
    rules = {key: inherited[key] for key in lower_keys(_RULES) if key in inherited}
    added = _cancel(inherited, _PARTITION)
    if "Priority" in added:  # It overrules the two options that have replaced it.
        added["Priority"] = ours.get("prioritytier") or ours.get("priorityjobfactor") or "1"
    lifting = _cancel(inherited, {**_RULES, "DefaultTime": ours["maxtime"]})
    for kind in ("DefMem", "MaxMem"):
        per_cpu, per_node = f"{kind.lower()}percpu", f"{kind.lower()}pernode"
        if per_cpu in ours and per_node in site.defaults("partitionname"):
            continue  # Slurm prefers the figure for a node, even an inherited one.
        if _take(inherited, per_cpu, per_node) and not {per_cpu, per_node} & ours.keys():
            added[f"{kind}PerNode"] = _usable_memory(figures)  # With 0, the cluster's figure would count.
    if keeps_rules:
        return Shield(added, site.spell(inherited), [])
    binding = {key: value for key, value in rules.items() if value.upper() != lower_keys(_RULES)[key]}
    return Shield({**added, **lifting}, site.spell(inherited), site.spell(binding))


def _by_usual_name(options: Mapping[str, str]) -> dict[str, str]:
    return {_OTHER_NAMES.get(key, key): value for key, value in options.items()}


def _take(inherited: dict[str, str], *keys: str) -> list[str]:
    """Removes those of the keys that are there, and returns them."""
    return [key for key in keys if inherited.pop(key, None) is not None]


def _cancel(inherited: dict[str, str], neutral: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in neutral.items() if _take(inherited, key.lower())}


def _complete_layout(ours: Mapping[str, str]) -> dict[str, str]:
    """The figures that our line leaves out, as Slurm works them out where it has no defaults."""
    given = {key: int(value) for key, value in ours.items() if key in LAYOUT and value.isdecimal() and int(value)}
    boards, cores, threads = (given.get(key, 1) for key in ("boards", "corespersocket", "threadspercore"))
    sockets = given.get("sockets") or given.get("cpus", 1) // (cores * threads)
    per_board = given.get("socketsperboard") or max(1, sockets // boards)
    layout = {
        "Boards": boards,
        "SocketsPerBoard": per_board,
        "CoresPerSocket": cores,
        "ThreadsPerCore": threads,
        "CPUs": boards * per_board * cores * threads,
    }
    return {key: str(value) for key, value in layout.items() if key.lower() not in ours}


def _usable_memory(figures: Mapping[str, str]) -> str:
    sizes = {key: int(value) for key, value in lower_keys(figures).items() if value.isdecimal()}
    return str(sizes.get("realmemory", 0) - sizes.get("memspeclimit", 0))
