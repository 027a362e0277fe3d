import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ansible_collections.flexstart.gcp.plugins.module_utils._compute.groups import Mark, parse_time
from ansible_collections.flexstart.gcp.plugins.module_utils._core.errors import FlexstartError
from ansible_collections.flexstart.gcp.plugins.module_utils._slurm import hostlist, records


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("", []),
        ("login", ["login"]),
        ("a4-[0-2,7],login", ["a4-0", "a4-1", "a4-2", "a4-7", "login"]),
        ("n[08-10]", ["n08", "n09", "n10"]),
        ("r[1-2]n[1,3]-ib", ["r1n1-ib", "r1n3-ib", "r2n1-ib", "r2n3-ib"]),
    ],
)
def test_host_lists_expand_as_in_slurm(text, names):
    assert hostlist.expand(text) == names


@pytest.mark.parametrize("text", ["a[", "a]", "a[x]", "a[1-]", "a b", "a,,b"])
def test_a_broken_host_list_is_refused(text):
    with pytest.raises(FlexstartError, match="not a Slurm host list"):
        hostlist.expand(text)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.sets(st.builds("{}{}".format, st.sampled_from(["a4-", "n", "x1y"]), st.text("0129", max_size=3))))
def test_compressing_loses_no_name(names):
    assert sorted(hostlist.expand(hostlist.compress(names))) == sorted(names)


def test_records_read_back_as_written():
    partition = records.Partition("a4", "a4-[0-1]", (records.Zone("z", "t"),), settings={"a": [1]})
    config = records.Config("p", "c", site_programs={"resume": "/x"})
    assert records.parse_partition(records.dumps(partition)) == partition
    assert records.parse_config(records.dumps(config)) == config


def test_a_missing_folder_is_not_an_empty_one(tmp_path):
    partitions, [error] = records.read_partitions(str(tmp_path / "gone"))
    assert partitions == [] and error.startswith("Cannot read")


def test_the_mark_never_changes_as_live_groups_carry_it_across_upgrades():
    mark = Mark("c", "a4", 12, 0, 1000, hostlist.compress(["a4-10", "a4-0", "a4-9"]), 600)
    assert mark.group_name("us-central1-b") == "flexstart-12-23deced549c2"
    assert mark.description() == (
        '{"flexstart":1,"cluster_id":"c","partition":"a4","job_id":12,"restarts":0,"submitted":1000,'
        '"nodes":"a4-[0,9-10]","run_duration":600}'
    )


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("1970-01-01T00:00:01Z", 1), ("1969-12-31T16:00:01.250-08:00", 1.25), ("1970-01-01T00:00:01.500000000Z", 1.5)],
)
def test_timestamps(text, seconds):
    assert parse_time(text) == seconds


def test_a_mark_of_version_2_adds_the_installation_to_the_description_and_the_name():
    mark = Mark("c", "a4", 12, 0, 1000, "a4-[0,9-10]", 600, "first")
    assert mark.group_name("us-central1-b") == "flexstart-12-d1e8e533e96f"
    assert mark.description() == (
        '{"flexstart":2,"cluster_id":"c","partition":"a4","job_id":12,"restarts":0,"submitted":1000,'
        '"nodes":"a4-[0,9-10]","run_duration":600,"installation_id":"first"}'
    )


@pytest.mark.parametrize("text", ["a[0-99999999999]", "a[0-9999]b[0-9999]", "a[0-499999],b[1-2]", "a[5-1]b[0-999999]"])
def test_a_host_list_too_long_to_expand_is_refused(text):
    with pytest.raises(FlexstartError, match="more than 500,000 names"):
        hostlist.expand(text)
