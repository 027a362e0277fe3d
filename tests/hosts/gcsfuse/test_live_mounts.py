"""Real gcsfuse under real systemd. The molecule scenario covers the role, the profiles and booting."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml
from ansible_runs import ROOT
from mount_option_texts import ONCE_TAKEN, REFUSED, TAKEN

STORAGE = yaml.safe_load((ROOT / "tests/sandbox/inventory/group_vars/all.yml").read_text())["sandbox_storage_options"]
DEAD_ENDPOINT = {"custom_endpoint": "http://127.0.0.1:9/storage/v1/"}
UNCHECKED = {"custom_endpoint": "http://127.0.0.1:9024/storage/v1/"}
OTHER_MODE = {"file_mode": "600"}


class Host:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        code = [sandbox.share(path) for path in (ROOT / "plugins/module_utils", Path(__file__).with_name("drive.py"))]
        self.sh(f"cp -r {' '.join(code)} /root")  # Where Python can keep what it has compiled.
        self.path = None

    def sh(self, script, user="root"):
        return self.sandbox.ssh(f"{user}@login", script).stdout.strip()

    def ensure_all(self, mounts, check=False, probe_seconds=None, **defaults):
        defaults = {"bucket": "sandbox-data", "options": STORAGE, **defaults}
        request = json.dumps({"mounts": mounts, "defaults": defaults, "check": check, "probe_seconds": probe_seconds})
        return json.loads(self.sandbox.ssh("login", "python3 drive.py", input=request).stdout)

    def attempt(self, check=False, **keys):
        return self.ensure_all([{"path": self.path, **keys}], check)[0]

    def ensure(self, **keys):
        result = self.attempt(**keys)
        assert not result["error"]
        return result

    def daemons(self):
        return self.sh(f"pgrep -f '^/usr/bin/gcsfuse .* ({self.path}|.*gcsfuse-trial-.*)$' || true").split()

    def sources(self):
        return self.sh(f"findmnt -rno SOURCE,TARGET | awk '$2 == \"{self.path}\" {{print $1}}'").split()

    def hold(self, how="cd {}"):
        """Start a process of alice's that uses the mount, and return its id."""
        return int(self.sh(f"{how.format(self.path)}; sleep 600 >/dev/null 2>&1 </dev/null & echo $!", "alice"))


@pytest.fixture(scope="module")
def login(sandbox):
    sandbox.storage.put("sandbox-data", "name", b"data")
    sandbox.storage.put("sandbox-data", "my 100% set/name", b"prefix")
    sandbox.storage.put("sandbox-models", "name", b"models")
    return Host(sandbox)


@pytest.fixture
def host(login, request):
    """Each test has a mount point of its own."""
    login.path = "/mnt/" + "".join(filter(str.isalnum, request.node.name))[4:]
    return login


@pytest.fixture(params=["/etc/fstab", "/root/fstab"], ids=["unit", "direct"])
def fstab(request):
    """Mounts go through systemd's units only for /etc/fstab."""
    return request.param


def test_a_mount_through_its_life(host, fstab):
    assert host.ensure(fstab=fstab, check=True)["actions"] == ["add_line", "mount"]
    assert host.sh(f"grep -s {host.path} {fstab}; ls -d {host.path} || true") == ""
    assert host.ensure(fstab=fstab)["healthy"]
    (daemon,) = host.daemons()
    assert "ssh" not in host.sh(f"cat /proc/{daemon}/cgroup")
    assert host.sh(f"cat {host.path}/name", "alice") == "data"
    assert host.ensure(fstab=fstab)["actions"] == []
    assert host.ensure(fstab=fstab, options="x-systemd.mount-timeout=20")["actions"] == ["update_line"]
    assert host.daemons() == [daemon]
    assert host.ensure(fstab=fstab, state="unmounted")["line"]
    assert host.sources() == []
    assert host.ensure(fstab=fstab, read_only=True)["actions"] == ["update_line", "mount"]
    assert host.ensure(fstab=fstab, state="absent")["actions"] == ["remove_line", "unmount"]
    assert host.sh(f"grep {host.path} {fstab}; ls -d {host.path} || true") == ""
    assert host.daemons() == []


