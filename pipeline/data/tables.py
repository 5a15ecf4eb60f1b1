"""Corpora whose sides share one file: TSV, CSV and JSON Lines."""

import itertools
import json
import operator
import re
from collections.abc import Iterable, Iterator
from typing import Any

from mtgraph.pipeline.data import drafts, headings, quoting, table_layout
from mtgraph.pipeline.data.importing import Import, Row
from mtgraph.pipeline.io.lines import look_ahead, to_segment
from mtgraph.pipeline.io.logs import log
from mtgraph.pipeline.spec.documents import load_json
from mtgraph.pipeline.spec.errors import MtgraphError
from mtgraph.pipeline.spec.reading import advice

_LINE_END = re.compile(r"\r?\n")


def tsv_rows(lines: Iterable[str], job: Import, stated: str = "tsv") -> Iterator[Row]:
    """One row for each line. `stated` is tsv or csv, which the content may contradict."""
    before = job.settings.lines_to_skip(0)
    head, lines = look_ahead(itertools.islice(lines, before, None), table_layout.HEAD_LINES)
    if head and (delimiter := table_layout.declared_delimiter(head[0])):
        before, lines = before + 1, itertools.islice(lines, 1, None)
    else:
        delimiter = table_layout.find_delimiter(head, before, job, stated)
    has_states = any(table_layout.state_column(line.split(delimiter)) for line in head[:1])
    records = _records(lines, delimiter, before, job, stated, has_states)
    first: list[list[str] | None] = []
    while not (rows := table_layout.filled_rows(first, before)):
        before += len(first)
        if not (first := list(itertools.islice(records, max(1, len(head))))):
            return
    layout = table_layout.find_layout(rows, job)
    yield from itertools.repeat((), layout.start)
    yield from _sides(itertools.chain(first[layout.start - before :], records), layout, job)


def _records(
    lines: Iterator[str], delimiter: str, before: int, job: Import, stated: str, has_states: bool
) -> Iterator[list[str] | None]:
    """Quotes enclose fields in CSV. In TSV, the lines from the first quote on decide."""
    quoted = job.settings.quoting
    if quoted is None and (delimiter in ",;" or (stated == "csv" and delimiter != "\t")):
        quoted = True
    if quoted is None:
        for number, line in enumerate(lines, before + 1):
            if '"' not in line:
                yield line.split(delimiter)
                continue
            sample, lines = look_ahead(itertools.chain([line], lines), quoting.SAMPLE)
            # A file with states is one that translators fill in, most likely in a spreadsheet.
            quoted, doubt = quoting.judge(sample, delimiter, 1 if has_states else 3)
            if doubt is not None:
                log.warning(
                    f"{job.name}, line {number + doubt}: has a field in quotes, which are kept as "
                    f"text. To say which they are, {advice('quoting: true', 'quoting: false')}."
                )
            break
    if quoted:
        yield from quoting.split_quoted(lines, delimiter)
    else:
        yield from map(operator.methodcaller("split", delimiter), lines)


def _sides(
    records: Iterable[list[str] | None], layout: table_layout.Layout, job: Import
) -> Iterator[Row]:
    width, last, header = layout.width, max(layout.columns), list(layout.header)
    source, target, mono = layout.columns[0], layout.columns[-1], job.mono
    state = None if mono else layout.state
    uneven = first_uneven = fitting = 0
    for number, fields in enumerate(records, layout.start + 1):
        # Joining files leaves their headers among the rows.
        if fields is None or fields == header:
            yield ()
        elif state is not None and _is_unfinished(fields, target, state, job):
            job.statistics.drop(drafts.REASON, tuple(fields[source : source + 1]))
            yield ()
        elif len(fields) == width or _fits(fields, width, last):
            fitting += 1
            yield (fields[source],) if mono else (fields[source], fields[target])
        elif not to_segment("".join(fields)):
            yield ("",) * len(job.languages)
        else:
            # A delimiter within a sentence, or a line break, has moved the fields.
            uneven, first_uneven = uneven + 1, first_uneven or number
            job.statistics.drop("columns", ("\t".join(fields),))
            yield ()
    drafts.report(job, "rows")
    if uneven:
        cause = f"{job.name}, line {first_uneven}: does not have the first row's {width} fields"
        if uneven > fitting:
            raise MtgraphError(
                f"{cause}, nor do most rows. Give every row the same columns, or "
                f"{advice('skip-lines', 'delimiter', 'quoting')}."
            )
        log.warning(f"{cause}. Rows dropped for that: {uneven:,}.")


