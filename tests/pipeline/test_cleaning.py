import json
import logging

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtgraph.pipeline.data.catalogs import catalog_pairs, package_catalogs
from mtgraph.pipeline.data.cleaning import clean
from mtgraph.pipeline.data.lengths import measure
from mtgraph.pipeline.data.statistics import Statistics
from mtgraph.pipeline.io.corpus import (
    in_blocks,
    pair_files,
    read_pairs,
    to_rows,
    write_lines,
    write_pairs,
)
from mtgraph.pipeline.io.lines import read_lines
from mtgraph.pipeline.spec.catalogs import DEMO_PACKAGES
from mtgraph.pipeline.spec.cleaning import CleaningSettings
from mtgraph.pipeline.steps.main import main
from support import corpora, toy
from support.commands import needs_shared

# Model-written.
ENGLISH = "We are going to the lake with the children tomorrow morning."
GERMAN = "Wir fahren morgen früh mit den Kindern an den See."
FRENCH = "Nous allons au lac avec les enfants demain matin."
CHINESE = "我们明天早上带孩子们去湖边。"


def cleaned(pairs, src="en", trg="de", block=1000, **settings):
    blocks = (list(map(list, zip(*rows, strict=True))) for rows in in_blocks(pairs, block))
    statistics = Statistics()
    kept = clean(blocks, (src, trg), CleaningSettings(**settings), statistics, "news")
    return list(to_rows(kept)), statistics.dropped


def warnings(caplog):
    return [record.message for record in caplog.records if record.levelno == logging.WARNING]


def catalog(src, trg, package="django"):
    files = package_catalogs(package, DEMO_PACKAGES[package])
    return list(dict.fromkeys(catalog_pairs(files, src, trg, package)))


def test_each_rule_reports_its_count_and_samples(tmp_path):
    good = [("Yes", "Ja, natürlich"), ("1.", "1."), ("Python", "Python"), (ENGLISH, GERMAN)]
    bad = {
        "too-short": [("A", "Ein")],
        "too-long": [("word " * 50, "Wort " * 50)],
        "letters-on-one-side": [("Page", "12")],
        "length-ratio": [("Hi", GERMAN)],
        "copy": [(ENGLISH, ENGLISH), (GERMAN, GERMAN.upper().replace("AN", "IN"))],
        "wrong-language": [(FRENCH, GERMAN), (ENGLISH, FRENCH), (ENGLISH, CHINESE)],
    }
    write_pairs(pair_files(tmp_path, "en", "de"), good + [p for each in bad.values() for p in each])
    words = ["clean-corpus", "--src=en", "--trg=de", "--min-characters=2", "--max-characters=200"]
    assert main([*words, f"--corpus={tmp_path}", f"--output={tmp_path}/out"]) == 0
    assert list(read_pairs(pair_files(tmp_path / "out", "en", "de"))) == good
    dropped = json.loads((tmp_path / "out" / "statistics.json").read_text())["dropped"]
    assert dropped == {
        reason: {"count": len(pairs), "samples": list(map(list, pairs))}
        for reason, pairs in bad.items()
    }


def test_copies_and_languages_can_be_let_through():
    pairs = [(ENGLISH, ENGLISH), (ENGLISH, FRENCH)]
    assert cleaned(pairs, identify_language=False, max_similarity=1) == (pairs, {})


def test_a_limit_on_length_means_the_same_in_every_script():
    assert cleaned([(ENGLISH, CHINESE)], trg="zh", min_characters=35, max_length_ratio=1.5)[1] == {}
    assert cleaned([("Lake", CHINESE)], trg="zh", max_characters=35)[1] == {"too-long": 1}


@given(st.lists(st.text(st.characters(max_codepoint=0x11FF, exclude_characters="\n")), min_size=1))
def test_alphabets_are_measured_by_their_characters(lines):
    lengths, letters = measure(lines)
    assert lengths.tolist() == list(map(len, lines))
    assert letters.tolist() == [sum(map(str.isalpha, line)) for line in lines]


SIDES = st.sampled_from([ENGLISH, GERMAN, f"{GERMAN}\ufffe\x00"]) | st.text("aä猫 1_%\x85")


