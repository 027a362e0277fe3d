# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""The role's variables other than its partitions, checked on the control node."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..._core.durations import parse_duration
from ..._core.errors import InputError, one_of
from ..._core.names import is_key_text
from ..._core.plan import DISRUPT_CHOICES
from ..records import dumps
from ..values import matching, whole_number
from .partitions import WantedPartition, parse_munge_secret

_TRUE = ("true", "yes", "on", "1", "y", "t")
_FALSE = ("false", "no", "off", "0", "n", "f")


def controller_variables(variables: Mapping[str, Any], partitions: Sequence[WantedPartition]) -> dict[str, Any]:
    """The fields of `state.Wanted`, as JSON. Null and blank values are left to its defaults."""
    parse_munge_secret(variables)
    checked: dict[str, Any] = {
        "present": [dumps(partition.record) for partition in partitions if partition.record],
        "absent": [partition.name for partition in partitions if not partition.record],
    }
    for name, parse in _PARSERS.items():
        if variables.get(name) is not None and str(variables[name]).strip():
            checked[name] = parse(f"slurm_flex_{name}", variables[name])
    return checked


def parse_pip_args(value: object) -> str | None:
    """As one string, so that Ansible masks it whole instead of each short word wherever that occurs."""
    try:
        words = map(str, value) if isinstance(value, (list, tuple)) else shlex.split(str(value or ""))
    except ValueError as error:
        raise InputError(f"slurm_flex_pip_args: {error}. Write it as on pip's command line, or as a list.") from error
    return shlex.join(words) or None


def _switch(option: str, value: object) -> bool:
    return one_of(option, value, (*_TRUE, *_FALSE)) in _TRUE


def _path(option: str, value: object) -> str:
    if is_key_text(str(value)):  # which the next message would show
        raise InputError(f"{option} takes the path of a file on the controller, not its content.")
    return matching(option, value, r"/[^\n]*", "an absolute path on the controller")


def _interval(option: str, value: object) -> int:
    return whole_number(f"{option} (in seconds)", parse_duration(option, value), 1, 300)


_PARSERS: Mapping[str, Callable[[str, Any], object]] = {
    "conf": _path,
    "bin_dir": _path,
    "credentials_file": _path,
    "manage_include": _switch,
    "conf_distributed": _switch,
    "allow_restart": _switch,
    "interval": _interval,
    "disrupt": lambda option, value: one_of(option, value, DISRUPT_CHOICES),
    "compute_api": lambda option, value: one_of(option, value, ("beta", "v1")),
    "python": lambda _option, value: str(value).strip(),
    "hosts_in_play": lambda _option, value: int(value),
    "cluster_id": lambda option, value: matching(
        option, value, r"[-A-Za-z0-9_.]{1,63}", "at most 63 letters, digits, dots, hyphens and underscores"
    ),
}
