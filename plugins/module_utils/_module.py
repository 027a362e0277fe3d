# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The one bridge to Ansible: shared options, the list form, check mode, diff and failure.

A module's main() builds a `Module` and does its work inside `with module:`, which turns our errors into a failed task.
"""

from __future__ import annotations

import json
import os
import signal
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import TracebackType
from typing import Any, NoReturn, TypeVar

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.module_utils.errors import UnsupportedError

from ._core.converge import Outcome
from ._core.errors import FlexstartError, InputError, merge_errors
from ._core.names import is_key_text
from ._core.values import parse_each, refuse_missing, refuse_unknown, without_blanks

Options = Mapping[str, Mapping[str, Any]]
_Wanted = TypeVar("_Wanted")

MAX_ITEMS = 1000
_SHORTEST_SECRET = 16
_SECRET_KEY_FIELDS = ("private_key", "private_key_id", "client_secret", "refresh_token")

# Their environment variables are read in _gcp.settings, where an option can beat them.
CLOUD_OPTIONS: Options = {
    "project": {"type": "str"},
    "auth_kind": {"type": "str"},
    "service_account_file": {"type": "path"},
    "service_account_contents": {"type": "raw", "no_log": True},
    "access_token": {"type": "str", "no_log": True},
    "impersonate_service_account": {"type": "str"},
    "api_endpoints": {"type": "dict"},
    "timeout": {"type": "raw", "default": "1h"},
}


class _CloudModule(AnsibleModule):  # type: ignore[misc]
    """Ansible echoes and logs a credential in full if it comes under a misspelt name, or in the wrong place."""

    def _load_params(self) -> None:
        super()._load_params()
        given = {name: value for name, value in self.params.items() if not name.startswith("_ansible_")}
        strays = [value for name, value in given.items() if name not in self.argument_spec]
        items = [item for value in given.values() if isinstance(value, list) for item in value]
        for item in (item for item in items if isinstance(item, Mapping)):
            strays += [item.get("service_account_contents"), item.get("access_token")]
        if is_key_text(path := str(given.get("service_account_file"))):
            strays.append(path)
        self.no_log_values.update(text for text in _leaves(strays) if len(text) >= _SHORTEST_SECRET)


class Module:
    def __init__(
        self,
        options: Options,
        *,
        list_option: str | None = None,
        required: Sequence[str] = (),
        task_options: Options | None = None,
    ) -> None:
        """`options` describe one resource; `task_options` (CLOUD_OPTIONS, `wait`) are top-level only.

        With a `list_option`, name the required options in `required` and not in the spec: a list item may give them.
        """
        self._options = options
        self._list_option = list_option
        self._required = required
        self._task_options = task_options or {}
        spec = {**options, **self._task_options}
        if list_option:
            spec[list_option] = {"type": "list", "elements": "dict"}
        signs_in = "service_account_contents" in spec
        self.ansible = (_CloudModule if signs_in else AnsibleModule)(argument_spec=spec, supports_check_mode=True)
        self.params: dict[str, Any] = self.ansible.params
        self.check_mode: bool = self.ansible.check_mode
        if signs_in:
            self._mask_only_secrets()
            # Python would let the worker threads finish first, and they may still write to the cloud.
            signal.signal(signal.SIGINT, signal.SIG_DFL)

    def __enter__(self) -> Module:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if isinstance(error, FlexstartError):
            self.ansible.fail_json(msg=error.msg, **error.fields)
        if isinstance(error, OSError):
            self.ansible.fail_json(msg=f"Could not read or change this host: {error}")

    def wanted(self, parse: Callable[[dict[str, Any]], _Wanted]) -> list[_Wanted]:
        """Each resource of the task, in either form, through `parse`. All mistakes are reported together."""
        defaults = {name: self.params[name] for name in self._options}
        if not self._list_option or self.params[self._list_option] is None:
            return [parse(check_options(self._options, defaults, self._required))]

        def parse_item(item: Mapping[str, Any]) -> _Wanted:
            for name in sorted(without_blanks(item).keys() & self._task_options.keys()):
                raise InputError(f"{name} applies to the whole task. Put it beside {self._list_option}.")
            return parse(check_options(self._options, {**defaults, **without_blanks(item)}, self._required))

        return parse_each(self._list_option, self.params[self._list_option], parse_item, MAX_ITEMS)

    def report(self, outcomes: Sequence[Outcome], key: str | None = None, **extra: Any) -> NoReturn:
        """End the task. Results go in a list named `key`, by default the list option's name."""
        self.warn(warning for outcome in outcomes for warning in outcome.warnings)
        result = {"changed": any(outcome.actions for outcome in outcomes), **extra}
        result["_outcomes"] = [_for_reports(outcome) for outcome in outcomes]
        if name := key or self._list_option:
            result[name] = [_item_result(outcome) for outcome in outcomes]
        if self.ansible._diff:
            result["diff"] = [diff for outcome in outcomes if outcome.actions for diff in outcome.diffs]
        if errors := [outcome.error for outcome in outcomes if outcome.error]:
            self.ansible.fail_json(**{**errors[0].fields, **result, "msg": merge_errors(errors)})
        self.exit(**result)

    def warn(self, warnings: Iterable[str]) -> None:
        for warning in dict.fromkeys(warnings):
            self.ansible.warn(warning)

    def exit(self, **result: Any) -> NoReturn:
        """End a task that has no outcomes, such as a read-only one."""
        self.ansible.exit_json(**{"changed": False, **result})
        raise AssertionError("exit_json returned")

    def _mask_only_secrets(self) -> None:
        """Ansible masks every value of a key given as a dict, the project id too, and nothing from the environment."""
        masked = self.ansible.no_log_values
        key = self.params["service_account_contents"]
        if isinstance(key, Mapping):
            masked.difference_update(_leaves(key))
            # Keeps the key's own text out of the task's echoed arguments.
            key = self.params["service_account_contents"] = json.dumps(dict(key))
        for text in (key, os.environ.get("GCP_SERVICE_ACCOUNT_CONTENTS")):
            if text:
                masked.update({str(text), *_key_secrets(str(text))})
        masked.update(filter(None, [os.environ.get("GCP_ACCESS_TOKEN", "").strip()]))


