# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The `query` option of the read-only plugins."""

from __future__ import annotations

from typing import Any

from .._core.errors import InputError
from .errors import required_libraries


def run_query(expression: str, data: Any) -> Any:
    with required_libraries():
        import jmespath
        from jmespath.exceptions import JMESPathError
    try:
        return jmespath.search(expression, data)
    except JMESPathError as error:
        raise InputError(f"query: {expression!r} is not a JMESPath expression that fits the data: {error}") from error


def query_result(expression: str | None, data: Any) -> dict[str, Any]:
    """What an info module adds to its result: nothing, unless a query was given."""
    return {"query_result": run_query(expression, data)} if expression and expression.strip() else {}
