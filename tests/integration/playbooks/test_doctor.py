import json
from pathlib import Path

PARTITION = {"name": "a4", "machine_type": "a4-highgpu-8g", "image": "node", "zones": ["us-central1-b"]}


def test_doctor_reads_the_controllers_variables_and_contacts_no_host(playbook, cloud, tmp_path):
    key = json.loads(Path(cloud.write_key_file(tmp_path / "key.json")).read_text())
    shared = {
        "gcp_auth": {"service_account_contents": key},
        "gke_tpu_cluster": "sandbox",
        "gke_tpu_location": "us-central1",
        "gke_tpu_pools": [{"name": "wren", "tpu_type": "v6e-16", "zone": "us-central1-b"}],
    }
    controllers = {
        "hosts": {"primary": {"size": 4}, "backup": {"size": 4}, "unfinished": {}},
        "vars": {
            "ansible_ssh_executable": "/bin/false",
            "ansible_become": True,
            "slurm_flex_partitions": [{**PARTITION, "max_nodes": "{{ size }}"}],
        },
    }
    inventory = {"all": {"vars": shared, "children": {"slurm_controller": controllers}}}
    (tmp_path / "hosts.json").write_text(json.dumps(inventory))
    cloud.set_quota("preemptible_nvidia_b200_gpus", 16, "us-central1")

    env = {"ANSIBLE_SHOW_CUSTOM_STATS": "1", "ANSIBLE_CALLBACK_RESULT_FORMAT": "json"}
    run = playbook("flexstart.gcp.doctor", "-i", tmp_path / "hosts.json", "--limit=backup", "-vvv", env=env)
    assert (run.rc, cloud.writes, run.count("unreachable"), run.changed) == (2, [], 0, 0), run.output
    assert "ESTABLISH SSH" not in run.output
    assert key["private_key"].splitlines()[1] not in run.output and "ya29." not in run.output
    stats = json.loads(run.output.rpartition("RUN: ")[2].strip())["flexstart_doctor"]
    assert (stats["format"], stats["ok"], stats["complete"]) == (1, False, True)
    undefined, quota = (each for each in stats["findings"] if each["state"] != "ok")
    assert "slurm_flex_partitions of unfinished" in undefined["detail"] and "'size' is undefined" in undefined["detail"]
    assert quota["detail"] == "the limit is 16; partition a4 can ask for 32"
    assert f"{quota['detail']}\n    fix: {quota['fix']}\n" in run.output
    assert {each["project"] for each in stats["findings"][1:]} == {cloud.project}
