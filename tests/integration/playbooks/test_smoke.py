"""`make smoke`, against the emulator only."""

import os
import signal
import subprocess
import sys

import pytest
from ansible_runs import ROOT, run_command


@pytest.fixture
def smoke(cloud):
    def run(*words):
        blank = dict.fromkeys(("PROJECT", "CLUSTER", "LOCATION", "ZONE", "TPU_TYPE", "TIMEOUT"), "")
        result = run_command("make", "--no-print-directory", "smoke", *words, env=blank)
        assert not any(cloud.resources().values()), result.output
        return result

    return run


WHERE = ("PROJECT=sandbox-project", "ZONE=us-central1-c")


@pytest.mark.parametrize("tpu_type", ["", "v6e-16"])
def test_the_emulator_replies_as_assumed(smoke, cloud, tpu_type):
    run = smoke(*WHERE, f"TPU_TYPE={tpu_type}")
    assert run.rc == 0, run.output
    assert "Every reply is as assumed." in run.output
    done = [call for call in cloud.writes if call.status in (200, 204)]
    made = ["resourcePolicies.insert", "nodePools.create", "buckets.insert", "buckets.patch"]
    assert [call.name for call in done] == [*made, "nodePools.delete", "resourcePolicies.delete", "buckets.delete"]
    assert "skipped" not in run.output.lower()
    assert done[1].body["nodePool"]["initialNodeCount"] == 0


def test_a_differing_reply_is_reported(smoke, cloud):
    def add_label(call):
        if call.name == "nodePools.create":
            cloud.edit("pools", call.body["nodePool"]["name"], {"config": {"resourceLabels": {"goog-new": "x"}}})
            cloud.edit("pools", call.body["nodePool"]["name"], {"autoscaling": {"locationPolicy": "BALANCED"}})
        if call.name == "buckets.insert":
            cloud.edit("buckets", call.body["name"], {"location": "us-central1"})

    cloud.after_write(add_label)
    cloud.set_quota("preemptible_tpu7x", None)
    cloud.edit_role("roles/storage.admin", without=["storage.buckets.list"])
    cloud.fail("roles.get", 404, about="defaultNodeServiceAccount")
    cloud.fail("cloudresourcemanager.projects.testIamPermissions", 400)
    cloud.offer_versions("REGULAR", ["1.34.1-gke.100"])
    profile = {"name": "z-vpc-roce", "location": {"name": "z"}, "features": {"interfaceTypes": ["MRDMA"]}}
    cloud.fail("networkProfiles.list", 200, body={"items": [profile]})
    run = smoke(*WHERE)
    assert run.rc != 0
    assert 'the pool: autoscaling.locationPolicy is "BALANCED", but we assume "ANY"' in run.output
    assert '"goog-new"' in run.output
    for difference in (
        'the bucket: location is "us-central1", but we assume "US-CENTRAL1"',
        "the quota preemptible_tpu7x: is_listed is false",
        'roles/storage.admin: lacks is ["storage.buckets.list"]',
        "roles/container.defaultNodeServiceAccount: exists is false",
        "testing every permission that doctor asks about: status is 400",
        "a new cluster's version, 1.34.1-gke.100: ",
        """VPC_FIREWALL_RULES_BLOCKED'].name is ["z-vpc-roce"]""",
        "ZONE-vpc-falcon: length(@) > `0` is false",
    ):
        assert difference in run.output.partition("Not as assumed:")[2]


@pytest.mark.parametrize("denied", ["storage.*", pytest.param("buckets.insert", marks=pytest.mark.matrix)])
def test_what_is_denied_or_off_is_skipped(smoke, cloud, denied):
    for api in ("iam", "cloudbilling", "cloudresourcemanager"):
        cloud.set_api(api, False)
    for method in (denied, "serviceusage.*", "networkProfiles.list"):
        cloud.deny(method)
    run = smoke(*WHERE)
    assert run.rc == 0, run.output
    skipped = "billing, the names of permissions, the roles, the quotas, the RDMA profiles, a bucket."
    assert f"Skipped, and so not confirmed: {skipped}" in run.output
    assert cloud.count("buckets.delete") == cloud.count("services.batchEnable") == 0


def test_a_bucket_whose_check_fails_is_still_removed(smoke, cloud):
    cloud.fail("buckets.patch", 400)
    run = smoke(*WHERE)
    assert run.rc != 0 and "FAILED  checking a bucket" in run.output


def test_a_pool_that_fails_is_still_removed(smoke, cloud):
    cloud.fail_operation("nodePools.create", "Quota 'TPUS' exceeded.")
    run = smoke(*WHERE)
    assert run.rc != 0
    assert "Quota 'TPUS' exceeded." in run.output


@pytest.mark.parametrize("write", ["nodePools.create", "buckets.insert"])
def test_a_terminated_run_cleans_up(cloud, write):
    command = [sys.executable, "tools/smoke", f"--project={cloud.project}", "--zone=us-central1-c"]
    env = {**os.environ, "PYTHONPATH": "collections"}
    cloud.after_write(lambda call: call.name == write and process.send_signal(signal.SIGTERM))
    process = subprocess.Popen(command, cwd=ROOT, env=env, stdout=subprocess.PIPE, text=True)
    assert "The run was interrupted." in process.communicate()[0]
    assert (process.returncode, cloud.count("nodePools.delete")) == (1, 1)
    assert not any(cloud.resources().values())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((), "PROJECT must be set"),
        (WHERE[:1], "Set ZONE"),
        ((*WHERE, "CLUSTER=typo"), "has: sandbox in us-central1"),
    ],
)
def test_mistakes_stop_it_before_any_write(smoke, cloud, words, message):
    run = smoke(*words)
    assert run.rc != 0 and message in run.output
    assert cloud.writes == []


def test_a_run_whose_output_is_lost_cleans_up(cloud):
    command = [sys.executable, "tools/smoke", f"--project={cloud.project}", "--zone=us-central1-c"]
    cloud.after_write(lambda call: process.stdout.close())
    process = subprocess.Popen(
        command, cwd=ROOT, env={**os.environ, "PYTHONPATH": "collections"}, stdout=subprocess.PIPE
    )
    process.wait()
    assert cloud.count("resourcePolicies.delete") == 1
    assert not any(cloud.resources().values())
