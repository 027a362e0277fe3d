import re

import pytest
import yaml
from mount_option_texts import TAKEN

from ansible_collections.flexstart.gcp.plugins.module_utils._core.errors import InputError
from ansible_collections.flexstart.gcp.plugins.module_utils._gcsfuse import node
from ansible_collections.flexstart.gcp.plugins.module_utils._gcsfuse.mounter import unit_name
from ansible_collections.flexstart.gcp.plugins.module_utils._gcsfuse.options import from_fstab, render
from ansible_collections.flexstart.gcp.plugins.module_utils._gcsfuse.wanted import parse_mount, parse_mounts

BASE = {"bucket": "owl-data", "path": "/data"}


def mount(**keys):
    return parse_mount({**BASE, **keys})


@pytest.mark.parametrize(
    "written",
    [
        "{implicit_dirs: true, file_mode: '664', metadata_cache_ttl_secs: -1}",
        "{--implicit-dirs: 'yes', file-mode: 0664, metadata-cache-ttl-secs: '-1', key_file: null, app_name: ''}",
        "[implicit-dirs, file_mode=0664, {metadata_cache_ttl_secs: -1}]",
        "['implicit_dirs,file_mode=664', metadata_cache_ttl_secs=-1, file-mode=664]",
        "defaults,rw,_netdev,file-mode=664,implicit-dirs=True,metadata-cache-ttl-secs=-1,",
        ">\n  implicit_dirs,\n  file_mode = 664\n  metadata_cache_ttl_secs=-1\n",
        "|\n  implicit_dirs\n  file_mode='664'\n  metadata_cache_ttl_secs=-1\n",
        "|\n  --implicit-dirs --file-mode 664 \\\n  --metadata-cache-ttl-secs -1 -o allow_other\n",
    ],
)
def test_every_way_to_write_options_gives_one_spelling(written):
    assert (
        render(mount(options=yaml.safe_load(written)).options)
        == "rw,_netdev,nofail,allow_other,file_mode=664,implicit_dirs,metadata_cache_ttl_secs=-1"
    )


@pytest.mark.parametrize("digits", ["777", "775", "770", "755", "750", "700", "666", "664", "660", "644", "640", "600"])
@pytest.mark.parametrize("form", ["{}", "0{}", "'{}'", "'0{}'", "0o{}"])
def test_a_usual_mode_is_read_as_written(digits, form):
    options = {"dir_mode": yaml.safe_load(form.format(digits))}
    if form.format(digits) == "0777":
        with pytest.raises(InputError, match='Write "0777" or "0511", in quotes'):
            mount(options=options)
    else:
        assert mount(options=options).options["dir_mode"] == digits


