import json

import yaml
from secret_samples import TOKEN, shows

POOLS = [
    {"name": "trillium", "tpu_type": "v6e-16", "zone": "us-central1-b"},
    {"name": "ironwood", "tpu_type": "tpu7x-16", "slices": 2, "max_run_duration": "3d"},
]
VARIABLES = {
    "gke_tpu_cluster": "sandbox",
    "gke_tpu_location": "us-central1",
    "gke_tpu_pool_defaults": {"zone": "us-central1-c", "labels": {"team": "vision"}},
    "gke_tpu_pools": POOLS,
}


def play(*tasks, **variables):
    return [{"hosts": "localhost", "gather_facts": False, "vars": {**VARIABLES, **variables}, "tasks": list(tasks)}]


def role(**arguments):
    return {"ansible.builtin.import_role": {"name": "flexstart.gcp.gke_tpu", **arguments}}


def holds(*conditions):
    return {"ansible.builtin.assert": {"that": list(conditions)}}


def test_check_then_create_then_repeat(cloud, playbook, tmp_path):
    folder = tmp_path / "manifests"
    plays = play(
        role(),
        holds("gke_tpu_result.pools | map(attribute='name') | list == ['trillium', 'ironwood-0', 'ironwood-1']"),
        gke_tpu_manifest_dir=str(folder),
        gke_tpu_workload={"image": "registry.example/train:1", "namespace": "ml"},
    )

    checked = playbook(plays, "--check", "--diff")
    assert checked.rc == 0, checked.output
    assert "tpu7x-standard-4t" in checked.output
    assert not cloud.writes and not folder.exists()

    created = playbook(plays)
    assert created.rc == 0, created.output
    assert created.changed == checked.changed
    assert cloud.pool("trillium")["locations"] == ["us-central1-b"]
    assert cloud.pool("ironwood-1")["config"]["labels"]["team"] == "vision"
    written = {path.name: list(yaml.safe_load_all(path.read_text())) for path in folder.iterdir()}
    kinds = {name: [manifest["kind"] for manifest in manifests] for name, manifests in written.items()}
    assert kinds == {"trillium.yaml": ["Service", "Job"], "ironwood.yaml": ["JobSet"]}
    assert written["ironwood.yaml"][0]["metadata"]["namespace"] == "ml"

    cloud.clear_calls()
    assert playbook(plays).changed == 0
    assert not cloud.writes


def test_validation_needs_no_api_and_names_the_valid_shapes(cloud, playbook):
    wrong = [{"name": "odd", "machine_type": "ct6e-standard-4t", "topology": "3x3"}]
    check = role(tasks_from="validate.yml")
    run = playbook(play(check) + play(check, gke_tpu_pools=wrong), env={"GCP_ACCESS_TOKEN": "", "GCP_PROJECT": ""})
    assert (run.count("ok"), run.failed) == (1, 1), run.output
    assert "v6e-16 (4x4)" in " ".join(run.output.split())
    assert not cloud.calls and not cloud.auth_calls


def test_a_wrong_workload_fails_before_any_pool_is_made(cloud, playbook, tmp_path):
    run = playbook(play(role(), gke_tpu_manifest_dir=str(tmp_path), gke_tpu_workload={"namespace": "ML_Team"}))
    assert run.failed == 1 and "is not a usable Kubernetes name" in " ".join(run.output.split()), run.output
    assert not cloud.calls


def test_no_variables_create_nothing(cloud, playbook):
    run = playbook([{"hosts": "localhost", "gather_facts": False, "roles": ["flexstart.gcp.gke_tpu"]}])
    assert (run.rc, run.changed) == (0, 0), run.output
    assert "gke_tpu_pools is empty" in run.output
    assert not cloud.calls


def test_survey_answers_and_credentials_from_variables(cloud, playbook):
    answers = {
        "gcp_project": cloud.project,
        "gcp_auth": {"access_token": cloud.token, "service_account_file": ""},
        "gke_tpu_disrupt": "",
        "gke_tpu_manifest_dir": None,
        "gke_tpu_wait": "true",
        "gke_tpu_pools": [
            {
                **POOLS[1],
                "slices": "1",
                "queued_provisioning": "false",
                "reservation": None,
                "zone": "",
                "max_nodes": "",
            }
        ],
    }
    plays = play(role(tasks_from="validate.yml"), role())
    run = playbook(plays, "-vvv", "-e", json.dumps(answers), env={"GCP_ACCESS_TOKEN": "", "GCP_PROJECT": ""})
    assert run.rc == 0, run.output
    assert "queuedProvisioning" not in cloud.pool("ironwood-0")
    assert cloud.token not in run.output


