# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Names of Google Cloud resources and places, links to them, and accelerator topologies."""

from __future__ import annotations

import hashlib
import json
import re

from .values import Parser, bad_value, parse_matching, split_list

_NAME = r"[a-z]([-a-z0-9]*[a-z0-9])?"
ACCOUNT_NAME = r"[a-z][-a-z0-9]{4,28}[a-z0-9]"
_REGION = r"[a-z]+-[a-z]+[0-9]+"
_ZONE = _REGION + r"-[a-z][a-z0-9]*"  # also us-central1-ai1a


def parse_name(option: str, value: object, max_length: int = 63) -> str:
    """An RFC 1035 name, the form of nearly every Google Cloud resource name."""
    fix = (
        f"Use at most {max_length} lower-case letters, digits and hyphens, "
        "starting with a letter and not ending with a hyphen."
    )
    return parse_matching(option, value, f"(?=.{{1,{max_length}}}$){_NAME}", "a valid name", fix)


def parse_names(option: str, value: object, parse: Parser = parse_name) -> list[str]:
    """A set of names, such as network tags. Blanks alone, as from an empty template, are not taken for "none"."""
    if value and not split_list(value):
        raise bad_value(option, value, "a list of names", "For none, write [].")
    return sorted({parse(option, name) for name in split_list(value)})


def parse_link(option: str, value: object, collection: str, expected: str, prefix: str = "") -> str:
    """A name, a path or a URL in a collection such as global/networks. A URL is cut down to its path."""
    text = str(value).strip()
    path = text[text.find("projects/") :] if "/projects/" in text else text
    return parse_matching(option, path, f"((projects/[-a-z0-9.:]+/)?{collection}/)?({prefix})?{_NAME}", expected)


def parse_service_account(option: str, value: object) -> str:
    expected = "an email address, or the short name of one of the project's service accounts"
    return parse_matching(option, value, rf"default|\S+@\S+|{ACCOUNT_NAME}", expected)


def is_short_account(account: str) -> bool:
    return account != "default" and "@" not in account


def account_email(account: str, project: str) -> str:
    """A short name's address. A project of a domain, such as acme.com:ml, has the domain last in it."""
    if not is_short_account(account):
        return account
    return f"{account}@{'.'.join(reversed(project.split(':')))}.iam.gserviceaccount.com"


def parse_topology(option: str, value: object) -> str:
    """As Google writes it, such as 2x2x2."""
    compact = re.sub(r"\s*[x\u00d7*]\s*", "x", str(value).strip().lower())
    if not re.fullmatch(r"[1-9][0-9]{0,3}(x[1-9][0-9]{0,3}){1,2}", compact):
        raise bad_value(option, value, "a topology", "It must be two or three sizes joined by x, such as 4x4 or 2x2x2.")
    return compact


def is_zone(location: str) -> bool:
    return re.fullmatch(_ZONE, location) is not None


def region_of(location: str) -> str:
    """The region of a zone; a region is its own."""
    return location.rsplit("-", 1)[0] if is_zone(location) else location


def parse_zone(option: str, value: object) -> str:
    return _parse_place(option, value, _ZONE, "a zone, such as us-central1-b")


def parse_region(option: str, value: object) -> str:
    return _parse_place(option, value, _REGION, "a region, such as us-central1")


def parse_location(option: str, value: object) -> str:
    return _parse_place(option, value, f"{_REGION}|{_ZONE}", "a region or zone, such as us-central1 or us-central1-b")


def _parse_place(option: str, value: object, pattern: str, expected: str) -> str:
    return parse_matching(option, value, f"(?ai){pattern}", expected).lower()


def is_key_text(path: str) -> bool:
    """Whether what was given as a key's path is the key itself, as JSON or in base64."""
    return path.lstrip().startswith(("{", "eyJ", "ewog"))


def last_segment(url: str) -> str:
    """The name at the end of a resource's URL or path."""
    return url.rsplit("/", 1)[-1]


def content_hash(content: object, length: int = 8) -> str:
    """A short stable digest of JSON-like data. It ends up in resource names, so it may never change."""
    return hashlib.sha256(json.dumps(content, sort_keys=True, separators=(",", ":")).encode()).hexdigest()[:length]
