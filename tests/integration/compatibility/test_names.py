"""Every public name of every release is still there, with its type, choices and default."""

import json

import pytest
from ansible_runs import ROOT
from public_names import collect

RELEASES = sorted(path for path in (ROOT / "tests/released").iterdir() if path.is_dir())


@pytest.fixture(scope="module")
def current():
    return collect(ROOT)


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_no_public_name_is_lost_or_changed(current, release):
    released = json.loads((release / "names.json").read_text())
    assert {name: current.get(name, "lost") for name in released} == released


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_no_released_plugin_or_role_asks_for_more(current, release):
    released = json.loads((release / "names.json").read_text())
    required = [name for name, value in current.items() if name.endswith(" required") and value is True]
    assert [name for name in required if " ".join(name.split()[:2]) in released and name not in released] == []
