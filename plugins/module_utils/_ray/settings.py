# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The ray_tpu role's variables, checked."""

from __future__ import annotations

import json
import math
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .._core.durations import parse_duration
from .._core.errors import InputError, one_of
from .._core.plan import DISRUPT_CHOICES
from .._tpu.host_facts import WORKER_ID

STATES = ("present", "started", "stopped", "absent")
_DEFAULT_PORT = 6379
_FIRST_VERSION = (2, 49)  # The first with label selectors and TPU labels.
_LABEL_WORD = r"[a-zA-Z0-9]([a-zA-Z0-9_.-]{0,61}[a-zA-Z0-9])?"
_LABEL_RULE = "at most 63 letters, digits, '-', '_' and '.', with a letter or digit at both ends"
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
class Settings:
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


def parse_settings(variables: Mapping[str, Any], secrets: str) -> Settings:
    """`variables` lack their prefix. `secrets` is JSON text, so that no_log masks it whole and not value by value."""
    given = {**variables, **json.loads(secrets)}
    head_address = _address(_text(given["head_address"]))
    state = one_of("ray_tpu_state", _text(given["state"]) or ("started" if head_address else "present"), STATES)
    if state == "started" and head_address is None:
        raise InputError("ray_tpu_state: started needs ray_tpu_head_address, the head's IP address or host name.")
    install = _text(given["install"]).lower()
    return Settings(
        state=state,
        disrupt=one_of("ray_tpu_disrupt", _text(given["disrupt"]) or "never", DISRUPT_CHOICES),
        head_address=head_address,
        labels=parse_labels("ray_tpu_labels", given["labels"]),
        resources={str(name): _amount(name, amount) for name, amount in _mapping("resources", given).items()},
        config_dir=_matching("config_dir", given, r"/[^\0-\x1f]+", "an absolute path").rstrip("/"),
        install=install in ("true", "yes", "on", "y", "t", "1") if install else state == "started",
        version=_version(given),
        packages=[_text(package) for package in _list("packages", given) if _text(package)],
        python=_matching("python", given, r"/[^\0-\x1f]+|[\w.-]+", "an absolute path or a program's name"),
        user=_matching("user", given, r"\w[\w.@-]*", "a user name"),
        start_args=_ray_args("start_args", given),
        head_args=_ray_args("head_args", given),
        timeout=parse_duration("ray_tpu_timeout", given["timeout"]),
        auth_token=_token(_text(given["auth_token"])),
        pip_args=_words("pip_args", given),
        environment={str(name): _variable(name, value) for name, value in _mapping("environment", given).items()},
    )


def parse_labels(source: str, labels: object) -> dict[str, str]:
    """As Ray wants them: strings in Kubernetes' label syntax."""
    if not isinstance(labels or {}, Mapping):
        raise InputError(f"{source} must be a dictionary, such as {{team: vision}}.")
    parsed = {}
    for given_key, value in labels.items() if isinstance(labels, Mapping) else ():
        if value is None:
            continue
        key, text = _text(given_key), _scalar(f"{source}: {given_key}", value).strip()
        prefix, slash, name = key.rpartition("/")
        words = [name, *prefix.split(".")] if slash else [name]
        if len(prefix) > 253 or not all(re.fullmatch(_LABEL_WORD, word) for word in words):
            raise InputError(f"{source}: the key {key!r} must be {_LABEL_RULE}, after an optional DOMAIN/.")
        if text and not re.fullmatch(_LABEL_WORD, text):
            raise InputError(f"{source}: the value {text!r} of {key} must be {_LABEL_RULE}.")
        if key == "ray.io/node-id":
            raise InputError(f"{source}: Ray sets {key} itself. Leave it out.")
        if key == WORKER_ID and not text.isdigit():
            raise InputError(f"{source}: {key} must be a whole number from 0, not {text!r}.")
        parsed[key] = str(int(text)) if key == WORKER_ID else text
    return parsed


def _text(value: object) -> str:
    return "" if value is None else str(value).strip()


def _scalar(what: str, value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, (str, int)):
        raise InputError(f"{what} must be text. Put it in quotes: YAML reads an unquoted 1.30 as 1.3.")
    return str(value)