@given(st.lists(st.tuples(SIDES, SIDES), max_size=8))
def test_a_pairs_fate_does_not_depend_on_its_neighbours(pairs):
    kept, dropped = cleaned(pairs)
    assert (kept, dropped) == cleaned(pairs, block=1)
    assert len(kept) + dropped.total() == len(pairs)


@pytest.mark.parametrize("trg", ["tok", "hi_Latn"])
def test_an_unknown_language_gets_one_message_and_the_other_side_is_checked(caplog, trg):
    pairs = [(ENGLISH, GERMAN)] * 3 + [(FRENCH, GERMAN)]
    assert cleaned(pairs, trg=trg, block=2) == (pairs[:3], {"wrong-language": 1})
    [message] = warnings(caplog)
    assert f"does not know {trg}" in message


@pytest.mark.parametrize(("src", "trg"), [("en", "de"), ("es", "gl"), ("en", "tok")])
def test_swapped_sides_are_named(caplog, src, trg):
    cleaned([pair[::-1] for pair in catalog(src, trg.replace("tok", "de"))], src, trg)
    assert "news: source and target seem to be swapped" in warnings(caplog)[-1]


def test_sides_that_swap_late_in_a_dataset_are_named(caplog):
    cleaned([(ENGLISH, GERMAN)] * 3000 + [(GERMAN, ENGLISH)] * 1500)
    assert "swapped" in caplog.text


def test_a_dataset_in_another_language_is_a_warning(tmp_path, caplog):
    write_pairs(pair_files(tmp_path, "en", "de"), [(ENGLISH, FRENCH)])
    words = ["clean-corpus", "--src=en", "--trg=de", f"--corpus={tmp_path}", "--name=news"]
    assert main([*words, f"--output={tmp_path}/out"]) == 0
    language, empty = warnings(caplog)
    assert "news: most of it is not in en and de" in language and "adds nothing" in empty


@pytest.mark.parametrize(
    "languages", ["en gl", "es gl", "en nn", "nb nn", "en bs", "en sr_Latn", "en zh_Hant", "en th"]
)
def test_short_messages_and_close_relatives_survive(caplog, languages):
    pairs = [pair for pair in catalog(*languages.split()) if pair[0] != pair[1]]
    assert len(cleaned(pairs, *languages.split())[0]) > 0.97 * len(pairs) > 100
    assert not warnings(caplog)


def test_the_demo_and_the_toy_corpus_survive():
    for package in DEMO_PACKAGES:
        pairs = [pair for pair in catalog("en", "fr", package) if pair[0] != pair[1]]
        assert len(cleaned(pairs, trg="fr")[0]) > 0.98 * len(pairs)
    assert len(cleaned(toy.pairs(1500))[0]) > 0.98 * 1500


@needs_shared
@pytest.mark.parametrize(("language", "trg"), [("deu", "de"), ("zho-CN", "zh"), ("arb", "ar")])
def test_news_survives_in_any_script(caplog, language, trg):
    assert len(cleaned(corpora.ntrex(language), trg=trg)[0]) > 0.99 * 1997
    assert not warnings(caplog)


def test_monolingual_text_is_cleaned_and_then_sampled(tmp_path):
    good = [f"{GERMAN} ({number})" for number in range(50)]
    write_lines(tmp_path / "corpus.de.zst", ["12:30", FRENCH, "Wort " * 500, *good])
    words = ["clean-mono", "--src=de", "--trg=de", f"--corpus={tmp_path}", "--max-sentences=20"]
    assert main([*words, f"--output={tmp_path}/out"]) == 0
    sample = list(read_lines(tmp_path / "out" / "corpus.de.zst"))
    assert len(set(sample) & set(good)) == len(sample) == 20 and sample != good[:20]
    dropped = json.loads((tmp_path / "out" / "statistics.json").read_text())["dropped"]
    counts = {reason: entry["count"] for reason, entry in dropped.items()}
    assert counts == {"too-long": 1, "no-letters": 1, "wrong-language": 1, "over-the-cap": 30}
