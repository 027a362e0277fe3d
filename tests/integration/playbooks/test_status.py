import json
import sys

from ansible_runs import ROOT

POOL = {"name": "wren", "tpu_type": "v6e-16", "zone": "us-central1-b"}
VARIABLES = {"gke_tpu_cluster": "sandbox", "gke_tpu_location": "us-central1", "gke_tpu_pools": [POOL]}


def test_one_failing_host_hides_no_other_row_even_through_a_link_of_another_name(playbook, cloud, tmp_path):
    shared = {
        "ansible_connection": "local",
        "ansible_become": False,
        "ansible_python_interpreter": sys.executable,
        "ray_tpu_config_dir": str(tmp_path / "ray"),
    }
    hosts = {"good": {}, "bad": {"ray_tpu_labels": {"a b": "c"}}}
    (tmp_path / "hosts.json").write_text(json.dumps({"ray_tpu": {"hosts": hosts, "vars": shared}}))
    (tmp_path / "mine.yml").symlink_to(ROOT / "playbooks/status.yml")
    run = playbook(tmp_path / "mine.yml", "-i", tmp_path / "hosts.json", "-e", json.dumps(VARIABLES))
    table = run.output.partition("DETAIL\n")[2].splitlines()[:3]
    assert (run.rc, cloud.writes) == (0, []), run.output
    assert [line.split()[:4] for line in table] == [
        ["pool", "wren", "sandbox/us-central1-b", "drift"],
        ["ray", "node", "good", "drift"],
        ["ray", "-", "bad", "unknown"],
    ]
