"""Our defaults never widen access, or undo read-only, in silence."""

import re

import pytest

from ansible_collections.flexstart.gcp.plugins.module_utils._gcsfuse import config_files, read
from ansible_collections.flexstart.gcp.plugins.module_utils._gcsfuse.mounter import Mounter


@pytest.fixture(autouse=True)
def fuse_conf(tmp_path, monkeypatch):
    monkeypatch.setattr(config_files, "FUSE_CONF", str(tmp_path / "fuse.conf"))
    (tmp_path / "fuse.conf").write_text("#user_allow_other\n")
    return tmp_path / "fuse.conf"


@pytest.fixture
def with_config(present, tmp_path):
    def run(text, options="", **keys):
        (tmp_path / "config.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return present(options=f"config_file={tmp_path}/config.yaml,{options}", **keys)

    return run


def switches(result):
    """The line's options, less those that every line has."""
    words = result["mounts"][0]["options"].split(",")
    return ",".join(word for word in words if not word.startswith(("_netdev", "nofail", "config_file")))


@pytest.mark.parametrize(
    "text",
    [
        "file-system:\n  fuse-options: [ro]\n",
        "file-system:\n  fuse-options: ro\n  uid: 5\n",
        "file-system:\n  fuse-options: 'rw,ro' # noexec\n",
        'file-system:\r\n  fuse-options:\r\n  - allow_other  # sync\r\n\r\n  - "ro"\r\nlogging:\r\n  format: sync\r\n',
        "file-system:\n  # fuse-options: [noexec]\n  fuse-options: [\n    nonempty,\n    ro,\n  ]\n",
        "file-system: {fuse-options: ro, temp-dir: /sync}\n",
        "file-system:\n  fuse-options: >-\n    ro\n",
        "File-System.FUSE-options: !!seq [ro]\n",
        "shared: &safe\n  - ro\nfile-system:\n  fuse-options: *safe\n",
        '{"file-system":{"fuse-options":["ro"]},"app-name":"noexec"}',
        "file-system:\n  fuse-options: [ro]\n".encode("utf-16"),
    ],
)
def test_read_only_in_a_config_file_holds(with_config, text):
    assert switches(with_config(text)) == "ro,allow_other"
    assert not with_config(text)["changed"]


@pytest.mark.parametrize(
    ("in_file", "keys", "line"),
    [
        ("[]", {}, "rw,allow_other"),
        ("[ro, rw]", {}, "rw,allow_other"),
        ("[ro]", {"options": "rw,noexec"}, "ro,allow_other,noexec"),
        ("[ro]", {"allow_other": False}, "ro"),
        ("[ro]", {"read_only": False}, "rw,allow_other"),
        ("[noexec, max_read=8192]", {}, "rw,allow_other,noexec,max_read=8192"),
        ("[noexec, max_read=8192]", {"options": "exec,max_read=4096"}, "rw,allow_other,max_read=4096"),
        ("[allow_other, ro]", {"allow_other": False}, "ro"),
    ],
)
def test_a_config_files_options_lie_under_the_mounts_own(with_config, in_file, keys, line):
    assert switches(with_config(f"file-system:\n  fuse-options: {in_file}\n", **keys)) == line


@pytest.mark.parametrize(("in_file", "said"), [("[allow_other]", "turns allow_other off"), ("[*more]", "YAML alias")])
def test_a_config_file_that_would_win_unseen_is_refused(with_config, fstab, in_file, said):
    assert said in with_config(f"file-system:\n  fuse-options: {in_file}\n", allow_other=False)["msg"]
    assert not fstab.exists()


def test_a_config_file_that_is_not_there_yet_gets_a_warning(present, tmp_path):
    (warning,) = present(options={"config_file": str(tmp_path / "later.yaml")})["warnings"]
    assert "later.yaml cannot be read" in warning


@pytest.mark.parametrize(
    ("line", "keys", "said"),
    [
        ("rw,_netdev,implicit_dirs", {"options": "rw,_netdev,implicit_dirs"}, "opens it to all users"),
        ("ro,allow_other", {}, "becomes writable"),
        ("rw,_netdev", {"options": "allow_other"}, None),
        ("rw,_netdev", {"allow_other": False}, None),
        ("ro,allow_other", {"read_only": False}, None),
        ("ro,allow_other", {"read_only": True}, None),
        ("rw,allow_other", {}, None),
    ],
)
def test_a_default_that_widens_an_existing_line_warns_once(present, fstab, line, keys, said):
    fstab.write_text(f"owl-data /owl gcsfuse {line} 0 0\n")
    for warnings in (present(check=True, **keys)["warnings"], present(**keys)["warnings"]):
        assert [said in warning for warning in warnings] == ([True] if said else [])
    assert present(**keys)["warnings"] == []


def test_a_line_for_users_to_mount_has_nothing_that_stops_them(present, fuse_conf):
    result = present(options="rw,noauto,user")
    assert (result["mounts"][0]["options"], result["warnings"]) == ("rw,_netdev,noauto,user,noexec", [])
    assert "lacks user_allow_other" in present(options="noauto,user,allow_other")["warnings"][0]
    fuse_conf.write_text("user_allow_other\n")
    assert "allow_other" in present(options="rw,noauto,user")["mounts"][0]["options"]
    (warning,) = present(options="user")["warnings"]
    assert "fails with nofail" in warning


def test_files_of_the_system_are_not_hidden(present, fstab, tmp_path, monkeypatch):
    assert "holds files of the system" in present(path="/usr/share/doc")["msg"]
    monkeypatch.setattr(read, "_SYSTEM_TREES", re.compile(re.escape(f"{tmp_path}/")))
    (tmp_path / "app").mkdir()
    assert present(path=str(tmp_path / "app"))["changed"]
    (tmp_path / "app/file").touch()
    assert not present(path=str(tmp_path / "app"))["failed"]


@pytest.mark.parametrize("state", ["mounted", "present"])
def test_a_required_unit_that_is_missing_gets_a_warning_where_it_stops_nothing(present, monkeypatch, state):
    monkeypatch.setattr(Mounter, "missing_units", lambda _self, _options: ["keys.service"])
    result = present(requires="keys.service", state=state, check=state == "mounted")
    assert not result["failed"] and "requires keys.service, but this host has no such unit" in result["warnings"][0]


@pytest.mark.parametrize("removes", [True, False])
def test_the_mount_point_may_stay(present, tmp_path, removes):
    (tmp_path / "owl").mkdir()
    present(path=str(tmp_path / "owl"))
    assert present(path=str(tmp_path / "owl"), state="absent", remove_mount_point=removes)["changed"]
    assert (tmp_path / "owl").exists() != removes
