"""Turn raw pairs into the form that every later step relies on."""

from collections.abc import Iterable, Iterator

from mtgraph.pipeline.data.statistics import Statistics
from mtgraph.pipeline.io.corpus import Pair
from mtgraph.pipeline.io.lines import is_damaged, to_segment
from mtgraph.pipeline.io.logs import log
from mtgraph.pipeline.spec.errors import MtgraphError

# A few bad bytes are damage. Bad bytes in most lines that go beyond ASCII are another encoding.
_FEWEST_DAMAGED_FOR_ENCODING = 3


def import_pairs(
    pairs: Iterable[Pair], names: tuple[str, str], statistics: Statistics
) -> Iterator[Pair]:
    """Both sides of each pair that comes out are valid, non-blank and free of control codes."""
    beyond_ascii, damaged, first_damaged = [0, 0], [0, 0], [0, 0]
    lopsided = first_lopsided = 0
    for number, pair in enumerate(pairs, 1):
        intact = True
        for side, line in enumerate(pair):
            if not line.isascii():
                beyond_ascii[side] += 1
                if is_damaged(line):
                    intact = False
                    damaged[side] += 1
                    first_damaged[side] = first_damaged[side] or number
        source, target = to_segment(pair[0]), to_segment(pair[1])
        if not intact:
            statistics.drop("invalid-utf8", pair)
        elif not source or not target:
            statistics.drop("blank", pair)
            if source or target:
                lopsided, first_lopsided = lopsided + 1, first_lopsided or number
        else:
            statistics.kept += 1
            yield source, target

    if lopsided:
        log.warning(
            f"{names[0]}, line {first_lopsided}: this side or the other is blank. "
            f"Pairs dropped for that: {lopsided:,}."
        )
    for name, count, first, others in zip(names, damaged, first_damaged, beyond_ascii, strict=True):
        if count >= _FEWEST_DAMAGED_FOR_ENCODING and count > others / 2:
            raise MtgraphError(
                f"{name}, line {first}: not UTF-8, like {count - 1:,} later lines. It seems to be "
                "in a legacy encoding; convert it, as in `iconv -f WINDOWS-1252 -t UTF-8`."
            )
        if count:
            log.warning(
                f"{name}, line {first}: not valid UTF-8. Pairs dropped for that: {count:,}."
            )
