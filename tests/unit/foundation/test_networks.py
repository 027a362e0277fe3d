from functools import partial
from ipaddress import IPv4Network

import pytest

ML = {"name": "ml", "region": "us-central1", "cidr": "10.0.0.0/18"}
RDMA = {"name": "rdma", "zone": "us-central1-b", "rdma_for": "a4-highgpu-8g"}
WEB = {"name": "web", "sources": "10.9.0.0/16", "allow": ["tcp:80", "tcp:443", "icmp"]}
PARTS = ("networks", "subnetworks", "routers", "firewalls")


@pytest.fixture
def network(run):
    return lambda **options: run("compute_network", **{**ML, **options})


@pytest.fixture
def refusal(refuse):
    return lambda **options: refuse("compute_network", **{**ML, **options})


@pytest.fixture
def names(stored):
    return lambda: [sorted(stored(kind)) for kind in PARTS]


def test_check_mode_predicts_a_private_network_and_a_second_run_changes_nothing(cloud, network, stored):
    predicted = network(check=True)
    assert predicted["changed"] and not cloud.writes
    made = network()
    assert (made["diff"], made["networks"]) == (predicted["diff"], predicted["networks"])
    assert made["networks"][0]["subnetworks"] == [{"name": "ml", "cidr": "10.0.0.0/18", "pods_cidr": "10.4.0.0/14"}]
    assert stored("networks")["ml"]["mtu"] == 8896 and stored("subnetworks")["ml"]["privateIpGoogleAccess"]
    assert stored("routers")["ml-nat"]["nats"][0]["natIpAllocateOption"] == "AUTO_ONLY"
    assert {name: rule["sourceRanges"] for name, rule in stored("firewalls").items()} == {
        "ml-internal": ["10.0.0.0/18", "10.4.0.0/14"],
        "ml-iap": ["35.235.240.0/20"],
    }
    assert stored("firewalls")["ml-iap"]["allowed"] == [{"IPProtocol": "tcp", "ports": ["22"]}]
    assert not network()["changed"] and len(cloud.calls) == 4
    assert not network(cidr=None)["changed"]


def test_default_pod_ranges_overlap_nothing(run, stored):
    others = [{"name": f"n{n}", "region": "us-central1", "cidr": f"10.{4 * n}.0.0/16"} for n in range(4)]
    run("compute_network", networks=[*others, {**ML, "cidr": "10.64.0.0/10", "pods_cidr": "none"}])
    subnetworks = stored("subnetworks")
    assert "secondaryIpRanges" not in subnetworks["ml"]
    parts = [part for each in subnetworks.values() for part in (each, *each.get("secondaryIpRanges", ()))]
    ranges = [IPv4Network(part["ipCidrRange"]) for part in parts]
    assert len(ranges) == 9 and sum(first.overlaps(second) for first in ranges for second in ranges) == 9


