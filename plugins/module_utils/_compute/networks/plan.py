# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The writes that bring a network's parts about. What is there under other names counts, if it does the job."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from ipaddress import IPv4Network

from ..._core.differences import Difference, find_differences
from ..._core.errors import InputError
from ..._core.names import last_segment
from ..._core.words import join_parts, suggest
from ..._gcp.client import Json
from ..._gcp.marks import NOT_MADE_BY_US, format_mark, has_text_mark
from ..._gcp.tables import Item, Resource
from . import rules
from .parts import (
    KIND,
    NETWORK,
    ROUTER,
    RULE,
    SUBNETWORK,
    Found,
    Write,
    list_added_nats,
    network_of,
    read_pods_range,
    read_ranges,
)
from .wanted import DEFAULT_MTU, PODS, Subnetwork, Vpc, WantedNetwork, derive_name

_GOOGLES_MTU = 1460
_NAT_BILL = "by the hour for its address and for each VM that uses it, and for traffic"
_RULE_OPTIONS = {"internal": "internal_rule", "iap": "iap_rule"}  # The rules that a network gets unasked.
_NEVER_REPLACED = "That cannot change, and a network is never replaced. Use another name, or keep what it has."


@dataclass
class VpcPlan:
    wanted: WantedNetwork
    vpc: Vpc
    found: Found
    writes: list[Write] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    ranges: dict[str, tuple[IPv4Network, IPv4Network | None]] = field(default_factory=dict)  # Primary and pods'.

    @property
    def network(self) -> Item | None:
        return self.found.get(NETWORK, self.vpc.name)

    def is_ours(self, part: Item) -> bool:
        return has_text_mark(part.body, KIND, self.wanted.name)

    def find_part(self, resource: Resource, name: str) -> Item | None:
        part = self.found.get(resource, name, self.wanted.region if resource.collection.scope else "")
        if part and network_of(part) != self.vpc.name:
            raise InputError(f"it needs a {part}, but network {network_of(part)} has one so named. Use another name.")
        return part

    def create(self, resource: Resource, name: str, fields: Json, shown: Json) -> None:
        body = {"description": format_mark(KIND, self.wanted.name), **fields}
        if resource is not NETWORK:
            body["network"] = f"projects/{self.found.project}/global/networks/{self.vpc.name}"
        item = Item(resource, name, self.wanted.region if resource.collection.scope else "", body=body)
        self.writes.append(Write("insert", item, after=shown))

    def delete(self, part: Item, shown: Json) -> None:
        if self.is_ours(part):
            self.writes.append(Write("delete", part, before=shown))
        else:
            self.warnings.append(f"The {part} stays, as {NOT_MADE_BY_US}.")


def plan_vpc(wanted: WantedNetwork, vpc: Vpc, found: Found) -> VpcPlan:
    plan = VpcPlan(wanted, vpc, found)
    _plan_network(plan)
    for subnetwork in vpc.subnetworks:
        if existing := plan.find_part(SUBNETWORK, subnetwork.name):
            _plan_subnetwork_edits(plan, subnetwork, existing)
        else:
            _plan_new_subnetwork(plan, subnetwork)
    if vpc.internal_rule is not None:
        ranges = [each for pair in plan.ranges.values() for each in pair if each]
        _plan_rule(plan, "internal", rules.make_internal_traffic(ranges) if vpc.internal_rule else None)
    for name, traffic in vpc.rules.items():
        _plan_rule(plan, name, traffic)
    if vpc.nat is not None:
        _plan_nat(plan)
    return plan


def _plan_network(plan: VpcPlan) -> None:
    profile = plan.vpc.profile
    if plan.network:
        body = plan.network.body
        found_profile = last_segment(body.get("networkProfile", "")) or None
        differences = find_differences({"mtu": body.get("mtu", _GOOGLES_MTU)}, {"mtu": plan.wanted.mtu})
        if found_profile != profile:
            differences.append(Difference("its RDMA profile", found_profile, profile))
        if differences:
            raise InputError(f"{join_parts(*differences)}. {_NEVER_REPLACED}")
        return
    mtu = plan.wanted.mtu or DEFAULT_MTU
    fields: Json = {"autoCreateSubnetworks": False, "mtu": mtu, "routingConfig": {"routingMode": "REGIONAL"}}
    shown: Json = {"mtu": mtu}
    if profile:
        if plan.found.read_profile(profile) is None:
            raise InputError(f"zone {plan.wanted.zone} has no RDMA for these machines ({profile}). Use another zone.")
        fields["networkProfile"] = f"projects/{plan.found.project}/global/networkProfiles/{profile}"
        shown["profile"] = profile
    plan.create(NETWORK, plan.vpc.name, fields, shown)


