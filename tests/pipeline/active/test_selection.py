"""Query by committee, the translator's files and rounds."""

import csv
import dataclasses
import json
import shutil
from xml.etree import ElementTree

import pytest
from sacrebleu import sentence_chrf

from mtgraph.contract.errors import MtgraphError, Stopped
from mtgraph.pipeline.active.committee import Committee, distances, distinct_checkpoints
from mtgraph.pipeline.active.selecting import SelectionJob, select
from mtgraph.pipeline.active.words import count_words, plain, terms
from mtgraph.pipeline.decoding import parts
from mtgraph.pipeline.decoding.translator import Translator
from mtgraph.pipeline.io.corpus import pair_files, read_pairs, write_lines
from mtgraph.pipeline.io.lines import read_lines
from mtgraph.pipeline.io.task_run import DirectoryRuns, TaskRun
from mtgraph.pipeline.steps.main import main
from mtgraph.settings.selection import SelectionSettings
from support import toy
from support.commands import SHARED, needs_shared
from support.stopping import StopAfter

POOL = [source for source, _ in toy.pairs(40, seed=11)]
XLIFF = "{urn:oasis:names:tc:xliff:document:1.2}"
AWKWARD = {
    '=HYPERLINK("x", "y")': '=HYPERLINK("x", "y")',
    "- first item": "- first item",
    "+49 is Germany": "+49 is Germany",
    "@someone wrote": "@someone wrote",
    '"Quoted", she said': '"Quoted", she said',
    "<b>bold</b> &amp; ]]> more": "<b>bold</b> &amp; ]]> more",
    "tab\there\x0bbell\x07and\uffff": "tab here bell and\ufffd",
    "Grüße, 世界 😀": "Grüße, 世界 😀",
}


@pytest.fixture
def committee(models, unsure):
    return [models["joint"], models["split"], unsure]


@pytest.fixture
def job(tmp_path):
    def make(pool, committee=(), labelled=(), rounds=(), name="out", **settings):
        write_lines(tmp_path / "pool", pool)
        write_lines(tmp_path / "labelled", labelled)
        return SelectionJob(
            src="en",
            trg="de",
            pool=tmp_path / "pool",
            output=tmp_path / name,
            scratch=tmp_path / "scratch",
            committee=committee,
            labelled=[tmp_path / "labelled"],
            rounds=rounds,
            settings=SelectionSettings(
                **{"strategy": "disagreement"} | settings if committee else settings
            ),
        )

    return make


def texts(record):
    return [sentence.text for sentence in record.chosen]


def test_disagreement_is_the_mean_pairwise_chrf_distance():
    one, other = "Ein Hund rennt.", "Ein Hund läuft schnell."
    there, back = (1 - sentence_chrf(a, [b]).score / 100 for a, b in ((one, other), (other, one)))
    assert distances([one, other, one]) == pytest.approx([there / 2, back, there / 2])
    assert distances(["", ""]) == [0, 0]
    assert distances(["", "abc"]) == [1, 1]


@pytest.mark.parametrize("strategy", ["disagreement", "score-variance"])
def test_the_budget_goes_to_what_the_members_differ_on_most(job, committee, strategy):
    measure = getattr(Committee(committee, ("en", "de"), 1), strategy.replace("-", "_"))
    ranked = sorted(zip(measure(POOL), POOL, strict=True), key=lambda entry: -entry[0])
    assert ranked[0][0] > ranked[-1][0] >= 0
    settings = {"words": 30, "strategy": strategy, "coverage": 0, "near_duplicates": 1}
    record = select(job(POOL, committee, **settings))
    assert texts(record)[:4] == [line for _, line in ranked[:4]]
    assert 28 <= record.counts["words"] == len(" ".join(texts(record)).split()) <= 30
    assert [POOL[sentence.line - 1] for sentence in record.chosen] == texts(record)


def test_coverage_buys_frequent_unseen_words_and_buys_them_once(job, committee):
    pool = [
        "cat dog sees",
        "red old bird",
        "horse fish near",
        "near fish horse",
        "with red",
        "dog old",
    ]
    record = select(job(pool, committee, ["sees dog", "with cat"], words=6, coverage=1))
    assert sorted(texts(record)[0].split()) == ["fish", "horse", "near"]
    # The pool uses both of these twice, and `bird` only once.
    assert texts(record)[1:] == ["dog old"]


def test_copies_near_copies_and_translated_sentences_are_passed_over(job):
    labelled = ["The kettle is boiling in the kitchen.", "Nobody was at home."]
    fresh = ["Page 12 of the manual is missing.", "Rain fell all night."]
    pool = [
        *("NOBODY was at home!", "The kettles are boiling in the kitchen.", "", "12 + 3"),
        *(*fresh, "rain fell, all night", "Page 13 of the manual is missing.", "word " * 500),
    ]
    record = select(job(pool, labelled=labelled))
    assert sorted(text[:4] for text in texts(record)) == ["Page", "Rain"]
    assert {key: n for key, n in record.counts.items() if n} == {
        **{"lines": 9, "no-words": 2, "too-long": 1, "repeated": 1, "labelled": 1},
        **{"candidates": 4, "near-duplicates": 2, "chosen": 2, "words": 11},
    }
    assert len(select(job(pool, labelled=labelled, near_duplicates=1)).chosen) == 4


