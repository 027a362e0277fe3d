# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The ray_tpu role's variables, checked."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from .._core import values
from .._core.disrupt import parse_disrupt
from .._core.durations import parse_duration
from .._core.errors import InputError
from .._core.labels import parse_kubernetes_label
from .._tpu.host_facts import WORKER_ID

STATES = ("present", "started", "stopped", "absent")
_DEFAULT_PORT = 6379
_MAX_WORKER_ID = 999_999
_FIRST_VERSION = (2, 49)  # The first with label selectors and TPU labels.
_OWN_FLAGS = {
    "--head": "ray_tpu_head_address",
    "--address": "ray_tpu_head_address",
    "--port": "ray_tpu_head_address",
    "--block": "ray_tpu_state",
    "--labels": "ray_tpu_labels",
    "--labels-file": "ray_tpu_labels",
    "--resources": "ray_tpu_resources",
}
_OWN_RESOURCES = {"CPU": "--num-cpus", "GPU": "--num-gpus", "memory": "--memory"}


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class RaySettings:
    state: str
    disrupt: str
    head_address: Address | None
    labels: dict[str, str]
    resources: dict[str, float]
    config_dir: str
    install: bool
    version: str
    packages: list[str]
    python: str
    user: str
    start_args: list[str]
    head_args: list[str]
    timeout: int
    auth_token: str = field(repr=False)
    pip_args: list[str] = field(repr=False)
    environment: dict[str, str] = field(repr=False)


def parse_settings(variables: Mapping[str, Any], secrets: str) -> RaySettings:
    """`variables` lack their prefix. `secrets` is JSON text, so that no_log masks it whole and not value by value."""
    given = values.without_blanks({**variables, **json.loads(secrets)})

    def parse(name: str, parser: values.Parser, default: object = None) -> Any:
        return parser(f"ray_tpu_{name}", given.get(name, default))

    def parse_like(name: str, pattern: str, expected: str) -> str:
        return values.parse_matching(f"ray_tpu_{name}", given.get(name), pattern, expected)

    head_address = parse("head_address", _parse_address)
    state = parse("state", partial(values.parse_choice, choices=STATES), "started" if head_address else "present")
    if state == "started" and head_address is None:
        raise InputError("ray_tpu_state: started needs ray_tpu_head_address, the head's IP address or host name.")
    version = parse_like("version", r"[0-9]+\.[0-9]+\.[0-9]+[.a-z0-9]*", 'a full release such as "2.61.0"')
    check_version("ray_tpu_version", version)
    return RaySettings(
        state=state,
        disrupt=parse("disrupt", parse_disrupt, "never"),
        head_address=head_address,
        labels=parse("labels", parse_labels),
        resources={name: _parse_amount(name, amount) for name, amount in parse("resources", _parse_entries).items()},
        config_dir=parse_like("config_dir", r"/[^\0-\x1f]+", "an absolute path").rstrip("/"),
        install=parse("install", values.parse_boolean, state == "started"),
        version=version,
        packages=[
            values.parse_text("ray_tpu_packages", package) for package in values.as_list(given.get("packages") or [])
        ],
        python=parse_like("python", r"/[^\0-\x1f]+|[\w.-]+", "an absolute path or a program's name"),
        user=parse_like("user", r"\w[\w.@-]*", "a user name"),
        start_args=parse("start_args", _parse_ray_args),
        head_args=parse("head_args", _parse_ray_args),
        timeout=parse("timeout", parse_duration),
        auth_token=_parse_token(str(given.get("auth_token", "")).strip()),
        pip_args=parse("pip_args", values.parse_arguments),
        environment={name: _parse_variable(name, text) for name, text in parse("environment", _parse_entries).items()},
    )


def parse_labels(source: str, labels: object) -> dict[str, str]:
    """As Ray wants them: strings in Kubernetes' label syntax."""
    parsed = dict(parse_kubernetes_label(source, *entry) for entry in _parse_entries(source, labels).items())
    if "ray.io/node-id" in parsed:
        raise InputError(f"{source}: Ray sets ray.io/node-id itself. Leave it out.")
    if WORKER_ID in parsed:
        parsed[WORKER_ID] = str(values.parse_integer(f"{source}.{WORKER_ID}", parsed[WORKER_ID], 0, _MAX_WORKER_ID))
    return parsed


def _parse_entries(option: str, value: object) -> dict[str, Any]:
    """Null takes an entry out. An empty text is a value."""
    return {key: item for key, item in values.parse_mapping(option, value).items() if item is not None}


def _parse_ray_args(option: str, value: object) -> list[str]:
    words = values.parse_arguments(option, value)
    for word in words:
        flag = word.partition("=")[0]
        if re.search(r"[\0-\x1f]", word) or (flag.startswith("--") and " " in flag):
            raise values.bad_value(option, word, "one argument on one line", "Write it like --num-cpus=8.")
        if flag in _OWN_FLAGS:
            raise InputError(f"{option}: the role sets {flag} itself. Use {_OWN_FLAGS[flag]} instead.")
    return words


def _parse_address(option: str, value: object) -> Address | None:
    text = values.parse_text(option, value)
    if not text:
        return None
    match = re.fullmatch(r"(?:([a-zA-Z0-9][\w.-]*)|\[([0-9a-fA-F:]+)\])(?::([0-9]{1,5}))?", text)
    if not match or not 0 < int(match[3] or _DEFAULT_PORT) < 65536 or match[1] in ("auto", "0.0.0.0"):
        fix = "Give the head's own address, with no ray:// or http://."
        raise values.bad_value(option, text, "HOST or HOST:PORT, such as 10.0.0.2:6379", fix)
    return Address(match[1] or match[2], int(match[3] or _DEFAULT_PORT))


def release_of(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"[0-9]+", version)[:2]))


def check_version(source: str, version: str) -> None:
    if release_of(version) < _FIRST_VERSION:
        first = ".".join(map(str, _FIRST_VERSION))
        raise InputError(f"{source}: Ray {version} cannot schedule by label. Use {first} or later.")


def _parse_token(text: str) -> str:
    if not re.fullmatch(r"[!-~]*", text):
        raise InputError(
            "ray_tpu_auth_token must be ASCII with no spaces, such as the output of `openssl rand -hex 32`."
        )
    return text


def _parse_amount(name: str, value: object) -> float:
    if name in _OWN_RESOURCES:
        raise InputError(f"ray_tpu_resources: Ray takes {name} only as {_OWN_RESOURCES[name]} in ray_tpu_start_args.")
    try:
        amount = float(str(value))
    except ValueError:
        amount = math.nan
    if not 0 <= amount < math.inf:
        raise values.bad_value(f"ray_tpu_resources.{name}", value, "a number from 0")
    return int(amount) if amount.is_integer() else amount


def _parse_variable(name: str, value: object) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", str(name)):
        raise values.bad_value("ray_tpu_environment", name, "a variable's name", "Use letters, digits and '_'.")
    if not isinstance(value, (str, int)):  # The message leaves the value out, as it may hold a secret.
        raise InputError(f"ray_tpu_environment: the value of {name} is not text. Put it in quotes.")
    text = value if isinstance(value, str) else values.parse_text(name, value)
    if re.search(r"[\0-\x08\x0a-\x1f]", text):
        raise InputError(f"ray_tpu_environment: the value of {name} must be one line. Try the trim filter.")
    return text