def _plan_new_subnetwork(plan: VpcPlan, wanted: Subnetwork) -> None:
    region, regions = plan.wanted.region, plan.found.regions
    if regions is not None and region not in regions:
        raise InputError(f"region {region} does not exist in this project.{suggest(region, regions)}")
    for other in _list_subnetworks(plan):
        if other.name == wanted.name and plan.is_ours(other):
            raise InputError(f"{Difference('region', other.place, region)}. {_NEVER_REPLACED}")
    cidr = wanted.cidr or wanted.default_cidr
    if cidr is None:
        raise InputError("cidr must be set to create it, such as to 10.0.0.0/18.")
    pods = wanted.pods or _choose_pods_range(plan, wanted)
    _refuse_overlap(plan, "cidr", cidr)
    fields: Json = {"ipCidrRange": str(cidr), "privateIpGoogleAccess": bool(wanted.private_google_access)}
    shown: Json = {"cidr": str(cidr), "private_google_access": fields["privateIpGoogleAccess"]}
    if pods:
        _refuse_overlap(plan, "pods_cidr", pods)
        fields["secondaryIpRanges"] = [{"rangeName": PODS, "ipCidrRange": str(pods)}]
        shown["pods_cidr"] = str(pods)
    plan.ranges[wanted.name] = (cidr, pods)
    plan.create(SUBNETWORK, wanted.name, fields, shown)


def _choose_pods_range(plan: VpcPlan, wanted: Subnetwork) -> IPv4Network | None:
    """It also avoids the region's other networks if it can, since a VM may have a card in each."""
    neighbours = [*_list_subnetworks(plan), *plan.found.list_in_region(SUBNETWORK, plan.wanted.region)]
    taken = [each for subnetwork in neighbours for each in read_ranges(subnetwork).values()]
    return min(wanted.pods_choices, key=lambda choice: any(map(choice.overlaps, taken)), default=None)


def _plan_subnetwork_edits(plan: VpcPlan, wanted: Subnetwork, found: Item) -> None:
    def edit(method: str, body: Json, option: str, before: object, after: object) -> None:
        plan.writes.append(Write(method, found, body, {option: before}, {option: after}))

    cidr, pods = read_ranges(found)[""], read_pods_range(found)
    if wanted.cidr and wanted.cidr != cidr:
        if not wanted.cidr.supernet_of(cidr):
            raise InputError(f"{Difference('cidr', cidr, wanted.cidr)}. A range can only grow around itself.")
        _refuse_overlap(plan, "cidr", wanted.cidr, but=cidr)
        edit("expandIpCidrRange", {"ipCidrRange": str(wanted.cidr)}, "cidr", str(cidr), str(wanted.cidr))
    if wanted.pods and wanted.pods != pods:
        if pods:
            raise InputError(f"{Difference('pods_cidr', pods, wanted.pods)}. {_NEVER_REPLACED}")
        _refuse_overlap(plan, "pods_cidr", wanted.pods)
        edit("patch", {"rangeName": PODS, "ipCidrRange": str(wanted.pods)}, "pods_cidr", None, str(wanted.pods))
    has_access, access = found.body.get("privateIpGoogleAccess", False), wanted.private_google_access
    if access not in (None, has_access):
        edit("setPrivateIpGoogleAccess", {"privateIpGoogleAccess": access}, "private_google_access", has_access, access)
    plan.ranges[wanted.name] = (wanted.cidr or cidr, wanted.pods or pods)


def _list_subnetworks(plan: VpcPlan) -> Iterator[Item]:
    parts = plan.found.list_all_parts(plan.vpc.name) if plan.network else []
    return (part for part in parts if part.resource is SUBNETWORK)


def _refuse_overlap(plan: VpcPlan, option: str, cidr: IPv4Network, but: IPv4Network | None = None) -> None:
    for subnetwork in _list_subnetworks(plan):
        for taken in read_ranges(subnetwork).values():
            if taken != but and taken.overlaps(cidr):
                raise InputError(f"{option} {cidr} overlaps {taken} of its {subnetwork}. Set another {option}.")


def _plan_rule(plan: VpcPlan, own_name: str, traffic: rules.Traffic | None) -> None:
    name = derive_name(plan.vpc.name, own_name)
    if traffic is None:
        rule = plan.found.get(RULE, name)
        if rule and network_of(rule) == plan.vpc.name:
            plan.delete(rule, rules.describe_rule(rule.body))
        return
    rule = plan.find_part(RULE, name)
    # A default must neither widen nor narrow a rule that somebody else wrote.
    if rule and (plan.is_ours(rule) or own_name not in _RULE_OPTIONS):
        _plan_rule_edit(plan, rule, traffic)
    elif not _is_rule_needed(plan, traffic):
        return
    elif rule:
        needed = traffic.describe()
        raise InputError(
            f"its {rule} does not let {', '.join(needed['allow'])} from {', '.join(needed['sources'])} reach every VM. "
            f"It is left alone, as {NOT_MADE_BY_US}. Change it by hand, or set {_RULE_OPTIONS[own_name]}: false."
        )
    else:
        plan.create(RULE, name, {"direction": "INGRESS", **traffic.format_body()}, traffic.describe())
        _warn_if_public(plan, name, traffic)


