# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Doing several things at once, where each may fail on its own."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

from .errors import FlexstartError
from .parallel import in_parallel

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def try_in_parallel(
    work: Callable[[_Item], _Result], items: Iterable[_Item]
) -> tuple[dict[_Item, _Result], dict[_Item, FlexstartError]]:
    """The results and the errors, each by item, so that one failure does not lose the others' results."""

    def try_one(item: _Item) -> _Result | FlexstartError:
        try:
            return work(item)
        except FlexstartError as error:
            return error

    items = list(items)
    answers = dict(zip(items, in_parallel(try_one, items)))
    results = {item: answer for item, answer in answers.items() if not isinstance(answer, FlexstartError)}
    return results, {item: answer for item, answer in answers.items() if isinstance(answer, FlexstartError)}