def test_no_unquoted_mode_silently_becomes_another():
    for mode in range(0o100, 0o1000):
        for number in (mode, int(f"{mode:o}")):
            try:
                parsed = mount(options={"file_mode": number})
            except InputError:
                continue
            assert parsed.options["file_mode"] == f"{mode:o}" or parsed.notes, number


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"options": "file-mode=664,file_mode=644"}, "file_mode twice"),
        ({"options": "ro,rw"}, "ro twice"),
        ({"options": "file_mode=420"}, 'Write "0644" or "0420"'),
        ({"options": "file_mode=rw"}, "three octal digits"),
        ({"options": {"file_mode": 1777}}, "three octal digits"),
        ({"options": "file_mode"}, "needs a value"),
        ({"options": "implicit_dirs=maybe"}, "true or false"),
        ({"options": {"ro": None}}, "true or false"),
        ({"options": "metadata_cache_ttl_secs=1h"}, "whole number"),
        ({"options": "http_client_timeout=30"}, "with a unit"),
        ({"options": "key_file=key.json"}, "absolute path"),
        ({"options": "relatime"}, "cannot mount with it"),
        ({"options": "foreground"}, "never finish"),
        ({"options": 7}, "a dict, a list or a string"),
        ({"options": {"app_name": ["a"]}}, "single value"),
        ({"options": {"app_name": "a,suid"}}, "cannot hold a comma"),
        ({"options": {"app_name": "a\n/dev/sda /x ext4"}}, "invisible character"),
        ({"options": {"a b": 1}}, "not an option's name"),
        ({"options": {"x-a,suid": True}}, "cannot hold a comma"),
        ({"options": {"only_dir": 2024.10}}, "Put it in quotes"),
        ({"options": {"app_name": "a" * 4000}}, "longer than 4000 bytes"),
        ({"options": "file_cache_enable_parallel_downloads"}, "Set cache_dir"),
        ({"options": "ro", "read_only": False}, "Keep one"),
        ({"options": "allow_other", "allow_other": False}, "Keep one"),
        ({"options": "profile=aiml-serving", "profile": "aiml-training"}, "Keep one"),
        ({"options": "only_dir=a", "bucket": "owl-data/b"}, "Keep one"),
        ({"profile": "aiml-trainig"}, "aiml-training, aiml-checkpointing, aiml-serving. Did you mean aiml-training?"),
        ({"bucket": None}, "bucket must be set"),
        ({"bucket": "Owl"}, "lower-case"),
        ({"bucket": "192.168.5.4"}, "no IP address"),
        ({"bucket": "s3://owl"}, "gs://NAME/PREFIX"),
        ({"bucket": "owl data"}, "gs://NAME/PREFIX"),
        ({"bucket": "owl-data/a,suid"}, "cannot hold a comma"),
        ({"path": "data"}, "absolute path"),
        ({"path": "/data/../etc"}, "no '..'"),
        ({"path": "/a\n/b"}, "invisible character"),
        ({"path": "/etc/"}, "the system needs"),
        ({"path": "/etc/ssh"}, "the system needs"),
        ({"path": "/home/alice/.ssh/", "state": "present"}, "the system needs"),
        ({"options": "file_mode="}, "needs a value"),
        ({"options": "max_read=1"}, "from 4096"),
        ({"options": "max_retry_attempts=09"}, "whole number"),
        ({"path": "/tmp"}, "the system needs"),
        ({"path": "/var/lib"}, "the system needs"),
        ({"path": "//"}, "the system needs"),
        ({"path": "/" + "-" * 70}, "too long for systemd"),
        ({"cache_dir": "/mnt/local ssd"}, "systemd cannot wait"),
        ({"requires": "local-ssd"}, "full unit names"),
        ({"timeout": 0}, "from 1s to 1d"),
        ({"readonly": True}, "Did you mean read_only?"),
        ({"file_mode": "644"}, "belongs under options"),
    ],
)
def test_a_mistake_is_named(keys, said):
    with pytest.raises(InputError, match=re.escape(said)):
        mount(**keys)


@pytest.mark.parametrize("bucket", ["owl-data/train", "gs://owl-data/train/", " gs://owl-data//train "])
def test_a_prefix_becomes_only_dir_and_never_the_bucket(bucket):
    parsed = mount(bucket=bucket)
    assert (parsed.bucket, parsed.options["only_dir"]) == ("owl-data", "train")


def test_boot_is_never_blocked_unless_asked():
    assert render(mount().options) == "rw,_netdev,nofail,allow_other"
    assert render(mount(options={"nofail": False, "allow_other": False}, read_only="yes").options) == "ro,_netdev"


def test_each_mount_has_its_own_cache_and_waits_for_its_disk():
    mounts = [
        mount(path="/a/b", cache_dir="/ssd/", requires="raid.service, key.service"),
        mount(path="/a-b", options="cache-dir=/ssd"),
        mount(path="/a/b", cache_dir="/ssd", bucket="owl-data/other"),
    ]
    caches = {each.options["cache_dir"] for each in mounts}
    assert len(caches) == 3
    assert all(re.fullmatch("/ssd/a-b-[0-9a-f]{8}", cache) for cache in caches)
    waits = "x-systemd.requires-mounts-for=/ssd,x-systemd.requires=key.service,x-systemd.requires=raid.service"
    assert waits in render(mounts[0].options)


