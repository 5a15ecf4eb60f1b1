import json
import os
import random

import numpy as np
import pytest

from mtgraph.contract.errors import MtgraphError
from mtgraph.pipeline.corpus import cleaning, misalignment
from mtgraph.pipeline.corpus.misalignment import find_misaligned
from mtgraph.pipeline.io import cores
from mtgraph.pipeline.io.corpus import pair_files, read_pairs, write_pairs
from mtgraph.pipeline.steps.main import main
from support import corpora
from support.commands import needs_shared


def invented(count, letters="abcdefghijklmnopqrstuvwxyz", space=" ", words=(6, 14), seed=1):
    """Two languages that translate word by word, with a few common words and many rare ones."""
    generator = random.Random(seed)

    def word(alphabet, size):
        return "".join(generator.choices(alphabet, k=size))

    lexicon = [(word("aeioubdgklmn", 5), word(letters, 5 if space else 2)) for _ in range(600)]
    weights = [1 / (rank + 3) for rank in range(len(lexicon))]
    rows = (generator.choices(lexicon, weights, k=generator.randint(*words)) for _ in range(count))
    return [(" ".join(a for a, _ in row), space.join(b for _, b in row)) for row in rows]


def shares(pairs, share):
    labelled = list(corpora.misaligned(pairs, share))
    found = find_misaligned([pair for _, pair in labelled])
    kept = (pair for (_, pair), dropped in zip(labelled, found, strict=True) if not dropped)
    return corpora.removed_shares(labelled, kept)


def cleaned(folder, pairs, *options, trg="de"):
    write_pairs(pair_files(folder, "en", trg), pairs)
    words = ["--src=en", f"--trg={trg}", f"--corpus={folder}", f"--output={folder / 'out'}"]
    assert main(["clean-corpus", *words, *options]) == 0
    statistics = json.loads((folder / "out" / "statistics.json").read_text(encoding="utf-8"))
    return list(read_pairs(pair_files(folder / "out", "en", trg))), statistics


@pytest.mark.parametrize("share", [0.03, 0.1, 0.4])
def test_the_threshold_follows_the_share_of_noise(share):
    removed = shares(invented(1500), share)
    assert removed["misaligned"] > 0.9
    assert removed["good"] < 0.02


def test_a_script_without_spaces_is_judged_as_well():
    han = "".join(map(chr, range(0x4E00, 0x4E00 + 500)))
    removed = shares(invented(1500, han, space=""), 0.1)
    assert removed["misaligned"] > 0.9
    assert removed["good"] < 0.02


@pytest.mark.parametrize("seed", range(3))
def test_a_clean_corpus_is_spared(seed):
    assert find_misaligned(invented(300 * 2**seed, seed=seed)).mean() < 0.005


def test_a_tiny_corpus_and_short_strings_are_spared():
    assert not any(shares(invented(150), 0.2).values())
    assert not any(shares(invented(1500, words=(1, 3)), 0.2).values())


def test_nothing_goes_where_no_word_comes_twice():
    words = (f"{number:06}" for number in range(10**6))
    pairs = [tuple(" ".join(next(words) for _ in range(6)) for _ in "st") for _ in range(500)]
    assert not find_misaligned(pairs).any()


def test_a_repeated_pair_does_not_vouch_for_itself():
    pairs = invented(1000)
    wrong = [(pairs[n][0], pairs[n + 1][1]) for n in range(50)]
    assert find_misaligned(wrong * 20 + pairs[51:])[:1000].mean() > 0.9


@pytest.mark.parametrize("step", [1, 1 << 55])
def test_keys_are_numbered_as_numpy_does_however_large(step):
    keys = np.random.default_rng(1).integers(100, size=500) * step
    expected = np.unique(keys, return_inverse=True)
    assert all(map(np.array_equal, misalignment._numbered(keys), expected))


