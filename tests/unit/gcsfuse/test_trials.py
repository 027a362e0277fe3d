import os
import tempfile

from ansible_collections.flexstart.gcp.plugins.module_utils._gcsfuse.trials import sweep_trials
from ansible_collections.flexstart.gcp.plugins.module_utils._host.locks import take_lock


def test_a_sweep_takes_only_the_trials_of_runs_that_have_ended(tmp_path):
    scratch = tmp_path / "tmp"
    for name in ("gcsfuse-trial-dead/mount", "gcsfuse-trial-alive/mount", "gcsfuse-trial-new", "other/mount"):
        (scratch / name).mkdir(parents=True)
    (scratch / "gcsfuse-trial-link").symlink_to(scratch / "other")
    alive = os.open(scratch / "gcsfuse-trial-alive", os.O_RDONLY)
    take_lock(alive)
    assert tempfile.gettempdir() == str(scratch)
    assert sweep_trials() == [str(scratch / "gcsfuse-trial-dead")]
    assert len(list(scratch.iterdir())) == 4 and (scratch / "other/mount").exists()
    os.close(alive)