def test_a_mounts_options_are_merged_over_the_shared_ones():
    shared = {"options": "uid=5,gid=6,app_name=a,x-systemd.mount-timeout=5,x-systemd.after=a.service"}
    own = {"uid": 7, "app_name": None, "x-systemd.mount-timeout": 9, "x-systemd.after": "b.service"}
    (parsed,) = parse_mounts([{**BASE, "options": own}], shared)
    assert render(parsed.options).endswith(
        "allow_other,x-systemd.after=a.service,x-systemd.after=b.service,x-systemd.mount-timeout=9,gid=6,uid=7"
    )


@pytest.mark.parametrize("options", ["user", "user,exec", "noauto,noatime,sync,comment=x", "enable_hns=false,new=1"])
def test_what_we_write_reads_back_the_same(options):
    parsed = mount(options=options).options
    assert from_fstab(render(parsed)) == parsed


@pytest.mark.parametrize(
    ("items", "said"),
    [
        ([BASE, {**BASE, "path": "/data/"}], "more than once"),
        ([BASE, {**BASE, "path": "/data/inner"}], "inside the bucket mounted at /data"),
        ([{**BASE, "cache_dir": "/data/cache"}], "inside the bucket mounted at /data"),
        ([BASE, {**BASE, "path": "/b", "profile": "fast"}], "mounts[1] (/b): profile"),
        ([{**BASE, "options": "implict-dirs"}], "Did you mean implicit_dirs?"),
        (["owl-data"], "must be a dictionary"),
        (BASE, "must be a list"),
        ([BASE] * 501, "limit of 500"),
    ],
)
def test_a_node_list_is_refused_before_any_node_boots(items, said):
    with pytest.raises(InputError, match=re.escape(said)):
        node.validate(items)


def test_a_node_writes_the_same_line_and_reports_by_exit_status(fstab, capsys):
    assert node.mount_all([BASE], {"state": "present", "fstab": str(fstab)}) == 0
    assert fstab.read_text() == "owl-data /data gcsfuse rw,_netdev,nofail,allow_other 0 0\n"
    assert node.mount_all([{"path": "/data"}]) == 1
    assert (
        capsys.readouterr().err == "gcsfuse: /data: add_line\ngcsfuse: error: mounts[0] (/data): bucket must be set.\n"
    )


def test_units_are_named_as_systemd_names_them():
    assert unit_name("/.a/b-c d/é.x") == r"\x2ea-b\x2dc\x20d-\xc3\xa9.x.mount"


@pytest.mark.parametrize("text", [*TAKEN, 'context="system_u:object_r:public_content_t:s0"'])
def test_what_gcsfuses_helper_takes_gives_a_line_that_reads_back(text):
    options = mount(options=text).options
    assert render(options) == f"rw,_netdev,nofail,allow_other,{TAKEN.get(text, text.replace(chr(34), ''))}".rstrip(",")
    assert from_fstab(render(options)) == options


@pytest.mark.parametrize("text", ["fsname=data", "user_id=5", "only_dir=", "file_mode=44", "rename_dir_limit=010"])
def test_text_that_may_not_do_what_it_seems_to_gets_a_note(text):
    (note,) = mount(options=text).notes
    assert note.startswith(text.partition("=")[0])


@pytest.mark.parametrize(
    ("options", "has_nofail"),
    [("rw,noauto,user", False), ("noauto", False), ("noauto,nofail", True), ("noauto,x-systemd.automount", True)],
)
def test_a_line_that_is_mounted_by_hand_gets_no_nofail(options, has_nofail):
    assert ("nofail" in mount(options=options).options) == has_nofail


def test_an_existing_line_is_read_in_the_order_that_mount_reads_it():
    assert "noexec" in from_fstab("exec,user") and "noexec" not in from_fstab("user,exec")
    assert from_fstab("ro,default_permissions,suid") == {"ro": "true"}


def test_a_bucket_over_a_folder_of_the_system_can_still_be_removed():
    assert mount(path="/etc/ssh", state="absent").path == "/etc/ssh"
