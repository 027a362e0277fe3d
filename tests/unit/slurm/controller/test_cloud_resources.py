import base64
import json
import re

import pytest
from slurm_partitions import A4, H4D

from ansible_collections.flexstart.gcp.plugins.module_utils._compute.groups import Mark, create_group
from ansible_collections.flexstart.gcp.plugins.module_utils._slurm.records import Config, dumps

TEMPLATE = {"name": "trainer", "region": "us-central1", "machine_type": "a4-highgpu-8g", "image": "family/slurm-node"}


def templates(cloud):
    return cloud.resources()["templates"]


def test_a_templates_life(cloud, run_module):
    predicted = run_module("compute_flex_template", TEMPLATE, check=True, diff=True)
    assert predicted["changed"] and predicted["diff"][0]["after"]["machineType"] == "a4-highgpu-8g"
    assert not cloud.writes
    first = run_module("compute_flex_template", TEMPLATE)
    assert first["changed"] and first["template"] == predicted["template"]
    assert not run_module("compute_flex_template", TEMPLATE)["changed"]

    second = run_module("compute_flex_template", {**TEMPLATE, "startup_script": "echo hunter2"}, diff=True)
    assert second["template"]["other_versions"] == [first["template"]["name"]]
    assert second["diff"][0]["before"] != second["diff"][0]["after"] and "hunter2" not in json.dumps(second["diff"])

    neighbour = run_module("compute_flex_template", {**TEMPLATE, "name": "trainer-2"})["template"]["name"]
    removal = {"name": "trainer", "region": "us-central1", "state": "absent"}
    assert run_module("compute_flex_template", removal, check=True)["changed"] and len(templates(cloud)) == 3
    assert [run_module("compute_flex_template", removal)["changed"] for _ in range(2)] == [True, False]
    assert [template["name"] for template in templates(cloud)] == [neighbour]


def test_a_template_holds_what_was_asked(cloud, run_module):
    script = "cat <<END-OF-SETTINGS\n$HOME\nEND-OF-SETTINGS\n"
    options = {
        "subnetwork": "https://www.googleapis.com/compute/v1/projects/host/regions/us-central1/subnetworks/hpc",
        "additional_networks": ["second", *(f"rdma-{number}" for number in range(8))],
        "node_service_account": "node@sandbox-project.iam.gserviceaccount.com",
        "disk_size_gb": 200,
        "labels": {"team": "vision", "gpu": True},
        "network_tags": ["slurm"],
        "max_run_duration": 600,
        "startup_script": script,
        "munge_secret": "munge",
    }
    assert run_module("compute_flex_template", {**TEMPLATE, **options})["changed"]
    properties = cloud.writes[0].body["properties"]
    assert properties["scheduling"]["provisioningModel"] == "FLEX_START"
    assert properties["scheduling"]["maxRunDuration"] == {"seconds": "600"}
    assert [nic["nicType"] for nic in properties["networkInterfaces"]] == ["GVNIC"] * 2 + ["MRDMA"] * 8
    assert properties["networkInterfaces"][0]["subnetwork"] == "projects/host/regions/us-central1/subnetworks/hpc"
    assert properties["disks"][0]["initializeParams"] == {
        "sourceImage": "projects/sandbox-project/global/images/family/slurm-node",
        "diskType": "hyperdisk-balanced",
        "diskSizeGb": "200",
    }
    assert properties["serviceAccounts"][0]["email"] == options["node_service_account"]
    assert (properties["labels"], properties["tags"]) == ({"team": "vision", "gpu": "true"}, {"items": ["slurm"]})
    text = properties["metadata"]["items"][0]["value"]
    settings = json.loads(re.search(r"<<'END-OF-SETTINGS'\n(.*?)\nEND-OF-SETTINGS\n", text, re.DOTALL)[1])
    assert settings["startup_script"] == script
    assert settings["auth_secret"]["url"].endswith("/v1/projects/sandbox-project/secrets/munge/versions/latest:access")


