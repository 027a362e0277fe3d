import tempfile

import pytest

from ansible_collections.flexstart.gcp.plugins.module_utils._gcsfuse import binary
from ansible_collections.flexstart.gcp.plugins.module_utils._gcsfuse.flags import FLAG_KINDS

STAND_IN = """#!/bin/sh
echo "$*" >> "$0.calls"
case "$1" in
  --help) printf '      --%s   text\\n' {listed} ;;
  {hidden}) ;;
  *) echo "Error: unknown flag: $1" >&2 ;;
esac
"""


@pytest.fixture(autouse=True)
def install_gcsfuse(tmp_path, monkeypatch):
    """No gcsfuse is installed, until the test installs a program that answers --help as a given release would."""
    program = tmp_path / "gcsfuse"
    monkeypatch.setattr(binary, "LOCATIONS", (str(program),))

    def install(lacks=(), hidden=("enable_hns",)):
        listed = " ".join(name.replace("_", "-") for name in FLAG_KINDS if name not in (*lacks, *hidden))
        patterns = "|".join(f"--{name.replace('_', '-')}=*" for name in hidden)
        program.write_text(STAND_IN.format(listed=listed, hidden=patterns))
        program.chmod(0o755)
        return tmp_path / "gcsfuse.calls"

    return install


@pytest.fixture(autouse=True)
def own_temporary_folder(tmp_path, monkeypatch):
    """A run sweeps it for trial mounts."""
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))


@pytest.fixture
def fstab(tmp_path):
    (tmp_path / "etc").mkdir()
    return tmp_path / "etc/fstab"


@pytest.fixture
def present(run_module, fstab):
    """Runs the module on a scratch fstab, without mounting."""

    def run(check=False, **args):
        base = {"bucket": "owl-data", "path": "/owl", "state": "present", "fstab": str(fstab)}
        return run_module("gcsfuse_mount", {**base, **args}, check=check, diff=True)

    return run