def test_odd_names_and_options_reach_gcsfuse_and_read_back(host, fstab):
    host.path += " é-100%"
    options = r"file-mode=600 uid=alice gid=alice noexec noatime sync nosuid nodev user app-name='a $HOME\.b'"
    wanted = {"bucket": "gs://sandbox-data/my 100% set", "options": options, "fstab": fstab}
    host.ensure(**wanted)
    assert host.sh(f"cd '{host.path}'; stat -c '%a %U %G' name; cat name", "alice") == "600 alice alice\nprefix"
    assert host.ensure(**wanted)["differences"] == []


def test_a_bucket_mounts_at_a_path_of_its_own_name(host, fstab):
    host.path = "/sandbox-data"
    host.ensure(fstab=fstab)
    assert host.sources() == ["sandbox-data"]
    host.ensure(fstab=fstab, state="absent")


def test_all_buckets_mount_once(host):
    host.ensure(bucket="_")
    assert host.ensure(bucket="_")["actions"] == []
    assert host.sh(f"cat {host.path}/sandbox-models/name") == "models"


def test_a_wrong_bucket_behind_a_right_line_is_replaced(host):
    host.ensure()
    assert host.ensure(bucket="sandbox-models", state="present")["remount_pending"]
    assert host.ensure(bucket="sandbox-models", disrupt="never")["remount_pending"]
    assert host.ensure(bucket="sandbox-models")["actions"] == ["remount"]
    assert host.sh(f"cat {host.path}/name") == "models"


def test_stacked_mounts_with_a_dead_one_on_top_become_one(host):
    options = host.ensure()["options"].replace("nofail,", "")
    host.sh(f"mount -t gcsfuse -o {options} sandbox-data {host.path}")
    assert host.ensure(check=True)["differences"] == ["2 mounts are stacked"]
    host.hold()
    host.sh(f"kill -9 {host.daemons()[-1]}")
    seen = host.ensure(check=True)
    assert (seen["mounted"], seen["healthy"]) == (True, False)
    assert host.ensure(disrupt="never")["actions"] == ["remount"]
    assert (host.sources(), len(host.daemons())) == (["sandbox-data"], 1)


def test_a_daemon_that_hangs_is_never_ok_and_is_replaced_when_allowed(host):
    host.ensure()
    holder, (daemon,) = host.hold(), host.daemons()
    host.sh(f"kill -STOP {daemon}")
    left, replaced = (
        host.ensure_all([{"path": host.path}], probe_seconds=2, disrupt=disrupt)[0] for disrupt in ("if_idle", "always")
    )
    assert f"does not answer, and was left alone because it is in use by sleep (pid {holder}" in left["error"]
    assert (replaced["error"], replaced["healthy"]) == (None, True)
    assert daemon not in host.daemons()


def test_a_busy_mount_is_given_up_only_when_asked(host):
    host.ensure()
    holder = host.hold("exec 3<{}/name")
    assert f"sleep (pid {holder}, user alice)" in host.attempt(state="absent")["error"]
    assert host.ensure(bucket="sandbox-models", disrupt="always")["actions"] == ["update_line", "remount"]
    assert host.sh(f"cat {host.path}/name /proc/{holder}/fd/3") == "modelsdata"
    # Two daemons now name the path, and the old one must not be taken for the mount's.
    again = host.ensure(bucket="sandbox-models")
    assert (again["differences"], again["holders"]) == ([], [])


def test_a_job_in_a_container_keeps_the_mount_under_any_name(host):
    host.ensure()
    inside = f"mount --mkdir --bind {host.path} /mnt/inside; umount {host.path}; mount -t tmpfs other {host.path}"
    jobs = f"for d in {host.path} /mnt/inside; do cd $d; sleep 600 >/dev/null 2>&1 </dev/null & echo $!; done"
    _elsewhere, user = host.sh(f"unshare --mount sh -ec '{inside}; {jobs}'").split()
    result = host.ensure(options=OTHER_MODE)
    assert (result["actions"], result["remount_pending"]) == (["update_line"], True)
    assert [holder["pid"] for holder in result["holders"]] == [int(user)]


