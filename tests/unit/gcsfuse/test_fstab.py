import os
import subprocess
import sys

import pytest
from ansible_runs import ROOT
from hypothesis import given, settings
from hypothesis import strategies as st
from mount_option_texts import ONCE_TAKEN

from ansible_collections.flexstart.gcp.plugins.module_utils._core.errors import DeadlineExceeded, InputError
from ansible_collections.flexstart.gcp.plugins.module_utils._gcsfuse.fstab import FstabFile, edit, entries, format_line
from ansible_collections.flexstart.gcp.plugins.module_utils._gcsfuse.plan import FoundMount, plan_mount
from ansible_collections.flexstart.gcp.plugins.module_utils._gcsfuse.wanted import parse_mount

LINE = b"owl-data /owl gcsfuse rw,_netdev,nofail,allow_other 0 0"
ROOT_LINE = b"UUID=1 / ext4 defaults 0 1\n"

ENDINGS = st.sampled_from([b"\n", b"\r\n"])
OTHERS = st.one_of(
    st.binary(max_size=30).map(lambda noise: noise.replace(b"\n", b"")),
    st.sampled_from(
        [
            b"# caf\xe9 \x85\x0c",
            b"#old /owl gcsfuse rw 0 0",
            b"\xef\xbb\xbf# /owl is a bucket",
            b"ckpt /owl-ckpt gcsfuse rw 0 0",
            b"/owl /srv none bind",
            b"a\t/owl\\040x\tgcsfuse\trw",
        ]
    ),
)
OURS = st.sampled_from([b"old /owl gcsfuse rw", b"  old\t/\\157wl  fuse.gcsfuse ro 0 2", LINE])
LINES = st.lists(st.tuples(st.one_of(OTHERS.map(lambda x: (False, x)), OURS.map(lambda x: (True, x))), ENDINGS))


def converge(content, state):
    mount = parse_mount({"bucket": "owl-data", "path": "/owl", "state": state})
    found = tuple(entry for entry in entries(content) if entry.path == "/owl")
    plan = plan_mount(mount, mount.options, FoundMount("/owl", found))
    return edit(content, found, plan.line) if plan.line_action else content


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(LINES, st.booleans())
def test_an_edit_keeps_every_other_byte_and_is_idempotent(lines, final_newline):
    lines = [(ours, text + ending) for (ours, text), ending in lines]
    if lines and not final_newline:
        lines[-1] = (lines[-1][0], lines[-1][1].rstrip(b"\r\n"))
    content = b"".join(text for _, text in lines)
    others = b"".join(text for ours, text in lines if not ours)

    assert converge(content, "absent") == others
    written = converge(content, "present")
    assert converge(written, "present") == written
    head, line, tail = written.partition(LINE)
    assert line
    assert head[-1:] in (b"", b"\n")
    rest = head + tail.removeprefix(b"\r").removeprefix(b"\n")
    # Only a last line without an end gains one, and only when ours has to follow it.
    unfinished = content == others and content[-1:] not in (b"", b"\n")
    assert rest in ((others + b"\n", others + b"\r\n") if unfinished else (others,))


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.text(" \t\n\r\\#,\"'04é\u2028a", max_size=8), st.sampled_from(["path", "bucket", "options"]))
def test_no_value_can_add_a_field_an_option_or_a_line(text, key):
    values = {"path": f"/a{text}z", "bucket": f"owl/a{text}z", "options": {"app_name": f"a{text}z"}}
    try:
        mount = parse_mount({"bucket": "owl", "path": "/owl", key: values[key]})
    except InputError:
        return
    line = format_line(mount.bucket, mount.path, mount.options)
    (entry,) = entries(line.encode())
    assert len(line.split()) == 6
    assert (entry.path, entry.options) == (mount.path, mount.options)


@pytest.mark.parametrize(
    "line",
    [
        b"owl-data\t/owl/\tfuse.gcsfuse\tdefaults,allow_other,implicit-dirs=true,file-mode=0644,nofail,_netdev\r\n",
        b" owl-data //owl gcsfuse file_mode=600,file_mode=644,implicit_dirs,_netdev,nofail,allow_other 0 # ours",
    ],
)
def test_a_line_that_means_the_same_is_left_alone(present, fstab, line):
    fstab.write_bytes(line)
    assert not present(options="implicit_dirs,file_mode=644")["changed"]
    assert fstab.read_bytes() == line


@pytest.mark.parametrize(
    "broken", ["implicit_dirs=yes", "--implicit-dirs", "implicit-dirs=false,implicit_dirs", "implicit_dirs,allow-other"]
)
def test_a_line_that_only_looks_the_same_is_rewritten(present, fstab, broken):
    fstab.write_text(f"owl-data /owl gcsfuse _netdev,nofail,allow_other,{broken} 0 0\n")
    assert present(options="implicit_dirs")["mounts"][0]["actions"] == ["update_line"]


def test_the_whole_path_is_matched_and_its_line_updated_in_place(present, fstab):
    fstab.write_bytes(
        b"a /owl-ckpt gcsfuse rw\r\nold /owl gcsfuse ro 0 0  # why\r\n" + ROOT_LINE + b"b /owl gcsfuse rw"
    )
    assert present()["changed"]
    assert fstab.read_bytes() == b"a /owl-ckpt gcsfuse rw\r\n" + LINE + b"  # why\r\n" + ROOT_LINE


