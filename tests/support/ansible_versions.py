"""The oldest and the newest ansible-core, each in a virtual environment of its own."""

import os
import shutil
import subprocess
from pathlib import Path

from ansible_runs import ROOT
from testbed import conda
from testbed.system import call

# The Pythons on which each can be a control node.
PYTHONS = {"oldest": ["3.11", "3.12"], "newest": ["3.13", "3.14"]}


def programs(which):
    """The folder that holds this ansible-core's commands."""
    venv = ROOT / f".venv-{which}"
    call(ROOT / "tools/make-venv", venv, ROOT / f"tests/requirements/{which}.txt", find_python(PYTHONS[which]))
    return venv / "bin"


def find_python(versions):
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    for version in versions:
        for python in (shutil.which(f"python{version}"), *pyenv.glob(f"versions/{version}.*/bin/python")):
            if python and subprocess.run([python, "-c", "import ensurepip, ssl"], capture_output=True).returncode == 0:
                return python
    return conda.programs("python", [f"python={versions[0]}"]) / "bin/python"
