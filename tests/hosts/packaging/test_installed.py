"""An installed copy does the main job outside the checkout, on the oldest and the newest ansible-core."""

import re
import shutil
from pathlib import Path

import pytest
from ansible_runs import ROOT, Run
from ansible_versions import programs
from installs import build_tarball, install, plain_clone
from testbed import Sandbox

STRANGER = Path(__file__).with_name("stranger.yml")
# Interpreter discovery, and 2.16's complaint about the task that it adds to validate a role's arguments.
ANSIBLES_OWN = "discovered Python|Using a mapping for `action`"


@pytest.mark.matrix
@pytest.mark.parametrize(("core", "source"), [("oldest", "tarball"), ("newest", "git")])
def test_site_and_each_role_alone(tmp_path, core, source):
    origin = build_tarball(tmp_path) if source == "tarball" else f"git+file://{plain_clone(tmp_path / 'clone')},main"
    home = tmp_path / "home"
    env = install(origin, home, programs(core))
    shutil.copytree(ROOT / "tests/sandbox/inventory", home / "inventory")
    shutil.copy(STRANGER, home)
    command = programs(core) / "ansible-playbook"

    with Sandbox.temporary("installed") as sandbox:

        def play(*words):
            done = sandbox.run(command, "-i", "inventory", *words, env=env, cwd=home)
            warnings = re.findall(r"^\[[A-Z ]*WARNING\].*", done.stderr, re.MULTILINE)
            assert [line for line in warnings if not re.search(ANSIBLES_OWN, line)] == []
            return Run(done.returncode, done.stdout)

        def names(kind):
            return sorted(item["name"] for item in sandbox.cloud.resources()[kind])

        assert play("flexstart.gcp.site").changed > 0
        assert play("flexstart.gcp.site").changed == 0
        assert names("pools") == ["ironwood", "trillium"]
        job = sandbox.ssh("alice@login", "srun -p a4 -N1 -t10 ls /gcs-training-data")
        assert job.stdout.split() == ["train.csv"]
        assert "trillium" in play("flexstart.gcp.status").output

        play("stranger.yml")
        assert names("pools") == ["first", "ironwood", "second", "trillium"]
        assert {"first", "second", "a4"} <= set(sandbox.ssh("login", "sinfo -h -o %R").stdout.split())
        assert sandbox.ssh("controller", "ls /first /second").stdout.count("train.csv") == 2
