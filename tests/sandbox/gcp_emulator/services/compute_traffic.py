"""What lets traffic into and out of a network: firewall rules, and routers with their NAT."""

from __future__ import annotations

import re

from ..errors import Json, invalid_field
from ..messages import Request
from ..service import serves
from ..world import last_part
from .compute import LINK, ComputeService, path_of
from .compute_networks import DEFAULT_NETWORK, Networks, parse_range

_ALL_SUBNETWORKS = ("ALL_SUBNETWORKS_ALL_IP_RANGES", "ALL_SUBNETWORKS_ALL_PRIMARY_IP_RANGES")


def _complete_rule(rule: Json) -> Json:
    rule = {key: value for key, value in rule.items() if value != []}
    rule = {"direction": "INGRESS", "priority": 1000, "disabled": False, "logConfig": {"enable": False}, **rule}
    if ("allowed" in rule) == ("denied" in rule):
        raise invalid_field("resource", rule["name"], "Exactly one of 'allowed' or 'denied' field must be specified.")
    for entry in rule.get("allowed", ()):
        protocol, ports = entry.get("IPProtocol", ""), entry.get("ports", ())
        if not re.fullmatch(r"tcp|udp|icmp|esp|ah|sctp|ipip|all|\d+", protocol):
            raise invalid_field("resource.allowed.IPProtocol", protocol, "Must be a known protocol or its number.")
        if ports and protocol not in ("tcp", "udp", "sctp"):
            raise invalid_field("resource.allowed.ports", ports, "Ports may only be specified for TCP, UDP and SCTP.")
        if not all(re.fullmatch(r"\d+(-\d+)?", port) for port in ports):
            raise invalid_field("resource.allowed.ports", ports, "Must be ports or ranges of ports.")
    for text in rule.get("sourceRanges", ()):
        parse_range("resource.sourceRanges", text)
    if rule["direction"] == "INGRESS" and not rule.keys() & {"sourceRanges", "sourceTags", "sourceServiceAccounts"}:
        rule["sourceRanges"] = ["0.0.0.0/0"]  # As Google does.
    return rule


class Traffic(ComputeService):
    @property
    def _networks(self) -> Networks:
        return self.world.service(Networks)

    def _insert(self, request: Request, path: str, fields: Json) -> Json:
        self.compute.add(path, fields)
        return self.compute.operate(request, path, undo=lambda: self.compute.remove(path))

    def _replace(self, request: Request, fields: Json) -> Json:
        path = self.compute.path(request)
        stored = self.compute.find(path)

        def replace() -> None:
            stored.clear()
            stored.update(fields)

        return self.compute.operate(request, path, begin=replace)

    @serves("compute.firewalls.insert")
    def insert_rule(self, request: Request) -> Json:
        path = self.compute.new_path(request)
        network = self._networks.find_ready(request.body.get("network", DEFAULT_NETWORK), "allowVpcFirewallRules")
        return self._insert(request, path, _complete_rule({**request.body, "network": network["selfLink"]}))

    @serves("compute.firewalls.patch")
    def patch_rule(self, request: Request) -> Json:
        rule = self.compute.find(self.compute.path(request))
        if request.body.get("direction", rule["direction"]) != rule["direction"]:
            raise invalid_field("resource.direction", request.body["direction"], "The direction cannot be changed.")
        return self._replace(request, _complete_rule({**rule, **request.body, "network": rule["network"]}))

    def _check_nats(self, request: Request, router: Json) -> None:
        network = self._networks.find_ready(router["network"], "allowCloudRouter")
        others = [
            other
            for other in self._networks.list_parts(network, "routers")
            if last_part(other["region"]) == request.args["region"] and other["name"] != router["name"]
        ]
        nats = [nat for each in (router, *others) for nat in each.get("nats", ())]
        if len(nats) > 1 and any(nat.get("sourceSubnetworkIpRangesToNat") in _ALL_SUBNETWORKS for nat in nats):
            raise invalid_field("resource.nats", router["name"], "A NAT for all subnetworks must be the only one.")
        for nat in router.get("nats", ()):
            if not nat.get("sourceSubnetworkIpRangesToNat") or not nat.get("natIpAllocateOption"):
                raise invalid_field("resource.nats", nat.get("name"), "The NAT needs its sources and its addresses.")
            for each in nat.get("subnetworks", ()):
                each["name"] = LINK + path_of(self.compute.find(path_of(each["name"]))["selfLink"])
        served = [each["name"] for nat in nats for each in nat.get("subnetworks", ())]
        if len(served) != len(set(served)):
            raise invalid_field("resource.nats", router["name"], "A subnetwork can have only one NAT.")

    @serves("compute.routers.insert")
    def insert_router(self, request: Request) -> Json:
        path = self.compute.new_path(request)
        router = {**request.body, "network": LINK + path_of(request.body.get("network", DEFAULT_NETWORK))}
        self._check_nats(request, router)
        return self._insert(request, path, router)

    @serves("compute.routers.patch")
    def patch_router(self, request: Request) -> Json:
        router = {**self.compute.find(self.compute.path(request)), **request.body}
        self._check_nats(request, router)
        return self._replace(request, router)

    @serves("compute.firewalls.delete", "compute.routers.delete")
    def delete(self, request: Request) -> Json:
        return self.compute.delete_unless_used(request, request.method.split(".")[1])