def _is_unfinished(fields: list[str], target: int, state: int, job: Import) -> bool:
    translation, stated = ("".join(fields[index : index + 1]) for index in (target, state))
    return bool("".join(fields).strip()) and drafts.is_unfinished(translation, stated, job)


def _fits(fields: list[str], width: int, last_read: int) -> bool:
    """Editors add and remove tabs at the ends of lines."""
    return len(fields) > last_read and not "".join(fields[width:]).strip()


def json_records(
    lines: Iterable[str], name: str, before: int = 0
) -> Iterator[dict[str, Any] | None]:
    """One for each line, and None for a blank one."""
    for number, line in enumerate(lines, before + 1):
        # Joining files leaves their byte-order marks at the starts of lines.
        if not (line := line.lstrip("\ufeff \t\r\xa0\x1a")):
            yield None
            continue
        try:
            record, cause = load_json(line, strict=False), "it is not an object"
        except ValueError as error:
            record, cause = None, getattr(error, "msg", str(error).partition(":")[0])
        if not isinstance(record, dict):
            raise MtgraphError(
                f"{name}, line {number}: not a JSON record ({cause}). JSON Lines holds one whole "
                "{...} on each line; `jq -c '.[]'` makes that of an array."
            )
        yield record


def jsonl_rows(lines: Iterable[str], job: Import) -> Iterator[Row]:
    lacking = first_lacking = found = 0
    first_keys: list[str] = []
    before, wanted = job.settings.lines_to_skip(0), job.settings.columns
    records = json_records(itertools.islice(lines, before, None), job.name, before)
    for number, record in enumerate(records, before + 1):
        if number == before + 1:
            yield from itertools.repeat((), before)
        if record is None:
            yield ()
            continue
        texts = [_under(record, key) for key in wanted] or _labelled(record, job.languages)
        if len(texts) == len(job.languages) and all(isinstance(text, str) for text in texts):
            found += 1
            yield from document_rows(texts[0]) if job.mono else [tuple(texts)]
        else:
            if not lacking:
                first_lacking, first_keys = number, _keys(record)
            lacking += 1
            job.statistics.drop("no-text", (json.dumps(record, ensure_ascii=False),))
            yield ()
    if lacking:
        keys = " and ".join(wanted or job.languages)
        if not wanted:
            keys += f", or under {'text' if job.mono else 'source and target'}"
        cause = f"{job.name}, line {first_lacking}: has no text under {keys}"
        if not found:
            remedy = advice("columns: [KEY]" if job.mono else "columns: [SOURCE, TARGET]")
            raise MtgraphError(
                f"{cause}. Its keys are: {', '.join(first_keys[:30])}. To choose, {remedy}."
            )
        log.warning(f"{cause}. Records dropped for that: {lacking:,}.")


def _keys(record: dict[str, Any]) -> list[str]:
    inner = {key: value if isinstance(value, dict) else () for key, value in record.items()}
    return [name for key in record for name in [f"{key}.{each}" for each in inner[key]] or [key]]


def _labelled(record: dict[str, Any], languages: tuple[str, ...]) -> list[Any]:
    if isinstance(inner := _under(record, "translation"), dict):
        record = inner
    values = list(record.values())
    return [values[index] for index in headings.find_sides(tuple(record), languages) or ()]


def _under(record: Any, key: str) -> Any:
    """In any letter case. A dot reaches into a nested record."""
    if not isinstance(record, dict):
        return None
    if key in record:
        return record[key]
    for name, value in record.items():
        if name.casefold() == key.casefold():
            return value
    outer, dot, inner = key.partition(".")
    return _under(_under(record, outer), inner) if dot else None


def document_rows(text: str) -> Iterable[Row]:
    """Monolingual records often hold whole documents."""
    return zip(_LINE_END.split(text.strip()))