def test_metadata_secure_boot_and_api_fields_reach_the_template(cloud, run_module):
    options = {
        "metadata": {"enable-oslogin": True, "note": " two\nlines "},
        "secure_boot": True,
        "api_fields": {
            "canIpForward": "yes",
            "scheduling": {"hostErrorTimeoutSeconds": "120"},
            "disks": [{"initializeParams": {"provisionedIops": 9000}}, {"initializeParams": {"diskSizeGb": 500}}],
            "networkInterfaces": [{"accessConfigs": [{"type": "one_to_one_nat"}]}],
        },
    }
    assert [run_module("compute_flex_template", {**TEMPLATE, **options})["changed"] for _ in range(2)] == [True, False]
    properties = cloud.writes[0].body["properties"]
    metadata = {item["key"]: item["value"] for item in properties["metadata"]["items"][1:]}
    assert metadata == {"enable-guest-attributes": "TRUE", "enable-oslogin": "TRUE", "note": " two\nlines "}
    assert properties["shieldedInstanceConfig"]["enableSecureBoot"] is properties["canIpForward"] is True
    scheduling = properties["scheduling"]
    assert (scheduling["provisioningModel"], scheduling["hostErrorTimeoutSeconds"]) == ("FLEX_START", 120)
    boot, further = properties["disks"]
    assert boot["initializeParams"].keys() == {"sourceImage", "diskType", "provisionedIops"}
    assert further == {"autoDelete": True, "initializeParams": {"diskSizeGb": "500"}}
    [card] = properties["networkInterfaces"]
    assert (card["nicType"], card["accessConfigs"]) == ("GVNIC", [{"type": "ONE_TO_ONE_NAT"}])


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"can_ip_forward": True}, "Did you mean canIpForward"),
        ({"scheduling": {"provisioningModel": "SPOT"}}, "scheduling.provisioningModel is set by"),
        ({"scheduling": None}, "is set by"),
        ({"metadata": {"items": []}}, "metadata is set by metadata"),
    ],
)
def test_wrong_api_fields_are_refused_without_a_project_or_a_call(cloud, run_module, fields, words):
    variables = {"partitions": [{**A4, "api_fields": fields}]}
    message = run_module("_slurm_flex_cloud", {"step": "validate", "variables": variables})["msg"]
    assert message.startswith("Partition a4: api_fields") and words in message and not cloud.calls


@pytest.mark.parametrize(("networks", "types"), [(["a"], ["IRDMA"]), (["a", "b"], ["GVNIC", "IRDMA"])])
def test_h4d_cards(cloud, run_module, networks, types):
    run_module(
        "compute_flex_template", {**TEMPLATE, "machine_type": "h4d-highmem-192", "additional_networks": networks}
    )
    assert [nic["nicType"] for nic in templates(cloud)[0]["properties"]["networkInterfaces"]] == ["GVNIC", *types]


@pytest.mark.parametrize("wrong", [{"machine_type": "a4-highgpu"}, {"image": " "}, {"slurm_conf_server": "a; reboot"}])
def test_a_wrong_template_makes_no_call(cloud, run_module, wrong):
    result = run_module("compute_flex_template", {**TEMPLATE, **wrong})
    assert result["failed"] and next(iter(wrong)) in result["msg"] and not cloud.calls


@pytest.fixture
def steps(cloud, run_module):
    """The role's two cloud tasks."""

    def run(partitions, cluster_id="lab", check=False, installed_project=None, installation_id="first"):
        found = {
            "cluster_id": cluster_id,
            "access": {"conf_server": "head:6817"},
            "installed_project": installed_project,
        }
        found["installation_id"] = installation_id
        args = {"variables": {"partitions": partitions}, "controller": found}
        created = run_module("_slurm_flex_cloud", {**args, "step": "create"}, check=check)
        pruned = run_module("_slurm_flex_cloud", {**args, "step": "prune"}, check=check) if created.get("stale") else {}
        assert not pruned.get("failed"), pruned
        return {**created, "changed": created["changed"] or pruned.get("changed", False), "pruned": pruned}

    return run


def counts(cloud):
    return [len(cloud.resources()[kind]) for kind in ("groups", "templates", "policies")]


def start_job(client, result, cluster_id="lab", installation_id=None):
    zone = result["placement"]["zones"]["a4"][0]
    mark = Mark(cluster_id, "a4", 7, 0, 0, "a4-0", 600, installation_id)
    create_group(client.api("compute"), mark, **zone)
    return mark


def test_one_policy_a_region_and_one_template_a_network_set(cloud, steps):
    zones = ["us-central1-a", "us-central1-b", {"zone": "us-central1-c", "subnetwork": "other"}, "europe-west4-b"]
    placed = steps([{**A4, "zones": zones}])["placement"]["zones"]["a4"]
    assert counts(cloud) == [0, 3, 2] and placed[0]["template"] == placed[1]["template"]
    cloud.clear_calls()
    assert not steps([{**A4, "zones": zones}])["changed"] and len(cloud.calls) == 2
    assert steps([A4])["changed"] and counts(cloud) == [0, 1, 1]


