# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What a host should be in Ray, and the files that make it so."""

from __future__ import annotations

import ipaddress
import json
import re
import secrets
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .._core.errors import InputError
from .._host.commands import SYSTEM_PATH
from .._host.files import File, read_text, text_file
from .._tpu.host_facts import ray_resources
from .live import UNIT
from .settings import Address, RaySettings, parse_labels, release_of

UNIT_FILE = f"/etc/systemd/system/{UNIT}"
LABELS, RESOURCES, ENVIRONMENT, TOKEN = "labels.json", "resources.json", "environment", "auth_token"

HOW_TO_GET_A_TOKEN = (
    "Put the head in the inventory, under the address in ray_tpu_head_address, or set ray_tpu_auth_token to the "
    "cluster's token."
)
_TOKEN_BY_DEFAULT = (2, 61)  # From this release on, Ray's nodes and drivers must share a token.

MARK = "flexstart.gcp.ray_tpu"  # Tells our unit and environment file from the site's, so it may never change.
_NOTE = f"# Written by the {MARK} role, which overwrites any edit.\n"
_UNIT = """\
[Unit]
Description=Ray {kind}
Wants=network-online.target
After=network-online.target remote-fs.target
StartLimitIntervalSec=0

[Service]
User={user}
EnvironmentFile={environment}
ExecStart={command}
SyslogIdentifier=ray-tpu
# A worker exits when its head is gone, and must join the next one.
Restart=always
RestartSec=5
# Ray drains the node as it stops, and needs its other processes for that.
KillMode=mixed
TimeoutStopSec=60
# One task that runs out of memory must not take the node with it.
OOMPolicy=continue
TasksMax=infinity
LimitNOFILE=1048576
# The TPU runtime pins its buffers.
LimitMEMLOCK=infinity

[Install]
WantedBy=multi-user.target
"""


@dataclass(frozen=True)
class Node:
    """What the host should be in Ray."""

    settings: RaySettings
    labels: dict[str, str]
    resources: dict[str, float]
    head_ips: Sequence[str] = ()  # The head's addresses, if this is the head.
    token: str | None = field(default=None, repr=False)  # None if the role provides none; empty until it is known.

    @property
    def head(self) -> Address:
        if self.settings.head_address is None:
            raise AssertionError("parse_settings lets no Ray start without a head")
        return self.settings.head_address

    def path(self, name: str) -> str:
        return f"{self.settings.config_dir}/{name}"


def wanted_node(settings: RaySettings, facts: Mapping[str, Any], head_ips: Sequence[str] = ()) -> Node:
    labels = parse_labels("This host's TPU (ray_tpu_labels can override it)", facts["ray_labels"] | settings.labels)
    return Node(settings, labels, {**ray_resources(labels), **settings.resources}, head_ips)


def provides_token(settings: RaySettings, version: str) -> bool:
    if settings.environment.keys() & {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"}:
        return False
    mode = settings.environment.get("RAY_AUTH_MODE", "").lower()
    return mode == "token" if mode else bool(settings.auth_token) or release_of(version) >= _TOKEN_BY_DEFAULT


def choose_token(settings: RaySettings, path: str, head_token: str, is_head: bool) -> str:
    """Empty for a worker that has yet to be told its head's."""
    known = settings.auth_token or head_token.strip() or (read_text(path) or "").strip()
    return known or (secrets.token_hex(32) if is_head else "")


def wanted_files(node: Node, python: str, foreign: Collection[str] = ()) -> dict[str, File | None]:
    """`foreign` are the paths at which the site keeps files of its own."""
    state = node.settings.state
    if state == "stopped":
        return {}
    if state == "absent":
        # The token goes before the environment file, which is what marks it as ours.
        paths = [UNIT_FILE, *map(node.path, (LABELS, RESOURCES, TOKEN, ENVIRONMENT))]
        return dict.fromkeys(path for path in paths if path not in foreign)
    files: dict[str, File | None] = {
        node.path(name): text_file(json.dumps(content, indent=2, sort_keys=True) + "\n")
        for name, content in ((LABELS, node.labels), (RESOURCES, node.resources))
    }
    if state == "started":
        files[node.path(ENVIRONMENT)] = text_file(_NOTE + _render_environment(node, python), 0o600)
        files[UNIT_FILE] = text_file(_NOTE + _render_unit(node, python))
        if node.token is not None:
            files[node.path(TOKEN)] = text_file(node.token, 0o600)
    if taken := [path for path in files if path in foreign]:
        way = "Move it away" if taken[0] == UNIT_FILE else "Give ray_tpu_config_dir a folder of its own"
        raise InputError(f"{taken[0]} exists, and the role did not write it. {way}, or set ray_tpu_state to present.")
    return files


def _render_environment(node: Node, python: str) -> str:
    path = f"{python.rpartition('/')[0]}:{SYSTEM_PATH}"
    variables = {"PATH": path, "RAY_USAGE_STATS_ENABLED": "0", **node.settings.environment}
    if node.token is not None:
        variables.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN_PATH=node.path(TOKEN))
    escaped = {name: re.sub(r'(["\\`$])', r"\\\1", value) for name, value in variables.items()}
    return "".join(f'{name}="{value}"\n' for name, value in sorted(escaped.items()))


def _render_unit(node: Node, python: str) -> str:
    settings = node.settings
    place = [f"--address={node.head}"]
    if node.head_ips:
        # Debian resolves a host's own name to 127.0.1.1, which workers cannot use. Ray then picks an address.
        shared = [ip for ip in node.head_ips if not ipaddress.ip_address(ip).is_loopback][:1]
        place = ["--head", f"--port={node.head.port}", *(f"--node-ip-address={ip}" for ip in shared)]
    words = [
        *(python, "-m", "ray.scripts.scripts", "start", "--block", *place),
        f"--labels-file={node.path(LABELS)}",
        f"--resources={json.dumps(node.resources, sort_keys=True)}",
        *settings.start_args,
        *(settings.head_args if node.head_ips else ()),
    ]
    return _UNIT.format(
        kind="head" if node.head_ips else "worker",
        user=settings.user,
        environment=node.path(ENVIRONMENT).replace("%", "%%"),
        command=" \\\n    ".join(map(_quote_for_systemd, words)),
    )


def _quote_for_systemd(word: str) -> str:
    if re.fullmatch(r"[\w./:=,-]+", word):
        return word
    return "'" + re.sub(r"(['\\])", r"\\\1", word).replace("%", "%%").replace("$", "$$") + "'"
