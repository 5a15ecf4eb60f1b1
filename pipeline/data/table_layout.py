"""Work out from a table's first lines what separates its fields, and which are the sides."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from mtgraph.pipeline.data import headings, quoting
from mtgraph.pipeline.data.importing import Import
from mtgraph.pipeline.io.logs import log
from mtgraph.pipeline.spec.errors import MtgraphError
from mtgraph.pipeline.spec.reading import DELIMITERS, advice

HEAD_LINES = 200

# Spreadsheets put a title and other remarks above the header.
_HEADER_WITHIN = 10
_NO_SENTENCE = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?|https?://\S+")
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[\t,; ]*', re.IGNORECASE)

# A line's number and its fields.
Rows = list[tuple[int, list[str]]]


@dataclass(frozen=True)
class Layout:
    # How many lines precede the text.
    start: int
    width: int
    columns: tuple[int, ...]
    header: Sequence[str] = ()

    @property
    def state(self) -> int | None:
        """The column that says how far each translation has come."""
        return state_column(self.header)


def state_column(header: Sequence[str]) -> int | None:
    folded = list(map(headings.fold, header))
    return folded.index("state") if "state" in folded else None


def declared_delimiter(line: str) -> str | None:
    """A first line such as `sep=;` tells Excel."""
    match = _SEPARATOR_LINE.fullmatch(line)
    return match[1] if match else None


def filled_rows(records: Sequence[list[str] | None], before: int) -> Rows:
    numbered = enumerate(records, before + 1)
    return [(number, fields) for number, fields in numbered if fields and "".join(fields).strip()]


def find_delimiter(head: list[str], before: int, job: Import, stated: str) -> str:
    if job.settings.delimiter:
        return DELIMITERS[job.settings.delimiter]
    tables = {
        each: filled_rows(list(quoting.split_quoted(head, each)), before)
        for each in DELIMITERS.values()
    }
    if not tables["\t"] or not tables[","]:
        return "\t" if stated == "tsv" else ","
    evenness = {delimiter: _evenness(rows) for delimiter, rows in tables.items()}
    if evenness["\t"] > 0.5:
        return "\t"
    for delimiter, rows in tables.items():
        if any(len(row) > 1 and _named_sides(row, job) for _, row in rows[:_HEADER_WITHIN]):
            return delimiter
    if stated == "tsv" and any("\t" in line for line in head):
        return "\t"
    (best, share), (_, runner_up), *_ = sorted(evenness.items(), key=lambda entry: -entry[1])
    if job.mono and (stated == "tsv" or share < 0.9):
        return quoting.NO_DELIMITER
    if stated == "csv" and share > max(0.5, runner_up):
        return best
    where = f"{job.name}, line {tables[','][0][0]}"
    remedy = advice("delimiter: comma", "semicolon", "pipe")
    if stated == "tsv":
        raise MtgraphError(
            f"{where}: holds no tab. If another mark separates source and target, {remedy}. "
            "If each language has a file of its own, put [LANG] in the dataset's name."
        )
    raise MtgraphError(f"{where}: it is unclear what separates the fields. To say, {remedy}.")


def _evenness(rows: Rows) -> float:
    """The share of rows that have the commonest number of fields, one aside."""
    widths = Counter(len(fields) for _, fields in rows if "".join(fields[1:]).strip())
    return max(widths.values(), default=0) / max(1, len(rows))


def _named_sides(fields: list[str], job: Import) -> tuple[int, ...] | None:
    """The sides' columns, if this row is a header that names them."""
    wanted = job.settings.columns
    if job.settings.header is False:
        return None
    if all(map(str.isdecimal, wanted)):
        return headings.find_sides(tuple(fields), job.languages)
    folded = list(map(headings.fold, fields))
    if all(name.isdecimal() or name.casefold() in folded for name in wanted):
        return tuple(int(n) - 1 if n.isdecimal() else folded.index(n.casefold()) for n in wanted)
    return None


