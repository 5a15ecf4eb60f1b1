"""Predictors and estimators: what they learn, how they are stored, and how they resume."""

import dataclasses
import json
import random
import shutil
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mtgraph.contract.errors import MtgraphError, Stopped
from mtgraph.pipeline.decoding import parts
from mtgraph.pipeline.io.corpus import pair_files, read_rows, write_rows
from mtgraph.pipeline.io.logs import event_of
from mtgraph.pipeline.io.task_run import DirectoryRuns, TaskRun, run_folder
from mtgraph.pipeline.quality.estimation import training, windows
from mtgraph.pipeline.quality.estimation.estimator import predict_in_parts
from mtgraph.pipeline.quality.estimation.fitting import Fitting
from mtgraph.pipeline.quality.estimation.rows import Rows, value_count
from mtgraph.pipeline.quality.estimation.storage import load_estimator, load_predictor
from mtgraph.pipeline.quality.estimation.training import negatives, train_estimator, train_predictor
from mtgraph.pipeline.training.checkpoints import Workplace
from mtgraph.settings.estimation import EstimatorSettings, PredictorSettings
from support import toy
from support.estimation import ESTIMATOR, PREDICTOR, spoiled_rows, step
from support.stopping import StopAfter


@pytest.fixture(scope="module")
def trained_estimator(trained):
    return load_estimator(trained / "model")


ODD_PAIRS = [
    ("cat", ""),
    ("", "Katze"),
    ("", ""),
    ("\u200b [SEP] </s>", "\udcff \x00"),
    ("猫" * 300, "Hund " * 3),
    ("cat dog " * 60, "Katze Hund " * 60),
]


def place_of(task, run_id, stop=None):
    folder = run_folder(task, run_id)
    run = TaskRun(DirectoryRuns(task, run_id) if run_id else None)
    run = dataclasses.replace(run, stop=stop) if stop else run
    return Workplace(("en", "de"), folder / "artifacts", folder / "scratch", run)


def kebab(options):
    return {key.replace("_", "-"): value for key, value in options.items()}


@pytest.fixture(scope="module")
def on_encoder(encoder, tmp_path_factory):
    """Trained on an encoder that is gone since, to call every `Hund` BAD."""
    root, pairs = tmp_path_factory.mktemp("on-encoder"), list(toy.pairs(160))
    tags = [[float(word == "Hund") for word in pair[1].split()] for pair in pairs]
    Rows(pairs, {"words": tags}).save(root)
    shutil.copytree(encoder, root / "encoder")
    step("qe-train", root / "model", rows=root, encoder=root / "encoder", after="4e", **ESTIMATOR)
    shutil.rmtree(root / "encoder")
    return root / "model"


@pytest.fixture(params=["predictor", "encoder"])
def estimator(request):
    if request.param == "encoder":
        return load_estimator(request.getfixturevalue("on_encoder"))
    return load_estimator(request.getfixturevalue("trained") / "model")


def test_every_head_learns(trained, tmp_path):
    step("qe-predict", tmp_path, estimator=trained / "model", rows=trained / "dev")
    step("qe-evaluate", tmp_path, predictions=tmp_path, rows=trained / "dev")
    report = json.loads((tmp_path / "metrics.json").read_text())
    assert all(report[head]["mcc"] > 0.4 for head in ("words", "gaps", "source", "binary")), report
    assert report["sentence"]["pearson"] > 0.7
    names = {path.name for path in (tmp_path / "predictions").iterdir()}
    assert names == {"tags", "gap_tags", "source_tags", "sentence_scores", "binary"}


def test_a_copy_and_an_empty_line_score_below_the_right_translation(trained):
    estimator, pairs = load_estimator(trained / "model"), list(toy.pairs(100, seed=5))
    good = estimator.estimate(pairs)
    assert all(0 <= each.score <= 1 and each.quality == 1 - each.score for each in good)
    for spoil in (str, lambda _: ""):
        bad = estimator.estimate([(source, spoil(source)) for source, _ in pairs])
        assert sum(b.quality < g.quality for b, g in zip(bad, good, strict=True)) >= 95


