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
