"""A corpus that is off by a line never passes in silence."""

import random

import pytest

from mtgraph.pipeline.io.lines import read_lines
from support import toy
from support.commands import SHARED, needs_shared

PAIRS = list(toy.pairs(600))
EN, DE = map(list, zip(*PAIRS, strict=True))


def text(lines):
    return "".join(f"{line}\n" for line in lines)


@pytest.mark.parametrize("count", [25, 600])
def test_a_title_on_one_side_and_a_line_lost_at_its_end(reader, count):
    sides = text(["Corpus of animals", *EN[: count - 1]]), text(DE[:count])
    error = reader.refusal(*sides)
    assert "my-source and my-target, near line 1: the sides have shifted" in error
    assert "1 line above its source" in error and "`check-alignment: false`" in error
    assert len(reader.read(*sides, check_alignment=False)) == count


def test_a_shifted_column(reader):
    rows = map("\t".join, zip(EN, DE[-2:] + DE, strict=False))
    assert "2 lines below its source" in reader.refusal(text(rows), format="tsv")


def test_a_stretch_that_drifted_is_a_warning_that_says_where(reader):
    reader.read(text(EN), text([*DE[:300], *DE[301:400], "Katze", *DE[400:]]))
    assert "near line 301" in reader.warnings and "about 17% of the pairs" in reader.warnings


def test_sides_in_another_order_are_a_warning(reader):
    reader.read(text(EN), text(reversed(DE)))
    assert "lengths of the two sides are unrelated" in reader.warnings


def test_scattered_bad_pairs_are_no_shift(reader):
    chance = random.Random(1)
    reader.read(text(EN), text(chance.choice(DE) if chance.random() < 0.4 else de for de in DE))
    assert not reader.warnings


def test_a_header_on_one_side(reader):
    assert reader.read(text(EN[:3]), text(["DE", *DE[:3]])) == PAIRS[:3]
    assert "my-target, line 1: 'DE' seems to be a header" in reader.warnings
    error = reader.refusal(text(["English", "a b c d"]), text(["e f g h", "i j k l"]))
    assert "off by one" in error and "`header: false`" in error
    assert reader.read("Source\nOpen\n", "Quelle\nAuf\n") == [("Source", "Quelle"), ("Open", "Auf")]


def test_a_title_on_one_side_names_the_lines_to_skip(reader):
    sides = text(EN), text(["Tiere, Fassung 2", "", *DE[:-1], "?"]).encode().replace(b"?", b"\xff")
    error = reader.refusal(*sides)
    assert "my-source has 600 lines and my-target has 602" in error
    assert "`skip-lines: [0, 2]`" in error
    assert reader.read(*sides, skip_lines="0,2") == PAIRS[:-1]
    assert "my-target, line 602: not valid" in reader.warnings


def test_blank_rows_on_one_side_go_only_if_the_rest_then_fits(reader):
    assert reader.read(text(EN), "\n\n".join(DE)) == PAIRS
    assert "Pairing the 600 of each that are not blank" in reader.warnings
    assert reader.read("\na\nb\n", "x\ny\n") == [("a", "x"), ("b", "y")]
    # One source is truly blank, and a later translation is missing.
    error = reader.refusal(text([*EN[:100], "", *EN[101:]]), text(DE[:400] + DE[401:]))
    assert "has 600 lines and my-target has 599" in error
    assert "`skip-blank-lines: true`" in reader.refusal("a\n\nb\n", "x\ny\n")
    assert reader.read("a\n\nb\n", "x\ny\n", skip_blank_lines=True) == [("a", "x"), ("b", "y")]


@needs_shared
@pytest.mark.parametrize("code", ["deu", "arb", "zho-CN"])
def test_real_news_in_any_script(reader, code):
    folder = SHARED / "data" / "ntrex"
    source = text(read_lines(folder / "newstest2019-src.eng.txt"))
    target = list(read_lines(folder / f"newstest2019-ref.{code}.txt"))
    rows = reader.read(source, text(target))
    assert len(rows) == 1997 and not reader.warnings and "spreadsheet" not in reader.log
    assert "have shifted" in reader.refusal(source, text(target[1:] + target[:1]))
