"""What to show of a task that failed: the cause, the end of its log, and how to run it again."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from mtgraph.runner.workdir import LOG, TaskFolder

_LINES_SHOWN = 15
_BYTES_READ = 1 << 14
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Logs quote corpora, whose control characters a terminal would obey."""
    return _CONTROLS.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def last_text(log: Path) -> str:
    try:
        with log.open("rb") as stream:
            stream.seek(max(0, stream.seek(0, os.SEEK_END) - _BYTES_READ))
            return stream.read().decode(errors="replace").strip()
    except OSError:
        return ""


def last_lines(log: Path) -> list[str]:
    lines = (line for line in last_text(log).splitlines() if "] [config] " not in line)
    return list(lines)[-_LINES_SHOWN:]


@dataclass(frozen=True)
class Failure:
    label: str
    message: str
    log: Path
    tail: list[str]
    command: str | None

    @classmethod
    def of(
        cls, label: str, message: str, folder: TaskFolder, run_id: int, command: str | None
    ) -> Self:
        log = folder.run(run_id) / LOG
        tail = last_lines(log)
        # A step that crashed has the end of its log for a message.
        quoted = "\n".join([":", *tail])
        return cls(label, message.replace(quoted, ".") if tail else message, log, tail, command)

    def details(self) -> list[str]:
        lines = [f"The end of its log, {self.log}:"] if self.tail else []
        lines += [f"  {line}" for line in self.tail]
        if self.command:
            lines += ["To run just this task again:", f"  {self.command}"]
        return lines