@pytest.mark.parametrize(
    ("machine", "profile", "cards", "rules"),
    [
        ("a4-highgpu-8g", "roce", ["rdma-gvnic", *(f"rdma-{n}" for n in range(8))], ["rdma-gvnic-internal"]),
        ("A3-UltraGPU-8g ", "roce", ["rdma-gvnic", *(f"rdma-{n}" for n in range(8))], ["rdma-gvnic-internal"]),
        ("h4d-highmem-192", "falcon", ["rdma-0"], ["rdma-internal"]),
    ],
)
def test_rdma_makes_all_the_further_cards(run, stored, names, machine, profile, cards, rules):
    rdma = partial(run, "compute_network", **{**RDMA, "rdma_for": machine})
    assert [each["name"] for each in rdma()["networks"][0]["subnetworks"]] == cards
    assert stored("networks")["rdma"]["networkProfile"].endswith(f"/us-central1-b-vpc-{profile}")
    assert names()[1:] == [sorted(cards), [], rules]
    assert not rdma()["changed"]
    assert rdma(state="absent")["networks"][0]["state"] == "absent" and not any(names())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"name": "n" * 64}, "at most 63"),
        ({"cidr": None}, "cidr must be set to create it"),
        ({"cidr": "10.0.1.0/18"}, "Did you mean 10.0.0.0/18?"),
        ({"cidr": "10.0.0.0/33"}, "is not a range"),
        ({"cidr": "10.0.0.0"}, "from /8 to /29"),
        ({"cidr": "169.254.0.0/20"}, "that VMs can use"),
        ({"cidr": "fd00::/64"}, "IPv4"),
        ({"pods_cidr": "10.0.0.0/14"}, "overlaps cidr 10.0.0.0/18"),
        ({"region": "us-central1-b"}, "is not a region"),
        ({"region": "us-central9"}, "does not exist in this project. Did you mean us-central"),
        ({"zone": "us-central1-b"}, "zone is only for a network with rdma_for"),
        ({"mtu": 9000}, "from 1300 to 8896"),
        ({"rdma_for": "a4-highgpu-8g"}, "zone must be set"),
        ({"rdma_for": "a4-highgpu-8g", "zone": "us-east5-b"}, "zone us-east5-b is not in region us-central1"),
        ({"rdma_for": "a4-highgpu-8g", "zone": "us-central1-f"}, "zone us-central1-f has no RDMA"),
        ({"rdma_for": "a4-highgpu", "zone": "us-central1-b"}, "Did you mean a4-highgpu-8g?"),
        ({"rdma_for": "a4-highgpu-8g", "zone": "us-central1-b", "nat": True}, "nat does not apply"),
        *(({"firewall_rules": [{**WEB, "sources": empty}]}, "whole internet") for empty in ([], "", None, [""], " , ")),
        *(
            ({"firewall_rules": [{**WEB, "allow": bad}]}, "such as tcp:443")
            for bad in (443, "icmp:1", "tcp:9-1", "tcp:", ["icmp", {"tcp": None}])
        ),
        ({"firewall_rules": [{**WEB, "allow": "tcp:70000"}]}, "such as tcp:443"),
        ({"firewall_rules": [{**WEB, "allow": []}]}, "allow must be set"),
        ({"firewall_rules": [{**WEB, "source": "x"}]}, "Did you mean sources?"),
        ({"firewall_rules": [{**WEB, "name": "iap"}]}, "taken by"),
        ({"firewall_rules": [WEB, WEB]}, "more than once"),
    ],
)
def test_bad_input(refusal, options, words):
    assert words in refusal(**options)


@pytest.mark.parametrize(
    ("networks", "words"),
    [
        ([ML, {**ML, "name": "two", "cidr": "10.0.32.0/20"}], "10.0.0.0/18 of network ml overlaps 10.0.32.0/20"),
        ([{**ML, "cidr": "192.168.0.0/16"}, RDMA], "overlaps 192.168.192.0/21 of network rdma"),
        ([RDMA, {**ML, "name": "rdma-gvnic"}], "network rdma-gvnic is described more than once"),
        ([RDMA, {**ML, "name": "rdma-3"}], "subnetwork rdma-3 in us-central1 is described more than once"),
        (
            [{**ML, "firewall_rules": [{**WEB, "name": "b-iap"}]}, {**ML, "name": "ml-b", "cidr": "10.1.0.0/18"}],
            "rule ml-b-iap is described more than once",
        ),
    ],
)
def test_networks_that_clash(refuse, networks, words):
    assert words in refuse("compute_network", networks=networks)


def test_what_can_change_in_place_does_and_keeps_gkes_ranges(cloud, network, stored):
    network(pods_cidr="none")
    gke = {"rangeName": "gke-own", "ipCidrRange": "10.200.0.0/16"}

    def add_range_meanwhile(call):
        if call.name == "subnetworks.patch":
            cloud.before_call(None)
            cloud.edit("subnetworks", "ml", {"secondaryIpRanges": [gke], "fingerprint": "bmV3"})

    cloud.before_call(add_range_meanwhile)
    assert network(cidr="10.0.0.0/16", pods_cidr="10.8.0.0/14")["networks"][0]["actions"] == ["update"]
    assert stored("subnetworks")["ml"]["secondaryIpRanges"] == [
        gke,
        {"rangeName": "pods", "ipCidrRange": "10.8.0.0/14"},
    ]
    assert stored("firewalls")["ml-internal"]["sourceRanges"] == ["10.0.0.0/16", "10.8.0.0/14"]
    assert not network(cidr="10.0.0.0/16")["changed"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"mtu": 1460}, "mtu is 8896 but should be 1460"),
        ({"cidr": "10.0.0.0/20"}, 'cidr is "10.0.0.0/18" but should be "10.0.0.0/20"'),
        ({"cidr": "10.0.0.0/8"}, "overlaps 10.4.0.0/14"),
        ({"pods_cidr": "10.8.0.0/14"}, 'pods_cidr is "10.4.0.0/14" but should be "10.8.0.0/14"'),
        ({"region": "us-east5", "cidr": "10.1.0.0/18"}, 'region is "us-central1" but should be "us-east5"'),
        ({"rdma_for": "h4d-highmem-192", "zone": "us-central1-b"}, "RDMA profile is unset"),
    ],
)
def test_what_cannot_change_is_refused_with_both_values(network, refusal, options, words):
    network()
    assert words in refusal(**options, disrupt="always")


