# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Carry out one mount's plan. If a step fails, the line and the mount from before come back."""

from __future__ import annotations

import os
from contextlib import ExitStack, suppress
from dataclasses import replace

from .._core.durations import Deadline
from .._core.errors import FlexstartError
from .fstab import FstabFile, edit
from .live import HUNG, MountTable
from .mounter import Busy, Mounter, MountFailed, unmount
from .options import in_effect
from .plan import MOUNT, REMOUNT, MountPlan, still_in_use
from .processes import end
from .read import entries_by_path
from .trials import may_mount_unseen, try_mount


class LineNotRestored(FlexstartError):
    pass


class Applier:
    """Works on one fstab, under its lock."""

    def __init__(self, file: FstabFile) -> None:
        self._table = MountTable.read()  # Only to resolve paths, which it remembers.
        self._file = file
        self._mounter = Mounter(file.is_system)
        self._needs_reload = False
        self.backup_file: str | None = None

    def apply(self, plan: MountPlan) -> MountPlan:
        """Returns what was done: less than planned if the mount has come into use since it was read."""
        if not plan.mount.wants_line and plan.actions:
            self._release(plan)
        elif plan.mount.state == "mounted" and plan.actions:
            return self._mount(plan)
        elif plan.line_action:
            self._write_line(plan)
        return plan

    def finish(self) -> None:
        if self._needs_reload:
            self._mounter.reload()

    def _release(self, plan: MountPlan) -> None:
        self._mounter.cancel_waiting(plan.found.path)
        try:
            if plan.live_action:
                self._unmount(plan)
        except Busy:
            raise still_in_use(plan.mount, plan.found.live) from None
        self._mounter.stop_automount(plan.found.path)
        if plan.line_action:
            self._write_line(plan)
        if plan.mount.state == "absent" and plan.mount.remove_mount_point:
            _remove_if_empty(plan.found.path)

    def _mount(self, plan: MountPlan) -> MountPlan:
        mount, path = plan.mount, plan.found.path
        deadline = Deadline(mount.timeout)
        try:
            # Each step that is done registers how to undo it.
            with ExitStack() as undo:
                if plan.differences:
                    try_mount(self._mounter, mount.bucket, plan.options, deadline)
                if plan.live_action == REMOUNT:
                    try:
                        self._unmount(plan)
                        undo.callback(self._mount_previous, plan)
                    except Busy:
                        plan = replace(plan, live_action=None)
                if plan.live_action == MOUNT and not MountTable.read().has_automount(path):
                    _make_folder(path, undo)
                if plan.line_action:
                    before, after = self._write_line(plan)
                    undo.callback(self._restore_line, plan, before, after)
                if plan.live_action:
                    self._mounter.mount_line(mount.bucket, path, plan.options, deadline)
                # After the mount, as its required units may bring the key that a trial needs too.
                if plan.live_action == MOUNT and may_mount_unseen(mount.bucket, plan.options):
                    undo.callback(unmount, path, detach=True)
                    try_mount(self._mounter, mount.bucket, plan.options, deadline)
                if plan.live_action:
                    self._needs_reload = False  # Mounting has reloaded, and the line stays.
                undo.pop_all()
        except MountFailed as error:
            raise MountFailed(f"Cannot mount {mount.bucket} at {mount.path}: {error.msg}") from error
        return plan

    def _unmount(self, plan: MountPlan) -> None:
        live = plan.found.live
        unmount(plan.found.path, detach=plan.may_detach)
        if live and live.daemon and live.health == HUNG:
            end([live.daemon])

    def _mount_previous(self, plan: MountPlan) -> None:
        live, path = plan.found.live, plan.found.path
        if live is None or live.options is None:
            return
        # While a remount was pending, fstab no longer described the running mount.
        as_in_fstab = [(entry.source, in_effect(entry.options)) for entry in plan.found.entries[:1]]
        if as_in_fstab == [(live.bucket, in_effect(live.options))]:
            with suppress(FlexstartError):
                self._mounter.mount_line(live.bucket, path, live.options, Deadline(plan.mount.timeout))
                return
        # Also for a line that no longer starts, such as one whose required unit now fails.
        with suppress(FlexstartError):  # The result says whether anything is mounted.
            self._mounter.mount(live.bucket, path, live.options, Deadline(plan.mount.timeout))

    def _write_line(self, plan: MountPlan) -> tuple[bytes, bytes]:
        if plan.mount.backup and self.backup_file is None and os.path.exists(self._file.path):
            self.backup_file = self._file.back_up()
        return self._edit(plan.found.path, plan.line)

    def _restore_line(self, plan: MountPlan, before: bytes, after: bytes) -> None:
        try:
            if self._file.read() == after:
                self._file.write(before)
            else:  # A program that takes no lock has written since. Its work stays.
                self._edit(plan.found.path, plan.found.entries[0].text if plan.found.entries else None)
        except FlexstartError as error:
            raise LineNotRestored(f"Cannot mount {plan.mount.path}, and its new line stays: {error.msg}") from error

    def _edit(self, path: str, line: str | None) -> tuple[bytes, bytes]:
        before = self._file.read()
        after = edit(before, entries_by_path(before, self._table).get(path, []), line)
        self._file.write(after)
        self._needs_reload = True
        return before, after


def _make_folder(path: str, undo: ExitStack) -> None:
    if os.path.isdir(path):
        return
    _make_folder(os.path.dirname(path), undo)
    try:
        os.mkdir(path)
        os.chmod(path, 0o755)  # Whatever the umask, users must get through to the mount.
    except OSError as error:
        raise FlexstartError(f"Cannot create the mount point {path}: {error.strerror}.") from error
    undo.callback(_remove_if_empty, path)


def _remove_if_empty(path: str) -> None:
    with suppress(OSError):
        os.rmdir(path)
