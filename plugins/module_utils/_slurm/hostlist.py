# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Slurm host lists such as "a4-[0-3,7],login", without a call to scontrol for each."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from .._core.errors import FlexstartError

# Far more than Slurm can manage, and still quick to expand.
_MOST_NAMES = 500_000
_SPAN = r"[0-9]{1,18}(?:-[0-9]{1,18})?"
_ITEM = re.compile(rf"(?:[^,\[\]\s]|\[{_SPAN}(?:,{_SPAN})*\])+")
_NUMBERED = re.compile(r"(.*?)(\d+)")


def is_valid(hostlist: str) -> bool:
    return ",".join(_ITEM.findall(hostlist)) == hostlist


def expand(hostlist: str) -> list[str]:
    """The names in a host list, in its order."""
    return list(_expand(hostlist))


@lru_cache(maxsize=4096)  # a step expands the same lists in each round
def _expand(hostlist: str) -> tuple[str, ...]:
    if not is_valid(hostlist):
        raise FlexstartError(f"{hostlist!r} is not a Slurm host list, such as 'a4-[0-3,7]'.")
    if _count(hostlist) > _MOST_NAMES:
        raise FlexstartError(f"The host list {hostlist[:100]!r} has more than {_MOST_NAMES:,} names.")
    names: list[str] = []
    for item in _ITEM.findall(hostlist):
        # Even pieces are plain text, odd ones were in brackets.
        pieces = [_numbers(piece) if i % 2 else [piece] for i, piece in enumerate(re.split(r"[\[\]]", item))]
        names.extend(map("".join, itertools.product(*pieces)))
    return tuple(names)


def compress(names: Iterable[str]) -> str:
    """A short host list for a set of names. Equal sets give equal text."""
    plain = []
    numbered: dict[tuple[str, int], list[int]] = {}
    for name in set(names):
        match = _NUMBERED.fullmatch(name)
        if match is None:
            plain.append(name)
            continue
        prefix, digits = match.groups()
        width = len(digits) if digits[0] == "0" else 1
        numbered.setdefault((prefix, width), []).append(int(digits))
    items = [prefix + _ranges(sorted(numbers), width) for (prefix, width), numbers in numbered.items()]
    return ",".join(sorted(plain + items))


def _count(hostlist: str) -> int:
    total = 0
    for item in _ITEM.findall(hostlist):
        brackets = re.findall(r"\[(.*?)\]", item)
        total += math.prod(max(1, sum(len(numbers) for numbers, _width in _spans(each))) for each in brackets)
    return total


def _spans(ranges: str) -> Iterator[tuple[range, int]]:
    """Each span's numbers, and the width that they are padded to."""
    for span in ranges.split(","):
        first, _dash, last = span.partition("-")
        yield range(int(first), int(last or first) + 1), len(first)


def _numbers(ranges: str) -> list[str]:
    return [str(number).zfill(width) for numbers, width in _spans(ranges) for number in numbers]


def _ranges(numbers: list[int], width: int) -> str:
    spans = []
    for _offset, run in itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        digits = [str(number).zfill(width) for _index, number in run]
        spans.append(digits[0] if len(digits) == 1 else f"{digits[0]}-{digits[-1]}")
    return spans[0] if len(numbers) == 1 else f"[{','.join(spans)}]"