def test_other_partitions_and_clusters_are_left_alone(cloud, steps):
    steps([A4, H4D, {**A4, "name": "a4-big"}])
    steps([A4], cluster_id="other")
    assert steps([{"name": "a4", "state": "absent"}])["changed"] and counts(cloud) == [0, 3, 3]


def test_what_a_group_uses_stays_without_a_change(cloud, client, steps):
    start_job(client, steps([A4]))
    edited = [{**A4, "image": "newer", "max_topology_distance": "SUBBLOCK"}]
    assert [steps(edited, check=check)["changed"] for check in (True, False, True, False)] == [True, True, False, False]
    assert counts(cloud) == [1, 2, 2]


def test_removal_takes_groups_then_templates_then_policies(cloud, client, steps):
    start_job(client, steps([A4]))
    cloud.clear_calls()
    assert steps([{**A4, "state": "absent"}], check=True)["changed"] and not cloud.writes
    steps([{**A4, "state": "absent"}])
    order = ["instanceGroupManagers.delete", "regionInstanceTemplates.delete", "resourcePolicies.delete"]
    assert list(dict.fromkeys(call.name for call in cloud.writes)) == order and counts(cloud) == [0, 0, 0]


def test_lost_replies_make_nothing_twice(cloud, steps):
    cloud.lose_reply("*.insert", times=2)
    assert not steps([A4])["failed"] and counts(cloud) == [0, 1, 1]


def test_a_cluster_cannot_slip_into_another_project(cloud, steps):
    assert "in the project old" in steps([A4], installed_project="old")["msg"] and not cloud.writes


def test_a_template_is_reported_as_it_is_after_a_failure(cloud, run_module):
    cloud.fail("regionInstanceTemplates.insert", 403)
    failed = run_module("compute_flex_template", TEMPLATE)
    assert (failed["failed"], failed["changed"], failed["template"]["state"]) == (True, False, "absent")
    name = run_module("compute_flex_template", TEMPLATE)["template"]["name"]
    cloud.fail("regionInstanceTemplates.delete", 403)
    kept = run_module("compute_flex_template", {**TEMPLATE, "state": "absent"})["template"]
    assert (kept["state"], kept["other_versions"]) == ("present", [name])


def test_a_second_controller_with_the_same_id_deletes_nothing_of_the_first_ones(cloud, client, steps):
    start_job(client, steps([A4]), installation_id="first")
    steps([H4D])
    theirs = cloud.resources()
    steps([{**A4, "image": "newer"}, {**H4D, "image": "newer"}], installation_id="second")
    result = steps([{**A4, "state": "absent"}, {**H4D, "state": "absent"}], installation_id="second")
    assert cloud.resources() == theirs
    kept = [outcome for outcome in result["pruned"]["_outcomes"] if not outcome["actions"]]
    assert len(kept) == 5 and all("teardown_lost_controller=first" in outcome["use"] for outcome in kept)


@pytest.fixture
def remove_lost(run_module):
    def run(lost_id, *living, disrupt="if_idle", check=False):
        configs = [Config("p", cluster_id, installation_id=installation_id) for cluster_id, installation_id in living]
        contents = [base64.b64encode(dumps(config).encode()).decode() for config in configs]
        return run_module("_slurm_flex_lost", {"lost_id": lost_id, "living": contents, "disrupt": disrupt}, check=check)

    return run


@pytest.mark.parametrize("lost_id", ["lab", " first "])
def test_what_a_lost_controller_left_can_be_removed(cloud, client, steps, remove_lost, lost_id):
    start_job(client, steps([A4], cluster_id="new", installation_id="second"), "new", "second")
    others = cloud.resources()
    start_job(client, steps([A4, H4D]), installation_id="first")
    cloud.clear_calls()
    assert remove_lost(lost_id, ("new", "second"), check=True)["changed"] and not cloud.writes
    assert [remove_lost(lost_id, ("new", "second"))["changed"] for _ in range(2)] == [True, False]
    assert cloud.resources() == others


def test_a_controller_that_answers_is_not_lost_and_keeps_the_templates_that_it_shares(
    cloud, client, steps, remove_lost
):
    start_job(client, steps([A4]), installation_id="first")
    assert not steps([A4], installation_id="second")["changed"]
    for own_id in ("lab", "second"):
        assert "belongs to a controller of this inventory" in remove_lost(own_id, ("lab", "second"))["msg"]
    assert remove_lost("first", ("lab", "second"))["changed"] and counts(cloud) == [0, 1, 1]
