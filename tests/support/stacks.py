"""A whole stack, from networks to pools."""

from ansible_runs import run_module
from tofu_resources import ZONE, flex_slice

FOUNDATION = {
    "networks": [
        {"name": "ml", "region": "us-central1", "cidr": "10.0.0.0/18"},
        {"name": "rdma", "zone": "us-central1-b", "rdma_for": "a4-highgpu-8g"},
    ],
    "service_accounts": [{"name": "ml-nodes", "purpose": "gke_nodes"}, {"name": "ml-jobs"}],
    "buckets": [
        {"name": "acme-ckpt", "location": "us-central1", "soft_delete": 0, "writers": ["ml-jobs"]},
        {"name": "acme-data", "location": "us"},
    ],
}
CLUSTERS = [{"name": "research", "location": "us-central1", "network": "ml", "node_service_account": "ml-nodes"}]
POOLS = [{"name": f"slice-{number}", "tpu_type": "v6e-4x4", "zone": ZONE} for number in range(8)]
PLACE = {"cluster": "research", "location": "us-central1"}
STACK = {
    **{f"foundation_{name}": items for name, items in FOUNDATION.items()},
    "gke_clusters": CLUSTERS,
    **{f"gke_tpu_{name}": value for name, value in {**PLACE, "pools": POOLS}.items()},
}

# The cloud tasks of site.yml and of a teardown, as modules and their options.
BUILD = [
    ("_foundation", {"step": "converge", "variables": FOUNDATION, "others": {"gke_clusters": CLUSTERS}}),
    ("_gke_inventory", {"step": "apply", "clusters": CLUSTERS, "pools": POOLS, "pool_defaults": PLACE}),
    ("gke_tpu_nodepool", {**PLACE, "pools": POOLS, "managed_clusters": CLUSTERS}),
]
REMOVE = [
    ("_gke_tpu_inventory", {"step": "teardown", "pools": POOLS, "defaults": PLACE, "answers": {"disrupt": "if_idle"}}),
    ("_gke_inventory", {"step": "teardown", "clusters": CLUSTERS, "may_remove": True}),
    ("_foundation", {"step": "teardown", "variables": FOUNDATION, "teardown": {"may_remove": True}}),
]


def run_tasks(tasks):
    for module, options in tasks:
        result = run_module(module, {**options, "timeout": "2m"})
        assert not result["failed"], result["msg"]


def start_awkward(cloud):
    """An empty project, whose APIs and accounts come late."""
    cloud.reset(empty=True)
    cloud.configure(api_lag_calls=2, account_lag_calls=2)


def read_access(cloud):
    """Who holds which role in the project and on each bucket, and which APIs are on."""
    resources = ["", *(bucket["name"] for bucket in cloud.resources("buckets")["buckets"])]
    bindings = [(each, binding) for each in resources for binding in cloud.iam_policy(each).get("bindings", ())]
    grants = [(each, binding["role"], member) for each, binding in bindings for member in binding["members"]]
    return sorted(grants), cloud.enabled_apis()


def _tofu_rule(name, network, sources, allow):
    return {"name": name, "network": network, "source_ranges": sources, "allow": allow}


def tofu_foundation():
    """FOUNDATION as a user of OpenTofu writes it, with other names for the router and rules, and no NAT."""
    profile = (
        "https://www.googleapis.com/compute/v1/projects/sandbox-project/global/networkProfiles/us-central1-b-vpc-roce"
    )
    networks = {
        name: {"name": name, "auto_create_subnetworks": False, "mtu": 8896} for name in ("ml", "rdma", "rdma-gvnic")
    }
    networks["rdma"]["network_profile"] = profile
    link = {name: f"${{google_compute_network.{name}.id}}" for name in networks}
    ranges = {
        "ml": ("ml", "10.0.0.0/18"),
        "rdma-gvnic": ("rdma-gvnic", "192.168.64.0/18"),
        **{f"rdma-{card}": ("rdma", f"192.168.{128 + 8 * card}.0/21") for card in range(8)},
    }
    subnetworks = {
        name: {"name": name, "region": "us-central1", "network": link[network], "ip_cidr_range": cidr}
        for name, (network, cidr) in ranges.items()
    }
    pods = [{"range_name": "pods", "ip_cidr_range": "10.4.0.0/14"}]
    subnetworks["ml"].update(private_ip_google_access=True, secondary_ip_range=pods)
    everything = [*({"protocol": name, "ports": ["0-65535"]} for name in ("tcp", "udp")), {"protocol": "icmp"}]
    nodes, jobs = (f"${{google_service_account.{name}.member}}" for name in ("ml-nodes", "ml-jobs"))
    private = {"uniform_bucket_level_access": True, "public_access_prevention": "enforced"}
    return {
        "google_compute_network": networks,
        "google_compute_subnetwork": subnetworks,
        "google_compute_router": {"edge": {"name": "edge", "region": "us-central1", "network": link["ml"]}},
        "google_compute_firewall": {
            "inside": _tofu_rule("inside", link["ml"], ["10.0.0.0/8"], everything),
            "second": _tofu_rule("rdma-gvnic-internal", link["rdma-gvnic"], ["192.168.64.0/18"], everything),
            "ssh": _tofu_rule("ssh", link["ml"], ["35.235.240.0/20"], [{"protocol": "tcp", "ports": ["22"]}]),
        },
        "google_service_account": {name: {"account_id": name} for name in ("ml-nodes", "ml-jobs")},
        "google_project_iam_member": {
            role.partition(".")[0]: {"project": "sandbox-project", "role": f"roles/{role}", "member": nodes}
            for role in ("container.defaultNodeServiceAccount", "artifactregistry.reader")
        },
        "google_storage_bucket": {
            "ckpt": {
                "name": "acme-ckpt",
                "location": "US-CENTRAL1",
                "soft_delete_policy": {"retention_duration_seconds": 0},
                **private,
            },
            "data": {"name": "acme-data", "location": "US", **private},
        },
        "google_storage_bucket_iam_member": {
            "jobs": {"bucket": "${google_storage_bucket.ckpt.name}", "role": "roles/storage.objectUser", "member": jobs}
        },
    }


def tofu_stack():
    """STACK, but for the NAT."""
    account = "${google_service_account.ml-nodes.email}"
    cluster = {
        "name": "research",
        "location": "us-central1",
        "node_locations": [ZONE],
        "network": "${google_compute_network.ml.name}",
        "subnetwork": "${google_compute_subnetwork.ml.name}",
        "ip_allocation_policy": {"cluster_secondary_range_name": "pods"},
        "node_pool": [{"name": "system", "initial_node_count": 1, "node_config": {"service_account": account}}],
        "lifecycle": {"ignore_changes": ["node_pool"]},
    }
    place = {"cluster": "${google_container_cluster.research.name}"}
    pools = {
        pool["name"]: {**flex_slice(pool["name"], "ct6e-standard-4t", 4, "4x4", service_account=account), **place}
        for pool in POOLS
    }
    return {**tofu_foundation(), "google_container_cluster": {"research": cluster}, "pools": pools}


def add_nat_with_gcloud(peers):
    """The provider sends a NAT with initialNatIps, which the API does not have and the emulator refuses."""
    options = [
        "--router=edge",
        "--region=us-central1",
        "--auto-allocate-nat-external-ips",
        "--nat-all-subnet-ip-ranges",
    ]
    peers.gcloud("compute", "routers", "nats", "create", "out", *options)
