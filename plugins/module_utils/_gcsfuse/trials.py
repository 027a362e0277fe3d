# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Trial mounts on a scratch folder, which prove settings without touching the real mount or its caches."""

from __future__ import annotations

import glob
import os
import re
import sys
import tempfile
import uuid
from contextlib import suppress

from .._core.durations import Deadline
from .._core.errors import FlexstartError
from .._host.locks import take_lock
from .live import MountTable
from .mounter import Mounter, MountFailed, run_mounter, unmount
from .options import OFF, Options
from .processes import end, find_daemons

_PREFIX = "gcsfuse-trial-"
# A second daemon cannot share these with the running one.
_EXCLUSIVE_FLAGS = ("cache_dir", "file_cache_enable_parallel_downloads", "prometheus_port")
# Not os.listdir: readdir takes "no such file", which is what a missing bucket may give, for the end of the list.
_LIST = """
import ctypes, os, sys
libc = ctypes.CDLL(None, use_errno=True)
read = getattr(libc, "getdirentries", None) or libc.getdents
entries, place = ctypes.create_string_buffer(4096), ctypes.c_int64()
if read(os.open(sys.argv[1], os.O_RDONLY), entries, len(entries), ctypes.byref(place)) < 0:
    sys.exit(os.strerror(ctypes.get_errno()) + ". Check the bucket's name, and the permission to list it.")
"""


def may_mount_unseen(bucket: str, options: Options) -> bool:
    """Whether gcsfuse may mount without a look at the bucket. From 3.5.6 it looks only to learn its kind."""
    skips_the_look = options.get("enable_hns") == OFF or "config_file" in options or "custom_endpoint" in options
    return skips_the_look and bucket != "_"


def try_mount(mounter: Mounter, bucket: str, options: Options, deadline: Deadline) -> None:
    """Raises MountFailed unless these settings mount, and the bucket answers."""
    tried = {name: value for name, value in options.items() if name not in _EXCLUSIVE_FLAGS}
    must_list = may_mount_unseen(bucket, options)
    if must_list:
        # gcsfuse reads a whole folder to give its first entry, so the trial shows one that is sure to be empty.
        tried["only_dir"] = f"{options.get('only_dir', '')}/{_PREFIX}{uuid.uuid4().hex}".lstrip("/")
    folder = os.path.realpath(tempfile.mkdtemp(prefix=_PREFIX))  # Private, which the mount may not be.
    handle = os.open(folder, os.O_RDONLY)
    try:
        take_lock(handle, deadline.remaining())  # Tells a sweep that the trial's run is alive.
        os.mkdir(f"{folder}/mount")
        mounter.mount(bucket, f"{folder}/mount", tried, deadline)
        if must_list:
            _list_bucket(f"{folder}/mount", deadline)
    finally:
        _remove_trial(folder)
        os.close(handle)


def sweep_trials() -> list[str]:
    """Removes the trials of runs that were killed, and returns their folders."""
    paths = {*glob.glob(f"{glob.escape(os.path.realpath(tempfile.gettempdir()))}/{_PREFIX}*"), *_list_mounted_trials()}
    swept = []
    for folder in sorted(paths):
        with suppress(OSError, FlexstartError):  # Another user's, or gone meanwhile. The next run looks again.
            handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                is_ours = os.fstat(handle).st_uid == os.geteuid() and os.listdir(handle) == ["mount"]
                if is_ours and take_lock(handle, 0):
                    _remove_trial(folder)
                    swept.append(folder)
            finally:
                os.close(handle)
    return swept


def _list_mounted_trials() -> list[str]:
    """The killed run may have had another TMPDIR."""
    matches = (re.fullmatch(rf"(.*/{_PREFIX}[^/]+)/mount", path) for path in MountTable.read().below(""))
    return [match[1] for match in matches if match]


def _list_bucket(path: str, deadline: Deadline) -> None:
    try:
        run_mounter([sys.executable, "-I", "-S", "-c", _LIST, path], deadline)
    except MountFailed as error:
        raise MountFailed(f"it mounts, but the bucket cannot be listed: {error}") from error


def _remove_trial(folder: str) -> None:
    path = f"{folder}/mount"
    end(daemon for daemon in find_daemons() if daemon.path == path)
    unmount(path, detach=True)
    with suppress(FileNotFoundError):
        os.rmdir(path)
    os.rmdir(folder)