def test_a_mount_neither_hides_another_nor_goes_inside_one(host):
    inner = {"path": f"{host.path}/inner"}
    options = host.ensure(**inner)["options"].replace("nofail,", "")
    assert f"would hide {inner['path']}" in host.attempt()["error"]
    assert "inside the bucket mounted at" in host.attempt(path=f"{inner['path']}/more")["error"]
    assert host.ensure_all([{"path": host.path}, {**inner, "state": "absent"}])[0]["healthy"]
    host.sh(f"mount --mkdir -t gcsfuse -o {options} sandbox-models {inner['path']}")
    removed = host.ensure_all([{"path": host.path}, inner], state="absent")
    assert [result["actions"] for result in removed] == [["remove_line", "unmount"], ["unmount"]]


def test_a_required_unit_that_is_missing_or_fails_costs_no_mount(host):
    line = host.ensure()["line"]
    assert "no such unit" in host.attempt(requires="keys.service", check=True)["warnings"][0]
    assert "no such unit" in host.attempt(requires="keys.service")["error"]
    assert host.sh(f"grep {host.path} /etc/fstab") == line
    host.sh("printf '[Service]\\nType=oneshot\\nExecStart=false\\n' > /etc/systemd/system/keys.service")
    assert host.ensure(requires="keys.service")["actions"] == ["update_line"]
    failed = host.attempt(requires="keys.service", options=OTHER_MODE)
    assert failed["error"]
    assert (failed["healthy"], failed["actions"]) == (True, [])


def test_a_booting_node_mounts_by_profile_where_gcsfuse_has_profiles(host):
    wrapper = host.sandbox.share(Path(__file__).with_name("gcsfuse_with_profiles.py"))
    wanted = {"path": host.path, "bucket": "sandbox-data", "profile": "aiml-training", "options": STORAGE}
    on_node = f"from module_utils._gcsfuse.node import mount_all; exit(mount_all([{wanted}]))"
    host.sh(f"mkdir /opt/real; mv /usr/bin/gcsfuse /opt/real; install {wrapper} /usr/bin/gcsfuse")
    try:
        host.sandbox.ssh("login", "python3", input=on_node)
        # The folder exists only by implication, so the profile is in effect.
        assert host.sh(f"cat '{host.path}/my 100% set/name'") == "prefix"
        again = host.ensure(**wanted)
        assert (again["actions"], again["line"].endswith(",profile=aiml-training 0 0")) == ([], True)
    finally:
        host.sh("mv /opt/real/gcsfuse /usr/bin")
    assert host.ensure(**wanted)["actions"] == ["update_line"]


def test_a_user_that_only_the_kernel_sees_also_keeps_the_mount(host):
    host.ensure()
    in_flight = (
        "import os, socket, sys, time; a, b = socket.socketpair(); f = os.open(sys.argv[1], 0);"
        "socket.send_fds(a, [bytes(1)], [f]); os.close(f); os.fork() and os._exit(0); time.sleep(600)"
    )
    host.sh(f"python3 -c '{in_flight}' {host.path}/name >/dev/null 2>&1")
    result = host.ensure(options=OTHER_MODE)
    assert (result["actions"], result["remount_pending"]) == (["update_line"], True)
    assert "cannot be seen" in host.attempt(state="absent")["error"]
    assert host.sh(f"cat {host.path}/name") == "data"


@pytest.mark.parametrize(
    ("keys", "said"),
    [({"bucket": "no-such-bucket"}, "bucket doesn't exist"), ({"options": DEAD_ENDPOINT, "timeout": 2}, "within 2 s")],
    ids=["missing", "hanging"],
)
def test_a_first_mount_that_fails_leaves_nothing(host, fstab, keys, said):
    before = host.sh(f"touch {fstab}; cat {fstab}")
    failed, good = host.ensure_all([{"path": host.path, **keys}, {"path": f"{host.path}2"}], fstab=fstab)
    assert said in failed["error"]
    assert (failed["actions"], good["healthy"]) == ([], True)
    assert host.sh(f"cat {fstab}") == f"{before}\n{good['line']}".strip()
    assert (host.daemons(), host.sources()) == ([], [])
    assert (
        host.sh(f"ls -d {host.path}; systemctl list-units --failed --no-legend -t mount; systemctl list-jobs -q") == ""
    )