def test_a_long_wait_shows_progress_and_async_works(cloud, playbook):
    cloud.configure(gke_operation_seconds=5)
    where = {"cluster": "sandbox", "location": "us-central1", "zone": "us-central1-b", "tpu_type": "v6e-4"}
    run = playbook(
        play(
            {"flexstart.gcp.gke_tpu_nodepool": {**where, "name": "behind"}, "async": 120, "poll": 0, "register": "job"},
            {"flexstart.gcp.gke_tpu_nodepool": {**where, "name": "watched"}},
            {
                "ansible.builtin.async_status": {"jid": "{{ job.ansible_job_id }}"},
                "register": "behind",
                "until": "behind is finished",
                "delay": 1,
                "retries": 60,
            },
            holds("behind.pools[0].status == 'RUNNING'"),
        )
    )
    assert run.rc == 0, run.output
    assert any("watched: CREATE_NODE_POOL operation-" in line and "so far" in line for line in run.output.splitlines())


def test_filters(playbook):
    run = playbook(
        play(
            holds(
                "('TPU7X-16' | flexstart.gcp.tpu_shape).topology == '2x2x2'",
                "({'machine_type': 'ct6e-standard-4t', 'topology': '2x4'} | flexstart.gcp.tpu_shape).hosts == 2",
            ),
            {"ansible.builtin.debug": {"msg": "{{ gke_tpu_pools | flexstart.gcp.tpu_workload }}"}},
        )
    )
    assert (run.count("ok"), run.failed) == (1, 1), run.output
    assert "not the ones given to it" in " ".join(run.output.split())


def test_a_deferred_change_is_reported_and_the_manifest_waits_for_it(cloud, playbook, tmp_path):
    def run(tpu_type):
        pools = [{"name": "trillium", "tpu_type": tpu_type, "slices": 2, "labels": "none"}]
        variables = {"gke_tpu_pools": pools, "gke_tpu_disrupt": "if_idle", "gke_tpu_defer": "yes"}
        defaults = {"zone": "us-central1-c", "taints": "spare:PreferNoSchedule", "disk_size_gb": "200GB"}
        done = playbook(play(role(), **variables, gke_tpu_pool_defaults=defaults, gke_tpu_manifest_dir=str(tmp_path)))
        assert done.rc == 0, done.output
        return done.output

    run("v6e-16")
    cloud.scale_pool("trillium-0", 4)
    assert "Pool trillium-0 has a change pending" in run("v6e-32")
    assert [pool["placementPolicy"]["tpuTopology"] for pool in cloud.resources()["pools"]] == ["4x4", "4x8"]
    assert "4x8" not in (tmp_path / "trillium.yaml").read_text()


def test_another_tools_name_among_the_defaults_gets_a_hint(cloud, playbook):
    run = playbook(play(role(), gke_tpu_pool_defaults={"kubernetes_labels": {"team": "vision"}}))
    assert "kubernetes_labels is not an option. Did you mean labels?" in run.output and not cloud.calls


def test_too_many_slices_for_the_queue_fail_before_any_pool_is_made(cloud, playbook, tmp_path):
    nine = [{**POOLS[0], "slices": 9}]
    run = playbook(
        play(role(), gke_tpu_pools=nine, gke_tpu_manifest_dir=str(tmp_path), gke_tpu_workload={"queue": "q"})
    )
    assert run.failed == 1 and "these 9 slices would never be admitted" in " ".join(run.output.split()), run.output
    assert not cloud.calls


def test_a_command_reaches_the_manifest_as_text_and_its_token_no_output(cloud, playbook, tmp_path):
    queued = [{**POOLS[0], "queued_provisioning": True, "max_run_duration": "2h"}]
    workload = {"image": "train", "command": ["train", "--lr", "1e-4", "--login", TOKEN]}
    plays = play(role(), gke_tpu_pools=queued, gke_tpu_manifest_dir=str(tmp_path), gke_tpu_workload=workload)
    run = playbook(plays, "-vvv", "--diff")
    assert run.rc == 0 and not shows(TOKEN, run.output), run.output
    written = (tmp_path / "trillium.yaml").read_text()
    assert "- '1e-4'\n" in written and TOKEN in written
    assert "provreq.kueue.x-k8s.io/maxRunDurationSeconds: '7200'" in written
