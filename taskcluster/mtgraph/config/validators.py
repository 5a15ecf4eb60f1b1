"""The leaves of the config's schema. They keep their parser, so that the reference can read it."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from voluptuous import Invalid, Optional, Schema

from mtgraph.pipeline.spec.settings import AUTO, Settings
from mtgraph.pipeline.spec.values import Parser


@dataclass(frozen=True)
class Checked:
    parse: Parser
    # The field of a Settings class that this key stands for. Such a key may be `auto`.
    setting: dataclasses.Field[Any] | None = None

    def __call__(self, value: Any) -> Any:
        if isinstance(value, dict):
            raise Invalid("expected a value, not a mapping. Check the indentation")
        if self.setting and value == AUTO:
            return AUTO
        try:
            return self.parse(value)
        except ValueError as error:
            raise Invalid(str(error)) from None


@dataclass(frozen=True)
class ListOf:
    """A single value stands for a list of one."""

    parse: Parser

    def __call__(self, value: Any) -> Any:
        return Schema([Checked(self.parse)])(value if isinstance(value, list) else [value])


def settings_schema(*groups: type[Settings]) -> dict[Any, Any]:
    return {
        Optional(key): Checked(parse, field)
        for group in groups
        for (key, parse), field in zip(
            group.parsers().items(), dataclasses.fields(group), strict=True
        )
    }
