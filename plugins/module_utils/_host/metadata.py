# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Reading the metadata server, within a time limit."""

from __future__ import annotations

import http.client
import threading
from collections.abc import Mapping, Sequence

from .._core.durations import Deadline

_PATH = "/computeMetadata/v1/instance/"
_RETRY_DELAY = 0.1


def read_attributes(keys: Sequence[str], environ: Mapping[str, str], seconds: float) -> dict[str, str] | None:
    """Each key's value, empty if it has none. None unless all were answered: half a description would mislead."""
    deadline = Deadline(seconds)
    values: dict[str, str] = {}

    def fetch(key: str) -> None:
        value = read_value(f"attributes/{key}", environ, deadline)
        if value is not None:
            values[key] = value

    # A socket's timeout bounds neither a name lookup nor a reply that trickles in. Daemon threads can be left behind.
    threads = [threading.Thread(target=fetch, args=(key,), daemon=True) for key in keys]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(deadline.remaining())
    return values if len(values) == len(keys) else None


def read_value(key: str, environ: Mapping[str, str], deadline: Deadline) -> str | None:
    """Empty if the instance has no such key, and None if the server does not answer."""
    named_host = environ.get("GCE_METADATA_HOST", "").strip().removeprefix("http://").rstrip("/")
    host = named_host or "metadata.google.internal"
    while not deadline.expired():
        try:
            # Unlike urllib, this uses no proxy and follows no redirect.
            connection = http.client.HTTPConnection(host, timeout=deadline.seconds)
            try:
                connection.request("GET", _PATH + key, headers={"Metadata-Flavor": "Google"})
                reply = connection.getresponse()
                if reply.status == 200:
                    return reply.read().decode(errors="replace")
                if reply.status < 500 and reply.status != 429:
                    return ""
            finally:
                connection.close()
        except (OSError, ValueError, http.client.HTTPException):
            return None
        deadline.sleep(_RETRY_DELAY)
    return None
