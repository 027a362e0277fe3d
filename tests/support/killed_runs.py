"""Running a module in a process of its own, to kill it."""

import itertools
import json
import os
import signal
import subprocess
import sys

from ansible_runs import ROOT


def kill_after_write(cloud, module, options, write):
    """The cloud has taken the write, and the module never hears of it. `write` is a number from 1, or a method."""
    count = itertools.count(1)
    with subprocess.Popen(
        [sys.executable, "-m", f"ansible_collections.flexstart.gcp.plugins.modules.{module}"],
        env={**os.environ, "PYTHONPATH": str(ROOT / "collections")},
        stdin=subprocess.PIPE,
    ) as process:
        cloud.after_write(lambda call: write in (next(count), call.name) and process.kill())
        process.communicate(json.dumps({"ANSIBLE_MODULE_ARGS": {**options, "_ansible_no_log": True}}).encode())
    cloud.after_write(None)
    assert process.returncode == -signal.SIGKILL
