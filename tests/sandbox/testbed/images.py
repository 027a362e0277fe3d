"""What hosts are made from: Debian, gcsfuse and Python wheels."""

from __future__ import annotations

import hashlib
import os
import platform
import shutil
import sys
import tempfile
from pathlib import Path

from . import conda
from .cache import cached
from .system import DEBIAN_KEYRING, call, say, write

SUITE = "bookworm"
HOST_PYTHON = "3.11"
HOST_GLIBC_MINOR = 36
PACKAGES = (
    "systemd,systemd-sysv,dbus,openssh-server,sudo,acl,procps,psmisc,iproute2,curl,ca-certificates,gpg,gpg-agent,"
    "python3,python3-venv,python3-apt,fuse3,munge,slurmctld,slurm-client"
)
# slurmd is only downloaded, into a repository on the image, so that playbooks/image.yml has to install it.
LOCAL_REPOSITORY = "srv/apt"
BUILD_HOOKS = (
    f'mkdir -p "$1/{LOCAL_REPOSITORY}/partial" && APT_CONFIG="$MMDEBSTRAP_APT_CONFIG" apt-get install --yes'
    f' --download-only -o Dir::Cache::Archives="$1/{LOCAL_REPOSITORY}" slurmd',
    'chroot "$1" useradd --create-home --uid 1000 --shell /bin/bash alice',
    'chroot "$1" systemctl disable slurmctld e2scrub_reap apt-daily.timer apt-daily-upgrade.timer',
    'chroot "$1" systemctl enable systemd-networkd',
)
GCSFUSE = "gcsfuse=40.0.0"


def debian() -> Path:
    return cached("debian", [SUITE, PACKAGES, *BUILD_HOOKS], _build_debian)


def _build_debian(root: Path) -> None:
    say("building the Debian host image (about a minute, first run only)")
    # In a mount namespace of its own, an interrupted build leaves nothing mounted.
    call(
        *("unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"),
        *("mmdebstrap", "--mode=root", "--variant=apt", f"--include={PACKAGES}", f"--keyring={DEBIAN_KEYRING}"),
        *(f"--customize-hook={hook}" for hook in BUILD_HOOKS),
        *(SUITE, root, os.environ.get("FLEXSTART_SANDBOX_MIRROR", "http://deb.debian.org/debian")),
    )
    repository = root / LOCAL_REPOSITORY
    write(repository / "Packages", "\n".join(_index_entry(deb) for deb in sorted(repository.glob("*.deb"))))
    write(root / "etc/apt/sources.list", f"deb [trusted=yes] file:/{LOCAL_REPOSITORY} ./\n")


def _index_entry(deb: Path) -> str:
    content = deb.read_bytes()
    digest = hashlib.sha256(content).hexdigest()
    return f"{call('dpkg-deb', '--field', deb)}Filename: ./{deb.name}\nSize: {len(content)}\nSHA256: {digest}\n"


def gcsfuse() -> Path:
    """An image layer with gcsfuse."""

    def build(layer: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            unpacked = Path(scratch, "gcsfuse")
            conda.install(unpacked, [GCSFUSE])
            for program, folder in (("gcsfuse", "usr/bin"), ("mount.gcsfuse", "usr/sbin")):
                (layer / folder).mkdir(parents=True)
                shutil.copy(next(unpacked.glob(f"**/*bin/{program}")), layer / folder)
        (layer / "usr/sbin/mount.fuse.gcsfuse").symlink_to("mount.gcsfuse")

    return cached("gcsfuse", [GCSFUSE], build)


def wheels(*requirements: str) -> Path:
    """A folder of wheels for the hosts' Python, which has no way to a package index."""

    def build(folder: Path) -> None:
        say("downloading Python wheels for the hosts (first run only)")
        tags = [f"manylinux_2_{minor}" for minor in range(17, HOST_GLIBC_MINOR + 1)] + ["manylinux2014"]
        call(
            *(sys.executable, "-m", "pip", "download", "--dest", folder, "--only-binary=:all:"),
            f"--python-version={HOST_PYTHON}",
            *(f"--platform={tag}_{platform.machine()}" for tag in tags),
            *requirements,
        )

    return cached("wheels", [HOST_PYTHON, *requirements], build)
