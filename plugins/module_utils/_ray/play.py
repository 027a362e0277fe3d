# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The whole-slice check of a play, which may show only part of a slice: under --limit, serial or AWX job slicing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .._core.errors import InputError
from .._tpu.host_facts import SLICE_NAME, WORKER_ID
from .node import HOW_TO_GET_A_TOKEN
from .settings import parse_labels
from .slices import Member, Slice, name_some, nameless_faults, slices_of

Json = Mapping[str, Any]


@dataclass(frozen=True)
class Play:
    hostvars: Mapping[str, Json]  # Of the whole inventory.
    batch: Sequence[str]  # The hosts that the role is running on.
    lost: Sequence[str]  # Hosts of the play that have failed or are unreachable.
    peers: Sequence[str]  # All hosts that are meant to run Ray.
    group: str
    play_labels: object = None  # ray_tpu_labels, where the play and not the inventory sets it.


@dataclass
class Verdict:
    ask: list[str] = field(default_factory=list)  # Hosts whose facts are needed for a verdict.
    warnings: list[str] = field(default_factory=list)


def _find_heads(play: Play) -> dict[str, Json]:
    nodes = {host: play.hostvars[host]["_ray_tpu_found"]["node"] for host in play.batch}
    return {host: node for host, node in nodes.items() if node["is_head"]}


def head_changes(play: Play) -> bool:
    return any(node["changed"] for node in _find_heads(play).values())


def token_sources(play: Play) -> dict[str, str]:
    """For each worker that may be about to start, the inventory's name of the head whose auth token it needs."""
    heads = {node["head_address"]: host for host, node in _find_heads(play).items()}
    second_look = head_changes(play)
    sources, stranded = {}, []
    for host in play.batch:
        found = play.hostvars[host]["_ray_tpu_found"]
        if not found["follows_head_token"] or not (found["pending"] or second_look):
            continue
        address = found["node"]["head_address"]
        if address not in heads:
            heads[address] = _find_host_at(play, address.rpartition(":")[0].strip("[]"))
        if heads[address]:
            sources[host] = heads[address]
        elif found["lacks_token"]:
            stranded.append(host)
    if stranded:
        raise InputError(f"Ray on {name_some(stranded)} needs its head's auth token. {HOW_TO_GET_A_TOKEN}")
    return sources


def _find_host_at(play: Play, address: str) -> str:
    for host in play.hostvars:
        variables = play.hostvars[host]
        if address in (host, variables.get("ansible_host"), variables.get("tpu_internal_ip")):
            return host
    return ""


def check_heads(play: Play) -> None:
    heads = {host: node["head_address"] for host, node in _find_heads(play).items()}
    for address, count in Counter(heads.values()).items():
        if count > 1:
            hosts = name_some(host for host in heads if heads[host] == address)
            raise InputError(
                f"ray_tpu_head_address: {hosts} each take {address} for their own, and would start separate clusters. "
                "Give an address that only the head has."
            )


def check_slices(play: Play, answers: Mapping[str, Json | None] | None) -> Verdict:
    """`answers` are the facts of the hosts that an earlier verdict asked for; None for one that gave none."""
    in_play = [_describe_member(play, host) for host in play.batch]
    if faults := nameless_faults(in_play):
        raise InputError("\n".join(faults))
    if not any(found.faults() for found in slices_of(in_play)):
        return Verdict()

    seen = {*play.batch, *play.lost}
    outside = {
        host: _describe_outsider(play, host, answers or {}) for host in dict.fromkeys(play.peers) if host not in seen
    }
    unknown = [host for host, member in outside.items() if member is None]
    verdict = Verdict()
    for found in slices_of(in_play, filter(None, outside.values())):
        elsewhere = _list_ids_in_other_jobs(play, found)
        if reasons := found.faults(elsewhere):
            if unknown and answers is None and found.missing:
                return Verdict(ask=unknown)
            faults.append(f"Slice {found.name} is not whole: {'; '.join(reasons)}.")
        elif elsewhere:
            verdict.warnings.append(
                f"This run sees only part of slice {found.name}, as under AWX job slicing. The tpu_vms inventory "
                f"listed all of it, so the worker ids {name_some(elsewhere)} are left to other jobs."
            )
    if faults:
        if silent := [*play.lost, *unknown]:
            faults.append(f"These hosts failed or could not be reached: {name_some(silent)}.")
        faults.append(
            f"Ray was not touched. Every worker must be reachable, and in the play or the group {play.group}. "
            "To go on with part of a slice, set ray_tpu_check_slices to false."
        )
        raise InputError("\n".join(faults))
    return verdict


def _describe_member(play: Play, host: str) -> Member:
    node = play.hostvars[host]["_ray_tpu_found"]["node"]
    return Member(host, node["labels"], node["slice_hosts"])


def _describe_outsider(play: Play, host: str, answers: Mapping[str, Json | None]) -> Member | None:
    """Never from `ansible_facts`: a fact cache may remember a VM that has since been replaced."""
    variables = play.hostvars[host]
    if "node" in variables.get("_ray_tpu_found", {}):
        return _describe_member(play, host)
    if facts := answers.get(host):
        labels = facts["ray_labels"]
    elif "tpu_slice_name" in variables and "tpu_worker_id" in variables:
        labels = {SLICE_NAME: variables["tpu_slice_name"], WORKER_ID: variables["tpu_worker_id"]}
    else:
        return None
    own = parse_labels(f"ray_tpu_labels of {host}", variables.get("ray_tpu_labels", play.play_labels))
    return Member(host, parse_labels(f"The TPU of {host}", {**labels, **own}), facts["hosts"] if facts else None)


def _list_ids_in_other_jobs(play: Play, found: Slice) -> list[int]:
    """Missing ids that tpu_vms listed and the inventory now lacks. AWX gives each job a part of the inventory."""
    member = play.hostvars[found.members[0].host]
    if not found.missing or member.get("tpu_listed_workers") != found.hosts:
        return []

    def slice_of(variables: Json) -> list[object]:
        return [variables.get(name) for name in ("tpu_project", "tpu_zone", "tpu_slice_name")]

    everybody = (play.hostvars[host] for host in play.hostvars)
    present = {variables.get("tpu_worker_id") for variables in everybody if slice_of(variables) == slice_of(member)}
    return [number for number in found.missing if number not in present]
