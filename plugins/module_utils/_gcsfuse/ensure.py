# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Mounts on the one driver. The module and a booting node both come in here."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property

from .._core.converge import Change, Outcome, Step, converge
from .._core.errors import try_each
from .._core.words import first_few
from .advice import list_cache_remarks, list_remarks, warn_once
from .apply import Applier
from .binary import Gcsfuse
from .fstab import FstabFile
from .live import Live, MountTable, read_live
from .plan import FoundMount, MountPlan, plan_mount
from .read import find_blocker, find_missing_unit, fit_options, read_mounts
from .results import describe_mount
from .trials import sweep_trials
from .wanted import Mount


def ensure_mounts(mounts: Sequence[Mount], check_mode: bool) -> list[Outcome]:
    files = {name: FstabFile(name) for name in {mount.fstab for mount in mounts}}
    kind = _Mounts(files)
    with ExitStack() as locks:
        # Held to the end, or two runs could both find a path unmounted and stack two mounts on it.
        to_lock = {} if check_mode else {file.folder: file for file in files.values()}
        for _folder, file in sorted(to_lock.items()):
            locks.enter_context(file.locked(sum(mount.timeout for mount in mounts)))
        swept = sweep_trials() if to_lock else []
        outcomes = converge(kind, mounts, check_mode)
        kind.finish()
    warn_once(outcomes, kind.remarks)
    if swept:
        outcomes[0].warnings.append(f"Removed the trial mount that an interrupted run left: {first_few(swept)}.")
    return outcomes


class _Mounts:
    """A mount's change is one step, as it undoes itself if any part fails. The other mounts then go on."""

    changes_at_once = 1

    def __init__(self, files: Mapping[str, FstabFile]) -> None:
        self._files = files
        self._gcsfuse = Gcsfuse.find()
        self._appliers = {name: Applier(file) for name, file in files.items()}
        # By path, for each mount that was touched. It is less than was planned if the mount had come into use.
        self._applied: dict[str, MountPlan] = {}
        self.remarks: dict[str, list[str]] = {}

    def read(self, wanted: Sequence[Mount]) -> list[FoundMount]:
        return read_mounts(wanted, self._files)

    def plan(self, wanted: Sequence[Mount], found: list[FoundMount]) -> list[Change[MountPlan]]:
        def plan_change(index: int) -> Change[MountPlan]:
            mount = wanted[index]
            plan = plan_mount(mount, fit_options(mount, self._gcsfuse), found[index])
            self.remarks[mount.path] = list(list_remarks(plan, wanted, self._gcsfuse))
            missing_unit = find_missing_unit(plan, self._files[mount.fstab])
            return Change(
                "mount",
                mount.path,
                "",
                plan,
                steps=[Step(plan, tuple(plan.actions))] if plan.actions else [],
                warnings=[missing_unit] if missing_unit else [],
                blocker=find_blocker(plan, self._files[mount.fstab], self._gcsfuse, missing_unit),
                # Releases go first, from the inside out: a new mount may be inside or around an old one.
                stage=0 if mount.wants_line else -len(plan.found.path),
            )

        return try_each(plan_change, range(len(wanted)))

    def require_idle(self, change: Change[MountPlan], step: Step) -> None:
        """No step needs this: the kernel itself refuses to unmount what is busy."""

    def apply(self, change: Change[MountPlan], step: Step, before_retry: Callable[[], None]) -> None:
        plan = change.plan
        self._applied[plan.found.path] = plan  # Even one that fails must be looked at again.
        self._applied[plan.found.path] = self._appliers[plan.mount.fstab].apply(plan)

    def observe(self, change: Change[MountPlan], outcome: Outcome) -> None:
        path = change.plan.found.path
        plan = self._applied.get(path, change.plan)
        live = self._live_afterwards.get(path) if path in self._applied else plan.found.live
        self.remarks[change.name] += list_cache_remarks(plan, self._table_afterwards)
        describe_mount(outcome, plan, live, self._appliers[plan.mount.fstab].backup_file)

    def finish(self) -> None:
        for applier in self._appliers.values():
            applier.finish()

    @cached_property
    def _table_afterwards(self) -> MountTable:
        return MountTable.read()

    @cached_property
    def _live_afterwards(self) -> Mapping[str, Live]:
        return read_live(self._table_afterwards, list(self._applied))