def test_a_rule_is_compared_as_sets_both_ways(cloud, network, stored):
    network(firewall_rules=[{**WEB, "target_tags": "web"}])
    for same in ("ICMP, tcp:443 tcp:80", [{"tcp": [443, 80]}, "icmp"], ["tcp: 80", "tcp:443-443", "icmp", "icmp"]):
        assert not network(firewall_rules=[{**WEB, "allow": same, "target_tags": ["web"]}])["changed"]
    cloud.add_instance("busy", "us-central1-b", "ml")
    assert network(firewall_rules=[{**WEB, "allow": "tcp:443"}])["changed"]
    rule = stored("firewalls")["ml-web"]
    assert rule["allowed"] == [{"IPProtocol": "tcp", "ports": ["443"]}] and "targetTags" not in rule

    cloud.edit("firewalls", "ml-iap", {"sourceRanges": ["0.0.0.0/0"]})
    cloud.edit("firewalls", "ml-internal", {"disabled": True})
    network(firewall_rules=[{"name": "web", "state": "absent"}])
    rules = stored("firewalls")
    assert rules["ml-iap"]["sourceRanges"] == ["35.235.240.0/20"] and not rules["ml-internal"]["disabled"]
    assert "ml-web" not in rules


def test_a_rule_that_gained_an_ipv6_source_is_closed_again(cloud, network, stored):
    network()
    cloud.edit("firewalls", "ml-iap", {"sourceRanges": ["35.235.240.0/20", "::/0"]})
    assert network()["changed"] and stored("firewalls")["ml-iap"]["sourceRanges"] == ["35.235.240.0/20"]


def test_opening_a_port_to_the_internet_warns(network):
    warnings = network(firewall_rules=[{**WEB, "sources": "0.0.0.0/0"}])["warnings"]
    assert warnings == ["The firewall rule ml-web is open to the whole internet."]


@pytest.mark.parametrize("option", ["nat", "private_google_access"])
def test_a_network_in_use_keeps_its_way_out_unless_allowed(cloud, network, refusal, option):
    network()
    cloud.add_instance("busy", "us-central1-b", "ml")
    assert "it is used by VM busy" in refusal(**{option: False}, disrupt="if_idle")
    assert network(**{option: False}, disrupt="always")["changed"] and not network(**{option: False})["changed"]


@pytest.fixture
def theirs(insert):
    insert("networks", "ml")
    insert("subnetworks", "ml", ipCidrRange="10.0.0.0/18", privateIpGoogleAccess=True)


def test_parts_under_other_names_count(cloud, theirs, insert, network):
    nat = {"name": "n", "natIpAllocateOption": "AUTO_ONLY"}
    insert("routers", "edge", nats=[{**nat, "sourceSubnetworkIpRangesToNat": "ALL_SUBNETWORKS_ALL_IP_RANGES"}])
    insert("firewalls", "inside", sourceRanges=["10.0.0.0/8"], allowed=[{"IPProtocol": "all"}])
    insert("firewalls", "ssh", sourceRanges=["35.235.240.0/20"], allowed=[{"IPProtocol": "tcp", "ports": ["20-30"]}])
    assert not network()["changed"]
    kept = network(state="absent", disrupt="always")
    assert kept["warnings"] == ["The network ml stays, as flexstart.gcp did not make it."] and not cloud.writes
    cloud.edit("firewalls", "ssh", {"targetTags": ["bastion"]})
    network()
    assert [call.body["name"] for call in cloud.writes] == ["ml-iap"]


