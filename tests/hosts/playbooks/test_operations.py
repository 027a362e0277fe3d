"""Status and teardown on real hosts: real Slurm with a queued job, and a real mount in use."""

import json
import re
import time

import pytest

MOUNT = {"bucket": "sandbox-data", "path": "/gcs", "options": "{{ sandbox_mount_options }}"}
MOUNTED = "grep -c ' /gcs ' /proc/mounts /etc/fstab"


@pytest.fixture(scope="module")
def play(sandbox, tmp_path_factory):
    """Runs a playbook on the sandbox's inventory, cut down to one mount, with Ray's labels on `login`."""
    folder = tmp_path_factory.mktemp("inventory")
    (folder / "ray.ini").write_text("[ray_tpu]\nlogin ray_tpu_labels=\"{'team': 'vision'}\"\n")
    (folder / "vars.json").write_text(json.dumps({"gcsfuse_mounts": [MOUNT]}))
    common = ["-i", "tests/sandbox/inventory", "-i", folder / "ray.ini", "-e", f"@{folder}/vars.json"]
    return lambda *words: sandbox.run("ansible-playbook", *common, *words, check=False)


def has_row(run, pattern):
    return re.search("(?m)^" + pattern.replace(" ", " +"), run.stdout)


def host_state(sandbox):
    files = "/etc/fstab /etc/slurm/* /etc/ray-tpu/*"
    return [
        sandbox.ssh(host, f"md5sum {files} 2>&1; {MOUNTED}", check=False).stdout for host in ("controller", "login")
    ]


def test_status_and_teardown_with_work_in_progress(sandbox, play):
    untouched = host_state(sandbox)
    run = play("site.yml")
    assert run.returncode == 0, run.stdout

    sandbox.cloud.set_capacity("us-central1-b", "no-quota")
    job = sandbox.ssh("alice@login", "sbatch --parsable -p a4 -N2 -t10 -D /tmp --wrap hostname").stdout.strip()
    sandbox.ssh("login", "systemd-run --unit reader --working-directory /gcs sleep 600")
    deadline = time.monotonic() + 90
    while not sandbox.cloud.resources()["requests"]:
        assert time.monotonic() < deadline, "the job never asked for VMs"
        time.sleep(0.5)
    deployed, resources = host_state(sandbox), sandbox.cloud.resources()

    run = play("status.yml", "-e", json.dumps({"gcsfuse_mounts": [{**MOUNT, "read_only": True}]}))
    assert run.returncode == 0, run.stdout
    for row in (
        "pool ironwood sandbox/us-central1-c ok",
        "partition a4 controller ok",
        f"request a4 job {job} us-central1-b waiting ACCEPTED; QUOTA_EXCEEDED",
        "ray node login ok",
        "mount /gcs login drift a remount is pending;.* in use by sleep",
    ):
        assert has_row(run, row), f"{row}\n{run.stdout}"

    run = play("teardown.yml", "-e", "teardown_confirm=true")
    assert run.returncode == 2, run.stdout
    for row in (f"job {job} controller in use", "group .* would go", "mount /gcs login in use", "ray - login would go"):
        assert has_row(run, row), f"{row}\n{run.stdout}"
    assert (host_state(sandbox), sandbox.cloud.resources()) == (deployed, resources)

    run = play("teardown.yml", "-e", "teardown_confirm=true", "-e", "teardown_disrupt=always")
    assert run.returncode == 0, run.stdout
    assert not any(sandbox.cloud.resources().values())
    assert host_state(sandbox) == untouched
    assert sandbox.ssh("login", "squeue -h; sinfo -ho %R").stdout.split() == ["debug"]
    assert [call for call in sandbox.cloud.writes if call.name.endswith("delete") and call.status == 400] == []

    sandbox.cloud.clear_calls()
    run = play("teardown.yml", "-e", "teardown_confirm=true", "-e", "teardown_disrupt=always")
    assert (run.returncode, set(re.findall(r"changed=(\d+)", run.stdout))) == (0, {"0"}), run.stdout
    assert "Nothing to remove." in run.stdout
    assert sandbox.cloud.writes == []
