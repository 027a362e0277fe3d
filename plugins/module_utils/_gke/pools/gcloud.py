# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Values as gcloud takes them: OAuth scopes, taints, networks and disk sizes."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from ..._core import values
from ..._core.errors import InputError
from ..._core.words import find_nearest
from .settings import SCOPE_PREFIX

_EVERY_DEFAULT = "devstorage.read_only logging.write service.management.readonly servicecontrol trace.append"
# gcloud's aliases. Any other short name is the end of a scope's URL.
ALIASES = {
    "cloud-platform": "cloud-platform",
    "cloud-source-repos": "source.full_control",
    "cloud-source-repos-ro": "source.read_only",
    "compute-ro": "compute.readonly",
    "compute-rw": "compute",
    "default": f"{_EVERY_DEFAULT} monitoring.write pubsub",
    "gke-default": f"{_EVERY_DEFAULT} monitoring",
    "logging-write": "logging.write",
    "monitoring-read": "monitoring.read",
    "monitoring-write": "monitoring.write",
    "service-control": "servicecontrol",
    "service-management": "service.management.readonly",
    "sql": "sqlservice",
    "sql-admin": "sqlservice.admin",
    "storage-full": "devstorage.full_control",
    "storage-ro": "devstorage.read_only",
    "storage-rw": "devstorage.read_write",
    "trace": "trace.append",
    "userinfo-email": "userinfo.email",
}
_TYPO_SIMILARITY = 0.85
_TAINT = re.compile(r"(?P<key>[-\w./]+)(=(?P<value>[-\w.]*))?:(?P<effect>\w+)")
_GIGABYTES = {"g": 1, "t": 1024}


def respell(options: Mapping[str, Any]) -> dict[str, Any]:
    """Turns the forms that the options' types would refuse into ours. What is in neither form is left to be refused."""
    respelt = dict(options)
    if size := re.fullmatch(r"([0-9]{1,9})\s*([gt])i?b?", str(options.get("disk_size_gb")).strip().lower()):
        respelt["disk_size_gb"] = int(size[1]) * _GIGABYTES[size[2]]
    if options.get("taints"):
        respelt["taints"] = [taint for entry in values.as_list(options["taints"]) for taint in _respell_taints(entry)]
    if re.fullmatch(r"network=[^,\s]+,subnetwork=[^,\s]+", str(options.get("additional_networks")).strip()):
        respelt["additional_networks"] = [options["additional_networks"].strip()]  # Ansible would split it in two.
    return respelt


def _respell_taints(entry: object) -> list[object]:
    matches = [_TAINT.fullmatch(str(text)) for text in values.split_list(entry)]
    return [match.groupdict() for match in matches if match] if all(matches) else [entry]


def parse_scopes(option: str, value: object) -> list[str]:
    given = values.split_list(value)
    if not given:
        raise InputError(f"{option} cannot be empty, as GKE would choose some. Name them, or leave it out.")
    return sorted({url for scope in given for url in _expand(option, scope)})


def list_granted_scopes(scopes: Iterable[str]) -> set[str]:
    """Release 0.1.0 made a URL of each alias. Beside cloud-platform, which grants everything, that did no harm."""
    granted = set(scopes)
    if f"{SCOPE_PREFIX}cloud-platform" in granted:
        aliases = [alias for alias in ALIASES if SCOPE_PREFIX + alias in granted]
        granted.update(SCOPE_PREFIX + name for alias in aliases for name in ALIASES[alias].split())
    return granted


def _expand(option: str, value: object) -> list[str]:
    scope = values.parse_matching(option, value, r"(https://\S+/)?[-a-z0-9._]+", "an OAuth scope")
    if "/" in scope:
        return [scope]
    # GKE takes any URL, so a misspelt alias would only show when a pod is denied something.
    may_be_real = scope in ALIASES or "." in scope or scope.isalpha()
    if not may_be_real and (meant := find_nearest(scope, ALIASES, _TYPO_SIMILARITY)):
        raise values.bad_value(option, scope, "an OAuth scope", f"Did you mean {meant}?")
    return [SCOPE_PREFIX + name for name in ALIASES.get(scope, scope).split()]
