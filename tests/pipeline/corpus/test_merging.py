import json
import math
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtgraph.pipeline.corpus import held_out, subsets
from mtgraph.pipeline.corpus.subsets import WorstShare
from mtgraph.pipeline.io import cores
from mtgraph.pipeline.io.corpus import pair_files, read_pairs, write_lines, write_pairs
from mtgraph.pipeline.io.lines import read_lines
from mtgraph.pipeline.steps.main import main


def run(folder, step, *options, expect=0, trg="de", **sets):
    """Run a step on sets of datasets. A dataset is pairs, lines, or pairs with scores."""
    words = [step, "--src", "en", "--trg", trg, "--output", folder / "out", *options]
    for role, datasets in sets.items():
        words += [f"--{role}", folder / role]
        for number, rows in enumerate(datasets, 1):
            member = folder / role / str(number)
            if role == "text":
                write_lines(member / "corpus.en.zst", rows)
            else:
                write_pairs(pair_files(member, "en", "de"), (row[:2] for row in rows))
                write_lines(member / "scores.zst", (str(row[2]) for row in rows if row[2:]))
    assert main(list(map(str, words))) == expect


def result(folder, stem="corpus"):
    return list(read_pairs(pair_files(folder / "out", "en", "de", stem)))


def dropped(folder):
    record = json.loads((folder / "out" / "statistics.json").read_text())
    assert all(entry["samples"] for entry in record["dropped"].values())
    counts = {name: entry["count"] for name, entry in record["dropped"].items()}
    assert record["read"] == record["kept"] + sum(counts.values())
    return counts


def numbered(count):
    return [(f"source {n}", f"target {n}") for n in range(count)]


def test_merging_removes_duplicates_and_evaluation_lines(tmp_path):
    train = [[("a", "1"), ("b", "2"), ("c", "3")], [], [("a", "1"), ("a", "4"), ("d", "5")]]
    run(tmp_path, "merge-corpus", train=train, devtest=[[("b", "x")]], test=[[("x", "3")]])
    assert result(tmp_path) == [("a", "1"), ("a", "4"), ("d", "5")]
    assert dropped(tmp_path) == {"duplicate": 1, "in-dev-or-test": 2}
    published = {path.name for path in (tmp_path / "out").iterdir()}
    assert published == {
        "corpus.en.zst",
        "corpus.de.zst",
        "statistics.json",
        "distribution.json",
        "split.bin",
    }


@pytest.mark.slow
def test_any_number_of_cores_merges_into_the_same_files(tmp_path, monkeypatch):
    pairs, found = numbered(1000), []
    # Only two cores read as far as the duplicates before the first line is dropped.
    train = [pairs[:350] + pairs[300:]]
    for module in (held_out, subsets):
        monkeypatch.setattr(module, "ROWS_FOR_A_WORKER", 100)
    monkeypatch.setattr(cores, "_UNSHARED_LIGHT_ITEMS", 0)
    for count in (1, 2):
        monkeypatch.setattr(cores, "allotted_cores", lambda count=count: count)
        run(folder := tmp_path / str(count), "merge-corpus", train=train, test=[pairs[:1]])
        found.append({path.name: path.read_bytes() for path in (folder / "out").iterdir()})
    assert found[0] == found[1]
    assert dropped(folder) == {"duplicate": 50, "in-dev-or-test": 51}
    ranks = sorted(map(held_out.rank, result(folder)))
    assert held_out.Split.read([folder / "out"]).trained.tolist() == [n for n in ranks if n < 2**61]


@pytest.mark.parametrize(("count", "held"), [(10, 1), (400, 20)])
def test_held_out_sets_share_no_source_with_training(tmp_path, count, held):
    pairs = [(f"source {n // 2}", f"target {n}") for n in range(count)]
    run(tmp_path, "merge-corpus", train=[pairs])
    corpus, devset, test = (result(tmp_path, stem) for stem in ("corpus", "devset", "test"))
    assert len(devset) == len(test) == held
    sources = [{source for source, _ in each} for each in (corpus, devset, test)]
    assert sum(map(len, sources)) == len(set.union(*sources)) == count // 2


@pytest.mark.parametrize(
    ("step", "sets", "message"),
    [
        ("merge-corpus", {"train": [[("a", "1")]], "test": [[("a", "2")]]}, "corpus is empty"),
        ("merge-corpus", {"train": [numbered(9)], "test": [numbered(1), []]}, "dataset 2 holds no"),
        ("merge-corpus", {"train": [numbered(9)], "devtest": [[]]}, "devtest datasets hold no"),
        ("merge-devset", {"devtest": [[], []]}, "devtest datasets hold no"),
        ("merge-mono", {"text": [[]]}, "corpus is empty"),
        ("merge-synthetic", {"parts": [[], [("a", "")]]}, "empty: kept 0 of 1 pairs (1 blank)"),
    ],
)
def test_an_empty_result_is_an_error(tmp_path, caplog, step, sets, message):
    run(tmp_path, step, expect=1, **sets)
    assert message in caplog.text
    assert not list((tmp_path / "out").glob("corpus.*"))


