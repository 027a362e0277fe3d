# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Firewall rules that let traffic in: as users write them, as Google stores them, and how two compare."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from ipaddress import IPv4Network

from ..._core import values
from ..._core.errors import InputError
from ..._core.names import parse_name, parse_names
from ..._core.ranges import parse_ranges
from ..._gcp.client import Json

_PROTOCOLS = ("tcp", "udp", "sctp", "icmp", "esp", "ah", "ipip", "all")
_WITH_PORTS = _PROTOCOLS[:3]
_BY_NUMBER = {"1": "icmp", "6": "tcp", "17": "udp", "132": "sctp"}
_FIRST_PORT, _LAST_PORT = 1, 65535
_KEYS = ("name", "sources", "allow", "target_tags", "state")
_LONGEST_NAME = 30
# These change whom a rule lets in, or to where. Ours have none.
_OTHER_SOURCES = ("sourceTags", "sourceServiceAccounts")
_OTHER_TARGETS = ("targetServiceAccounts", "destinationRanges")


@dataclass(frozen=True, order=True)
class Opening:
    protocol: str
    first_port: int = _FIRST_PORT
    last_port: int = _LAST_PORT

    @property
    def ports(self) -> str:
        if (self.first_port, self.last_port) == (_FIRST_PORT, _LAST_PORT):
            return ""
        return str(self.first_port) if self.first_port == self.last_port else f"{self.first_port}-{self.last_port}"

    def covers(self, other: Opening) -> bool:
        has_ports = self.first_port <= other.first_port and other.last_port <= self.last_port
        return self.protocol in ("all", other.protocol) and has_ports


@dataclass(frozen=True)
class Traffic:
    """What a rule lets in. These are sets, so that order and spelling make no difference."""

    sources: frozenset[IPv4Network]
    openings: frozenset[Opening]
    target_tags: frozenset[str] = frozenset()

    def covers(self, other: Traffic) -> bool:
        has_sources = all(any(source.subnet_of(ours) for ours in self.sources) for source in other.sources)
        has_openings = all(any(ours.covers(opening) for ours in self.openings) for opening in other.openings)
        return has_sources and has_openings and self.target_tags in (frozenset(), other.target_tags)

    def describe(self) -> Json:
        allow = [f"{each.protocol}:{each.ports}".rstrip(":") for each in sorted(self.openings)]
        tags = {"target_tags": sorted(self.target_tags)} if self.target_tags else {}
        return {"sources": [str(source) for source in sorted(self.sources)], "allow": allow, **tags}

    def format_body(self) -> Json:
        if not self.sources:
            raise InputError("a firewall rule without a source would be open to the internet.")
        allowed = [
            {"IPProtocol": each.protocol, **({"ports": [each.ports]} if each.ports else {})}
            for each in sorted(self.openings)
        ]
        return {"sourceRanges": self.describe()["sources"], "allowed": allowed, "targetTags": sorted(self.target_tags)}


IAP_TRAFFIC = Traffic(frozenset({IPv4Network("35.235.240.0/20")}), frozenset({Opening("tcp", 22, 22)}))


def make_internal_traffic(ranges: Iterable[IPv4Network]) -> Traffic:
    return Traffic(frozenset(ranges), frozenset(Opening(protocol) for protocol in ("tcp", "udp", "icmp")))


def parse_rule(item: object) -> tuple[str, Traffic | None]:
    """Its name, and what it lets in. None means that it must not exist."""
    keys = values.parse_keys("a firewall rule", item, _KEYS)
    values.refuse_missing(keys, ["name"])
    name = parse_name("name", keys["name"], _LONGEST_NAME)
    if values.parse_choice("state", keys.get("state", "present"), values.STATES) == "absent":
        return name, None
    sources = parse_ranges("sources", keys.get("sources"))
    if not sources:
        raise InputError("sources is empty, which Google would take for the whole internet. Name at least one range.")
    openings = frozenset(_parse_openings(keys.get("allow")))
    if not openings:
        raise InputError("allow must be set, such as to tcp:443.")
    if Opening("all") in openings:  # It says everything, so it stands alone.
        openings = frozenset({Opening("all")})
    return name, Traffic(frozenset(sources), openings, frozenset(parse_names("target_tags", keys.get("target_tags"))))


def _parse_openings(value: object) -> Iterator[Opening]:
    for item in values.as_list(value):
        if isinstance(item, Mapping):  # YAML reads `tcp: 22` so.
            for protocol, ports in item.items():
                yield from (_parse_opening(f"{protocol}:{port}") for port in values.split_list(ports) or [""])
        else:
            words = values.split_list(re.sub(r":\s+", ":", item) if isinstance(item, str) else item)
            yield from map(_parse_opening, words)


def _parse_opening(word: object) -> Opening:
    protocol, colon, ports = str(word).lower().partition(":")
    if protocol in _PROTOCOLS and not colon:
        return Opening(protocol)
    if protocol in _WITH_PORTS and re.fullmatch(r"[0-9]{1,5}(-[0-9]{1,5})?", ports):
        opening = _make_opening(protocol, ports)
        if opening.first_port <= opening.last_port <= _LAST_PORT:
            return opening
    raise values.bad_value("allow", word, "a protocol with its ports, such as tcp:443, udp:8000-8100 or icmp")


def _make_opening(protocol: str, ports: str) -> Opening:
    first, _dash, last = ports.partition("-")
    return Opening(protocol, max(int(first), _FIRST_PORT), int(last or first))


def read_traffic(rule: Json) -> Traffic:
    openings = set()
    for entry in rule.get("allowed", ()):
        protocol = _BY_NUMBER.get(entry["IPProtocol"], entry["IPProtocol"].lower())
        openings |= {_make_opening(protocol, ports) for ports in entry.get("ports", ())} or {Opening(protocol)}
    sources = {IPv4Network(source, strict=False) for source in rule.get("sourceRanges", ()) if ":" not in source}
    return Traffic(frozenset(sources), frozenset(openings), frozenset(rule.get("targetTags", ())))


def describe_rule(rule: Json) -> Json:
    """Its traffic, and whatever else it has that ours never do."""
    shown = read_traffic(rule).describe()
    shown["sources"] += [source for source in rule.get("sourceRanges", ()) if ":" in source]
    return shown | {key: rule[key] for key in ("disabled", *_OTHER_SOURCES, *_OTHER_TARGETS) if rule.get(key)}


def format_patch(rule: Json, traffic: Traffic) -> Json:
    """A patch keeps every field that it does not name."""
    cleared: Json = {key: [] for key in (*_OTHER_SOURCES, *_OTHER_TARGETS) if rule.get(key)}
    return {**traffic.format_body(), **cleared, "disabled": False}


def lets_in(rule: Json) -> bool:
    return rule.get("direction", "INGRESS") == "INGRESS" and "allowed" in rule


def already_allows(rule: Json, traffic: Traffic) -> bool:
    is_in_force = lets_in(rule) and not any(rule.get(key) for key in ("disabled", *_OTHER_TARGETS))
    return is_in_force and read_traffic(rule).covers(traffic)
