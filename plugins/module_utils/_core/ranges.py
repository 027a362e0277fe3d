# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Ranges of IPv4 addresses."""

from __future__ import annotations

import re
from ipaddress import IPv4Interface, IPv4Network

from .values import bad_value, split_list


def parse_range(option: str, value: object) -> IPv4Network:
    """A bare address is a range of one."""
    try:
        written = IPv4Interface(re.sub(r"\s*/\s*", "/", str(value).strip()))
    except ValueError:
        raise bad_value(option, value, "a range of IPv4 addresses, such as 10.0.0.0/18") from None
    if written.ip != written.network.network_address:
        raise bad_value(option, value, "the start of a range", f"Did you mean {written.network}?")
    return written.network


def parse_ranges(option: str, value: object) -> list[IPv4Network]:
    return sorted({parse_range(option, each) for each in split_list(value)})
