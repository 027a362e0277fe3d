# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The two kinds of label: Google Cloud's, and Kubernetes', whose syntax Ray shares."""

from __future__ import annotations

import re

from .errors import InputError
from .values import bad_value, parse_mapping, parse_text

_CLOUD_RULE = "at most 63 lower-case letters, digits, hyphens and underscores"
_WORD = r"[a-zA-Z0-9]([a-zA-Z0-9_.-]{0,61}[a-zA-Z0-9])?"
_WORD_RULE = "at most 63 letters, digits, '-', '_' and '.', with a letter or digit at both ends"


def parse_cloud_labels(option: str, value: object) -> dict[str, str]:
    """Google takes the letters of any script, but no capitals."""
    labels = {}
    for given_key, given_text in parse_mapping(option, value).items():
        key = given_key.strip()
        text = parse_text(f"{option}.{key}", given_text)
        if key != key.lower() or not re.fullmatch(r"[^\W\d_][-\w]{0,62}", key):
            raise bad_value(option, key, "a label's key", f"Use {_CLOUD_RULE}, starting with a letter.")
        if text != text.lower() or not re.fullmatch(r"[-\w]{0,63}", text):
            raise bad_value(f"{option}.{key}", text, "a label's value", f"Use {_CLOUD_RULE}.")
        labels[key] = text
    return labels


def parse_kubernetes_label(option: str, given_key: object, value: object) -> tuple[str, str]:
    key = parse_text(option, given_key)
    domain, slash, name = key.rpartition("/")
    words = [name, *domain.split(".")] if slash else [name]
    if len(domain) > 253 or not all(re.fullmatch(_WORD, word) for word in words):
        raise InputError(f"{option}: the key {key!r} must be {_WORD_RULE}, after an optional DOMAIN/.")
    text = parse_text(f"{option}.{key}", value)
    if text and not re.fullmatch(_WORD, text):
        raise InputError(f"{option}: the value {text!r} of {key} must be {_WORD_RULE}.")
    return key, text
