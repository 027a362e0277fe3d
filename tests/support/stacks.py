"""A whole stack, from networks to pools."""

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


def _tofu_rule(name, network, sources, allow):
    return {"name": name, "network": network, "source_ranges": sources, "allow": allow}


def tofu_foundation():
    """FOUNDATION as a user of OpenTofu writes it, but for the NAT. Its router and rules have names of the user's own."""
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


def add_nat_with_gcloud(peers):
    """The provider sends a NAT with initialNatIps, which the API does not have and the emulator refuses."""
    options = [
        "--router=edge",
        "--region=us-central1",
        "--auto-allocate-nat-external-ips",
        "--nat-all-subnet-ip-ranges",
    ]
    peers.gcloud("compute", "routers", "nats", "create", "out", *options)
