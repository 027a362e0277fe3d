import pytest

from ansible_collections.flexstart.gcp.plugins.module_utils._core.errors import InputError
from ansible_collections.flexstart.gcp.plugins.module_utils._gcp import api_fields


def parse(fields):
    return api_fields.parse_api_fields("api_fields", fields, "container", "v1", "NodePool")


def test_values_take_the_form_of_a_reply():
    typed = {
        "config": {
            "kubeletConfig": {"podPidsLimit": 4096, "cpuCfsQuota": "yes", "allowedUnsafeSysctls": "net.*"},
            "metadata": {"serial-port-enable": False, "motd": " two\nlines\n", "old": None},
        },
        "upgradeSettings": {"maxSurge": "2", "strategy": "surge", "blueGreenSettings": {"nodePoolSoakDuration": "1h"}},
    }
    assert parse(typed) == {
        "config": {
            "kubeletConfig": {"podPidsLimit": "4096", "cpuCfsQuota": True, "allowedUnsafeSysctls": ["net.*"]},
            "metadata": {"serial-port-enable": "false", "motd": " two\nlines\n", "old": None},
        },
        "upgradeSettings": {"maxSurge": 2, "strategy": "SURGE", "blueGreenSettings": {"nodePoolSoakDuration": "3600s"}},
    }


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"config": {"kubelet_config": {}}}, "api_fields.config: kubelet_config is not .* Did you mean kubeletConfig"),
        ({"warpDrive": True}, "upgrade google-api-python-client"),
        ({"status": "RUNNING"}, "api_fields.status is set by Google"),
        ({"upgradeSettings": {"maxSurge": 1.5}}, "maxSurge: 1.5 is not a whole number"),
        ({"upgradeSettings": {"strategy": "fast"}}, "one of .*SURGE"),
        ({"config": {"secondaryBootDisks": [{"image": "x"}]}}, r"secondaryBootDisks\[0\]: image is not"),
        ({"config": "big"}, "api_fields.config must be a dictionary"),
        ({"config": {"imageType": {"a": 1}}}, "imageType: .* is not text"),
    ],
)
def test_what_the_api_would_refuse_is_refused_with_its_path(fields, words):
    with pytest.raises(InputError, match=words):
        parse(fields)


@pytest.mark.parametrize("fields", [{"a": {"b": 1}}, {"a": {"b": {"c": 1}}}, {"a": None}, {"a": {"b": {}}}])
def test_a_field_that_has_an_option_is_refused(fields):
    api_fields.refuse_owned_fields("api_fields", {"a": {"c": 1, "bb": None}}, {"a.b": "bee"})
    with pytest.raises(InputError, match=r"a\.b is set by bee"):
        api_fields.refuse_owned_fields("api_fields", fields, {"a.b": "bee"})


def test_merging_keeps_the_rest_and_null_removes():
    body = {"a": {"kept": 1, "gone": 2}, "list": [1, 2]}
    fields = {"a": {"gone": None, "new": {}}, "list": [3], "never": {"there": None}}
    assert api_fields.merge_fields(body, fields) == {"a": {"kept": 1, "new": {}}, "list": [3]}
    assert body == {"a": {"kept": 1, "gone": 2}, "list": [1, 2]}


def test_only_the_keys_given_are_compared():
    body = {"a": {"n": 1, "added": 2}, "disks": [{"image": "x", "mode": "added"}]}
    same = {"a": {"n": 1, "off": False, "zero": "0", "gone": None}, "disks": [{"image": "x"}], "empty": []}
    assert api_fields.select_fields(body, same) == same
    other = {"a": {"n": 0, "added": None, "on": True}, "disks": []}
    assert api_fields.select_fields(body, other) == {"a": {"n": 1, "added": 2, "on": None}, "disks": body["disks"]}


def test_output_only_fields_go_and_unknown_ones_stay():
    pool = {"etag": "1", "config": {"effectiveCgroupMode": "x", "labels": {"status": "a"}, "future": [{"status": 1}]}}
    kept = api_fields.drop_output_only(pool, "container", "v1", "NodePool")
    assert kept == {"config": {"labels": {"status": "a"}, "future": [{"status": 1}]}}
