"""Pinned programs from conda-forge. py-rattler installs them, so the machine needs no conda."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from pathlib import Path

from .cache import cache_dir, cached, locked
from .system import SandboxError, say


def programs(name: str, packages: Sequence[str]) -> Path:
    """A cached prefix that holds these packages."""
    return cached(name, packages, lambda folder: install(folder / "env", packages)) / "env"


def install(prefix: Path, packages: Sequence[str]) -> None:
    say(f"installing {' and '.join(packages)} from conda-forge (first run only)")
    with locked(cache_dir() / ".conda.lock", "another run that is installing from conda-forge"):
        try:
            asyncio.run(_install(prefix, packages, cache_dir() / "conda"))
        except Exception as error:  # py-rattler's errors have no common class.
            raise SandboxError(f"Cannot install {' and '.join(packages)} from conda-forge: {error}") from error


async def _install(prefix: Path, packages: Sequence[str], downloads: Path) -> None:
    import rattler

    gateway = rattler.Gateway(cache_dir=downloads / "index")
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], packages, gateway=gateway, virtual_packages=machine)
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)