def test_an_adopted_network_gets_and_loses_only_our_parts(theirs, insert, network, stored, names):
    insert("subnetworks", "secret", ipCidrRange="10.1.0.0/18")
    before = names()
    network()
    (nat,) = stored("routers")["ml-nat"]["nats"]
    assert [each["name"].rpartition("/")[2] for each in nat["subnetworks"]] == ["ml"]
    (result,) = network(state="absent")["networks"]
    assert (result["actions"], result["state"], names()) == (["delete_only_our_parts"], "present", before)
    (again,) = network(state="absent")["networks"]
    assert (again["actions"], again["state"]) == ([], "present")


def test_a_part_of_another_network_is_never_taken(insert, refusal):
    insert("networks", "other")
    insert("firewalls", "ml-iap", network="other", sourceRanges=["10.0.0.0/8"], allowed=[{"IPProtocol": "all"}])
    assert "but network other has one so named" in refusal()


def test_long_names_stay_distinct_and_one_goes_alone(network, names):
    first, second = ("n" * 62 + end for end in "ab")
    network(name=first)
    alone = names()
    network(name=second)
    assert [len(each) for each in names()] == [2, 2, 2, 4]
    network(name=second, state="absent")
    assert names() == alone


@pytest.mark.parametrize("user", ["VM", "template", "rule", "NAT", "peering"])
def test_nothing_of_a_network_goes_while_it_is_used(cloud, run, network, refusal, insert, user):
    network()
    if user == "VM":
        cloud.add_instance("one", "us-central1-b", "ml")
    elif user == "template":
        run("compute_flex_template", **TEMPLATE)
    elif user == "rule":
        insert("firewalls", "one", sourceRanges=["10.0.0.0/8"], allowed=[{"IPProtocol": "all"}])
    elif user == "NAT":
        cloud.edit("routers", "ml-nat", {"nats": [{"name": "ml-nat"}, {"name": "one"}]})
        assert "NAT one" in refusal(nat=False, disrupt="always")
    else:
        cloud.edit("networks", "ml", {"peerings": [{"name": "one"}]})
    assert f"{user} one" in refusal(state="absent", disrupt="always")


TEMPLATE = {"name": "one", "region": "us-central1", "machine_type": "a4-highgpu-8g", "image": "i", "subnetwork": "ml"}


def test_a_user_that_only_google_sees_costs_no_rule_or_nat(cloud, network, names):
    network()
    before = names()
    cloud.fail("subnetworks.delete", 400, "The subnetwork resource is already being used by 'projects/other/x'")
    assert "projects/other/x" in network(state="absent", fails=True)["msg"]
    assert names() == before


def test_a_vm_that_comes_between_two_tries_keeps_the_nat(cloud, network, stored):
    network()
    cloud.fail("routers.delete", 503)
    cloud.before_call(lambda call: call.name == "routers.delete" and cloud.add_instance("late", "us-central1-b", "ml"))
    assert "VM late" in network(nat=False, fails=True)["msg"]
    assert list(stored("routers")) == ["ml-nat"]


def test_a_network_that_joins_the_list_later_gets_another_range_for_pods(run):
    run("compute_network", networks=[ML])
    made = run("compute_network", networks=[{**ML, "name": "first", "cidr": "10.1.0.0/18"}, ML])["networks"]
    assert [each["subnetworks"][0]["pods_cidr"] for each in made] == ["10.12.0.0/14", "10.4.0.0/14"]


def test_the_default_range_for_pods_avoids_an_adopted_networks_subnetworks(insert, network):
    insert("networks", "ml")
    insert("subnetworks", "old", ipCidrRange="10.4.0.0/20")
    assert network()["networks"][0]["subnetworks"][0]["pods_cidr"] == "10.8.0.0/14"


@pytest.mark.parametrize("word", [" None", False, "no"])
def test_ways_to_ask_for_no_pods_range(network, word):
    assert network(pods_cidr=word, check=True)["networks"][0]["subnetworks"][0]["pods_cidr"] is None