def test_an_estimator_holds_its_encoder_and_scores_by_tags_alone(on_encoder):
    estimator = load_estimator(on_encoder / "estimator.tar.gz")
    [found] = estimator.estimate([("cat dog bird", "Katze Hund Vogel")])
    assert [value > 0.5 for value in found.words] == [False, True, False]
    assert (estimator.score_type, found.gaps) == ("hter", None)
    assert found.score == pytest.approx(np.mean(found.words))


def test_only_the_upper_layers_of_an_encoder_are_trained(on_encoder):
    estimator = load_estimator(on_encoder)
    original = dict(estimator.backbone.model.named_parameters())
    tuned = estimator.networks[0].reader.model.named_parameters()
    changed = [name for name, each in tuned if not torch.equal(each, original[name])]
    assert changed and all(name.startswith("encoder.layer.1.") for name in changed)


def test_any_pair_gets_a_whole_row_whatever_shares_its_batch(estimator):
    pairs = [*ODD_PAIRS, *toy.pairs(4)]
    together = estimator.predict(pairs)
    with ThreadPoolExecutor(2) as pool:
        apart = list(pool.map(lambda pair: estimator.predict([pair])[0], pairs))
    for pair, row, alone in zip(pairs, together, apart, strict=True):
        for head in estimator.heads:
            assert len(row[head]) == value_count(head, pair)
            assert row[head] == pytest.approx(alone[head], abs=1e-4)
    assert estimator.estimate([]) == []


def test_an_error_at_the_end_of_an_overlong_line_is_found(on_encoder):
    [found] = load_estimator(on_encoder).estimate([("cat " * 201, "Katze " * 200 + "Hund")])
    assert np.argmax(found.words) == 200


def test_a_text_is_judged_sentence_by_sentence_and_by_what_is_seen(trained_estimator):
    estimator = trained_estimator
    first, second = ("cat sees dog.", "Katze sieht Fisch."), ("bird near.", "Vogel bei.")
    joined = tuple(map(" ".join, zip(first, second, strict=True)))
    typed = tuple(side.replace("a", "a\u00ad") for side in joined)
    one, other, both, same = estimator.estimate([first, second, joined, typed])
    assert both.words == pytest.approx(one.words + other.words, abs=1e-4)
    assert both.source == pytest.approx(one.source + other.source, abs=1e-4)
    assert same.words == pytest.approx(both.words, abs=1e-4)
    [whole] = dataclasses.replace(estimator, segments="longer").estimate([joined])
    assert whole.words != pytest.approx(both.words, abs=1e-4)


@given(st.lists(st.lists(st.sampled_from([*"ab 。猫\u00ad", ". A"])).map("".join), min_size=2))
def test_each_word_has_its_value_wherever_sentences_end(trained_estimator, sides):
    [found] = trained_estimator.estimate([(sides[0], sides[1])])
    assert (len(found.source), len(found.words)) == (len(sides[0].split()), len(sides[1].split()))


@given(
    st.lists(st.lists(st.integers(1, 30), max_size=40), min_size=2, max_size=2), st.integers(32, 99)
)
def test_windows_fit_and_cover_each_word_and_gap(lengths, limit):
    pair = tuple(" ".join("x" * n for n in side) for side in lengths)
    cut = windows.cut([pair], lambda words: [[0] * len(word) for word in words], limit)
    assert max(window.size for window in cut) <= limit
    assert sum(window.size for window in cut) == sum(map(sum, lengths))
    heads = ("words", "gaps", "source")
    labels = {head: [1.0 + n for n in range(value_count(head, pair))] for head in heads}
    answers = [
        {h: np.nan_to_num(window.labels(h, labels[h]), nan=99) for h in heads} for window in cut
    ]
    assert windows.join([pair], cut, answers) == [labels]


def test_the_predictor_sees_all_but_the_token_that_it_guesses(trained):
    predictor = load_predictor(trained / "predictor")

    def logits(side, *pair):
        [window] = windows.cut([pair[:: 1 if side else -1]], predictor.tokenize, 99)
        return predictor.guess([window], side)[1]

    for side, other, (first, second, third, fourth) in (
        (1, "cat dog bird", toy.TARGET_WORDS[:4]),
        (0, "Katze Hund Vogel", toy.SOURCE_WORDS[:4]),
    ):
        usual = logits(side, other, f"{first} {second} {third}")
        changed = logits(side, other, f"{first} {fourth} {third}")
        assert len(usual) == len(changed) == 3
        assert [torch.allclose(*rows, atol=1e-5) for rows in zip(usual, changed, strict=True)] == [
            False,
            True,
            False,
        ]
        assert (
            usual.argmax(dim=1).tolist()
            == np.ravel(predictor.tokenize([first, second, third])).tolist()
        )


