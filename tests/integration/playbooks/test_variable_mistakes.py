"""Variables with the wrong name, in the wrong place, or with a secret in them."""

import json

import pytest
from secret_samples import TOKEN, shows

CLUSTER = {"gke_tpu_cluster": "sandbox", "gke_tpu_location": "us-central1"}
POOLS = {"gke_tpu_pools": [{"name": "wren", "tpu_type": "v6e-16", "zone": "us-central1-b"}]}
REQUEST = {"request_name": "lark", "request_tpu_type": "v6e-16", "request_zone": "us-central1-b"}


@pytest.fixture
def run(playbook, tmp_path):
    """Runs a playbook on an inventory with one host in the group `vision`, and these group_vars."""

    def run(name, *arguments, **group_vars):
        (tmp_path / "hosts.json").write_text(
            json.dumps({"vision": {"hosts": {"desk": {"ansible_connection": "local"}}}})
        )
        (tmp_path / "group_vars").mkdir(exist_ok=True)
        for group, variables in group_vars.items():
            (tmp_path / f"group_vars/{group}.yml").write_text(json.dumps(variables))
        done = playbook(name, "-i", tmp_path / "hosts.json", *arguments)
        return done.rc, " ".join(done.output.split())

    return run


@pytest.mark.parametrize(
    ("name", "status"), [("site.yml", 2), ("drift.yml", 2), ("teardown.yml", 2), ("status.yml", 0)]
)
def test_pools_in_a_teams_group_vars_never_pass(cloud, run, name, status):
    rc, output = run(name, "-e", "teardown_confirm=true", all=CLUSTER, vision=POOLS)
    assert (
        "gke_tpu_pools is set for desk, but the playbooks read it from localhost. Move it to group_vars/all" in output
    )
    assert (rc, cloud.writes) == (status, []), output


def test_pools_in_the_file_of_a_group_without_hosts_fail_the_drift_check_unless_left_out(run):
    rc, output = run("drift.yml", tpu={**CLUSTER, **POOLS})
    assert rc == 2 and "group_vars/tpu.yml, but the playbooks read it from localhost" in output, output
    assert run("drift.yml", "--tags", "gcsfuse")[0] == 0


def test_a_near_miss_on_any_host_warns_once_and_stops_nothing(cloud, run):
    shared = {**CLUSTER, **POOLS, "gke_tpu_pools_defaults": {"capacity": "spot"}, "gcp_region": "us-central1"}
    rc, output = run("site.yml", all=shared, vision={"slurm_flex_partition": []})
    assert (rc, output.count("[WARNING]")) == (0, 2), output
    assert "Did you mean gke_tpu_pool_defaults?" in output and "Did you mean slurm_flex_partitions?" in output
    assert cloud.pool("wren")


def test_a_request_for_another_cluster_makes_no_pool_in_this_one(cloud, run):
    rc, output = run("request.yml", "-e", json.dumps({**REQUEST, "request_cluster": "staging"}), all=CLUSTER)
    assert (rc, cloud.calls) == (2, []) and "does not take request_cluster. Set gke_tpu_cluster" in output, output


def test_a_queued_request_tells_of_the_annotation_that_limits_its_run(run):
    queued = {"request_queued_provisioning": True, "request_max_run_duration": "2h", "request_ticket": 7}
    rc, output = run("request.yml", "-e", json.dumps({**REQUEST, **queued}), all=CLUSTER)
    assert rc == 0 and "provreq.kueue.x-k8s.io/maxRunDurationSeconds: '7200'" in output, output


@pytest.mark.parametrize(
    ("name", "group", "variable"),
    [
        ("site.yml", "vision", "gcsfuse_install"),
        ("drift.yml", "all", "gcp_python"),
        ("request.yml", "all", "request_name"),
    ],
)
def test_a_token_in_the_wrong_variable_is_named_and_not_shown(cloud, run, name, group, variable):
    rc, output = run(name, "-vvv", **{group: {variable: "{{ vault_token }}", "vault_token": TOKEN}})
    assert (rc, cloud.calls) == (2, []) and f"{variable} holds what looks like a key or token" in output, output
    assert not shows(TOKEN, output)
