"""What a VM does at boot. Nothing is mounted or started here: tests/hosts/slurm/controller does that."""

import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from ansible_collections.flexstart.gcp.plugins.module_utils._compute.flex_vm import (
    node,
    node_disks,
    node_slurm,
    startup,
)
from ansible_collections.flexstart.gcp.plugins.module_utils._compute.flex_vm.startup import secret_url
from ansible_collections.flexstart.gcp.plugins.module_utils._core.errors import FlexstartError

ATTRIBUTE = "/computeMetadata/v1/instance/guest-attributes/flexstart/boot-failure"
CLOSED_PORT = "127.0.0.1:9"
STAND_INS = {
    "local_ssd": "mount_local_ssd",
    "file_systems": "mount_file_systems",
    "mounts": "mount_all",
    "auth_secret": "install_key",
    "slurmd": "start_slurmd",
}


@pytest.fixture
def reports(monkeypatch):
    """What a metadata server on the loopback address was told."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_PUT(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if (self.path, self.headers["Metadata-Flavor"]) == (ATTRIBUTE, "Google"):
                received.append(json.loads(body))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("GCE_METADATA_HOST", f"127.0.0.1:{server.server_port}")
        yield received
        server.shutdown()


@pytest.fixture
def boot(tmp_path, monkeypatch, reports):
    """Boots with every step. Returns the exit status, and the steps that were begun."""
    log = tmp_path / "steps"

    def run(failing=None, **scripts):
        def stand_in(step):
            def take(*_settings):
                log.write_text(f"{log.read_text()}{step}\n")
                if step == failing:
                    raise KeyError("no such thing")

            return take

        monkeypatch.setattr(node, "FOLDER", str(tmp_path))
        for step, function in STAND_INS.items():
            monkeypatch.setattr(node, function, stand_in(step))
        settings = {**dict.fromkeys(STAND_INS, "wanted"), "mount_defaults": {}}
        for step in ("startup_script", "health_check"):
            settings[step] = f"echo {step} >> {log}\n{scripts.get(step, '')}"
        (tmp_path / "settings.json").write_text(json.dumps(settings))
        return node.main([str(tmp_path / "settings.json")]), log.read_text().split()

    return run


def test_slurmd_starts_last_and_no_script_sees_the_key(boot, reports):
    order = ["startup_script", "local_ssd", "file_systems", "mounts", "health_check", "auth_secret", "slurmd"]
    assert (boot(), reports) == ((0, order), [])


@pytest.mark.parametrize("step", STAND_INS)
def test_any_error_ends_the_boot_and_is_reported(boot, reports, step):
    status, begun = boot(failing=step)
    assert (status, begun[-1]) == (1, step)
    assert reports == [{"format": 1, "step": step, "lines": "'no such thing'"}]


@pytest.mark.parametrize("step", ["startup_script", "health_check"])
@pytest.mark.parametrize(
    ("script", "lines"),
    [
        ("seq 100; echo no GPU > /dev/stderr; false", "92\n93\n94\n95\n96\n97\n98\n99\n100\nno GPU"),
        ("exit 3", "It printed nothing, and ended with status 3."),
        (r"printf 'caf\351'; false", "caf\ufffd"),
        ("printf %09999d 0; false", "0" * 2000),
    ],
    ids=["lines", "silence", "not-utf-8", "one-long-line"],
)
def test_a_scripts_last_lines_are_reported(boot, reports, step, script, lines):
    status, begun = boot(**{step: script})
    assert (status, begun[-1], reports) == (1, step, [{"format": 1, "step": step, "lines": lines}])


def test_a_daemon_that_a_script_leaves_behind_does_not_hold_up_the_boot(boot, tmp_path):
    os.mkfifo(tmp_path / "end")
    assert boot(startup_script=f"cat {tmp_path}/end &")[0] == 0
    (tmp_path / "end").write_text("")  # Returns only if the daemon is still there.


def test_a_bucket_that_does_not_mount_is_named():
    with pytest.raises(FlexstartError, match=r"mounts\[0\] \(/data\): bucket must be set"):
        node._mount_buckets({}, [{"path": "/data"}])


@pytest.mark.parametrize("newer", ["python3.11", None])
def test_an_old_python3_is_passed_over_or_reported(tmp_path, monkeypatch, reports, newer):
    programs = tmp_path / "bin"
    programs.mkdir()
    for name in ("install", "cat", "base64", "curl"):
        (programs / name).symlink_to(shutil.which(name))
    (programs / "python3").symlink_to(shutil.which("false"))
    if newer:
        (programs / newer).symlink_to(os.path.realpath(sys.executable))
    monkeypatch.setattr(startup, "FOLDER", str(tmp_path / "node"))
    (tmp_path / "script").write_text(startup.startup_script({"mount_defaults": {}}))
    environment = {"PATH": str(programs), "GCE_METADATA_HOST": os.environ["GCE_METADATA_HOST"]}
    done = subprocess.run([shutil.which("bash"), tmp_path / "script"], env=environment, capture_output=True, text=True)
    if newer:
        assert (done.returncode, done.stderr, reports) == (0, "", [])
    else:
        assert (done.returncode, done.stderr.count("\n"), reports[0]["step"]) == (1, 1, "python")
        assert "no Python 3.9 or later" in reports[0]["lines"]


@pytest.fixture
def disks(tmp_path, monkeypatch):
    """A folder in place of /dev/disk, and the commands that would have run."""
    commands = []
    monkeypatch.setattr(node_disks, "_DISKS", tmp_path)
    monkeypatch.setattr(node_disks, "run", lambda argv, *_, **__: commands.append(argv))
    monkeypatch.setattr(node_disks, "_is_mounted", lambda path: any(argv[-1] == path for argv in commands))

    def add(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).touch()
        return [str(tmp_path / name) for name in names]

    add("by-id/google-persistent-disk-0", "by-id/google-local-nvme-ssd-0-part1", "by-id/google-local-data")
    return SimpleNamespace(add=add, commands=commands, path=str(tmp_path / "scratch"))


def test_local_ssds_are_striped_once_and_no_other_disk_is_touched(disks):
    ssds = disks.add("by-id/google-local-nvme-ssd-0", "by-id/google-local-nvme-ssd-1")
    for _boot in range(2):
        node_disks.mount_local_ssd(disks.path)
    stripe, make, mount = disks.commands
    assert stripe == ["mdadm", "--create", "/dev/md/flexstart", "--run", "--level=0", "--raid-devices=2", *ssds]
    assert make[-1] == mount[-2] == "/dev/md/flexstart"
    assert os.stat(disks.path).st_mode & 0o7777 == 0o1777


@pytest.mark.parametrize(
    ("names", "programs"),
    [
        (["by-id/google-local-ssd-0"], ["mkfs.ext4", "mount"]),
        (["by-label/flexstart-ssd", "by-id/google-local-nvme-ssd-0"], ["mount"]),
    ],
)
def test_one_ssd_needs_no_stripe_and_a_reboot_keeps_the_data(disks, names, programs):
    device = disks.add(*names)[0]
    node_disks.mount_local_ssd(disks.path)
    assert [argv[0] for argv in disks.commands] == programs and disks.commands[-1][-2] == device


def test_a_vm_without_local_ssds_does_not_fill_its_boot_disk_instead(disks):
    with pytest.raises(FlexstartError, match="no local SSD"):
        node_disks.mount_local_ssd(disks.path)
    assert not disks.commands


def test_a_mount_that_mounts_nothing_is_a_failure(disks, monkeypatch):
    monkeypatch.setattr(node_disks, "_is_mounted", lambda _path: False)
    with pytest.raises(FlexstartError, match="nothing is mounted there"):
        node_disks.mount_file_systems([{"src": "filer:/a b", "path": disks.path, "fstype": "nfs", "opts": "ro"}])
    assert disks.commands == [["mount", "-t", "nfs", "-o", "ro", "--", "filer:/a b", disks.path]]


@pytest.fixture
def systemd(tmp_path, monkeypatch):
    commands = []
    monkeypatch.setattr(node_slurm, "_DROP_INS", tmp_path)
    monkeypatch.setattr(node_slurm, "_SETTLE_SECONDS", 0)
    monkeypatch.setattr(node_slurm, "systemctl", lambda *words: commands.append(f"{words[0]} {words[-1]}"))
    monkeypatch.setattr(node_slurm, "read_journal", lambda *_: "fatal: Unable to establish controller")
    return commands


@pytest.mark.parametrize("uses_munge", [True, False])
def test_a_slurmd_that_comes_up_on_a_later_try_is_no_failure(systemd, monkeypatch, uses_munge):
    looks = [("active", "1"), ("activating", "1"), ("active", "2"), ("active", "2")]
    units = [{"ActiveState": state, "InvocationID": run} for state, run in looks]
    monkeypatch.setattr(node_slurm, "read_unit", lambda _: units.pop(0))
    node_slurm.start_slurmd({"conf_server": CLOSED_PORT, "uses_munge": uses_munge, "key_path": "/"})
    assert (systemd[1:], units) == (["start munge"] * uses_munge + ["restart slurmd"], [])


def test_a_slurmd_that_never_comes_up_is_stopped_and_explained(systemd, monkeypatch, tmp_path):
    monkeypatch.setattr(node_slurm, "_START_SECONDS", 0)
    monkeypatch.setattr(node_slurm, "read_unit", lambda _: {"ActiveState": "activating"})
    with pytest.raises(FlexstartError, match=r"Unable to establish controller\nThere is no .*slurm_flex_auth_secret"):
        node_slurm.start_slurmd({"conf_server": CLOSED_PORT, "uses_munge": False, "key_path": f"{tmp_path}/slurm.key"})
    assert systemd[-1] == "stop slurmd"


@pytest.mark.parametrize("is_listening", [False, True])
def test_the_time_for_slurmd_starts_again_only_while_slurmctld_is_stopped(systemd, monkeypatch, is_listening):
    def start_deadline(_seconds):
        looks = iter([False, False, True])
        return SimpleNamespace(expired=lambda: next(looks), sleep=lambda _: None)

    states = iter(["activating"] * 9 + ["active"] * 2)
    monkeypatch.setattr(node_slurm, "Deadline", start_deadline)
    monkeypatch.setattr(node_slurm, "read_unit", lambda _: {"ActiveState": next(states)})
    with socket.create_server(("127.0.0.1", 0)) as server:
        controller = f"127.0.0.1:{server.getsockname()[1]}" if is_listening else CLOSED_PORT
        assert node_slurm._wait_for_slurmd(controller) != is_listening


def test_the_key_comes_from_secret_manager_and_only_its_owner_reads_it(cloud, monkeypatch, tmp_path):
    def install(name):
        url = secret_url(name, cloud.project, cloud.endpoints()["secretmanager"])
        node_slurm.install_key({"url": url, "path": str(key)})

    assert urlsplit(secret_url("key", "p", None)).netloc == "secretmanager.googleapis.com"
    key = tmp_path / "slurm/slurm.key"
    monkeypatch.setattr(node_slurm.time, "sleep", lambda _: None)
    cloud.set_secret("key", b"\x00\xff" * 512)
    cloud.fail("versions.access", status=503)
    install("key")
    assert (key.read_bytes(), key.stat().st_mode & 0o777) == (b"\x00\xff" * 512, 0o600)
    with pytest.raises(FlexstartError, match=r"secrets/missing.*HTTP 404"):
        install("missing")


def test_an_error_gives_the_line_as_the_user_counts_it(boot, reports):
    boot(startup_script="/no/such/program")  # after the fixture's own line
    assert "startup_script: line 2: /no/such/program" in reports[0]["lines"]
