"""The cache of images."""

import os
import stat
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from testbed.cache import KEPT_DAYS, cached


@pytest.fixture(autouse=True)
def scratch_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def test_a_folder_is_built_once_for_each_set_of_inputs():
    builds = []
    folders = [cached("thing", inputs, builds.append) for inputs in (["a", "b"], ["a", "b"], ["ab"])]
    assert folders[0] == folders[1] != folders[2]
    assert len(builds) == 2
    assert stat.S_IMODE(folders[0].stat().st_mode) == 0o755


def test_an_interrupted_build_is_not_kept():
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("thing", [], interrupted)
    folder = cached("thing", [], lambda folder: (folder / "whole").touch())
    assert [file.name for file in folder.iterdir()] == ["whole"]


def test_runs_side_by_side_build_once():
    builds = []
    with ThreadPoolExecutor(8) as threads:
        folders = set(threads.map(lambda _: cached("thing", [], builds.append), range(8)))
    assert (len(folders), len(builds)) == (1, 1)


def test_an_old_image_goes_unless_it_is_asked_for_or_a_sandbox_runs_on_it():
    folders = {word: cached("thing", [word], lambda _: None) for word in ("old", "running", "asked", "recent")}
    other = cached("thing-too", [], lambda _: None)
    long_ago = time.time() - (KEPT_DAYS + 1) * 86400
    for folder in (folders["old"], folders["running"], folders["asked"], other):
        os.utime(folder, (long_ago, long_ago))
    with subprocess.Popen(["sh", "-c", "echo; read -r _", folders["running"]], stdin=-1, stdout=-1) as sandbox:
        sandbox.stdout.readline()
        cached("thing", ["asked"], pytest.fail)
    assert [word for word, folder in folders.items() if not folder.exists()] == ["old"]
    assert other.exists()
