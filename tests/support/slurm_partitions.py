"""Partitions for the slurm_flex tests."""

A4 = {
    "name": "a4",
    "machine_type": "a4-highgpu-8g",
    "zones": ["us-central1-b"],
    "max_nodes": 4,
    "max_topology_distance": "BLOCK",
    "image": "family/slurm-node",
    "subnetwork": "default",
    "additional_networks": [],
    "default_time": "3m",
}
H4D = {**A4, "name": "h4d", "machine_type": "h4d-standard-192", "max_nodes": 2}