def test_bad_settings_reach_neither_a_busy_mount_nor_its_line(host):
    line = host.ensure()["line"]
    host.hold()
    daemons = host.daemons()
    assert "bucket doesn't exist" in host.attempt(bucket="no-such-bucket")["error"]
    assert (host.sh(f"grep {host.path} /etc/fstab"), host.daemons()) == (line, daemons)
    assert host.sh("ls /tmp | grep gcsfuse-trial || true") == ""


@pytest.mark.parametrize("pending", [False, True])
def test_a_failure_after_the_unmount_brings_the_mount_back_and_stops_no_service(host, pending):
    host.ensure(options=OTHER_MODE)
    if pending:
        host.ensure(state="present")
    service = f"needs-mount-{pending}"
    host.sh(f"systemd-run --unit {service} -p RequiresMountsFor={host.path} sleep 600")
    before = host.sh("cat /etc/fstab")
    # The trial mount does without the cache, so only the real one fails.
    failed = host.attempt(bucket="sandbox-models", cache_dir="/etc/passwd")
    assert "not a directory" in failed["error"]
    assert (failed["healthy"], failed["actions"], host.sh("cat /etc/fstab")) == (True, [], before)
    assert host.sh(f"stat -c %a {host.path}/name; cat {host.path}/name") == "600\ndata"
    assert host.sh(f"systemctl is-active {service}") == "active"


def test_the_cache_waits_for_the_unit_that_brings_its_disk(host):
    unit = "[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=mount --mkdir -t tmpfs ssd /ssd\n"
    host.sh(f"echo '{unit}' > /etc/systemd/system/ssd.service")
    result = host.ensure(cache_dir="/ssd", requires="ssd.service")
    assert result["warnings"] == []
    assert host.sh(f"cat {host.path}/name >/dev/null; findmnt -no SOURCE -T {result['cache_dir']}") == "ssd"


@pytest.mark.parametrize("state", ["mounted", "absent"])
def test_a_unit_that_still_waits_for_storage_is_called_off(host, state):
    host.ensure(options=DEAD_ENDPOINT, state="present")
    host.sh(
        f"systemctl start --no-block {host.path}; until pgrep -f '[-]-foreground .*{host.path}$'; do sleep .1; done"
    )
    assert host.ensure(state=state, timeout=20)["healthy"] == (state == "mounted")
    assert len(host.daemons()) == (state == "mounted")


def test_a_unit_that_overrides_the_line_is_not_a_quiet_ok(host):
    options = host.ensure(state="present")["options"]
    folder = f"/etc/systemd/system/mnt-{Path(host.path).name}.mount.d"
    host.sh(f"mkdir {folder}; printf '[Mount]\\nOptions={options},uid=5\\n' > {folder}/site.conf")
    result = host.ensure()
    assert result["remount_pending"]
    assert 'uid is "5" but should be unset' in result["warnings"][0]


def test_two_runs_at_once_mount_each_path_once(host):
    lists = [[{"path": host.path}, {"path": f"{host.path}-{own}"}] for own in "ab"]
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(host.ensure_all, lists)
    assert all(result["healthy"] for result in first + second)
    assert sorted([first[0]["actions"], second[0]["actions"]]) == [[], ["add_line", "mount"]]
    assert (host.sources(), host.sh(f"grep -c {host.path} /etc/fstab")) == (["sandbox-data"], "3")


def test_five_converged_mounts_start_as_many_processes_as_one(host):
    mounts = [{"path": f"{host.path}/{number}"} for number in range(5)]
    host.ensure_all(mounts, fstab="/root/fstab")
    one, five = (host.ensure_all(some, fstab="/root/fstab") for some in (mounts[:1], mounts))
    assert [(result["healthy"], result["actions"]) for result in five] == [(True, [])] * 5
    assert five[0]["processes"] == one[0]["processes"]


