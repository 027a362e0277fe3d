"""Routing and checking by the discovery documents that google-api-python-client bundles."""

from __future__ import annotations

import base64
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from .errors import ApiError, Json, invalid_field

_TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict,),
    "array": (list,),
    "string": (str,),
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
}
_FORMATS = {"int64": r"-?\d{1,19}", "uint64": r"\d{1,20}", "google-duration": r"-?\d+(\.\d{1,9})?s"}
# The documents do not say which fields are `optional` in proto3, and so come back even when they are false.
_OPTIONAL_FIELDS = ("enablePrivateNodes", "insecureKubeletReadonlyPortEnabled")
_QUERY_TYPES = {"integer": r"-?\d+", "boolean": r"true|false|True|False"}


@cache
def document(api: str, version: str) -> Document:
    # find_spec locates the package without the cost of importing it.
    spec = find_spec("googleapiclient")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("The emulator needs google-api-python-client for its discovery documents.")
    path = Path(spec.origin).parent / "discovery_cache" / "documents" / f"{api}.{version}.json"
    return Document(json.loads(path.read_bytes()))


def _methods(resource: Json) -> Iterator[Json]:
    yield from resource.get("methods", {}).values()
    for child in resource.get("resources", {}).values():
        yield from _methods(child)


def _split(path: str) -> tuple[list[str], str]:
    """A path's segments and its custom verb, as in `nodePools/a:setSize`."""
    segments = path.lstrip("/").split("/")
    segments[-1], _, custom_verb = segments[-1].partition(":")
    return segments, custom_verb


class Document:
    def __init__(self, content: Json) -> None:
        self.schemas: Json = content["schemas"]
        self.methods = {method["id"]: method for method in _methods(content)}
        self._common_parameters: Json = content["parameters"]
        self._routes: dict[tuple[str, int, str], list[tuple[list[str], Json]]] = defaultdict(list)
        for method in self.methods.values():
            segments, custom_verb = _split(content["servicePath"] + method.get("flatPath", method["path"]))
            self._routes[method["httpMethod"], len(segments), custom_verb].append((segments, method))
        for routes in self._routes.values():
            routes.sort(key=lambda route: sum(segment.startswith("{") for segment in route[0]))

    def route(self, verb: str, path: str) -> tuple[Json, dict[str, str]] | None:
        segments, custom_verb = _split(path)
        for template, method in self._routes.get((verb, len(segments), custom_verb), ()):
            pairs = list(zip(template, segments, strict=True))
            if all(want == got or (want[0] == "{" and got) for want, got in pairs):
                return method, {want[1:-1]: unquote(got) for want, got in pairs if want[0] == "{"}
        return None

    def check_parameters(self, method: Json, args: dict[str, str], query: dict[str, str]) -> None:
        known = {**self._common_parameters, **method.get("parameters", {})}
        for name in query:
            if known.get(name, {}).get("location") != "query":
                raise ApiError(
                    400, f'Invalid JSON payload received. Unknown name "{name}": Cannot bind query parameter.'
                )
        given = {**args, **query}
        for name, parameter in known.items():
            if name not in given:
                if parameter.get("required") and parameter["location"] == "query":
                    raise ApiError(400, f"Required parameter: {name}", "required")
                continue
            pattern = parameter.get("pattern") or _QUERY_TYPES.get(parameter["type"])
            if pattern and not re.fullmatch(pattern, given[name]):
                raise invalid_field(name, given[name], f"Must be a match of regex '{pattern}'")
            if given[name] not in parameter.get("enum", [given[name]]):
                raise invalid_field(name, given[name], f"Allowed values: {parameter['enum']}")

    def checked(self, value: Any, schema: Json, where: str) -> Any:
        """A copy of the value without its nulls, or an ApiError if it does not fit the schema."""
        schema = self._resolved(schema)
        kind = schema.get("type", "any")
        if kind == "any":
            return value
        if type(value) not in _TYPES[kind]:
            raise _bad_value(where, schema.get("format") or kind, value)
        if kind == "array":
            return [self.checked(item, schema["items"], f"{where}[{n}]") for n, item in enumerate(value)]
        if kind == "object":
            fields = {key: (item, _field_schema(schema, key, where)) for key, item in value.items()}
            return {
                key: self.checked(item, field, f"{where}.{key}")
                for key, (item, field) in fields.items()
                if item is not None
            }
        _check_scalar(value, schema, where)
        return value

    def without_zero_values(self, value: Any, schema: Json) -> Any:
        """What proto3 JSON keeps: no false, 0, empty text, empty list or empty map, but empty messages."""
        schema = self._resolved(schema)
        if isinstance(value, list):
            return [self.without_zero_values(item, schema["items"]) for item in value]
        if "properties" not in schema:
            return value
        kept = {}
        for key, item in value.items():
            field = schema["properties"][key]
            unspecified = "enum" in field and item.endswith("UNSPECIFIED")
            is_kept = item or "$ref" in field or key in _OPTIONAL_FIELDS
            if is_kept and not unspecified:
                kept[key] = self.without_zero_values(item, field)
        return kept

    def without_output_only(self, value: Any, schema: Json) -> Any:
        """What a server heeds of a request."""
        schema = self._resolved(schema)
        if "properties" not in schema:
            return value
        fields = {key: schema["properties"][key] for key in value}
        heeded = {key: field for key, field in fields.items() if not field.get("readOnly")}
        return {key: self.without_output_only(value[key], field) for key, field in heeded.items()}

    def _resolved(self, schema: Json) -> Json:
        return self.schemas[schema["$ref"]] if "$ref" in schema else schema


def _field_schema(schema: Json, key: str, where: str) -> Json:
    field: Json | None = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
    if field is None:
        raise ApiError(400, f"Invalid JSON payload received. Unknown name \"{key}\" at '{where}': Cannot find field.")
    return field


def _check_scalar(value: Any, schema: Json, where: str) -> None:
    form = schema.get("format", "")
    if value not in schema.get("enum", [value]):
        raise _bad_value(where, "enum", value)
    if form in _FORMATS and not re.fullmatch(_FORMATS[form], value):
        raise _bad_value(where, form, value)
    if form == "int32" and not -(2**31) <= value < 2**31:
        raise _bad_value(where, form, value)
    if form == "byte":
        try:
            base64.b64decode(value + "=" * (-len(value) % 4), altchars=b"-_", validate=True)
        except ValueError:
            raise _bad_value(where, "bytes", value) from None
    if value and "pattern" in schema and not re.fullmatch(schema["pattern"], value):
        raise invalid_field(where, value, f"Must be a match of regex '{schema['pattern']}'")


def _bad_value(where: str, expected: str, value: Any) -> ApiError:
    hint = ". 64-bit integers are JSON strings" if expected.endswith("int64") else ""
    return ApiError(400, f"Invalid value at '{where}' (TYPE_{expected.upper()}), {json.dumps(value)}{hint}", "invalid")
