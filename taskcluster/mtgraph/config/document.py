"""Read YAML into plain data, remembering the line of every key.

Scalars stay text, so that `no` remains Norwegian; the schema gives each its type. No tag ever
builds an object.
"""

import contextlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from mtgraph.pipeline.spec.encoding import detect_encoding
from mtgraph.pipeline.spec.errors import UsageError, describe_os_error

KeyPath = tuple[str | int, ...]

MAX_BYTES = 4 << 20
MAX_DEPTH = 32
MAX_VALUES = 200_000

_VARIABLE = re.compile(r"\$\$|\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}")
_NULL_TAG, _MERGE_TAG = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"


class FromEnvironment(str):
    """Text that an environment variable had a part in."""


def _parse(text: str) -> yaml.Node | None:
    if yaml.__with_libyaml__:
        # libyaml scans several times as fast. Python composes, since C has no recursion limit.
        reader = type("Reader", (yaml.composer.Composer, yaml.CSafeLoader), {})()
        yaml.CSafeLoader.__init__(reader, text)
        # Python's scanner says better what is wrong.
        with contextlib.suppress(yaml.YAMLError):
            return reader.get_single_node()
    return yaml.compose(text, yaml.SafeLoader)


class Document:
    def __init__(self, path: Path, environment: Mapping[str, str]) -> None:
        self.path = path
        self._environment = environment
        self._lines: dict[KeyPath, int] = {}
        self._values = 0
        root = self._compose(self._read())
        self.data = self._convert(root, ()) if root else None

    def line(self, keys: KeyPath) -> int:
        """The line of a key, or of its closest ancestor that the file has."""
        while keys and keys not in self._lines:
            keys = keys[:-1]
        return self._lines.get(keys, 1)

    def _error(self, line: int, message: str) -> UsageError:
        return UsageError(f"{self.path}, line {line}: {message}")

    def _read(self) -> str:
        try:
            with self.path.open("rb") as stream:
                content = stream.read(MAX_BYTES + 1)
        except OSError as error:
            raise UsageError(f"{describe_os_error(error)}. Give a config file.") from None
        if len(content) > MAX_BYTES:
            raise UsageError(f"{self.path} is over {MAX_BYTES >> 20} MiB. Give a config file.")
        try:
            return content.decode(detect_encoding(content))
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, error.start) + 1
            raise self._error(line, "this is not UTF-8 text. Save the file as UTF-8.") from None

    def _compose(self, text: str) -> yaml.Node | None:
        try:
            return _parse(text)
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            cause = ", ".join(filter(None, (error.context, error.problem)))
            remedy = "Check the indentation, and quote values that hold `: ` or brackets."
            if "'\\t'" in cause:
                remedy = "Indent with spaces, not tabs."
            line = mark.line + 1 if mark else 1
            raise self._error(line, f"invalid YAML ({cause}). {remedy}") from None
        except yaml.reader.ReaderError as error:
            line = text.count("\n", 0, error.position) + 1
            raise self._error(line, "YAML allows no control characters. Remove it.") from None
        except RecursionError:
            raise self._error(1, f"nested more than {MAX_DEPTH} deep.") from None

    def _convert(self, node: yaml.Node, keys: KeyPath, depth: int = 0) -> Any:
        line = node.start_mark.line + 1
        self._values += 1
        if depth > MAX_DEPTH or self._values > MAX_VALUES:
            raise self._error(
                line, f"more than {MAX_DEPTH} levels or {MAX_VALUES:,} values. Check the aliases."
            )
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, keys, depth)
        if isinstance(node, yaml.SequenceNode):
            for index, item in enumerate(node.value):
                self._lines[*keys, index] = item.start_mark.line + 1
            items = enumerate(node.value)
            return [self._convert(item, (*keys, index), depth + 1) for index, item in items]
        return None if node.tag == _NULL_TAG else self._expand(node.value, line)

    def _mapping(self, node: yaml.MappingNode, keys: KeyPath, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, int] = {}
        for key, value in sorted(node.value, key=lambda entry: entry[0].tag != _MERGE_TAG):
            line = key.start_mark.line + 1
            if key.tag == _MERGE_TAG:
                for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(source, yaml.MappingNode):
                        raise self._error(line, "`<<` can only merge mappings.")
                    merged = self._convert(source, keys, depth + 1) | merged
            elif not isinstance(key, yaml.ScalarNode):
                raise self._error(line, "a key must be plain text.")
            elif key.value in own:
                raise self._error(
                    line, f"'{key.value}' is already set on line {own[key.value]}. Keep only one."
                )
            else:
                own[key.value] = self._lines[*keys, key.value] = line
                merged[key.value] = self._convert(value, (*keys, key.value), depth + 1)
        return merged

    def _expand(self, text: str, line: int) -> str:
        def substitute(match: re.Match[str]) -> str:
            name, default = match.groups()
            if name is None:
                return "$"
            if default is None and name not in self._environment:
                raise self._error(
                    line, f"${{{name}}} is not set. Set it, or write ${{{name}:-default}}."
                )
            return self._environment.get(name) or default or ""

        expanded = _VARIABLE.sub(substitute, text)
        used = any(match[1] in self._environment for match in _VARIABLE.finditer(text) if match[1])
        return FromEnvironment(expanded) if used else expanded