def mounts_with_the_helper(host, text):
    """Whether the text mounts as somebody's own line."""
    storage = ",".join(f"{name}={value}" for name, value in STORAGE.items())
    line = f"sandbox-data /mnt/theirs gcsfuse {text},{storage} 0 0\n"
    script = "cat > theirs; mkdir -p /mnt/theirs; mount -T theirs /mnt/theirs && umount /mnt/theirs"
    return host.sandbox.ssh("login", script, input=line, check=False).returncode == 0


def test_option_text_that_the_helper_takes_mounts_and_stays_converged(host):
    mounts = [{"path": f"{host.path}/{number}", "options": text} for number, text in enumerate(TAKEN)]
    first, second = (host.ensure_all(mounts, fstab="/root/fstab") for _ in range(2))
    assert [(result["error"], result["healthy"]) for result in first] == [(None, True)] * len(TAKEN)
    assert [(result["actions"], result["differences"]) for result in second] == [([], [])] * len(TAKEN)


@pytest.mark.matrix
def test_the_helper_agrees_on_what_is_taken_and_refused(host):
    assert [text for text in [*TAKEN, *ONCE_TAKEN, *REFUSED] if mounts_with_the_helper(host, text)] == list(TAKEN)
    assert [text for text in REFUSED if not host.attempt(options=text, check=True)["error"]] == []


def test_read_only_in_a_config_file_holds(host):
    host.sh("printf 'file-system:\\n  fuse-options: [ro]\\n' > /root/config.yaml")
    host.ensure(options="config_file=/root/config.yaml")
    assert "Read-only file system" in host.sh(f"touch {host.path}/new 2>&1 || true")
    assert host.sh(f"cat {host.path}/name", "alice") == "data"
    assert host.ensure(options="config_file=/root/config.yaml")["actions"] == []


def test_a_line_with_noauto_mounts_by_hand(host):
    host.ensure(options="rw,noauto,user", state="present")
    assert host.sh(f"mount --mkdir {host.path} >/dev/null; cat {host.path}/name") == "data"
    assert host.ensure(options="rw,noauto,user", state="present")["differences"] == []


def test_the_next_run_sweeps_up_the_trial_of_one_that_was_killed(host):
    host.ensure()
    killed = (
        "import os; from module_utils._gcsfuse import node, trials;"
        "trials._remove_trial = lambda folder: os.kill(os.getpid(), 9);"
        f"node.mount_all([{ {'path': host.path, 'bucket': 'sandbox-models', 'options': STORAGE} }])"
    )
    host.sandbox.ssh("login", "python3", input=killed, check=False)
    assert host.ensure(check=True)["warnings"] == []
    assert (len(host.daemons()), host.sh("grep -c gcsfuse-trial /proc/mounts")) == (2, "1")
    assert "that an interrupted run left" in host.ensure()["warnings"][0]
    assert (len(host.daemons()), host.sh("ls /tmp | grep -h gcsfuse-trial /proc/mounts - || true")) == (1, "")


@pytest.fixture(scope="module")
def unchecked_storage(login):
    server = login.sandbox.share(Path(__file__).with_name("unchecked_storage.py"))
    login.sh(f"systemd-run python3 {server}; until ss -Hltn | grep -q :9024; do sleep .1; done")


@pytest.mark.parametrize(
    ("status", "said"),
    [
        (404, "Check the bucket's name"),
        (403, "Permission denied"),
        pytest.param(0, "no answer", marks=pytest.mark.matrix),
    ],
)
def test_a_bucket_that_mounts_but_cannot_be_listed_is_no_success(host, unchecked_storage, status, said):
    wanted = {"bucket": f"status-{status}", "options": UNCHECKED, "timeout": 8}
    error = host.attempt(**wanted)["error"]
    assert "cannot be listed" in error and said in error
    assert (host.daemons(), host.sh(f"grep {host.path} /etc/fstab /proc/mounts; ls -d {host.path} || true")) == ([], "")
    host.ensure()
    daemons = host.daemons()
    assert "cannot be listed" in host.attempt(**wanted)["error"]
    assert host.daemons() == daemons