def test_a_setting_keeps_misaligned_pairs(tmp_path):
    pairs = [pair for _, pair in corpora.misaligned(invented(600), 0.1)]
    _, statistics = cleaned(tmp_path, pairs, "--identify-language=false")
    assert statistics["dropped"]["misaligned"]["count"] == pytest.approx(60, abs=10)
    kept, _ = cleaned(tmp_path, pairs, "--identify-language=false", "--drop-misaligned=false")
    assert kept == pairs


@pytest.mark.slow
def test_any_number_of_cores_gives_the_same_result(tmp_path, monkeypatch):
    monkeypatch.setattr(cleaning, "WINDOW", 400)
    pairs, results = [pair for _, pair in corpora.misaligned(invented(2900), 0.1)], []
    for count in (1, 2):
        monkeypatch.setattr(cores, "allotted_cores", lambda count=count: count)
        results.append(cleaned(tmp_path, pairs, "--identify-language=false"))
    assert results[0] == results[1]
    kept, statistics = results[0]
    assert len(kept) == statistics["kept"] == pytest.approx(2610, abs=60)
    assert len(statistics["dropped"]["misaligned"]["samples"]) == 5


@pytest.mark.parametrize("parts", [2, 5])
def test_parts_together_keep_what_the_whole_keeps(tmp_path, monkeypatch, parts):
    monkeypatch.setattr(cleaning, "WINDOW", 300)
    monkeypatch.setattr(cores, "allotted_cores", lambda: 1)
    pairs = [pair for _, pair in corpora.misaligned(invented(1300), 0.1)]
    whole, _ = cleaned(tmp_path, pairs, "--identify-language=false")
    each = [
        cleaned(tmp_path, pairs, "--identify-language=false", f"--part={n + 1}", f"--parts={parts}")
        for n in range(parts)
    ]
    assert [pair for kept, _ in each for pair in kept] == whole
    assert len(whole) < 1250 and max(statistics["read"] for _, statistics in each) <= 700


@pytest.mark.parametrize(("good_pairs", "is_refused"), [(900, False), (0, True)])
def test_a_foreign_part_is_refused_only_if_its_dataset_is_foreign(
    tmp_path, monkeypatch, capsys, good_pairs, is_refused
):
    monkeypatch.setattr(cleaning, "WINDOW", 300)
    monkeypatch.setattr(cores, "allotted_cores", lambda: 1)
    english = "The children are playing in the garden behind the house."
    good = english, "Die Kinder spielen im Garten hinter dem Haus."
    foreign = english, "Дети играют в саду за домом весь день напролёт."
    pairs = [good] * good_pairs + [foreign] * (1199 - good_pairs) + [("Yes", "Ja")]
    write_pairs(pair_files(tmp_path, "en", "de"), pairs)
    words = ["--src=en", "--trg=de", f"--corpus={tmp_path}", f"--output={tmp_path / 'out'}"]
    assert bool(main(["clean-corpus", *words, "--part=4", "--parts=4"])) == is_refused
    assert ("cannot be trusted" in "".join(capsys.readouterr())) == is_refused


@pytest.mark.slow
def test_a_killed_worker_is_one_message(monkeypatch):
    monkeypatch.setattr(cores, "allotted_cores", lambda: 2)
    with pytest.raises(MtgraphError, match="worker process was killed"):
        list(cores.on_every_core(os._exit, [1] * 5))


@needs_shared
@pytest.mark.slow
@pytest.mark.parametrize(("language", "trg"), [("deu", "de"), ("zho-CN", "zh"), ("arb", "ar")])
def test_default_cleaning_finds_misaligned_news(tmp_path, language, trg):
    labelled = list(corpora.misaligned(corpora.ntrex(language), 0.1))
    kept, _ = cleaned(tmp_path, (pair for _, pair in labelled), trg=trg)
    removed = corpora.removed_shares(labelled, kept)
    assert removed["misaligned"] >= 0.9
    assert removed["good"] <= 0.02
