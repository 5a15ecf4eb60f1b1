"""What is wrong with a config, and where."""

from dataclasses import dataclass

from mtgraph.config.document import KeyPath


@dataclass(frozen=True)
class Problem:
    keys: KeyPath
    message: str

    def __str__(self) -> str:
        named = ".".join(key for key in self.keys if isinstance(key, str))
        sentence = self.message if self.message.endswith((".", "?")) else f"{self.message}."
        return f"{named}: {sentence}" if named else sentence


class InvalidConfig(Exception):
    def __init__(self, problems: list[Problem]) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems
