"""A Slurm partition names the foundation's RDMA network and account."""

import pytest
from fault_runs import CONTROLLER
from slurm_partitions import A4, H4D

NETWORKS = [
    {"name": "rdma", "zone": "us-central1-b", "rdma_for": "a4-highgpu-8g"},
    {"name": "rdma-east", "zone": "us-east4-b", "rdma_for": "a3-ultragpu-8g"},
    {"name": "falcon", "zone": "us-central1-a", "rdma_for": "h4d-highmem-192"},
]
FOUNDATION = {"networks": NETWORKS, "service_accounts": [{"name": "hpc-nodes"}]}


def options(partition):
    variables = {"partitions": [partition], "foundation": FOUNDATION}
    return {"step": "create", "variables": variables, "controller": CONTROLLER}


@pytest.mark.parametrize(
    ("partition", "types"),
    [
        ({**A4, "zones": "us-central1-b", "additional_networks": "rdma"}, ["GVNIC"] + ["MRDMA"] * 8),
        (
            {**A4, "zones": "us-central1-b us-east4-b", "additional_networks": "rdma, rdma-east"},
            ["GVNIC"] + ["MRDMA"] * 8,
        ),
        ({**H4D, "zones": "us-central1-a", "additional_networks": ["falcon"]}, ["IRDMA"]),
    ],
)
def test_one_name_gives_each_card_a_subnetwork_that_exists(run, stored, partition, types):
    run("compute_network", networks=NETWORKS)
    run("_slurm_flex_cloud", **options({**partition, "node_service_account": "hpc-nodes"}))
    paths = {subnetwork["selfLink"].partition("/projects/")[2] for subnetwork in stored("subnetworks").values()}
    assert len(stored("templates")) == len(partition["zones"].split())
    for template in stored("templates").values():
        cards = template["properties"]["networkInterfaces"][1:]
        assert [card["nicType"] for card in cards] == types
        assert {card["subnetwork"].partition("projects/")[2] for card in cards} <= paths
        assert (
            template["properties"]["serviceAccounts"][0]["email"] == "hpc-nodes@sandbox-project.iam.gserviceaccount.com"
        )


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"zones": ["us-central1-b", "us-central1-c"], "additional_networks": "rdma"}, "Add one for us-central1-c"),
        ({"zones": ["us-central1-a"], "additional_networks": "falcon"}, "falcon is not for a4-highgpu-8g"),
        ({"node_service_account": "hpc-node"}, "Did you mean hpc-nodes?"),
    ],
)
def test_a_name_that_does_not_fit(refuse, keys, words):
    assert words in refuse("_slurm_flex_cloud", **options({**A4, **keys}))