def check_options(options: Options, item: Mapping[str, Any], required: Sequence[str] = ()) -> dict[str, Any]:
    """`item` converted and defaulted by an argument spec. Null and blank values count as left out."""
    given = without_blanks(item)
    refuse_unknown("an option", given, options)
    result = ArgumentSpecValidator(options).validate(given)
    for error in result.errors:
        raise InputError(f"Unknown option {error.msg}" if isinstance(error, UnsupportedError) else error.msg)
    checked = dict(result.validated_parameters)
    refuse_missing(checked, required)
    return checked


def _leaves(value: Any) -> set[str]:
    if isinstance(value, (Mapping, list)):
        return {leaf for part in (value.values() if isinstance(value, Mapping) else value) for leaf in _leaves(part)}
    return {str(value)}


def _key_secrets(text: str) -> set[str]:
    try:
        key = json.loads(text)
        return {str(key[name]) for name in _SECRET_KEY_FIELDS if key.get(name)}
    except (ValueError, AttributeError):
        return set()


def _item_result(outcome: Outcome) -> dict[str, Any]:
    failure = {"error": outcome.error.msg} if outcome.error else {}
    return {**outcome.result, "changed": bool(outcome.actions), "actions": outcome.actions, **failure}


def _for_reports(outcome: Outcome) -> dict[str, Any]:
    """What _report makes a row of."""
    facts = {
        name: getattr(outcome, name) for name in ("kind", "name", "where", "health", "detail", "use", "in_inventory")
    }
    return {**facts, "actions": outcome.actions, "error": outcome.error and outcome.error.msg}