def find_layout(rows: Rows, job: Import) -> Layout:
    """`rows` holds at least one."""
    wanted, (number, fields) = job.settings.columns, rows[0]
    if wanted and len(wanted) != len(job.languages):
        raise MtgraphError(
            f"{job.name}: `columns` under `reading` must give one column for each of its "
            f"languages: {', '.join(job.languages)}."
        )
    by_number = all(map(str.isdecimal, wanted))
    numbered = tuple(int(name) - 1 for name in wanted) if by_number else ()
    for place, (number, fields) in enumerate(rows[:_HEADER_WITHIN]):
        if (named := _named_sides(fields, job)) and not _is_constant(rows, named[0]):
            if place:
                log.warning(f"{job.name}, line {number}: names the columns. Reading from there on.")
            return _checked(Layout(number, len(fields), numbered or named, fields), job)
    if not by_number:
        raise MtgraphError(
            f"{job.name}, line {rows[0][0]}: names no columns {' and '.join(wanted)}. It has: "
            f"{_listed(rows[0][1])}. Correct `columns` under `reading`."
        )
    rows = _below_title(rows, job)
    (number, fields), columns = rows[0], numbered or tuple(range(len(job.languages)))
    if (headed := job.settings.header) is None:
        headed = _is_header(rows, columns, job)
    if not numbered:
        _check_columns(rows[headed:] or rows, job)
    if headed:
        return _checked(Layout(number, len(fields), columns, fields), job)
    return _checked(Layout(number - 1, len(fields), columns), job)


def _is_constant(rows: Rows, column: int) -> bool:
    """Some tables name the languages in every row."""
    return len(rows) > 1 and len({tuple(fields[column : column + 1]) for _, fields in rows}) == 1


def _listed(fields: list[str]) -> str:
    return ", ".join(f"'{field[:30]}'" for field in fields[:20])


def _checked(layout: Layout, job: Import) -> Layout:
    if max(layout.columns) >= layout.width or len(set(layout.columns)) < len(layout.columns):
        raise MtgraphError(
            f"{job.name}, line {max(1, layout.start)}: has {layout.width} fields, so the sides "
            f"cannot be in columns {' and '.join(str(index + 1) for index in layout.columns)}. "
            "Check `columns` and `delimiter` under `reading`."
        )
    return layout


def _below_title(rows: Rows, job: Import) -> Rows:
    for place, (number, fields) in enumerate(rows[:_HEADER_WITHIN]):
        if len(fields) > 1:
            if place:
                log.warning(f"{job.name}, line {number}: the first row. Reading from there on.")
            return rows[place:]
    return rows


def _is_header(rows: Rows, columns: tuple[int, ...], job: Import) -> bool:
    """A first row that does not name both sides may be a header all the same."""
    (number, fields), languages = rows[0], job.languages
    where = f"{job.name}, line {number}"
    sides = [fields[index] for index in columns if index < len(fields)]
    short = all(0 < len(side.split()) <= 2 and side.strip()[-1] not in ".!?" for side in sides)
    ours = [
        (index, side)
        for index, field in enumerate(fields[:100])
        for side, language in enumerate(languages)
        if headings.names_language(field, language) and not _is_constant(rows, index)
    ]
    misplaced = any(index != columns[side] for index, side in ours)
    if ours and short and (misplaced or all(map(headings.names_any_language, sides))):
        if job.settings.columns:
            return True
        raise MtgraphError(
            f"{where}: seems to be a header, but not with one column each for "
            f"{' and '.join(languages)}. It has: {_listed(fields)}. Check src and trg, or "
            f"{advice('columns: [SOURCE, TARGET]', 'header: false')}."
        )
    sentences = sum(len(" ".join(row).split()) >= 4 * len(sides) for _, row in rows[1:])
    if short and sentences >= max(4, 0.9 * (len(rows) - 1)):
        log.warning(
            f"{where}: may be a header ({_listed(sides)}), and is read as text. To say which, "
            f"{advice('header: true', 'header: false')}."
        )
    return False


def _check_columns(rows: Rows, job: Import) -> None:
    """Nothing names the sides, so they are taken to come first."""
    (number, fields), sides = rows[0], len(job.languages)
    filled = max((index + 1 for index, field in enumerate(fields) if field.strip()), default=0)
    if filled <= sides:
        return
    cause = f"{job.name}, line {number}: has {filled} fields"
    remedy = advice("columns: [NUMBER]" if job.mono else "columns: [SOURCE, TARGET]")
    if job.mono:
        raise MtgraphError(f"{cause}, and no header that names {job.languages[0]}; {remedy}.")
    numbers = sum(any(_NO_SENTENCE.fullmatch(each.strip()) for each in row[:2]) for _, row in rows)
    keys = sum(" " not in row[0].strip() and " " in "".join(row[1:2]).strip() for _, row in rows)
    if numbers >= len(rows) / 2 or keys >= max(3, 0.9 * len(rows)) or _is_constant(rows, 0):
        raise MtgraphError(
            f"{cause}, and the first two are not both text. To choose by number, {remedy}."
        )
    log.warning(f"{cause}. Reading the first two; to choose others by number, {remedy}.")