def test_the_cap_takes_a_repeatable_even_sample_of_what_is_left(tmp_path):
    pairs = numbered(4002)
    sets = {"train": [pairs, pairs[:500]], "devtest": [pairs[-1:]], "test": [pairs[-2:-1]]}
    for name in ("first", "second"):
        run(tmp_path / name, "merge-corpus", "--max-sentences", 1000, **sets)
    sample = result(tmp_path / "first")
    assert sample == result(tmp_path / "second")
    places = [pairs.index(pair) for pair in sample]
    assert len(places) == 1000 and places == sorted(set(places))
    assert all(200 < count < 300 for count in Counter(n // 1000 for n in places).values())
    counts = {"duplicate": 500, "in-dev-or-test": 2, "over-the-cap": 3000}
    assert dropped(tmp_path / "first") == counts


@pytest.mark.parametrize(("cap", "count"), [(0, 12), (5, 5), (12, 12), (99, 12)])
def test_devtest_datasets_are_joined_in_order(tmp_path, cap, count):
    pairs = numbered(12)
    run(tmp_path, "merge-devset", "--max-sentences", cap, devtest=[[pair] for pair in pairs])
    devset = result(tmp_path, "devset")
    assert len(devset) == count and devset == [pair for pair in pairs if pair in devset]


def test_monolingual_text_loses_duplicates_before_the_cap(tmp_path):
    run(tmp_path, "merge-mono", "--max-sentences", 3, trg="en", text=["aaaab", "", "bcda"])
    assert len(set(read_lines(tmp_path / "out" / "corpus.en.zst"))) == 3
    assert dropped(tmp_path) == {"duplicate": 5, "over-the-cap": 1}


def test_the_worst_share_is_taken_over_all_parts(tmp_path):
    parts = [
        [("a", "1", -9), ("b", "2", "-inf"), ("c", "3", -8)],
        [],
        [("d", "4", -1), ("d", "4", -1), ("e", " ", -2), ("f", "6", -3), ("g", "7", 0)],
        [("h", "8", -7.5), ("i", "9", -0.1)],
    ]
    sets = {"parts": parts, "devtest": [[("f", "x")]], "test": [[("x", "7")]]}
    run(tmp_path, "merge-synthetic", "--drop-worst", 0.3, **sets)
    assert result(tmp_path) == [("d", "4"), ("h", "8"), ("i", "9")]
    assert dropped(tmp_path) == {"worst-scored": 3, "duplicate": 1, "blank": 1, "in-dev-or-test": 2}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("a", "1", 0), ("b", "2")], "scores.zst has 1 scores for 2 pairs"),
        ([("a", "1", 0), ("b", "2", "nan")], "scores.zst, line 2: 'nan' is not a score"),
    ],
)
def test_scores_that_do_not_fit_are_an_error(tmp_path, caplog, rows, message):
    run(tmp_path, "merge-synthetic", "--drop-worst", 0.1, expect=1, parts=[rows])
    assert message in caplog.text


@given(
    st.lists(
        st.sampled_from([-math.inf, -1.5, -0.0, 0.0])
        | st.floats(allow_nan=False, allow_subnormal=False)
    ),
    st.floats(0, 1, allow_subnormal=False),
)
def test_exactly_the_lowest_scores_are_the_worst(tmp_path_factory, scores, share):
    path = tmp_path_factory.getbasetemp() / "scores.zst"
    write_lines(path, map(repr, scores))
    verdicts = zip(scores, WorstShare([path], share, path.parent), strict=True)
    worst = sorted(score for score, is_worst in verdicts if is_worst)
    assert worst == sorted(scores)[: round(share * len(scores))]


@given(st.lists(st.tuples(st.text("ab", max_size=3), st.text("ab", max_size=1))), st.integers(1, 9))
def test_duplicates_are_found_across_runs_on_disk(tmp_path_factory, rows, run_blocks):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(subsets, "ROWS_FOR_A_WORKER", 2)
        patch.setattr(subsets, "_RUN_BLOCKS", run_blocks)
        patch.setattr(cores, "allotted_cores", lambda: 1)
        firsts = subsets.FirstOccurrences(rows, tmp_path_factory.getbasetemp())
    assert list(firsts) == [row not in rows[:n] for n, row in enumerate(rows)]
    assert firsts.distinct == len(set(rows))
