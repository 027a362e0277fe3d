"""Running the slurm_flex role in the sandbox, and looking at what it did."""

import json
import time

CONF = "/etc/slurm/slurm.conf"


def run_role(sandbox, tmp_path, partitions, *args, fails=False, hosts="controller", **variables):
    """Returns slurm_flex_result by host or, if the role must fail, the output."""
    variables = {"partitions": partitions, **variables}
    save = {"content": "{{ slurm_flex_result | to_json }}", "dest": f"{tmp_path}/{{{{ inventory_hostname }}}}.json"}
    play = {
        "hosts": hosts,
        "gather_facts": False,
        "vars": {f"slurm_flex_{name}": value for name, value in variables.items()},
        "roles": ["flexstart.gcp.slurm_flex"],
        "tasks": [{"copy": save, "delegate_to": "localhost", "check_mode": False, "diff": False}],
    }
    (tmp_path / "play.yml").write_text(json.dumps([play]))
    inventories = [f"--inventory={hosts},", "--inventory=tests/sandbox/inventory"]
    done = sandbox.run("ansible-playbook", *inventories, tmp_path / "play.yml", *args, check=False)
    output = " ".join((done.stdout + done.stderr).split())
    assert bool(done.returncode) == fails, done.stdout + done.stderr
    if fails:
        return output
    results = {host: json.loads((tmp_path / f"{host}.json").read_text()) for host in hosts.split(",")}
    return {**results["controller"], "output": output, "hosts": results}


def files(sandbox, folders="/etc/slurm /etc/flexstart /opt/flexstart/hooks"):
    return sandbox.ssh("controller", f"find {folders} -type f | sort | xargs sha256sum", check=False).stdout


def names(sandbox, kind):
    return {item["name"] for item in sandbox.cloud.resources(kind)[kind]}


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.5)


def holds(sandbox, script, host="controller"):
    return sandbox.ssh(host, script, check=False).returncode == 0