def _plan_rule_edit(plan: VpcPlan, rule: Item, traffic: rules.Traffic) -> None:
    if not rules.lets_in(rule.body):
        raise InputError(f"its {rule} exists, but is not one that lets traffic in. Rename or delete that rule.")
    before, after = rules.describe_rule(rule.body), traffic.describe()
    if before != after:
        plan.writes.append(Write("patch", rule, rules.format_patch(rule.body, traffic), before, after))
        _warn_if_public(plan, rule.name, traffic)


def _warn_if_public(plan: VpcPlan, name: str, traffic: rules.Traffic) -> None:
    if any(source.prefixlen == 0 for source in traffic.sources):
        plan.warnings.append(f"The firewall rule {name} is open to the whole internet.")


def _is_rule_needed(plan: VpcPlan, traffic: rules.Traffic) -> bool:
    """Only somebody else's rule can stand in, as one of ours may be about to change."""
    others = [rule for rule in plan.found.list_parts(RULE, plan.vpc.name) if not plan.is_ours(rule)]
    if any(rules.already_allows(rule.body, traffic) for rule in others):
        return False
    profile = plan.found.read_profile(plan.vpc.profile) if plan.vpc.profile else None
    features: dict[str, str] = (profile or {}).get("features", {})
    return features.get("allowVpcFirewallRules") != "VPC_FIREWALL_RULES_BLOCKED"


def _plan_nat(plan: VpcPlan) -> None:
    name, subnetwork = derive_name(plan.vpc.name, "nat"), plan.vpc.subnetworks[0].name
    routers = [router for router in plan.found.list_parts(ROUTER, plan.vpc.name) if router.place == plan.wanted.region]
    if not plan.vpc.nat:
        for router in (router for router in routers if router.name == name):
            if plan.is_ours(router) and (added := list_added_nats(router)):
                raise InputError(f"nat: false would delete its {router}, and so the {added[0]}. Move that NAT first.")
            plan.delete(router, {"nat": True})
        return
    nats = [nat for router in routers for nat in router.body.get("nats", ())]
    if any(_serves(nat, subnetwork) for nat in nats):
        return
    existing = plan.find_part(ROUTER, name)
    if existing and not plan.is_ours(existing):
        raise InputError(
            f"its {existing} has no NAT for the subnetwork {subnetwork}. It is left alone, as {NOT_MADE_BY_US}. "
            "Add the subnetwork to a NAT by hand, or set nat: false."
        )
    nat: Json = {"name": name, "natIpAllocateOption": "AUTO_ONLY"}
    if nats or (plan.network and not plan.is_ours(plan.network)):
        # Other people's subnetworks must not get a way to the internet from us.
        path = f"projects/{plan.found.project}/regions/{plan.wanted.region}/subnetworks/{subnetwork}"
        nat["sourceSubnetworkIpRangesToNat"] = "LIST_OF_SUBNETWORKS"
        nat["subnetworks"] = [{"name": path, "sourceIpRangesToNat": ["ALL_IP_RANGES"]}]
    else:
        nat["sourceSubnetworkIpRangesToNat"] = "ALL_SUBNETWORKS_ALL_IP_RANGES"
    shown = {"nat": True, "billed": _NAT_BILL}
    if existing:
        kept = [each for each in existing.body.get("nats", ()) if each["name"] != name]
        plan.writes.append(Write("patch", existing, {"nats": [*kept, nat]}, {"nat": False}, shown))
    else:
        plan.create(ROUTER, name, {"nats": [nat]}, shown)


def _serves(nat: Json, subnetwork: str) -> bool:
    is_for_all = nat.get("sourceSubnetworkIpRangesToNat", "").startswith("ALL_SUBNETWORKS")
    is_listed = any(
        last_segment(each["name"]) == subnetwork and each.get("sourceIpRangesToNat") != ["LIST_OF_SECONDARY_IP_RANGES"]
        for each in nat.get("subnetworks", ())
    )
    is_for_vms = "ENDPOINT_TYPE_VM" in nat.get("endpointTypes", ["ENDPOINT_TYPE_VM"])
    return nat.get("type", "PUBLIC") == "PUBLIC" and is_for_vms and (is_for_all or is_listed)
