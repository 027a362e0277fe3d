# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""The slurmctld of this host: asking it, checking a configuration for it, and making it load one."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ..._core.durations import Deadline
from ..._core.errors import FlexstartError, InputError
from ..._host.commands import SYSTEM_PATH, run, systemctl, unit_state
from ..._host.files import File, write_file
from ..hostlist import compress, expand
from .conf import OLDEST, Version

_UNIT = "slurmctld.service"
_START_TIMEOUT = 120
_ERRORS_SHOWN = 5
# slurmctld may answer once and still die of what it has just read.
_SETTLE_SECONDS = 1


@dataclass(frozen=True)
class Job:
    id: str  # as scancel takes it
    partitions: tuple[str, ...]
    nodes: tuple[str, ...]  # none while it is pending


@dataclass(frozen=True)
class Daemon:
    conf: str
    bin_dir: str
    log_file: str | None = None

    def _run(self, purpose: str, program: str, *arguments: str, conf: str | None = None) -> str:
        return run([os.path.join(self.bin_dir, program), *arguments], purpose, env={"SLURM_CONF": conf or self.conf})

    def version(self) -> Version:
        text = self._run("read Slurm's version", "sinfo", "--version").strip()
        match = re.search(r"([0-9]+)\.([0-9]+)", text)
        if match is None or (int(match[1]), int(match[2])) < OLDEST:
            raise InputError(f"The controller has {text}, and flex-start partitions need Slurm 22.05 or later.")
        return int(match[1]), int(match[2])

    def is_running(self) -> bool:
        return unit_state(_UNIT)["ActiveState"] in ("active", "reloading")

    def require_running(self) -> None:
        if not self.is_running():
            raise FlexstartError(
                f"{_UNIT} is not running here. The role adds partitions to a working controller: start it first."
            )

    def nodes(self) -> set[str]:
        lists = self._run("ask slurmctld for its nodes", "sinfo", "--noheader", "--all", "--format=%N").split()
        return {name for names in lists for name in expand(names)}

    def partition_states(self) -> dict[str, str]:
        rows = self._run("ask slurmctld for its partitions", "sinfo", "--noheader", "--all", "--format=%R %a")
        return dict(row.split() for row in rows.splitlines())

    def jobs(self) -> list[Job]:
        """Only fields that hold no text of the submitter's."""
        fields = "--Format=JobID:|,JobArrayID:|,State:|,Partition:|,NodeList:"
        rows = self._run("ask slurmctld for its jobs", "squeue", "--noheader", "--all", fields).splitlines()
        jobs = []
        for job_id, task, state, partitions, nodes in (row.strip().split("|") for row in rows):
            # One task has the array's own id, which would cancel them all. A list of pending tasks may be cut short.
            handle = job_id if "[" in task else task
            jobs.append(Job(handle, tuple(partitions.split(",")), () if state == "PENDING" else tuple(expand(nodes))))
        return jobs

    def cancel(self, job_ids: Sequence[str]) -> None:
        self._run("cancel jobs", "scancel", *job_ids)

    def check(self, files: dict[str, File]) -> None:
        """Has Slurm's own parser read slurm.conf in a scratch folder, where `files` replace those of the same name."""
        folder, name = os.path.split(self.conf)
        with tempfile.TemporaryDirectory(prefix="flexstart-") as scratch:
            for entry in set(os.listdir(folder)) - files.keys():
                os.symlink(os.path.join(folder, entry), os.path.join(scratch, entry))
            for entry, file in files.items():
                write_file(os.path.join(scratch, entry), file)
            try:
                self._run("parse it", "scontrol", "show", "hostnames", "x", conf=os.path.join(scratch, name))
            except FlexstartError as error:
                raise InputError(
                    "Slurm refuses the new configuration, so nothing was changed. Check slurm_options and "
                    f"node_options. {error.msg.replace(scratch, folder)}"
                ) from error

    def restart(self) -> None:
        """slurmctld saves its state when it stops, and jobs run on meanwhile."""
        try:
            systemctl("reset-failed", _UNIT)  # lifts systemd's limit on starts
            systemctl("restart", _UNIT)
        except FlexstartError as error:
            raise FlexstartError(f"slurmctld did not start. {self._last_words()}") from error

    def reconfigure(self) -> None:
        """Also sends the files to configless nodes."""
        try:
            self._run("reconfigure slurmctld", "scontrol", "reconfigure")
        except FlexstartError as error:
            raise FlexstartError(f"{error.msg}. {self._last_words()}") from error

    def wait_until_serving(self, nodes: Collection[str] | None) -> None:
        """With None, only until the daemon stays up: a backup controller answers no questions."""
        deadline = Deadline(_START_TIMEOUT)
        while True:
            deadline.sleep(_SETTLE_SECONDS)
            if not self.is_running():
                raise FlexstartError(f"slurmctld stopped. {self._last_words()}")
            try:
                if nodes is not None and (missing := set(nodes) - self.nodes()):
                    raise FlexstartError(f"slurmctld does not know the nodes {compress(missing)}.")
                return
            except FlexstartError:
                if deadline.expired():
                    raise

    def _last_words(self) -> str:
        """What it says before it opens its log is in the journal only."""
        commands = [["journalctl", f"--unit={_UNIT}", "--lines=40", "--output=cat"]]
        if self.log_file:
            commands.append(["tail", "--lines=40", self.log_file])
        lines: list[str] = []
        for command in commands:
            with contextlib.suppress(FlexstartError):
                lines += run(command, "read slurmctld's log").splitlines()
        errors = [match[0] for line in lines if (match := re.search("(fatal|error): .*", line))]
        last = list(dict.fromkeys(reversed(errors)))[:_ERRORS_SHOWN]
        return f"Its last errors, newest first: {' | '.join(last)}" if last else "Its log gives no reason."


def find_daemon(conf: str, bin_dir: str | None) -> Daemon:
    if not os.path.isfile(conf):
        raise InputError(f"slurm_flex_conf: this host has no {conf}. Give the path of the controller's slurm.conf.")
    places = bin_dir or f"{SYSTEM_PATH}:/opt/slurm/bin:{os.environ.get('PATH', '')}"
    scontrol = shutil.which("scontrol", path=places)
    if scontrol is None:
        raise InputError(f"There is no scontrol in {places}. Set slurm_flex_bin_dir to the folder that holds it.")
    return Daemon(conf, os.path.dirname(scontrol))
