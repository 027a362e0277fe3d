# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Wanted files on a host: what differs, the diff, the write and its undoing."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import os
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from .._core.converge import make_diff
from .._core.errors import FlexstartError


@dataclass(frozen=True)
class File:
    content: bytes
    # None for a file of the site's, which keeps its mode and owner.
    mode: int | None = 0o644


@dataclass(frozen=True)
class FileChange:
    """None is a file that does not exist."""

    path: str
    before: File | None
    after: File | None

    def diff(self) -> dict[str, str]:
        return make_diff(self.path, _shown(self.before), _shown(self.after))


def text_file(text: str, mode: int | None = 0o644) -> File:
    return File(text.encode(errors="surrogateescape"), mode)


def read_text(path: str) -> str | None:
    """Bytes that are not UTF-8, and line ends, survive being written back."""
    try:
        return Path(path).read_bytes().decode(errors="surrogateescape")
    except FileNotFoundError:
        return None


def _shown(file: File | None) -> str:
    if file and b"\0" in file.content:
        return f"sha256:{hashlib.sha256(file.content).hexdigest()}\n"
    return file.content.decode(errors="replace") if file else ""


def plan_files(wanted: Mapping[str, File | None]) -> list[FileChange]:
    changes = []
    for path, after in wanted.items():
        before = None
        if os.path.exists(path):
            if not os.path.isfile(path):  # writing through a masked unit's link would replace /dev/null
                raise FlexstartError(f"{path} is not a regular file. Remove it or, if it is a masked unit, unmask it.")
            keeps_mode = after is not None and after.mode is None
            before = File(Path(path).read_bytes(), None if keeps_mode else stat.S_IMODE(os.stat(path).st_mode))
        if before != after:
            changes.append(FileChange(path, before, after))
    return changes


def apply_changes(changes: Iterable[FileChange]) -> None:
    """Every file is drafted before any is replaced, so a full disk changes none."""
    with contextlib.ExitStack() as drafts:
        for put_in_place in [drafts.enter_context(_prepare(change.path, change.after)) for change in changes]:
            put_in_place()


def undo_changes(changes: Iterable[FileChange]) -> None:
    """Files that are still as they were are left alone, as there may be no room to write them."""
    for change in reversed(list(changes)):
        apply_changes(plan_files({change.path: change.before}))


def write_file(path: str, file: File | None) -> None:
    """In one step, and through a symbolic link."""
    with _prepare(path, file) as put_in_place:
        put_in_place()


def _prepare(path: str, file: File | None) -> contextlib.AbstractContextManager[Callable[[], None]]:
    if file is None:
        return contextlib.nullcontext(lambda: Path(path).unlink(missing_ok=True))
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    return _draft(str(target), file.content, file.mode or 0o644, like=str(target) if file.mode is None else None)


def replace_file(target: str, content: bytes, *, mode: int = 0o644, like: str | None = None) -> None:
    """Write in one step. The file takes its attributes from `like` if that exists, and otherwise gets `mode`."""
    with _draft(target, content, mode, like) as put_in_place:
        put_in_place()


@contextlib.contextmanager
def _draft(target: str, content: bytes, mode: int, like: str | None) -> Iterator[Callable[[], None]]:
    descriptor, draft = tempfile.mkstemp(dir=os.path.dirname(target), prefix=".flexstart-")
    try:
        with os.fdopen(descriptor, "wb") as stream:
            stream.write(content)
            stream.flush()
            if like and os.path.exists(like):
                _copy_attributes(like, descriptor)
            else:
                os.fchmod(descriptor, mode)
            os.fsync(descriptor)
        yield lambda: os.replace(draft, target)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)


def _copy_attributes(source: str, descriptor: int) -> None:
    """Owner, mode, and the extended attributes, which hold the SELinux context and any ACL."""
    status = os.stat(source)
    os.fchown(descriptor, status.st_uid, status.st_gid)
    os.fchmod(descriptor, stat.S_IMODE(status.st_mode))
    if not hasattr(os, "listxattr"):  # Linux only.
        return
    try:
        for name in os.listxattr(source):
            if name not in ("security.ima", "security.evm"):  # Checksums of the old content.
                os.setxattr(descriptor, name, os.getxattr(source, name))
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
