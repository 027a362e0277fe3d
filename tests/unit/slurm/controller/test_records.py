"""How the role reads records that someone has edited by hand."""

import json

import pytest
from ansible_runs import ROOT

from ansible_collections.flexstart.gcp.plugins.module_utils._core.errors import FlexstartError
from ansible_collections.flexstart.gcp.plugins.module_utils._slurm.controller.state import read_records

RELEASED = json.loads((ROOT / "tests/released/0.1.0/partition.json").read_text())
SETTINGS = RELEASED["settings"]


@pytest.mark.parametrize(
    "damage",
    [
        {"nodes": None},
        {"nodes": "a4-[0-99999999999]"},
        {"settings": {}},
        {"settings": {**SETTINGS, "node_options": None}},
        {"settings": {**SETTINGS, "slurm_options": {"MaxNodes": 4}}},
        {"settings": {**SETTINGS, "slurm_options": {"MaxNodes": "4"}}},
        {"settings": {**SETTINGS, "gpu_type": "b200", "node_options": {}}},
    ],
)
def test_a_damaged_record_is_named_unless_the_run_writes_it_again(tmp_path, damage):
    (tmp_path / "a4.json").write_text(json.dumps({**RELEASED, **damage}))
    with pytest.raises(FlexstartError, match=r"a4\.json.*with this partition in slurm_flex_partitions"):
        read_records(str(tmp_path), rewritten={"h4d"})
    assert read_records(str(tmp_path), rewritten={"a4"}) == {}


def test_a_copy_does_not_pass_for_the_record(tmp_path):
    (tmp_path / "a4.json").write_text(json.dumps(RELEASED))
    (tmp_path / "a4.old.json").write_text(json.dumps({**RELEASED, "max_wait": 5}))
    assert [record.max_wait for record in read_records(str(tmp_path), ()).values()] == [None]