def _matching(name: str, given: Mapping[str, Any], pattern: str, expected: str) -> str:
    text = _text(given[name])
    if not re.fullmatch(pattern, text):
        raise InputError(f"ray_tpu_{name}: {text!r} is not {expected}.")
    return text


def _mapping(name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(given[name] or {}, Mapping):
        raise InputError(f"ray_tpu_{name} must be a dictionary.")
    return {key: value for key, value in (given[name] or {}).items() if value is not None}


def _list(name: str, given: Mapping[str, Any]) -> list[Any]:
    value = given[name] or []
    if isinstance(value, Mapping):
        raise InputError(f"ray_tpu_{name} must be a list.")
    return list(value) if isinstance(value, (list, tuple)) else [value]


def _words(name: str, given: Mapping[str, Any]) -> list[str]:
    """A list is taken word by word, and text is split as a shell would."""
    try:
        return shlex.split(given[name]) if isinstance(given[name], str) else list(map(str, _list(name, given)))
    except ValueError as error:
        raise InputError(f"ray_tpu_{name}: {error}. Close the quote, or give a list.") from None


def _ray_args(name: str, given: Mapping[str, Any]) -> list[str]:
    words = _words(name, given)
    for word in words:
        flag = word.partition("=")[0]
        if re.search(r"[\0-\x1f]", word) or (flag.startswith("--") and " " in flag):
            raise InputError(f"ray_tpu_{name}: {word!r} is not one argument on one line. Write it like --num-cpus=8.")
        if flag in _OWN_FLAGS:
            raise InputError(f"ray_tpu_{name}: the role sets {flag} itself. Use {_OWN_FLAGS[flag]} instead.")
    return words


def _address(text: str) -> Address | None:
    if not text:
        return None
    match = re.fullmatch(r"(?:([a-zA-Z0-9][\w.-]*)|\[([0-9a-fA-F:]+)\])(?::([0-9]{1,5}))?", text)
    if not match or not 0 < int(match[3] or _DEFAULT_PORT) < 65536 or match[1] in ("auto", "0.0.0.0"):
        raise InputError(
            f"ray_tpu_head_address: {text!r} is not HOST or HOST:PORT, such as 10.0.0.2:6379. "
            "Give the head's own address, with no ray:// or http://."
        )
    return Address(match[1] or match[2], int(match[3] or _DEFAULT_PORT))


def _version(given: Mapping[str, Any]) -> str:
    version = _matching("version", given, r"[0-9]+\.[0-9]+\.[0-9]+[.a-z0-9]*", 'a full release such as "2.61.0"')
    check_version("ray_tpu_version", version)
    return version


def release_of(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"[0-9]+", version)[:2]))


def check_version(source: str, version: str) -> None:
    if release_of(version) < _FIRST_VERSION:
        first = ".".join(map(str, _FIRST_VERSION))
        raise InputError(f"{source}: Ray {version} cannot schedule by label. Use {first} or later.")


def _token(text: str) -> str:
    if not re.fullmatch(r"[!-~]*", text):
        raise InputError(
            "ray_tpu_auth_token must be ASCII with no spaces, such as the output of `openssl rand -hex 32`."
        )
    return text


def _amount(name: str, value: object) -> float:
    if name in _OWN_RESOURCES:
        raise InputError(f"ray_tpu_resources: Ray takes {name} only as {_OWN_RESOURCES[name]} in ray_tpu_start_args.")
    try:
        amount = float(str(value))
    except ValueError:
        amount = math.nan
    if not 0 <= amount < math.inf:
        raise InputError(f"ray_tpu_resources: {name} must be a number from 0, not {value!r}.")
    return int(amount) if amount.is_integer() else amount


def _variable(name: str, value: object) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", str(name)):
        raise InputError(f"ray_tpu_environment: {name!r} is not a variable's name. Use letters, digits and '_'.")
    text = _scalar(f"ray_tpu_environment: {name}", value)
    if re.search(r"[\0-\x08\x0a-\x1f]", text):
        raise InputError(f"ray_tpu_environment: the value of {name} must be one line. Try the trim filter.")
    return text
