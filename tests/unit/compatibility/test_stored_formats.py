"""What 0.1.0 stored is read whole, and needs no change. tests/released/README.md says how it was made."""

import json
from dataclasses import asdict, replace
from types import SimpleNamespace

import pytest
import yaml
from ansible_runs import ROOT
from ray_nodes import node

from ansible_collections.flexstart.gcp.plugins.module_utils._compute.groups import Owner, list_groups
from ansible_collections.flexstart.gcp.plugins.module_utils._compute.policies import select_policies
from ansible_collections.flexstart.gcp.plugins.module_utils._compute.templates import TEMPLATE
from ansible_collections.flexstart.gcp.plugins.module_utils._gcp.tables import from_body
from ansible_collections.flexstart.gcp.plugins.module_utils._gcsfuse.fstab import entries
from ansible_collections.flexstart.gcp.plugins.module_utils._gcsfuse.options import expand_profile
from ansible_collections.flexstart.gcp.plugins.module_utils._gcsfuse.wanted import parse_mounts
from ansible_collections.flexstart.gcp.plugins.module_utils._gke.pools.resource import is_requested
from ansible_collections.flexstart.gcp.plugins.module_utils._host import venv
from ansible_collections.flexstart.gcp.plugins.module_utils._ray import install
from ansible_collections.flexstart.gcp.plugins.module_utils._ray.node import UNIT_FILE, wanted_files
from ansible_collections.flexstart.gcp.plugins.module_utils._report.rows import Row, make_rows
from ansible_collections.flexstart.gcp.plugins.module_utils._report.verdict import Report
from ansible_collections.flexstart.gcp.plugins.module_utils._slurm import records
from ansible_collections.flexstart.gcp.plugins.module_utils._slurm.controller import cloud as slurm_cloud
from ansible_collections.flexstart.gcp.plugins.module_utils._slurm.controller import program, state
from ansible_collections.flexstart.gcp.plugins.module_utils._slurm.controller.partitions import parse_partitions

STORED = ROOT / "tests/released/0.1.0"
CLOUD = json.loads((STORED / "cloud.json").read_text())
ARTIFACTS = json.loads((STORED / "artifacts.json").read_text())
INVENTORY = yaml.safe_load((ROOT / "tests/sandbox/inventory/group_vars/all.yml").read_text())
CLUSTER_ID = json.loads((STORED / "config.json").read_text())["cluster_id"]


def stored(name):
    return (STORED / name).read_text()


@pytest.mark.parametrize(
    ("name", "parse"), [("config.json", records.parse_config), ("partition.json", records.parse_partition)]
)
def test_the_controllers_records(name, parse):
    assert json.loads(records.dumps(parse(stored(name)))).items() >= json.loads(stored(name)).items()


def test_what_slurmctld_has_loaded(monkeypatch):
    monkeypatch.setattr(state, "LOADED", str(STORED / "loaded.json"))
    assert state._read_loaded().slurm_text() == stored("flexstart.conf")


def test_both_stamps_are_written_byte_for_byte_so_that_nothing_is_installed_again(tmp_path, monkeypatch):
    monkeypatch.setattr(venv, "find_python", lambda *_: "/usr/bin/python3")
    for name, stamp in (
        ("ray-venv.json", install.wanted_stamp(node(packages=[]).settings)),
        ("controller-venv.json", program.wanted_stamp("/usr/bin/python3.11")),
    ):
        venv.write_stamp(tmp_path, stamp)
        assert ((tmp_path / "flexstart.json").read_text(), venv.read_stamp(tmp_path)) == (stored(name), stamp)


def test_rays_files_stay_as_they_are_so_that_it_need_not_restart():
    labels = json.loads(stored("ray-labels.json"))
    worker = node(head_address="192.0.2.12", labels=labels, start_args="--num-cpus=1 --object-store-memory=100000000")
    files = wanted_files(replace(worker, token="any"), "/opt/ray-tpu/bin/python")
    for path, name in {
        UNIT_FILE: "ray-tpu.service",
        "/etc/ray-tpu/environment": "ray-environment",
        "/etc/ray-tpu/labels.json": "ray-labels.json",
        "/etc/ray-tpu/resources.json": "ray-resources.json",
    }.items():
        assert files[path].content.decode() == stored(name)


def test_fstab_lines_still_mean_their_mounts():
    options = {**INVENTORY["sandbox_storage_options"], "file_mode": "666", "dir_mode": "777"}
    mounts = parse_mounts([{**mount, "options": options} for mount in INVENTORY["sandbox_mounts"]])
    for mount, entry in zip(mounts, entries(stored("fstab").encode()), strict=True):
        assert entry.path == mount.path and entry.means(mount.bucket, expand_profile(mount.options))


def test_a_groups_mark_and_name():
    page = {"items": {"zone": {"instanceGroupManagers": CLOUD["groups"]}}}
    [group] = list_groups(SimpleNamespace(version="v1", pages=lambda *_, **__: [page]), CLUSTER_ID)
    assert Owner(CLUSTER_ID, "any installation").owns(group.mark)
    assert {"flexstart": 1, **asdict(group.mark)}.items() >= json.loads(CLOUD["groups"][0]["description"]).items()


def test_a_partitions_policy_is_kept_and_its_template_known_as_ours(client, monkeypatch):
    template = from_body(TEMPLATE, CLOUD["templates"][0])
    monkeypatch.setattr(slurm_cloud, "list_resources", lambda *_: [template, *select_policies(CLOUD["policies"])])
    partitions = parse_partitions({"partitions": [{**INVENTORY["slurm_flex_partitions"][0], "mounts": []}]})
    plan = slurm_cloud.plan_cloud(client, slurm_cloud.Cluster(CLUSTER_ID, installation_id="new"), partitions)
    assert ([item.resource for item in plan.missing], plan.stale) == ([TEMPLATE], [template])


def test_pools_need_no_write_and_give_the_same_rows(cloud, run_module):
    policy = next(policy for policy in CLOUD["policies"] if policy["name"] == "flexstart-2x2x2")
    body = {key: policy[key] for key in ("name", "workloadPolicy")}
    cloud.request("POST", "compute/v1/projects/{project}/regions/us-central1/resourcePolicies", body)
    for pool in CLOUD["pools"]:
        cloud.add_pool(pool)
    place = {"cluster": "sandbox", "location": "us-central1"}
    result = run_module("gke_tpu_nodepool", {**place, "pools": INVENTORY["gke_tpu_pools"]})
    assert (result["changed"], [pool["group"] for pool in result["pools"]]) == (False, ["trillium", "ironwood"])

    for step, report, name in (("status", "read", "flexstart_status"), ("teardown", "list", "flexstart_teardown")):
        options = {"step": step, "pools": INVENTORY["gke_tpu_pools"], "defaults": place}
        rows = make_rows(run_module("_gke_tpu_inventory", options, check=True), "pool", "localhost", report)
        expected = [row for row in ARTIFACTS[name]["rows"] if row["kind"] == "pool" or row["name"] == policy["name"]]
        assert [asdict(row) for row in rows] == expected


def test_the_label_of_a_request():
    assert is_requested({"config": {"resourceLabels": {"flexstart-request": "true"}}})
    assert not is_requested(CLOUD["pools"][0])


@pytest.mark.parametrize("name", ARTIFACTS)
def test_the_artifacts_for_awx(name):
    assert Report([Row(**row) for row in ARTIFACTS[name]["rows"]]).stats() == ARTIFACTS[name]
