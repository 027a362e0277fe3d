"""A cluster that the last release set up, with a job in the queue, is taken over without a loss."""

import json
import subprocess

import pytest
from ansible_runs import ROOT, Run
from ray_slice import HOSTS, boot_slice
from testbed.system import wait_for

RELEASE = "7929e24"  # 0.1.0
# What changes if anything is remounted, restarted or installed again.
MARKS = {
    "login": "cat /etc/fstab; pidof gcsfuse; grep gcsfuse /proc/self/mountinfo",
    "controller": "stat -c %y /opt/flexstart/venv/flexstart.json; systemctl show -p MainPID slurmctld",
    **dict.fromkeys(HOSTS, "stat -c %y /opt/ray-tpu/flexstart.json /etc/ray-tpu/*; pidof raylet"),
}


@pytest.mark.matrix
def test_an_upgrade_with_a_job_queued(sandbox, tmp_path):
    released, inventory = tmp_path / "released", tmp_path / "inventory"
    released.mkdir()
    inventory.mkdir()
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
    subprocess.run(["tar", "--extract"], input=archive, cwd=released, check=True)
    boot_slice(sandbox, inventory)

    def play(checkout, *words):
        env = {"ANSIBLE_COLLECTIONS_PATH": str(checkout / "collections")}
        inventories = ["-i", released / "tests/sandbox/inventory", "-i", inventory]
        done = sandbox.run("ansible-playbook", *inventories, *words, env=env, cwd=checkout)
        return Run(done.returncode, done.stdout)

    def requests():
        return [(item["selfLink"], item["state"]) for item in sandbox.cloud.resources()["requests"]]

    def marks():
        return {host: sandbox.ssh(host, script).stdout for host, script in MARKS.items()}

    play(released, "site.yml")
    sandbox.cloud.set_capacity("us-central1-b", "queued")
    job = sandbox.ssh("alice@login", "sbatch --parsable -p a4 -N2 -t10 -D /tmp --wrap 'ls /gcs'").stdout.strip()
    wait_for("the job's request", lambda: [state for _, state in requests()] == ["ACCEPTED"])
    before = (marks(), requests())
    sandbox.cloud.clear_calls()

    play(ROOT, "site.yml")
    # The node's program is new, and so is its template. The queued request keeps the old one.
    assert [call.name for call in sandbox.cloud.writes] == ["regionInstanceTemplates.insert"]
    assert play(ROOT, "site.yml").changed == 0
    play(ROOT, "drift.yml")
    assert (marks(), requests()) == before
    assert len(sandbox.cloud.writes) == 1

    def shown():
        return sandbox.ssh("login", f"squeue -h -t all -j {job} -O State,RestartCnt").stdout.split()

    sandbox.cloud.set_capacity("us-central1-b", "available")
    wait_for("the job to finish on its first try", lambda: shown() == ["COMPLETED", "0"], timeout=400, interval=1)
    wait_for("its VMs to go", lambda: not sandbox.cloud.resources()["groups"], timeout=400, interval=1)
    assert json.loads(sandbox.ssh("controller", "flexstart status --json").stdout)["requests"] == []

    # With no job in the way, the nodes get their GPUs' type.
    wait_for("the nodes to be free", lambda: not sandbox.ssh("login", "squeue -h").stdout)
    play(ROOT, "site.yml")
    typed = sandbox.ssh("alice@login", "srun -p a4 -t10 --gres=gpu:b200:8 printenv CUDA_VISIBLE_DEVICES")
    assert typed.stdout == "0,1,2,3,4,5,6,7\n"
