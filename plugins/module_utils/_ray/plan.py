# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What the ray_tpu role must do on one host: a pure function of the settings and what was found there."""

from __future__ import annotations

import ipaddress
import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .._core.errors import DisruptionRefused, FlexstartError, InputError
from .._core.plan import Difference, may_disrupt
from .._host.commands import SYSTEM_PATH
from .._host.files import File, FileChange, text_file
from .._tpu.host_facts import SLICE_NAME, WORKER_ID, ray_resources
from .install import VENV
from .live import UNIT, Raylet, Standing
from .settings import Address, Settings, parse_labels

UNIT_FILE = f"/etc/systemd/system/{UNIT}"
LABELS, RESOURCES, ENVIRONMENT, TOKEN = "labels.json", "resources.json", "environment", "auth_token"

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

    settings: Settings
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


@dataclass(frozen=True)
class Found:
    """How the host differs from that."""

    files: Sequence[FileChange] = ()
    software: Sequence[str] = ()  # Why pip must run or, for `absent`, that there is something to remove.
    user_missing: bool = False
    raylet: Raylet | None = None
    standing: Standing = field(default_factory=Standing)
    unit_enabled: bool = False
    unit_active: bool = False
    was_idle: bool = False  # Earlier in this run, before a head was changed.

    @property
    def running(self) -> bool:
        return self.raylet is not None and self.raylet.ours

    @property
    def idle(self) -> bool:
        # With its old token or port, a worker cannot ask the head that this run has just restarted.
        return self.standing.idle or (self.was_idle and bool(self.standing.problem))


@dataclass
class Plan:
    actions: list[str] = field(default_factory=list)
    must_wait: bool = False  # For a running Ray that is not in its cluster, and may get there by itself.
    leaves_ray_stale: bool = False


def wanted_node(settings: Settings, facts: Mapping[str, Any], head_ips: Sequence[str] = ()) -> Node:
    labels = parse_labels("This host's TPU (ray_tpu_labels can override it)", facts["ray_labels"] | settings.labels)
    return Node(settings, labels, {**ray_resources(labels), **settings.resources}, head_ips)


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
        files[node.path(ENVIRONMENT)] = text_file(_NOTE + _environment(node, python), 0o600)
        files[UNIT_FILE] = text_file(_NOTE + _unit(node, python))
        if node.token is not None:
            files[node.path(TOKEN)] = text_file(node.token, 0o600)
    if taken := [path for path in files if path in foreign]:
        way = "Move it away" if taken[0] == UNIT_FILE else "Give ray_tpu_config_dir a folder of its own"
        raise InputError(f"{taken[0]} exists, and the role did not write it. {way}, or set ray_tpu_state to present.")
    return files


def _environment(node: Node, python: str) -> str:
    path = f"{python.rpartition('/')[0]}:{SYSTEM_PATH}"
    variables = {"PATH": path, "RAY_USAGE_STATS_ENABLED": "0", **node.settings.environment}
    if node.token is not None:
        variables.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN_PATH=node.path(TOKEN))
    escaped = {name: re.sub(r'(["\\`$])', r"\\\1", value) for name, value in variables.items()}
    return "".join(f'{name}="{value}"\n' for name, value in sorted(escaped.items()))


def _unit(node: Node, python: str) -> str:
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
        command=" \\\n    ".join(map(_systemd_word, words)),
    )


def _systemd_word(word: str) -> str:
    if re.fullmatch(r"[\w./:=,-]+", word):
        return word
    return "'" + re.sub(r"(['\\])", r"\\\1", word).replace("%", "%%").replace("$", "$$") + "'"


def plan_node(node: Node, found: Found) -> Plan:
    """Raises if the plan would interrupt a Ray that must be left alone."""
    state = node.settings.state
    if state != "started":
        _protect_foreign_ray(node, found)
    if state in ("stopped", "absent"):
        return _plan_stop(node, found)
    steps = {"add_user": found.user_missing, "install": found.software, "configure": found.files}
    plan = Plan([action for action, needed in steps.items() if needed])
    if state == "started":
        _plan_start(node, found, plan)
    elif found.running and found.software:
        _require_leave(node, found, "restart", found.software, node.settings.disrupt)
        plan.actions.append("restart")
    elif found.raylet and found.files:
        plan.leaves_ray_stale = True
    return plan


def _protect_foreign_ray(node: Node, found: Found) -> None:
    raylet = found.raylet
    if found.software and raylet and raylet.from_our_venv and not raylet.ours and node.settings.disrupt != "always":
        raise DisruptionRefused(
            f"A Ray that the role did not start runs from {VENV} (raylet, process {raylet.pid}), and would lose its "
            "files. End it with `ray stop`, or set ray_tpu_disrupt to always. Nothing was changed."
        )


