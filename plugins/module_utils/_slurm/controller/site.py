# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What the site's own slurm.conf says, apart from the file that we add to it."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from ..._core.errors import FlexstartError
from ..._host.files import read_text

_PAIR = re.compile(r'([A-Za-z0-9_.]+)\s*[-+*/]?=\s*(?:"([^"]*)"|(\S*))')
_INCLUDE = re.compile(r"\s*include\s+(\S+)\s*", re.IGNORECASE)
_COMMENT = re.compile(r"(?<!\\)#.*")
# A line that starts with one of these describes one thing; its other keys are not global settings.
_ENTRY_KEYS = (
    *("nodename", "partitionname", "nodeset", "downnodes", "frontendname", "poweraction"),
    *("name", "switchname", "blockname"),
)
_MAX_DEPTH = 10

Version = tuple[int, int]


@dataclass(frozen=True)
class Controller:
    name: str
    address: str

    @property
    def short_name(self) -> str:
        return self.name.partition(".")[0]


@dataclass
class Site:
    """Keys are in lower case. gres.conf and topology.conf have the same syntax, and are read into this too."""

    settings: dict[str, str] = field(default_factory=dict)
    entries: list[dict[str, str]] = field(default_factory=list)
    controllers: list[Controller] = field(default_factory=list)
    includes_ours: bool = False
    # Of two values for one key, Slurm takes the later.
    set_after_ours: set[str] = field(default_factory=set)
    spellings: dict[str, str] = field(default_factory=dict)

    def items(self, key: str) -> list[str]:
        return [item.strip() for item in self.settings.get(key.lower(), "").split(",") if item.strip()]

    def has(self, key: str, item: str) -> bool:
        return item.lower() in (found.lower() for found in self.items(key))

    def described(self, key: str) -> list[dict[str, str]]:
        """The lines that start with `key`, such as the partitions."""
        return [entry for entry in self.entries if next(iter(entry)) == key]

    def defaults(self, key: str) -> dict[str, str]:
        """What the lines such as NodeName=DEFAULT add up to."""
        lines = [entry for entry in self.described(key) if entry[key].upper() == "DEFAULT"]
        return {option: value for entry in lines for option, value in entry.items() if option != key}

    def plugin(self, key: str) -> str:
        """As `tree` for topology/tree. Slurm takes both forms."""
        return self.settings.get(key.lower(), "").lower().rpartition("/")[2]

    def number(self, key: str) -> int | None:
        value = self.settings.get(key.lower(), "")
        return int(value) if value.isdecimal() else None

    def spell(self, options: Mapping[str, str]) -> list[str]:
        """Each as the site writes it."""
        return [f"{self.spellings.get(key, key)}={value}" for key, value in options.items()]


def read_site(path: str, text: str, ours: str) -> Site:
    """`text` is the content of `path`, or what it is about to be. `ours` is the name of our file beside it."""
    site = Site()
    for line in _lines(path, text, ours, site, 0):
        matches = list(_PAIR.finditer(line))
        site.spellings.update((match[1].lower(), match[1]) for match in matches)
        pairs = [(match[1].lower(), match[2] or match[3] or "") for match in matches]
        if pairs and pairs[0][0] in _ENTRY_KEYS:
            site.entries.append(dict(pairs))
            continue
        for key, value in pairs:
            site.settings[key] = value
            if site.includes_ours:
                site.set_after_ours.add(key)
            if key == "slurmctldhost":
                name, _bracket, address = value.rstrip(")").partition("(")
                site.controllers.append(Controller(name, address or name))
    if not site.controllers:
        for name_key, address_key in (("controlmachine", "controladdr"), ("backupcontroller", "backupaddr")):
            if name := site.settings.get(name_key, ""):
                site.controllers.append(Controller(name, site.settings.get(address_key, name)))
    return site


def _lines(path: str, text: str, ours: str, site: Site, depth: int) -> Iterator[str]:
    if depth > _MAX_DEPTH:
        raise FlexstartError(f"The Include lines of {path} go round in a circle.")
    folder = os.path.dirname(path)
    bare = "\n".join(_COMMENT.sub("", line).rstrip() for line in text.split("\n"))
    for line in bare.replace("\\\n", "").split("\n"):
        if not (match := _INCLUDE.fullmatch(line)):
            yield line
        elif os.path.basename(match[1]) == ours:
            site.includes_ours = True
        else:
            pattern = os.path.join(folder, match[1].replace("%c", site.settings.get("clustername", "").lower()))
            for included in sorted(glob.glob(pattern)) if "*" in pattern else [pattern]:
                if (content := read_text(included)) is None:
                    raise FlexstartError(f"{path} includes {included}, which does not exist. Fix that first.")
                # Slurm looks for a nested file beside the main one.
                yield from _lines(path, content, ours, site, depth + 1)


def _is_include(line: str, ours: str) -> bool:
    match = _INCLUDE.fullmatch(_COMMENT.sub("", line))
    return match is not None and os.path.basename(match[1]) == ours


def without_include(text: str, ours: str) -> str:
    return "".join(line for line in re.findall(r"[^\n]*\n|[^\n]+", text) if not _is_include(line, ours))


def with_include(text: str, ours: str) -> str:
    """Our line goes last. It names no folder, since only such files are sent to configless nodes."""
    text = without_include(text, ours)
    return text + ("" if not text or text.endswith("\n") else "\n") + f"Include {ours}\n"


def lower_keys(options: Mapping[str, str]) -> dict[str, str]:
    return {key.lower(): value for key, value in options.items()}
