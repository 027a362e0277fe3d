# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Packs part of module_utils as a program for a machine that Ansible does not run on."""

from __future__ import annotations

import ast
import io
import os
import sys
import zipfile
from collections.abc import Iterator
from typing import Any

_PACKAGE = "flexstart_gcp"


def bundle(entry: str, compress: bool = False) -> bytes:
    """A zip that Python can run: the module `entry` (such as "_slurm.cli") and all that it imports from here.

    Without compression, whose output depends on the zlib build, equal sources give equal bytes on every machine.
    """
    main = f"import sys\n\nfrom {_PACKAGE}.{entry} import main\n\nsys.exit(main(sys.argv[1:]))\n"
    files = {"__main__.py": main.encode(), f"{_PACKAGE}/__init__.py": b""}
    waiting, seen = [tuple(entry.split("."))], set()
    while waiting:
        module = waiting.pop()
        if not module or module in seen:
            continue
        seen.add(module)
        for parts in ((*module[:-1], f"{module[-1]}.py"), (*module, "__init__.py")):
            if (source := _read(parts)) is not None:
                files["/".join((_PACKAGE, *parts))] = source
                waiting += [module[:-1], *_relative_imports(source, parts[:-1])]
                break
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name in sorted(files):
            archive.writestr(
                zipfile.ZipInfo(name), files[name], zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
            )
    return packed.getvalue()


def _read(parts: tuple[str, ...]) -> bytes | None:
    """Through our own loader, because inside a module the sources are in Ansible's zip."""
    loader: Any = sys.modules[__name__].__loader__
    try:
        source: bytes | None = loader.get_data(os.path.join(os.path.dirname(os.path.dirname(__file__)), *parts))
    except OSError:
        return None
    # Ansible's loader invents an empty __init__.py for any folder, and gives it as text.
    return source.replace(b"\r\n", b"\n") if source else None if source is None else b""


def _relative_imports(source: bytes, package: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = package[: len(package) + 1 - node.level] + tuple(filter(None, (node.module or "").split(".")))
            yield base
            # Any imported name may be a module too. A class's name could match a file where case is ignored.
            yield from ((*base, alias.name) for alias in node.names if alias.name.islower())