def test_scores_alone_train_and_keep_their_scale(trained, tmp_path):
    rows = Rows.load(trained / "rows")
    scores = [[100 - 80 * score] for (score,) in rows.labels["sentence"]]
    Rows(rows.pairs, {"sentence": scores}, "da").save(tmp_path)
    options = {"rows": tmp_path, "predictor": trained / "predictor", "after": "2e", **ESTIMATOR}
    estimator = load_estimator(step("qe-train", tmp_path / "model", **options))
    good, bad = estimator.estimate([("cat dog red", t) for t in ("Katze Hund rot", "alt bei mit")])
    assert (estimator.score_type, good.words, good.quality) == ("da", None, good.score)
    assert 120 > good.score > 80 > bad.score


def test_labels_that_are_all_zero_train_without_nan(trained, tmp_path, capsys):
    rows = spoiled_rows(40)
    zeros = {head: [[0.0] * len(row) for row in column] for head, column in rows.labels.items()}
    Rows(rows.pairs, zeros, "da").save(tmp_path)
    step("qe-train", tmp_path / "model", rows=tmp_path, predictor=trained / "predictor", after="5u")
    assert "labels are all alike" in capsys.readouterr().out
    found = load_estimator(tmp_path / "model").predict(rows.pairs)
    assert np.isfinite([value for row in found for each in row.values() for value in each]).all()


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ({}, {}, "no labels to learn from"),
        ({"sentence": [[1.0]]}, {}, "Give the score type"),
        ({"words": [[1.0]]}, {"heads": "gaps"}, "no labels for gaps"),
        ({"words": [[1.0]]}, {"fold": 1}, "--fold and --folds together"),
        ({"words": [[1.0]]}, {"fold": 1, "folds": 2}, "Cannot cut 1 rows into 2 folds"),
    ],
)
def test_a_training_that_cannot_work_is_refused_at_once(tmp_path, capsys, labels, options, message):
    Rows([("a", "b")], labels).save(tmp_path)
    step("qe-train", tmp_path / "model", 2, rows=tmp_path, predictor=tmp_path, **options)
    assert message in capsys.readouterr().out


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("weights", "does not match its SHA-256"),
        ("manifest", "is not whole"),
        ("archive", "not a whole archive"),
        ("predictor", "holds no quality estimator"),
    ],
)
def test_a_damaged_estimator_is_refused(trained, tmp_path, fault, message):
    folder = shutil.copytree(trained / "model" / "estimator", tmp_path / "copy")
    if fault == "weights":
        (folder / "network.1.safetensors").write_bytes(b"other")
    elif fault == "manifest":
        (folder / "manifest.json").unlink()
    elif fault == "archive":
        (folder / "estimator.tar.gz").write_bytes(
            (trained / "model/estimator.tar.gz").read_bytes()[:9999]
        )
    else:
        folder = trained / "predictor"
    with pytest.raises(MtgraphError, match=message):
        load_estimator(folder)


@pytest.mark.parametrize("what", ["predictor", "estimator", "encoder"])
def test_a_stopped_training_resumes_to_the_same_bytes(request, trained, tmp_path, what, caplog):
    rows = spoiled_rows(60)
    common = {"after": "10u", "valid-freq": 3, "save-freq": 2, "dropout": 0.1, "valid-share": 0.2}

    def train(place):
        if what == "predictor":
            train_predictor(rows.pairs, kebab(PREDICTOR) | common, place)
        elif what == "estimator":
            train_estimator(rows, kebab(ESTIMATOR) | common, place, predictor=trained / "predictor")
        else:
            encoder = str(request.getfixturevalue("encoder"))
            train_estimator(rows, kebab(ESTIMATOR) | common, place, encoder=encoder)
        assert not (place.output / "checkpoints").exists()
        return next(place.output.glob("*.tar.gz")).read_bytes()

    whole, first = train(place_of(tmp_path / "whole", 0)), place_of(tmp_path, 0, StopAfter(7))
    with pytest.raises(Stopped, match="which is saved"):
        train(first)
    older, newest = sorted((first.output / "checkpoints").iterdir())
    (newest / "model.npz").write_bytes(b"damaged")
    with caplog.at_level("INFO"):
        assert train(place_of(tmp_path, 1)) == whole
    assert f"Going on from run 0, update {older.name}" in caplog.text
    assert any("criterion" in getattr(event_of(record), "scores", {}) for record in caplog.records)