def test_random_selection_follows_the_seed_and_not_the_order(job):
    first = texts(select(job(POOL, strategy="random", words=40)))
    assert texts(select(job(POOL[::-1], strategy="random", words=40))) == first
    assert texts(select(job(POOL, strategy="random", words=40, seed=2))) != first


def test_the_default_needs_no_model_and_buys_what_the_pool_has_more_of_than_training(job):
    known = [f"a dog sees the {noun}" for noun in ("cat", "bird", "fish", "horse", "cow", "hen")]
    wanted = [f"click save to keep {noun}" for noun in ("drafts", "pictures", "settings")]
    pool = ["quixotic zephyrs vex jumbled nymphs", *known[:3], *wanted]
    record = select(job(pool, labelled=known[3:], words=5))
    assert record.settings["strategy"] == "coverage" and texts(record)[0] in wanted
    with pytest.raises(MtgraphError, match="coverage has no effect"):
        select(job(POOL, coverage=1))


def test_a_document_on_one_line_offers_its_sentences(job):
    sentences = [f"{line.capitalize()}." for line in POOL]
    record = select(job(["Rain fell.", " ".join(sentences)], near_duplicates=1))
    assert sorted((each.line, each.text) for each in record.chosen) == [
        (1, "Rain fell."),
        *((2, text) for text in sorted(sentences)),
    ]


def test_a_stray_byte_costs_its_line_and_another_encoding_stops_the_round(job):
    given = job([])
    given.pool.write_bytes(b"a dog\n" * 200 + b"caf\xe9\n")
    assert select(given).counts["invalid-utf8"] == 1
    given.pool.write_bytes(b"a dog\ncaf\xe9\n")
    with pytest.raises(MtgraphError, match=r"pool, line 2: not UTF-8.*Save the file"):
        select(given)


def test_rounds_count_on_and_never_repeat(committee, tmp_path, capsys):
    write_lines(tmp_path / "pool", POOL)
    write_lines(tmp_path / "labelled/1/corpus.en.zst", POOL[:10])
    (tmp_path / "models").mkdir()
    for number, model in enumerate(committee, 1):
        (tmp_path / "models" / str(number)).symlink_to(model)

    def run(number, words):
        inputs = ["pool", "models", "labelled", "rounds"][: 3 + (number > 1)]
        output = tmp_path / "rounds" / str(number)
        options = ["--strategy=disagreement", *(f"--{name}={tmp_path / name}" for name in inputs)]
        # The step makes its output folder before it lists the rounds.
        staged = tmp_path / f"staged-{number}"
        status = main(["select", "--src=en", "--trg=de", f"--output={staged}", words, *options])
        shutil.copytree(staged, output)
        return json.loads((output / "round.json").read_text()) if status == 0 else None

    first, second = run(1, "--words=40"), run(2, "--words=900")
    assert (first["format"], first["round"], second["round"]) == (1, 1, 2)
    manifest = json.loads((committee[0] / "manifest.json").read_text())
    assert first["committee"][0] == manifest["files"]["final.model.npz.best-chrf.npz"]["sha256"]
    lines = [sentence["line"] for each in (first, second) for sentence in each["chosen"]]
    assert len(set(lines)) == len(lines) > 20
    assert min(lines) > 10
    assert "ran out of new sentences" in capsys.readouterr().out
    assert run(3, "--words=900") is None
    assert "has no new sentence" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 99}, "Upgrade mtgraph"),
        ({"chosen": [{"text": 3}]}, "not the record of a round"),
        ({"trg": "fr"}, "a round of en to fr"),
    ],
)
def test_a_foreign_round_is_refused(job, tmp_path, change, message):
    select(job(POOL, words=10))
    path = tmp_path / "out/round.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(MtgraphError, match=message):
        select(job(POOL, rounds=[path]))


@pytest.mark.parametrize("copies", [1, 2])
def test_one_model_is_no_committee(job, unsure, copies):
    with pytest.raises(MtgraphError, match=r"at least 2 different models.*has 1"):
        select(job(POOL, [unsure] * copies))


