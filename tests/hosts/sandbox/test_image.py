"""playbooks/image.yml, on a host that has neither slurmd nor gcsfuse."""

import json

import pytest
from testbed.system import CHECKOUT

MAKE_REPOSITORY = CHECKOUT / "extensions/molecule/gcsfuse/files/make-repository"
VARIABLES = {
    "image_hosts": "vm",
    "gcsfuse_apt_url": "file:/srv/gcsfuse",
    "gcsfuse_apt_key_url": "file:///srv/gcsfuse/key.asc",
}


@pytest.fixture(scope="module")
def prepare(sandbox):
    sandbox.boot("vm")
    sandbox.ssh("vm", "dpkg --purge slurmd && sh", input=MAKE_REPOSITORY.read_text())

    def run(folder, *args):
        variables = json.dumps({**VARIABLES, "image_munge_key_file": "munge.key", "image_slurm_key_file": "munge.key"})
        command = ["ansible-playbook", "flexstart.gcp.image", "-i", "vm,", "-e", variables, *args]
        return sandbox.run(*command, cwd=folder, check=False)

    return run


def test_it_checks_the_key_then_prepares_the_host_once(sandbox, prepare, tmp_path):
    refused = prepare(tmp_path)
    assert refused.returncode != 0
    assert "image_munge_key_file" in refused.stdout

    key = "a-secret-of-the-cluster-" * 4
    (tmp_path / "munge.key").write_text(key)
    preview = prepare(tmp_path, "--check", "--diff")
    assert preview.returncode == 0, preview.stdout
    assert key not in preview.stdout
    sandbox.ssh("vm", "test ! -e /usr/sbin/slurmd && test ! -e /usr/bin/gcsfuse")

    first = prepare(tmp_path)
    assert first.returncode == 0, first.stdout
    assert "changed=0" in prepare(tmp_path).stdout

    sandbox.reboot("vm")
    assert sandbox.ssh("vm", "cat /etc/munge/munge.key /etc/slurm/slurm.key").stdout == key * 2
    sandbox.ssh("vm", "which mdadm && which mkfs.ext4 && which mount.nfs")
    units = sandbox.ssh("vm", "systemctl is-enabled slurmd munge", check=False)
    assert units.stdout.split() == ["disabled", "enabled"]
    sandbox.ssh("vm", "systemctl start munge && munge -n | unmunge && slurmd --version && gcsfuse --version")
