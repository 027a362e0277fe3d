import json
import sys

import pytest

POOLS = [{"name": "wren", "tpu_type": "v6e-16", "zone": "us-central1-b"}]
CLUSTER = {"cluster": "sandbox", "location": "us-central1"}
VARIABLES = json.dumps({"gke_tpu_pools": POOLS, "gke_tpu_pool_defaults": CLUSTER})


def test_without_confirmation_it_lists_and_fails(playbook, run_module, cloud):
    run_module("gke_tpu_nodepool", {**CLUSTER, "pools": POOLS})
    cloud.clear_calls()
    run = playbook("teardown.yml", "-e", VARIABLES)
    assert run.rc == 2, run.output
    assert "pool  wren  sandbox  would go" in run.output
    assert "teardown_confirm=true" in run.output
    assert cloud.writes == []


def test_an_extra_variable_cannot_turn_it_into_an_installation(playbook, cloud):
    run = playbook("teardown.yml", "-e", VARIABLES, "-e", "teardown_confirm=true slurm_flex_state=present")
    assert run.rc == 2, run.output
    assert "slurm_flex_state is given as an extra variable" in " ".join(run.output.split())
    assert cloud.calls == []


@pytest.mark.matrix
def test_a_controller_lost_halfway_stops_it_unless_tags_leave_slurm_out(playbook, run_module, cloud, tmp_path):
    run_module("gke_tpu_nodepool", {**CLUSTER, "pools": POOLS})
    cloud.clear_calls()
    # Stands in for ssh: it runs the first command, which is the ping, and then has no connection.
    ssh = tmp_path / "ssh"
    ssh.write_text('#!/bin/sh\nmkdir "$0.used" || exit 255\nfor command; do :; done\nexec sh -c "$command"\n')
    ssh.chmod(0o755)
    host = {
        "ansible_ssh_executable": str(ssh),
        "ansible_python_interpreter": sys.executable,
        "slurm_flex_partitions": [{"name": "a4"}],
    }
    (tmp_path / "hosts.json").write_text(json.dumps({"slurm_controller": {"hosts": {"controller": host}}}))
    words = ["teardown.yml", "-i", tmp_path / "hosts.json", "-e", VARIABLES, "-e", "teardown_confirm=true"]
    run = playbook(*words)
    assert run.rc != 0 and "controller  unknown   It dropped out of the play" in run.output, run.output
    assert cloud.writes == []

    (tmp_path / "ssh.used").rmdir()
    run = playbook(*words, "--tags", "gke_tpu")
    assert run.rc == 0 and "pool  wren  sandbox  removed" in run.output, run.output
    assert [call.name for call in cloud.writes] == ["nodePools.delete"]


def test_a_release_under_a_wrong_name_lists_the_requests(playbook, run_module, cloud):
    requested = {**POOLS[0], "name": "finch", "resource_labels": {"flexstart-request": "true"}}
    run_module("gke_tpu_nodepool", {**CLUSTER, "pools": [*POOLS, requested]})
    cloud.clear_calls()
    run = playbook("request.yml", "-e", VARIABLES, "-e", "request_name=fnich request_state=absent")
    assert (run.rc, cloud.writes) == (0, []), run.output
    assert "the name fnich. The cluster's requests are: finch." in " ".join(run.output.split()).replace("''", "'")