def _plan_start(node: Node, found: Found, plan: Plan) -> None:
    if found.raylet and not found.running:
        raise FlexstartError(
            f"A Ray that the role did not start is running here (raylet, process {found.raylet.pid}). "
            "End it with `ray stop`, or set ray_tpu_state to present, which only writes the labels."
        )
    if not found.unit_enabled:
        plan.actions.append("enable")
    if not found.running:
        plan.actions.append("start")
    elif reasons := _restart_reasons(node, found):
        _require_leave(node, found, "restart", reasons, node.settings.disrupt)
        plan.actions.append("restart")
    elif found.standing.labels is None:
        # A head that merely did not answer is no reason to end what may be running here.
        if found.standing.disowned and node.settings.disrupt != "never":
            plan.actions.append("restart")
        else:
            plan.must_wait = True


def _plan_stop(node: Node, found: Found) -> Plan:
    state = node.settings.state
    if found.running:
        disrupt = "always" if node.settings.disrupt == "always" else "if_idle"
        _require_leave(node, found, "stop", [f"ray_tpu_state is {state}"], disrupt)
    steps = {"stop": found.unit_active, "disable": found.unit_enabled, "remove": found.files or found.software}
    return Plan([action for action, needed in steps.items() if needed])


def _require_leave(node: Node, found: Found, verb: str, reasons: Sequence[str], disrupt: str) -> None:
    if may_disrupt(disrupt, idle=found.idle):
        return
    if disrupt == "never":
        way = "Set ray_tpu_disrupt to if_idle or always to allow that."
    else:
        use = f"may be in use ({found.standing.problem})" if found.standing.problem else "has running jobs or actors"
        way = f"Its cluster {use}. Wait, or set ray_tpu_disrupt to always."
    loss = "all work in the cluster" if node.head_ips else "the work on this host"
    raise DisruptionRefused(f"Ray must {verb}, which ends {loss}: {'; '.join(reasons)}. {way} Nothing was changed.")


def _restart_reasons(node: Node, found: Found) -> list[str]:
    reasons = [*found.software]
    for change in found.files:
        reasons += _file_reasons(node, change)
    if (live := found.standing.labels) is not None:
        # Ray adds labels of its own, all under ray.io/.
        ours = {key: value for key, value in live.items() if key in node.labels or not key.startswith("ray.io/")}
        reasons += _differences("label", ours, node.labels)
    return list(dict.fromkeys(reasons))


def _file_reasons(node: Node, change: FileChange) -> list[str]:
    if change.before and change.after and change.before.content == change.after.content:
        return []  # Only its mode.
    if change.path == node.path(LABELS):
        known = found_labels(change)
        return _differences("label", known, node.labels) if known is not None else []
    if change.path == node.path(TOKEN):
        return ["the auth token differs"]
    if change.path == node.path(RESOURCES):
        return []  # They are in the unit too.
    before, after = (set(_lines(file)) for file in (change.before, change.after))
    if change.path == node.path(ENVIRONMENT):
        names = sorted({line.partition("=")[0] for line in before ^ after})
        return [f"the environment differs in {', '.join(names)}"] if names else []
    old, new = (" ".join(sorted(lines)) or "nothing" for lines in (before - after, after - before))
    return [f"{UNIT} has {old} but should have {new}" if before != after else f"the order in {UNIT} differs"]


def _lines(file: File | None) -> list[str]:
    lines = file.content.decode(errors="replace").splitlines() if file else []
    return [line.strip(" \\") for line in lines if line and not line.startswith("#")]


def _differences(what: str, actual: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    keys = sorted(key for key in {*actual, *wanted} if actual.get(key) != wanted.get(key))
    return [str(Difference(f"{what} {key}", actual.get(key), wanted.get(key))) for key in keys]


def found_labels(change: FileChange) -> dict[str, str] | None:
    try:
        return dict(json.loads(change.before.content)) if change.before else None
    except (ValueError, TypeError):
        return None


def refuse_blind_change(node: Node, files: Sequence[FileChange], metadata_silent: bool) -> None:
    """A TPU host whose metadata server stalls looks like a host with no TPU."""
    for change in files:
        if metadata_silent and change.after and change.path == node.path(LABELS):
            lost = {SLICE_NAME, WORKER_ID} & (found_labels(change) or {}).keys() - node.labels.keys()
            if lost:
                raise FlexstartError(
                    f"The metadata server did not answer, so this host would lose {' and '.join(sorted(lost))}. "
                    f"Run again or, if it has no TPU any more, delete {change.path}."
                )
