# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Fields in an API's own spelling, for which we have no option: checked, merged into a body, and compared with one.

A path is a tuple of keys. A field that is null is one that must not be set.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from .._core import values
from .._core.durations import parse_duration
from .._core.errors import InputError
from .._core.words import suggest
from .discovery import load_schemas

Json = dict[str, Any]
Path = tuple[str, ...]


def parse_api_fields(option: str, value: object, api: str, version: str, schema: str) -> Json:
    """The fields as the API would return them: 64-bit numbers as text, durations in seconds, words in its case."""
    fields = values.parse_mapping(option, value)
    return dict(_parse_value(option, fields, {"$ref": schema}, load_schemas(api, version))) if fields else {}


def _resolve(schema: Json, schemas: Json) -> Json:
    return dict(schemas[schema["$ref"]]) if "$ref" in schema else schema


def _parse_value(where: str, value: object, schema: Json, schemas: Json) -> Any:
    schema = _resolve(schema, schemas)
    if schema.get("type") == "array":
        items = enumerate(values.as_list(value))
        return [_parse_value(f"{where}[{index}]", item, schema["items"], schemas) for index, item in items]
    if schema.get("type") != "object":
        return _parse_scalar(where, value, schema)
    parsed = {}
    for key, item in values.parse_mapping(where, value).items():
        field = _find_field(where, key, schema)
        parsed[key] = None if item is None else _parse_value(f"{where}.{key}", item, field, schemas)
    return parsed


def _find_field(where: str, key: str, schema: Json) -> Json:
    known = schema.get("properties", {})
    field: Json | None = known.get(key, schema.get("additionalProperties"))
    if field is None:
        fix = suggest(key.replace("_", ""), known) or " If the field is new, upgrade google-api-python-client."
        raise InputError(f"{where}: {key} is not a field of the API's {schema.get('id', 'object')}.{fix}")
    if _is_output_only(field):
        raise InputError(f"{where}.{key} is set by Google. Leave it out.")
    return field


def _is_output_only(field: Json) -> bool:
    return bool(field.get("readOnly")) or field.get("description", "").startswith("[Output Only]")


def _parse_scalar(where: str, value: object, schema: Json) -> Any:
    kind, form = schema.get("type"), schema.get("format")
    if "enum" in schema:
        return values.parse_choice(where, value, schema["enum"])
    if kind == "boolean":
        return values.parse_boolean(where, value)
    if kind == "number":
        return float(values.parse_matching(where, value, r"-?[0-9]{1,18}(\.[0-9]+)?", "a number"))
    if kind == "integer":
        return int(values.parse_matching(where, value, r"-?[0-9]{1,10}", "a whole number"))
    if form in ("int64", "uint64"):
        return values.parse_matching(where, value, r"-?[0-9]{1,20}", "a whole number")
    if form == "google-duration":
        has_fraction = re.fullmatch(r"[0-9]+\.[0-9]*[1-9]s", str(value))
        return value if has_fraction else f"{parse_duration(where, value)}s"
    # Text keeps its white space, as it may be a script.
    return value if kind == "any" or isinstance(value, str) else values.parse_text(where, value)


def list_leaves(fields: Mapping[str, Any], parent: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each path that ends in a value, a list or an empty object."""
    for key, value in fields.items():
        if isinstance(value, Mapping) and value:
            yield from list_leaves(value, (*parent, key))
        else:
            yield (*parent, key), value


def refuse_owned_fields(option: str, fields: Mapping[str, Any], owners: Mapping[str, str]) -> None:
    """`owners` names the option for each dotted path that has one. Two ways to set a field would undo each other."""
    for path, value in list_leaves(fields):
        for owned, owner in owners.items():
            owned_path = tuple(owned.split("."))
            is_inside = path[: len(owned_path)] == owned_path
            removes_it = value is None and owned_path[: len(path)] == path
            if is_inside or removes_it:
                raise InputError(f"{option}: {owned} is set by {owner}. Use that, and leave the field out.")


def read_field(body: Mapping[str, Any], path: Path) -> Any:
    value: Any = body
    for key in path:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def nest_field(path: Path, value: object) -> Json:
    return {path[0]: nest_field(path[1:], value) if path[1:] else value}


def merge_fields(body: Mapping[str, Any], fields: Mapping[str, Any]) -> Json:
    """A copy of `body` with the fields in it. Objects merge key by key, a list takes the old one's place."""
    merged = dict(body)
    for key, value in fields.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, Mapping):
            inner = merge_fields(merged.get(key) or {}, value)
            only_removes = value and not inner and key not in merged
            if not only_removes:
                merged[key] = inner
        else:
            merged[key] = value
    return merged


def select_fields(body: Mapping[str, Any], fields: Mapping[str, Any]) -> Json:
    """What `body` has for these fields. It equals `fields` if the body needs no change."""
    selected = {}
    for key, wanted in fields.items():
        found = body.get(key)
        if _agrees(found, wanted):
            selected[key] = wanted
        else:
            selected[key] = select_fields(found or {}, wanted) if isinstance(wanted, Mapping) else found
    return selected


def _agrees(found: Any, wanted: Any) -> bool:
    """Only the keys given count, since Google adds its own. It leaves out what is false, zero or empty."""
    if isinstance(wanted, Mapping):
        return all(_agrees((found or {}).get(key), value) for key, value in wanted.items())
    if isinstance(wanted, list):
        return len(found or ()) == len(wanted) and all(map(_agrees, found or (), wanted))
    if found is None:
        return not wanted or wanted == "0" or str(wanted).endswith("_UNSPECIFIED")
    return bool(found == wanted or (wanted is None and not found))


def drop_output_only(body: Mapping[str, Any], api: str, version: str, schema: str) -> Json:
    """Fields that the discovery document does not know stay, as they are newer than it."""
    schemas = load_schemas(api, version)

    def drop(value: Any, described: Json) -> Any:
        described = _resolve(described, schemas)
        if isinstance(value, list):
            return [drop(item, described.get("items", {})) for item in value]
        if not isinstance(value, Mapping):
            return value
        fields = {key: described.get("properties", {}).get(key, {}) for key in value}
        return {key: drop(value[key], field) for key, field in fields.items() if not _is_output_only(field)}

    return dict(drop(body, {"$ref": schema}))
