"""The config's keys as a JSON Schema, for forms and editors.

Values are typed loosely, since `5`, `'5'` and `5u` are all right; the voluptuous schema has the
last word on them.
"""

from pathlib import Path
from typing import Any

from voluptuous import Required

from mtgraph.config.schema import config_schema

_SCALAR = ["string", "number", "boolean", "null"]
_VALUE = {"type": [*_SCALAR, "array"], "items": {"type": _SCALAR}}


def config_json_schema() -> dict[str, Any]:
    return _convert(config_schema(Path(), src="")) | {"type": "object"}


def _convert(schema: Any) -> dict[str, Any]:
    if not isinstance(schema, dict):
        return _VALUE
    converted: dict[str, Any] = {
        "type": ["object", "null"],
        "properties": {
            str(key): _convert(value) for key, value in schema.items() if key is not str
        },
        "additionalProperties": _convert(schema[str]) if str in schema else False,
    }
    if required := [str(key) for key in schema if isinstance(key, Required)]:
        converted["required"] = required
    return converted
