"""Corpora whose sides share one file: tab-separated values and JSON Lines."""

import functools
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from mtgraph.pipeline.data import locales
from mtgraph.pipeline.data.importing import Import, Row
from mtgraph.pipeline.io.logs import log
from mtgraph.pipeline.spec.errors import MtgraphError

_PAIR_LABELS = (
    ("source", "target"),
    ("src", "trg"),
    ("src", "tgt"),
    ("source", "translation"),
    ("source", "reference"),
    ("original", "translation"),
)
_NO_SENTENCE = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?|https?://\S+")
_QUOTED_ROW = re.compile(r'"[^\t]*"(\t"[^\t]*")+')
_HEAD_LINES = 20
# Spreadsheets put a title above the header.
_HEADER_WITHIN = 5
_LINE_END = re.compile(r"\r?\n")


@functools.lru_cache(maxsize=256)
def _labelled(labels: tuple[str, ...], languages: tuple[str, ...]) -> tuple[int, ...] | None:
    """Where each language stands among a header's or a record's labels."""
    folded = [label.strip().strip('"').casefold() for label in labels]
    by_language = locales.assign(languages, folded)
    for names in (by_language, *(_PAIR_LABELS if len(languages) == 2 else [["text"]])):
        if all(name in folded for name in names):
            return tuple(folded.index(str(name)) for name in names)
    return None


def tsv_rows(lines: Iterable[str], job: Import) -> Iterator[Row]:
    """A tab always ends a field, and a quote is only ever text."""
    lines = iter(lines)
    head = list(itertools.islice(lines, _HEAD_LINES))
    start, width, (source, target) = _layout(head, job)
    _warn_of_quoting(head[start:], job.name)
    yield from [()] * start
    uneven = first_uneven = fitting = 0
    for number, line in enumerate(itertools.chain(head[start:], lines), start + 1):
        fields = line.split("\t")
        if len(fields) == width or _fits(fields, width, max(source, target)):
            fitting += 1
            yield fields[source], fields[target]
        elif not line.strip():
            yield "", ""
        else:
            # A tab within a sentence, or a line break, has moved the fields.
            uneven, first_uneven = uneven + 1, first_uneven or number
            job.statistics.drop("columns", (line,))
            yield ()
    if uneven:
        cause = f"{job.name}, line {first_uneven}: does not have the first row's {width} fields"
        if uneven > fitting:
            raise MtgraphError(f"{cause}, nor do most rows. Give every row the same columns.")
        log.warning(f"{cause}. Rows dropped for that: {uneven:,}.")


def _layout(head: list[str], job: Import) -> tuple[int, int, tuple[int, ...]]:
    """How many lines precede the text, how many fields a row has, and which hold the sides."""
    rows = [(number, line.split("\t")) for number, line in enumerate(head, 1) if line.strip()]
    for number, fields in rows[:_HEADER_WITHIN]:
        if columns := _labelled(tuple(fields), job.languages):
            if number > rows[0][0]:
                log.warning(f"{job.name}, line {number}: names the columns. Reading from there on.")
            return number, len(fields), columns
    if not rows:
        return 0, 2, (0, 1)
    number, fields = rows[0]
    _check_first_row(fields, f"{job.name}, line {number}", job.languages)
    return 0, len(fields), (0, 1)


def _warn_of_quoting(lines: list[str], name: str) -> None:
    quoted = [bool(_QUOTED_ROW.fullmatch(line)) for line in lines if line.strip()]
    if len(quoted) > 1 and all(quoted):
        log.warning(
            f"{name}: its first rows have every field in quotes, which are kept as text. "
            "If they are not, export it without quoting."
        )


def _fits(fields: list[str], width: int, last_read: int) -> bool:
    """Editors add and remove tabs at the ends of lines."""
    return len(fields) > last_read and not "".join(fields[width:]).strip()


def _check_first_row(fields: list[str], where: str, languages: Sequence[str]) -> None:
    filled = len("\t".join(fields).rstrip().split("\t"))
    header = f"a first row that names the columns, with {' and '.join(languages)} among them"
    if len(fields) < 2:
        raise MtgraphError(
            f"{where}: holds no tab. Each row must be a source, a tab and a target, with no title "
            "above them. Commas and semicolons do not separate fields."
        )
    if filled > 2:
        if any(_NO_SENTENCE.fullmatch(field.strip()) for field in fields[:2]):
            raise MtgraphError(
                f"{where}: has {filled} fields, and the first two are not both text. Add {header}."
            )
        log.warning(
            f"{where}: has {filled} fields. Reading the first two; for others, add {header}."
        )


def json_records(lines: Iterable[str], name: str) -> Iterator[dict[str, Any] | None]:
    """One for each line, and None for a blank one."""
    for number, line in enumerate(lines, 1):
        # Joining files leaves their byte-order marks at the starts of lines.
        if not (line := line.lstrip("\ufeff \t")):
            yield None
            continue
        try:
            record, cause = json.loads(line, strict=False), "it is not an object"
        except (ValueError, RecursionError) as error:
            record, cause = None, getattr(error, "msg", "it is too large or too deeply nested")
        if not isinstance(record, dict):
            raise MtgraphError(
                f"{name}, line {number}: not a JSON record ({cause}). JSON Lines holds one whole "
                "{...} on each line; `jq -c '.[]'` makes that of an array."
            )
        yield record


def jsonl_rows(lines: Iterable[str], job: Import) -> Iterator[Row]:
    lacking = first_lacking = found = 0
    first_keys: list[str] = []
    for number, record in enumerate(json_records(lines, job.name), 1):
        if record is None:
            yield ()
            continue
        if isinstance(record.get("translation"), dict):
            record = record["translation"]
        values = list(record.values())
        texts = [values[index] for index in _labelled(tuple(record), job.languages) or ()]
        if texts and all(isinstance(text, str) for text in texts):
            found += 1
            yield from document_rows(texts[0]) if job.mono else [tuple(texts)]
        else:
            if not lacking:
                first_lacking, first_keys = number, list(record)
            lacking += 1
            job.statistics.drop("no-text", (json.dumps(record, ensure_ascii=False),))
            yield ()
    if lacking:
        cause = (
            f"{job.name}, line {first_lacking}: has no text under {' and '.join(job.languages)}, "
            f"or under {'text' if job.mono else 'source and target'}"
        )
        if not found:
            raise MtgraphError(f"{cause}. Its keys are: {', '.join(first_keys)}. Rename them.")
        log.warning(f"{cause}. Records dropped for that: {lacking:,}.")


def document_rows(text: str) -> Iterable[Row]:
    """Monolingual records often hold whole documents."""
    return zip(_LINE_END.split(text.strip()))
