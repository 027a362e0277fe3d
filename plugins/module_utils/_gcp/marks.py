# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The mark on what we create. Teardown removes no network, account, bucket or cluster without it. Version 1."""

from __future__ import annotations

from collections.abc import Mapping

from .._core.errors import InputError
from .._core.labels import parse_cloud_labels

_LABEL = "flexstart-made"
MADE_LABELS = {_LABEL: "1"}
NOT_MADE_BY_US = "flexstart.gcp did not make it"


def has_label_mark(labels: Mapping[str, str] | None) -> bool:
    return (labels or {}).get(_LABEL) == MADE_LABELS[_LABEL]


def parse_own_labels(option: str, value: object) -> dict[str, str]:
    """A user's labels for what we mark by a label. Copied to an adopted resource, the mark would let it be deleted."""
    labels = parse_cloud_labels(option, value)
    if _LABEL in labels:
        raise InputError(f"{option}: {_LABEL} is the mark on what flexstart.gcp has made. Leave it out.")
    return labels


def format_mark(kind: str, name: str) -> str:
    """For the description of what has no labels. It names the item, as one item can stand for several resources."""
    return f"Made by flexstart.gcp (mark 1) for the {kind} {name}."


def has_text_mark(body: Mapping[str, object], kind: str, name: str) -> bool:
    """Words that somebody has added to the description do no harm."""
    return format_mark(kind, name) in str(body.get("description", ""))
