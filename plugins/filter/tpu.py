# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The TPU filters. Their pages are the YAML files beside this one."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

from ansible.errors import AnsibleFilterError
from ansible.utils.display import Display

from ..module_utils._core.errors import FlexstartError, InputError
from ..module_utils._kubernetes import workload
from ..module_utils._tpu import shapes


def tpu_shape(value: object) -> dict[str, Any]:
    given = {"tpu_type": value} if isinstance(value, str) else value
    if not isinstance(given, Mapping):
        raise InputError(f"{value!r} is not a type name such as v6e-16, or a dict with machine_type and topology.")
    shape = shapes.resolve(*(str(given.get(key) or "").strip() for key in ("tpu_type", "machine_type", "topology")))
    if shape.warning:
        Display().warning(shape.warning)
    return shape.describe()


def _reporting(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def filter_(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except FlexstartError as error:
            raise AnsibleFilterError(error.msg) from None

    return filter_


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {
            "tpu_shape": _reporting(tpu_shape),
            "tpu_workload": _reporting(workload.manifests),
            "_tpu_workloads": _reporting(workload.manifests_by_group),
        }