def test_a_path_through_a_symlink_is_the_same_path(present, fstab, tmp_path):
    (tmp_path / "link").symlink_to("real")
    fstab.write_text(f"old {tmp_path}/real/owl gcsfuse rw 0 0\n")
    assert present(path=f"{tmp_path}/link/owl")["mounts"][0]["actions"] == ["update_line"]
    both = present(mounts=[{"path": f"{tmp_path}/{name}/owl"} for name in ("link", "real")])
    assert "more than once" in both["msg"]


@pytest.mark.parametrize("state", ["present", "absent"])
@pytest.mark.parametrize(
    ("content", "said"),
    [
        (ROOT_LINE + b"nas:/x /owl/ nfs rw 0 0\n", "Line 2 of"),
        (ROOT_LINE.decode().encode("utf-16"), "Save it as UTF-8"),
        (ROOT_LINE.replace(b"\n", b"\r") * 2, "Unix line ends"),
        (ROOT_LINE + LINE + b"\r" + ROOT_LINE, "Unix line ends"),
        (b"#" * (2**20 + 1), "limit of 1 MiB"),
    ],
    ids=["foreign", "utf-16", "cr", "one-cr", "huge"],
)
def test_a_file_that_cannot_be_edited_safely_is_refused_whole(present, fstab, content, said, state):
    fstab.write_bytes(content)
    result = present(mounts=[{"path": "/first"}, {"path": "/owl", "state": state}])
    assert said in result["msg"]
    assert fstab.read_bytes() == content


def test_a_write_keeps_mode_owner_attributes_and_symlink(present, fstab):
    real = fstab.with_name("real")
    real.write_bytes(ROOT_LINE)
    real.chmod(0o640)
    owner = (12, 34) if os.geteuid() == 0 else (os.getuid(), os.getgid())
    os.chown(real, *owner)
    fstab.symlink_to("real")
    inode = real.stat().st_ino

    backup = present(backup=True)["mounts"][0]["backup_file"]

    assert fstab.is_symlink()
    assert real.read_bytes() == ROOT_LINE + LINE + b"\n"
    assert real.stat().st_ino != inode
    for status in (real.stat(), os.stat(backup)):
        assert (status.st_mode & 0o7777, status.st_uid, status.st_gid) == (0o640, *owner)
    with open(backup, "rb") as file:
        assert file.read() == ROOT_LINE
    assert len(os.listdir(fstab.parent)) == 3


def test_a_write_keeps_extended_attributes(present, fstab):
    fstab.touch()
    name = "security.selinux" if os.geteuid() == 0 else "user.context"
    try:
        os.setxattr(fstab, name, b"system_u:object_r:etc_t:s0\0")
    except (OSError, AttributeError):
        pytest.skip("The temporary folder has no extended attributes.")
    assert present()["changed"]
    assert os.getxattr(fstab, name) == b"system_u:object_r:etc_t:s0\0"


def test_a_full_disk_leaves_the_file_whole(present, fstab, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    fstab.write_bytes(ROOT_LINE)
    monkeypatch.setattr(os, "fsync", full)
    result = present()
    assert (result["failed"], result["changed"]) == (True, False)
    assert "No space left" in result["msg"]
    assert (fstab.read_bytes(), os.listdir(fstab.parent)) == (ROOT_LINE, ["fstab"])


def test_the_wait_for_the_lock_ends(fstab):
    with (
        FstabFile(str(fstab)).locked(1),
        pytest.raises(DeadlineExceeded, match="Another run"),
        FstabFile(str(fstab)).locked(0.1),
    ):
        pass


WRITER = """
import sys
from ansible_collections.flexstart.gcp.plugins.module_utils._gcsfuse import binary, node
binary.LOCATIONS = ()
print(flush=True)
sys.stdin.read()
paths = [f"/{owner}{number}" for number in range(15) for owner in (sys.argv[2], "both")]
defaults = {"bucket": "owl", "state": "present", "fstab": sys.argv[1]}
sys.exit(node.mount_all([{"path": path} for path in paths], defaults))
"""


def test_runs_at_once_lose_no_line_and_double_none(fstab):
    fstab.write_bytes(ROOT_LINE)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    runs = [
        subprocess.Popen([sys.executable, "-c", WRITER, fstab, n], cwd=ROOT / "collections", **pipes) for n in "abc"
    ]
    for run in runs:
        run.stdout.readline()
    for run in runs:
        run.stdin.close()
    assert [run.wait() for run in runs] == [0, 0, 0]
    wanted = ["/", *(f"/{owner}{number}" for owner in ("a", "b", "c", "both") for number in range(15))]
    assert sorted(entry.path for entry in entries(fstab.read_bytes())) == sorted(wanted)


@pytest.mark.parametrize("word", ONCE_TAKEN)
def test_a_word_that_only_an_older_mount_takes_leaves_the_line(present, fstab, word):
    fstab.write_text(f"owl-data /owl gcsfuse _netdev,nofail,allow_other,{word} 0 0\n")
    assert present(options=word)["changed"] and word not in fstab.read_text()
