# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The files that the slurm_flex role writes on the controller and the flexstart program reads."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from .._core.durations import MAX_RUN_DURATION, MIN_RUN_DURATION
from .._core.errors import FlexstartError

FORMAT = 1
DEFAULT_CONFIG = "/etc/flexstart/config.json"

# Slurm starts a batch job up to 30 s after its nodes join, and gives it time to exit at its limit.
START_AND_EXIT = 120


@dataclass(frozen=True)
class Config:
    """How to reach the cloud and Slurm: one for each controller."""

    project: str
    cluster_id: str
    compute_api: str = "beta"
    api_endpoints: dict[str, str] = field(default_factory=dict)
    # None means the VM's own service account.
    credentials_file: str | None = None
    slurm_conf: str = "/etc/slurm/slurm.conf"
    slurm_bin_dir: str = "/usr/bin"
    slurm_user: str = "slurm"
    partitions_dir: str = "/etc/flexstart/partitions"
    lock_path: str = "/var/lib/flexstart/lock"
    # The programs that the site had before us, by hook: resume, suspend, resume-fail, epilog.
    site_programs: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Zone:
    """One place to ask for VMs. The template and the workload policy are URLs, whole or from `projects/` on."""

    zone: str
    template: str
    policy: str | None = None


@dataclass(frozen=True)
class Partition:
    """One flex-start partition. Durations are in seconds."""

    name: str
    # A Slurm host list, such as "a4-[0-15]". Each VM takes its node's name.
    nodes: str
    # In order of preference.
    zones: tuple[Zone, ...]
    # How long a new VM may take to join Slurm.
    boot_margin: int = 900
    # None means each job's own time limit, plus the margins.
    max_run_duration: int | None = None
    # How long to wait in each zone. None means until Slurm's ResumeTimeout.
    max_wait: int | None = None
    # A job whose VMs do not join is held on this try.
    max_boot_attempts: int = 3
    # What the role needs to render slurm.conf again. The reconciler does not read it.
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def longest_job(self) -> int:
        """The longest time limit with which a job still ends before its VMs expire."""
        return (self.max_run_duration or MAX_RUN_DURATION) - self.boot_margin - START_AND_EXIT

    def run_duration(self, time_limit: int) -> int:
        """How long to request VMs for, given a time limit of at most `longest_job`."""
        return self.max_run_duration or max(MIN_RUN_DURATION, time_limit + self.boot_margin + START_AND_EXIT)


def dumps(record: Config | Partition) -> str:
    """A record's file content. Equal records give equal bytes."""
    return json.dumps({"format": FORMAT, **asdict(record)}, indent=2, sort_keys=True) + "\n"


def parse_config(text: str, source: str = "the configuration") -> Config:
    try:
        return Config(**_fields(text, source))
    except (TypeError, ValueError) as error:
        raise _damaged(source, error) from error


def parse_partition(text: str, source: str = "the partition record") -> Partition:
    try:
        fields = _fields(text, source)
        return Partition(**{**fields, "zones": tuple(Zone(**zone) for zone in fields["zones"])})
    except (KeyError, TypeError, ValueError) as error:
        raise _damaged(source, error) from error


def load_config(path: str) -> Config:
    try:
        return parse_config(Path(path).read_text(encoding="utf-8", errors="replace"), path)
    except OSError as error:
        raise _damaged(path, error) from error


def load_partitions(folder: str) -> list[Partition]:
    """Every NAME.json in the folder. An unreadable folder is an error, since "no partitions" releases VMs."""
    try:
        paths = sorted(path for path in Path(folder).iterdir() if path.suffix == ".json" and path.name[0] != ".")
        return [parse_partition(path.read_text(encoding="utf-8", errors="replace"), str(path)) for path in paths]
    except OSError as error:
        raise _damaged(folder, error) from error


def _fields(text: str, source: str) -> dict[str, Any]:
    fields = dict(json.loads(text))
    found = fields.pop("format", None)
    if found != FORMAT:
        raise FlexstartError(
            f"{source} has format {found!r}, and this version of flexstart.gcp reads format {FORMAT}. "
            "Run the slurm_flex role from the newest version of the collection that you have used here."
        )
    return fields


def _damaged(source: str, error: Exception) -> FlexstartError:
    return FlexstartError(f"Cannot read {source}: {error}. Run the slurm_flex role to write it again.")
