import json

WHERE = {"name": "theirs", "location": "us-central1"}
OFFICE = "203.0.113.0/24"
THEIRS = {
    **WHERE,
    "deletion_protection": False,
    "node_locations": ["us-central1-b"],
    "network": "default",
    "subnetwork": "default",
    "min_master_version": "1.35",
    "release_channel": {"channel": "REGULAR"},
    "ip_allocation_policy": {},
    "datapath_provider": "ADVANCED_DATAPATH",
    "private_cluster_config": {"enable_private_nodes": True},
    "master_authorized_networks_config": {"cidr_blocks": [{"cidr_block": OFFICE, "display_name": "office"}]},
    "workload_identity_config": {"workload_pool": "sandbox-project.svc.id.goog"},
    "addons_config": {"gcs_fuse_csi_driver_config": {"enabled": True}},
    "cost_management_config": {"enabled": True},
    "resource_labels": {"team": "vision"},
    "node_pool": [
        {
            "name": "cpu",
            "initial_node_count": 1,
            "autoscaling": {"min_node_count": 1, "max_node_count": 4},
            "node_config": {"machine_type": "e2-standard-8"},
        }
    ],
}
OURS = {
    **WHERE,
    "node_zone": "us-central1-b",
    "network": "default",
    "subnetwork": "default",
    "version": "1.35",
    "release_channel": "regular",
    "private_nodes": True,
    "authorized_networks": [OFFICE],
    "addons": {"gcsfuse": True, "ray": False},
    "labels": {"team": "vision"},
    "system_pool": {"name": "cpu", "machine_type": "e2-standard-8", "min_nodes": 1, "max_nodes": 4},
    "api_fields": {"costManagementConfig": {"enabled": True}},
}


def test_its_cluster_is_adopted_with_no_write_and_an_edit_changes_nothing_else(cloud, peers, run_module):
    def run(**options):
        cloud.clear_calls()
        return run_module("gke_cluster", options)

    def list_planned():
        print(peers.tofu("plan", "-out=plan"))
        (entry,) = json.loads(peers.tofu("show", "-json", "plan"))["resource_changes"]
        before, after = entry["change"]["before"], entry["change"]["after"]
        return [key for key, value in after.items() if value != before.get(key)]

    peers.configure_tofu(google_container_cluster={"theirs": THEIRS})
    peers.tofu("apply", "-auto-approve")
    for options in (WHERE, OURS):
        result = run(**options)
        assert (result["failed"], result["changed"], result["warnings"]) == (False, False, []), result
        assert result["clusters"][0]["adopted"] and [call.name for call in cloud.calls] == ["clusters.list"]
    assert "did not make it" in run(**WHERE, state="absent", disrupt="always")["msg"]

    assert run(**WHERE, labels={"team": "speech"}, authorized_networks=[OFFICE, "198.51.100.0/24"])["changed"]
    blocks = [{"cidr_block": OFFICE, "display_name": "office"}, {"cidr_block": "198.51.100.0/24"}]
    edited = {"resource_labels": {"team": "speech"}, "master_authorized_networks_config": {"cidr_blocks": blocks}}
    peers.configure_tofu(google_container_cluster={"theirs": {**THEIRS, **edited}})
    assert list_planned() == []

    peers.tofu("destroy", "-auto-approve")
    assert not any(cloud.resources().values())
