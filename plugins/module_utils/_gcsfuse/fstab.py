# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The one reader and writer of fstab. Edits touch the lines of one path and keep every other byte."""

from __future__ import annotations

import errno
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from .._core.errors import DeadlineExceeded, FlexstartError, InputError
from .._host.files import replace_file
from .._host.locks import take_lock
from .options import Options, from_fstab, render

SYSTEM_FSTAB = "/etc/fstab"
MAX_FILE_BYTES = 2**20
MAX_LINE_BYTES = 4000  # The C library, through which systemd reads fstab, cuts lines at 4096 bytes.

_BOM = b"\xef\xbb\xbf"
_FIELD = re.compile(rb"[^ \t\r\n]+")


@dataclass(frozen=True)
class Entry:
    """A line that names a mount point."""

    index: int
    raw: bytes  # With its line end.
    fields: tuple[str, ...]
    comment: bytes  # What follows the fields, with the space before it.

    @property
    def source(self) -> str:
        return self.fields[0]

    @property
    def path(self) -> str:
        return self.fields[1]

    @property
    def type(self) -> str:
        return self.fields[2]

    @property
    def is_gcsfuse(self) -> bool:
        return self.type in ("gcsfuse", "fuse.gcsfuse")

    @property
    def options(self) -> Options:
        return from_fstab(",".join(self.fields[3:4]))

    @property
    def text(self) -> str:
        return self.raw.rstrip(b"\r\n").decode(errors="replace")

    def means(self, bucket: str, options: Options) -> bool:
        return self.source == bucket and self.options == options and self.fields[4:] in ((), ("0",), ("0", "0"))


def unescape(field: bytes) -> str:
    """Undo the octal escapes of fstab and mountinfo."""
    return os.fsdecode(re.sub(rb"\\([0-3][0-7][0-7])", lambda match: bytes([int(match[1], 8)]), field))


def format_line(bucket: str, path: str, options: Options) -> str:
    fields = (bucket, path, "gcsfuse", render(options), "0", "0")
    line = " ".join(re.sub(r"[ \t\r\n\\]", lambda match: f"\\{ord(match[0]):03o}", field) for field in fields)
    if len(os.fsencode(line)) > MAX_LINE_BYTES:
        raise InputError(
            f"The fstab line for {path} would be longer than {MAX_LINE_BYTES} bytes, all that is read at boot. "
            "Move some options into a gcsfuse config_file."
        )
    return line


def entries(content: bytes) -> list[Entry]:
    found = []
    for index, raw in enumerate(_lines(content)):
        if raw.removeprefix(_BOM).lstrip(b" \t").startswith(b"#"):
            continue
        body = raw.rstrip(b"\r\n")
        remark = re.search(rb"(?<![ \t])[ \t]+#.*", body, re.DOTALL)
        fields = _FIELD.findall(body[: remark.start()] if remark else body)
        if len(fields) >= 3:
            found.append(Entry(index, raw, tuple(map(unescape, fields)), remark[0] if remark else b""))
    return found


def edit(content: bytes, remove: Sequence[Entry], line: str | None) -> bytes:
    """Take out the given lines, and put `line` in place of the first of them, or else at the end."""
    lines = _lines(content)
    for entry in remove:
        lines[entry.index] = b""
    if line is not None and remove:
        old = remove[0]
        lines[old.index] = os.fsencode(line) + old.comment + old.raw[len(old.raw.rstrip(b"\r\n")) :]
    elif line is not None:
        ending = b"\r\n" if lines and lines[0].endswith(b"\r\n") else b"\n"
        lines.append((ending if content and not content.endswith(b"\n") else b"") + os.fsencode(line) + ending)
    return b"".join(lines)


def _lines(content: bytes) -> list[bytes]:
    """Only a line feed ends a line for mount(8)."""
    return re.findall(rb"[^\n]*\n|[^\n]+", content)


class FstabFile:
    def __init__(self, path: str) -> None:
        self.path = os.path.realpath(path)  # Writing to the target keeps a symlink.
        self.folder = os.path.dirname(self.path)
        if not os.path.isdir(self.folder):
            raise InputError(f"fstab is {path}, but the folder {self.folder} does not exist. Create it first.")
        if os.path.exists(self.path) and not os.path.isfile(self.path):
            raise InputError(f"fstab is {path}, which is not a regular file. Name a file.")

    @property
    def is_system(self) -> bool:
        return self.path == os.path.realpath(SYSTEM_FSTAB)

    def read(self) -> bytes:
        try:
            with open(self.path, "rb") as file:
                content = file.read(MAX_FILE_BYTES + 1)
        except FileNotFoundError:
            return b""
        if len(content) > MAX_FILE_BYTES:
            raise InputError(f"{self.path} is larger than the limit of 1 MiB. Check that it is an fstab.")
        if b"\0" in content:
            raise InputError(f"{self.path} holds NUL bytes, as UTF-16 does, so mount cannot read it. Save it as UTF-8.")
        if b"\r" in content.rstrip() and b"\n" not in content.rstrip():
            raise InputError(
                f"{self.path} ends its lines with carriage returns, so mount sees one line. Use Unix line ends."
            )
        return content

    @contextmanager
    def locked(self, seconds: float) -> Iterator[None]:
        """The lock is on the folder: it outlasts the file's replacement and leaves no file behind."""
        folder = os.open(self.folder, os.O_RDONLY)
        try:
            if not take_lock(folder, seconds):
                raise DeadlineExceeded(
                    f"Another run has been working on {self.path} for {seconds:.0f} s. Try again, or raise timeout."
                )
            yield
        finally:
            os.close(folder)

    def write(self, content: bytes) -> None:
        self._replace(self.path, content)

    def back_up(self) -> str:
        name = f"{self.path}.{os.getpid()}.{time.strftime('%Y-%m-%d@%H:%M:%S')}~"  # As Ansible names its backups.
        self._replace(name, self.read())
        return name

    def _replace(self, target: str, content: bytes) -> None:
        try:
            replace_file(target, content, like=self.path)
        except OSError as error:
            hint = " It is a mount point, so it cannot be replaced safely." if error.errno == errno.EBUSY else ""
            raise FlexstartError(f"Cannot write {target}, which is unchanged: {error.strerror}.{hint}") from error