def test_a_default_does_not_narrow_somebody_elses_rule(theirs, insert, network, stored):
    insert("firewalls", "ml-internal", sourceRanges=["10.0.0.0/8"], allowed=[{"IPProtocol": "all"}])
    before = stored("firewalls")["ml-internal"]
    network()
    assert stored("firewalls")["ml-internal"] == before


@pytest.mark.parametrize("limit", [{"targetTags": ["bastion"]}, {"destinationRanges": ["10.0.0.2/32"]}])
def test_a_default_does_not_widen_somebody_elses_rule(theirs, insert, network, refusal, stored, limit):
    ssh = {"sourceRanges": ["35.235.240.0/20"], "allowed": [{"IPProtocol": "tcp", "ports": ["22"]}]}
    insert("firewalls", "ml-iap", **ssh, **limit)
    message = refusal(disrupt="always")
    assert "does not let tcp:22 from 35.235.240.0/20 reach every VM" in message and "iap_rule: false" in message
    network(iap_rule=False)
    assert limit.items() <= stored("firewalls")["ml-iap"].items()


def test_somebody_elses_rule_that_is_listed_gets_the_listed_settings(theirs, insert, network, stored):
    insert("firewalls", "ml-web", sourceRanges=["0.0.0.0/0"], allowed=[{"IPProtocol": "all"}])
    network(firewall_rules=[WEB])
    assert stored("firewalls")["ml-web"]["sourceRanges"] == ["10.9.0.0/16"]


@pytest.mark.parametrize("field", ["sourceTags", "sourceServiceAccounts", "targetServiceAccounts", "destinationRanges"])
def test_our_rule_loses_what_was_added_by_hand(cloud, network, stored, field):
    network()
    cloud.edit("firewalls", "ml-iap", {field: ["added"]})
    assert network()["diff"][0]["before"][field] == ["added"] and field not in stored("firewalls")["ml-iap"]
    assert not network()["changed"]


def test_all_protocols_are_sent_alone(network, stored):
    network(firewall_rules=[{**WEB, "allow": ["tcp:80", "all"]}])
    assert stored("firewalls")["ml-web"]["allowed"] == [{"IPProtocol": "all"}]


def make_nat(name, subnetwork, ranges="ALL_IP_RANGES", **more):
    path = f"projects/sandbox-project/regions/us-central1/subnetworks/{subnetwork}"
    sources = {"sourceSubnetworkIpRangesToNat": "LIST_OF_SUBNETWORKS", "natIpAllocateOption": "AUTO_ONLY"}
    return {"name": name, **sources, "subnetworks": [{"name": path, "sourceIpRangesToNat": [ranges]}], **more}


def test_somebody_elses_nat_is_not_taken_from_their_subnetwork(theirs, insert, refusal):
    insert("subnetworks", "web", ipCidrRange="10.1.0.0/18")
    insert("routers", "ml-nat", nats=[make_nat("ml-nat", "web")])
    assert "has no NAT for the subnetwork ml. It is left alone" in refusal(disrupt="always")


@pytest.mark.parametrize("limit", [{"ranges": "LIST_OF_SECONDARY_IP_RANGES"}, {"endpointTypes": ["ENDPOINT_TYPE_SWG"]}])
def test_a_nat_that_vms_cannot_use_does_not_count(theirs, insert, network, limit):
    insert("routers", "edge", nats=[make_nat("edge", "ml", **limit)])
    assert "router ml-nat in us-central1" in [diff["after_header"] for diff in network(check=True)["diff"]]


def test_the_name_is_enough_to_remove_all_that_was_made_for_it(run, names):
    run("compute_network", **RDMA)
    run("compute_network", name="rdma", cidr="a mistake", state="absent")
    assert not any(names())


def test_a_network_that_is_only_named_like_a_part_stays(network, names):
    network(name="ml-gvnic")
    alone = names()
    network()
    assert network(state="absent")["networks"][0]["actions"] == ["delete"] and names() == alone


def test_what_an_interrupted_run_left_is_removed_and_reported_as_absent(cloud, run, names):
    cloud.fail("subnetworks.insert", 403)
    run("compute_network", **RDMA, fails=True)
    assert names()[0] == ["rdma-gvnic"]
    assert run("compute_network", **RDMA, state="absent")["networks"][0]["state"] == "absent" and not any(names())