def test_a_stopped_prediction_keeps_its_finished_parts(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "LINES_PER_PART", 10)
    estimator, pairs = load_estimator(trained / "model"), list(toy.pairs(30))
    whole = list(predict_in_parts(estimator, pairs, place_of(tmp_path / "whole", 0)))
    with pytest.raises(Stopped):
        list(predict_in_parts(estimator, pairs, place_of(tmp_path, 0, StopAfter(2))))
    assert list(predict_in_parts(estimator, pairs, place_of(tmp_path, 1, StopAfter(1)))) == whole


def test_the_filter_keeps_good_pairs_with_their_scores(trained, tmp_path):
    pairs = [(s, t if n % 4 else s, str(-n)) for n, (s, t) in enumerate(toy.pairs(40, seed=6))]

    def files(folder):
        return [*pair_files(folder, "en", "de"), folder / "scores.zst"]

    write_rows(files(tmp_path), pairs)
    options = {"estimator": trained / "model", "corpus": tmp_path}
    kept = step("filter-quality", tmp_path / "kept", min_quality=0.5, **options)
    assert list(read_rows(files(kept))) == [pair for n, pair in enumerate(pairs) if n % 4]
    statistics = json.loads((kept / "statistics.json").read_text())
    assert (statistics["kept"], statistics["dropped"]["low-quality"]["count"]) == (30, 10)
    step("filter-quality", tmp_path / "none", 2, **options)


def test_cudnns_advice_to_detach_an_lstm_from_the_optimizer_is_not_shown(tmp_path):
    parameters = list(torch.nn.LSTM(2, 2).parameters())
    advice = "RNN module weights are not part of single contiguous chunk of memory. This means"
    with warnings.catch_warnings(record=True) as shown:
        Fitting([(parameters, 0.1)], EstimatorSettings(after="1e"), None, place_of(tmp_path, 0))
        for message in (advice, "Another warning"):
            warnings.warn(message, stacklevel=1)
    assert [str(each.message) for each in shown] == ["Another warning"]


def test_a_few_outlying_scores_do_not_set_the_score_of_made_up_failures():
    scores = [[-6.0]] * 2 + [[-1.0]] * 8 + [[0.5]] * 90
    made = negatives(Rows(list(toy.pairs(100)), {"sentence": scores}, "da"), 0.2, seed=0)
    assert {row[0] for row in made.labels["sentence"]} == {-1.0}


def test_a_predictors_vocabulary_is_the_one_that_format_1_checkpoints_were_trained_with(tmp_path):
    generator = random.Random(1)
    words = ["".join(generator.choices("aeioubdgklmn", k=6)) for _ in range(9000)]
    pairs = [[" ".join(generator.choices(words, k=2)) for _ in "ab"] for _ in range(21_000)]
    built = training._vocabulary(pairs, PredictorSettings(after="1e"), place_of(tmp_path, 0))
    assert (len(built), built.fingerprint[:12]) == (4000, "efd307795aa7")


@pytest.mark.parametrize(
    ("criteria", "kept"), [([0.5, 0.49, 0.3], 1), ([0.5, 0.485, 0.47], 1), ([0.5, 0.4, 0.4], 0)]
)
def test_earlier_weights_are_kept_only_if_they_lead_by_more_than_noise(tmp_path, criteria, kept):
    weight, seen = torch.nn.Parameter(torch.zeros(1)), []

    def judge():
        seen.append(weight.item())
        return {"criterion": criteria[len(seen) - 1]}

    fitting = Fitting([([weight], 0.1)], EstimatorSettings(after="3e"), None, place_of(tmp_path, 0))
    fitting.run([1] * 10, 1, lambda *_: (weight.sum(), 1), judge, noise=0.02)
    assert seen.index(weight.item()) == kept