def test_checkpoints_with_the_same_weights_count_once(job, models, unsure, tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    shutil.copy(unsure / "vocab.spm", folder)
    for name in ("model.npz", "model.npz.best-bleu-detok.npz"):
        shutil.copy(unsure / "model.npz", folder / name)
    shutil.copy(models["joint"] / "model.npz", folder / "model.npz.best-chrf.npz")
    found = distinct_checkpoints(folder)
    assert [p.name for p in found] == ["model.npz.best-chrf.npz", "model.npz.best-bleu-detok.npz"]
    assert len(select(job(POOL, found, words=10)).committee) == 2


def test_both_files_hold_any_text_and_no_cell_is_a_formula(job, tmp_path):
    record = select(job(AWKWARD))
    assert sorted(texts(record)) == sorted(AWKWARD.values())
    units = list(ElementTree.parse(tmp_path / "out/selection.xlf").iter(f"{XLIFF}trans-unit"))
    assert [unit.findtext(f"{XLIFF}source") for unit in units] == texts(record)
    assert all(unit.find(f"{XLIFF}target") is None for unit in units)
    assert (tmp_path / "out/selection.tsv").read_bytes().startswith(b"\xef\xbb\xbfsource\ttarget")
    with (tmp_path / "out/selection.tsv").open(encoding="utf-8-sig", newline="") as file:
        cells = [row["source"] for row in csv.DictReader(file, dialect="excel-tab")]
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in cells)
    assert [cell.removeprefix("\ufeff") for cell in cells] == texts(record)


def imported(path, kind, *reading):
    output = path.with_name(f"imported-{kind}")
    words = f"--source={path}", f"--format={kind}", f"--output={output}", *reading
    assert main(["import-files", "--src=en", "--trg=de", *words]) == 0
    return list(read_pairs(pair_files(output, "en", "de")))


@pytest.mark.parametrize("prefill", [False, True])
def test_only_the_finished_sentences_come_back_as_a_dataset(job, unsure, tmp_path, prefill):
    record = select(job(AWKWARD, [unsure], strategy="random", prefill=prefill))
    finished = [(text, f'Auf "Deutsch", {n}') for n, text in enumerate(texts(record)[:-1])]

    tree = ElementTree.parse(xliff := tmp_path / "out/selection.xlf")
    for unit, (_, translation) in zip(tree.iter(f"{XLIFF}trans-unit"), finished, strict=False):
        if (target := unit.find(f"{XLIFF}target")) is None:
            unit.insert(1, target := ElementTree.Element(f"{XLIFF}target"))
        target.text, target.attrib = translation, {"state": "translated"}
    tree.write(xliff, "utf-8")
    assert imported(xliff, "xliff") == finished

    with (tsv := tmp_path / "out/selection.tsv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file, "excel-tab"))
    for row, (_, translation) in zip(rows[1:], finished, strict=False):
        row[1:3] = translation, ""
    # As Excel saves "CSV UTF-8", and then "Unicode Text".
    with (sheet := tsv.with_suffix(".csv")).open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows(rows)
    assert imported(sheet, "csv") == finished
    with tsv.open("w", encoding="utf-16", newline="") as file:
        csv.writer(file, "excel-tab").writerows(rows)
    assert imported(tsv, "tsv", "--encoding=utf-16", "--quoting=true") == finished


def test_prefilled_targets_are_the_majoritys_and_marked_for_review(job, committee, tmp_path):
    record = select(job(POOL, committee[::-1], words=60, prefill=True))
    first, second = (Translator.load(m, 1).translate(texts(record)) for m in committee[:2])
    targets = list(ElementTree.parse(tmp_path / "out/selection.xlf").iter(f"{XLIFF}target"))
    agreed = [(a, t.text) for a, b, t in zip(first, second, targets, strict=True) if a == b]
    assert agreed
    assert all(majority == suggested for majority, suggested in agreed)
    assert {target.get("state") for target in targets} == {"needs-review-translation"}
    rows = [line.split("\t")[1:3] for line in read_lines(tmp_path / "out/selection.tsv")]
    assert rows[1:] == [[target.text, "needs-review"] for target in targets]


@pytest.mark.parametrize("finished", [2, 4])
def test_a_stopped_round_keeps_the_committees_work(job, committee, tmp_path, monkeypatch, finished):
    monkeypatch.setattr(parts, "LINES_PER_PART", 10)
    whole = job(POOL, committee, words=30)
    with pytest.raises(Stopped):
        stopped = dataclasses.replace(whole, output=tmp_path / "task/runs/0/artifacts")
        select(stopped, TaskRun(stop=StopAfter(finished)))
    # It is asked once for each part that is left, and once while choosing.
    run = TaskRun(DirectoryRuns(tmp_path / "task", 1), stop=StopAfter(4 - finished + 1))
    assert select(whole, run) == select(whole)
    assert not (whole.output / "parts").exists()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don't stop - it's well-known!", 4),
        ("नमस्ते दुनिया", 2),
        ("我们今天下午在 Berlin 开会。", 6),
        ("猫", 1),
        ("วันนี้อากาศดีมากเราไปทะเล", 4),
    ],
)
def test_words_are_counted_with_or_without_spaces(text, words):
    assert count_words(text) == words


def test_text_without_spaces_shares_terms():
    assert terms(plain("我们去北京。")) & terms(plain("北京很大")) == {"北京"}


@needs_shared
def test_chinese_news_counts_as_many_words_as_its_english():
    chinese, english = (
        sum(map(count_words, read_lines(SHARED / f"data/ntrex/newstest2019-{name}.txt")))
        for name in ("ref.zho-CN", "src.eng")
    )
    assert chinese / english == pytest.approx(1, abs=0.05)
