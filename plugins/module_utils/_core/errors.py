# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The one exception family, and how several errors become one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from .secrets import hide_secrets
from .words import first_few

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class FlexstartError(Exception):
    """A failure that the user can read. `fields` are returned beside the message, for programs.

    A message may quote any input: what could be a key or token is hidden here.
    """

    def __init__(self, msg: str, **fields: Any) -> None:
        self.msg = hide_secrets(msg)
        super().__init__(self.msg)
        self.fields = fields


class InputError(FlexstartError):
    """The request itself is wrong. Raised before any write."""


class DisruptionRefused(FlexstartError):
    """The change would replace or interrupt something, and `disrupt` forbids that."""


class DeadlineExceeded(FlexstartError):
    """The time allowed ran out."""


@contextmanager
def located(where: str) -> Iterator[None]:
    """Says which item a refusal is about."""
    try:
        yield
    except (InputError, DisruptionRefused) as error:
        raise type(error)(f"{where}: {error.msg}", **error.fields) from error


def merge_errors(errors: Sequence[FlexstartError]) -> str:
    return first_few(dict.fromkeys(error.msg for error in errors), 10, "\n")


def try_each(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    """`work` on each item. If any are refused, one error gives the reasons of all, so that one run shows them."""
    results = []
    refusals: list[FlexstartError] = []
    for item in items:
        try:
            results.append(work(item))
        except (InputError, DisruptionRefused) as error:
            refusals.append(error)
    if refusals:
        raise type(refusals[0])(merge_errors(refusals), **refusals[0].fields)
    return results
