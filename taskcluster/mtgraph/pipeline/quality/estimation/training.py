"""Train a quality estimator, or pre-train our own predictor for it on parallel text."""

import dataclasses
import hashlib
import itertools
import json
import math
import random
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mtgraph.contract.artifacts import JOINT_VOCABULARY
from mtgraph.contract.errors import MtgraphError, UsageError
from mtgraph.pipeline.decoding.sentences import segments_of
from mtgraph.pipeline.io.corpus import Pair, pair_files, write_pairs
from mtgraph.pipeline.io.lines import repair, to_segment
from mtgraph.pipeline.io.logs import log
from mtgraph.pipeline.model.device import prepare_device
from mtgraph.pipeline.model.dropout import NO_DROPOUT, Dropout
from mtgraph.pipeline.quality.estimation import metrics, windows
from mtgraph.pipeline.quality.estimation.encoder import Encoder
from mtgraph.pipeline.quality.estimation.estimator import Estimator, window_limit
from mtgraph.pipeline.quality.estimation.fitting import CRITERION, Fitting, hold_out
from mtgraph.pipeline.quality.estimation.jackknife import Fold
from mtgraph.pipeline.quality.estimation.metrics import Numbers, pooled
from mtgraph.pipeline.quality.estimation.network import (
    BAD_SHARE,
    Backbone,
    Network,
    Observed,
    batches_of,
    observe,
)
from mtgraph.pipeline.quality.estimation.predictions import Predictions
from mtgraph.pipeline.quality.estimation.predictor import Predictor
from mtgraph.pipeline.quality.estimation.rows import Column, Rows, value_count
from mtgraph.pipeline.quality.estimation.storage import (
    load_predictor,
    publish_estimator,
    publish_predictor,
)
from mtgraph.pipeline.quality.estimation.windows import UNKNOWN
from mtgraph.pipeline.training.checkpoints import Workplace, drop_checkpoints
from mtgraph.pipeline.vocab.building import build_vocabulary
from mtgraph.pipeline.vocab.vocabulary import Vocabulary
from mtgraph.settings.architecture import Architecture
from mtgraph.settings.estimation import (
    BINARY,
    GAPS,
    HEADS,
    HTER,
    SENTENCE,
    SOURCE,
    UNNAMED_LANGUAGES,
    WORDS,
    EstimatorSettings,
    PredictorSettings,
)
from mtgraph.settings.groups import VocabularySettings

_ENCODER_BUDGET, _PREDICTOR_BUDGET = "2e", "5e"
_LOSS_WEIGHTS = {WORDS: 2.0, GAPS: 1.0, SOURCE: 1.0, SENTENCE: 1.0, BINARY: 0.5, BAD_SHARE: 0.5}
# How much each head counts in picking the checkpoint.
_CRITERION_WEIGHTS = {WORDS: 1.0, GAPS: 0.25, SOURCE: 0.25, SENTENCE: 1.0, BINARY: 0.25}

_KINDS = ("copied", "empty", "copied", "unrelated", "cut off")
# A failure scores as the worst twentieth of the rows begin. With the very worst scores, which lie
# far out, a real translation that is rightly close to its source would be predicted there too.
_WORST_SHARE = 0.05

_PRETRAINING_BUDGET = "6e"
_LABEL_SMOOTHING = 0.05
# Pairs up to, and pieces. A resumed predictor builds its vocabulary anew, and must get the same.
_VOCABULARY_SIZES = ((100_000, 4000), (500_000, 8000), (2_000_000, 16_000))


def train_estimator(
    rows: Rows,
    options: Mapping[str, Any],
    place: Workplace,
    *,
    encoder: str | None = None,
    predictor: Path | None = None,
    fold: Fold | None = None,
) -> None:
    """Train on an encoder or a predictor, and leave the estimator in `place.output`.

    A fold trains without its block, and writes its predictions for that too.
    """
    heads = _heads(rows, options.get("heads", ()))
    budget = _ENCODER_BUDGET if encoder else _PREDICTOR_BUDGET
    settings = EstimatorSettings.from_options({"after": budget, **options, "heads": heads})
    labels = rows.all_labels()
    usable = dataclasses.replace(rows, labels={head: labels[head] for head in heads})
    if fold:
        usable = usable.take(fold.others(len(rows)))
    device = prepare_device()
    if encoder:
        backbone: Backbone = Encoder.fetch(encoder).to(device)
    else:
        assert predictor
        backbone = load_predictor(predictor, place.languages)

    torch.manual_seed(settings.seed)
    network = Network(backbone, settings.hidden_size, settings.frozen_share)
    trained = {name: each for name, each in network.named_parameters() if each.requires_grad}
    lower = [each for name, each in trained.items() if name.startswith("reader.")]
    upper = [each for name, each in trained.items() if not name.startswith("reader.")]
    rate = settings.encoder_learn_rate if encoder else settings.learn_rate
    groups = [(lower, rate), (upper, settings.learn_rate)]
    fitting = Fitting(groups, settings, dataclasses.astuple(usable), place)
    _Lessons(usable, backbone, network, settings, fitting).teach()

    score_type = rows.score_type if SENTENCE in heads and rows.score_type else HTER
    # Of all the rows, so that a jackknife's folds agree.
    segments = segments_of((source for source, _ in rows.pairs), place.languages[0])
    estimator = Estimator(backbone, [network], settings, score_type, place.languages, segments)
    if fold:
        found = estimator.predict(rows.take(fold.block(len(rows))).pairs)
        held_out = Predictions.of(heads, found)
        dataclasses.replace(held_out, fold=(fold.number, fold.count)).publish(place.output)
    publish_estimator(estimator, place.output, place.languages)
    drop_checkpoints(place)


def _heads(rows: Rows, wanted: Sequence[str]) -> tuple[str, ...]:
    labels, heads = rows.all_labels(), tuple(wanted or rows.labels)
    if not heads:
        raise UsageError("The rows have no labels to learn from. Give scores, tags or post-edits.")
    for head in heads:
        if head not in labels:
            raise UsageError(
                f"heads: there are no labels for {head}. Give them, or choose from: "
                f"{', '.join(labels) or 'none'}."
            )
        if len(set(pooled(labels[head]))) < 2:
            log.warning(f"The {head} labels are all alike, so there is nothing to learn from them.")
    if SENTENCE in heads and not rows.score_type:
        raise UsageError(
            "Give the score type: da if higher scores are better, hter if they count edits."
        )
    return heads


class _Lessons:
    """The rows as the network takes them, its loss on them, and its marks on the held-out ones."""

    def __init__(
        self,
        rows: Rows,
        backbone: Backbone,
        network: Network,
        settings: EstimatorSettings,
        fitting: Fitting,
    ) -> None:
        self._network, self._settings, self._fitting = network, settings, fitting
        real, self._held = map(rows.take, hold_out(len(rows), settings))
        made = negatives(real, settings.negatives, settings.seed)
        log.info(
            f"Learning from {len(real):,} rows and {len(made):,} made-up failures; "
            f"{len(self._held):,} rows pick the checkpoint"
        )

        def observed(pairs: Sequence[tuple[str, str]]) -> list[Observed]:
            cut = windows.cut(pairs, backbone.tokenize, window_limit(backbone, settings))
            return observe(backbone, cut, fitting.stop_if_asked)

        self._examples = observed(real.pairs + made.pairs)
        self._held_examples = observed(self._held.pairs)
        self._labels = {head: real.labels[head] + made.labels[head] for head in rows.labels}
        network.measure(self._examples, pooled(real.labels.get(SENTENCE, [])))

    def teach(self) -> None:
        sizes = [each.window.size for each in self._examples]
        validate = self._validate if self._held else None
        # Half the standard error of a correlation over these rows. A smaller lead may be chance.
        noise = 0.5 / math.sqrt(len(self._held) or 1)
        self._fitting.run(sizes, self._settings.mini_batch, self._loss, validate, noise)
        if validate and self._settings.tune_threshold:
            for head, (found, truth) in self._held_out().items():
                if head != SENTENCE:
                    border = metrics.best_border(metrics.logit(found), truth > 0)
                    self._network.borders[HEADS.index(head)] = border

    def _loss(self, numbers: list[int], dropout: Dropout) -> tuple[Tensor, int]:
        batch = [self._examples[n] for n in numbers]
        outputs, truths = self._network(batch, dropout), {}
        for head, column in self._labels.items():
            lines = [torch.tensor(e.window.labels(head, column[e.window.row])) for e in batch]
            truth = nn.utils.rnn.pad_sequence(lines, True, UNKNOWN)
            truths[head] = truth.to(outputs[head])
        if SENTENCE in truths:
            scale = self._network.score_scale
            truths[SENTENCE] = (truths[SENTENCE] - scale.mean) / scale.deviation
            if WORDS in truths:
                truths[BAD_SHARE] = truths[WORDS].nanmean(dim=1, keepdim=True)
        losses = []
        for head, truth in truths.items():
            known = ~truth.isnan()
            found, truth = outputs[head][known], truth[known]
            if head == SENTENCE:
                # Assessments have long tails, where a squared error would count for too much.
                errors = 2 * functional.huber_loss(found, truth, reduction="none", delta=1.5)
            else:
                weight = 1.0 if head in (BINARY, BAD_SHARE) else self._settings.bad_weight
                errors = functional.binary_cross_entropy_with_logits(
                    found, truth, reduction="none", pos_weight=found.new_tensor(weight)
                )
            losses.append(_LOSS_WEIGHTS[head] * errors.sum() / max(1, len(errors)))
        return torch.stack(losses).sum(), sum(each.window.size for each in batch)

    def _held_out(self) -> dict[str, tuple[Numbers, Numbers]]:
        """By head, the predictions for the held-out rows, and their labels."""
        cut, heads = [each.window for each in self._held_examples], self._settings.heads
        rows = windows.join(self._held.pairs, cut, self._network.answer(self._held_examples, heads))
        found, labels = Predictions.of(heads, rows).columns, self._held.labels
        return {head: (pooled(found[head]), pooled(labels[head])) for head in heads}

    def _validate(self) -> dict[str, float]:
        figures = {}
        for head, (found, truth) in self._held_out().items():
            if head == SENTENCE:
                figures[f"{head}-pearson"] = metrics.pearson(found, truth)
            else:
                logits, bad = metrics.logit(found), truth > 0
                border = metrics.best_border(logits, bad) if self._settings.tune_threshold else 0.0
                figures[f"{head}-mcc"] = metrics.tag_metrics(logits >= border, bad)["mcc"]
        weights = [_CRITERION_WEIGHTS[head] for head in self._settings.heads]
        return figures | {CRITERION: float(np.average(list(figures.values()), weights=weights))}


# Made-up failures. Labelled sets hold one system's output, which seldom fails in these ways.


def negatives(rows: Rows, share: float, seed: int) -> Rows:
    """Some of the rows' sources with hopeless translations, and such labels as are certain."""
    generator, worst = random.Random(seed), 1.0
    if SENTENCE in rows.labels and rows.score_type != HTER:
        worst = float(np.quantile(pooled(rows.labels[SENTENCE]), _WORST_SHARE))
    chosen = generator.sample(rows.pairs, round(share * len(rows)))
    pairs, labels = [], {head: Column() for head in rows.labels}
    for kind, (source, translation) in zip(itertools.cycle(_KINDS), chosen):
        words = translation.split()
        made = {
            "copied": source.split(),
            "empty": [],
            "unrelated": generator.choice(rows.pairs)[1].split(),
            "cut off": words[: len(words) // 4],
        }[kind]
        if made == words:
            continue
        known = {
            WORDS: [UNKNOWN if word in words else 1.0 for word in made],
            SENTENCE: [worst],
            BINARY: [1.0],
        }
        if kind in ("empty", "cut off"):
            known[GAPS] = [UNKNOWN] * len(made) + [1.0]
        if kind == "empty":
            known[SOURCE] = [1.0] * len(source.split())
        pairs.append((source, " ".join(made)))
        for head, column in labels.items():
            column.append(known.get(head, [UNKNOWN] * value_count(head, pairs[-1])))
    return Rows(pairs, labels, rows.score_type)


# The predictor's own training.


def train_predictor(pairs: Iterable[Pair], options: Mapping[str, Any], place: Workplace) -> None:
    """Train to the end, and leave the predictor's archive in `place.output`."""
    try:
        settings = PredictorSettings.from_options({"after": _PRETRAINING_BUDGET, **options})
    except ValueError as error:
        raise UsageError(f"{error}.") from None
    text = _sample(pairs, settings)
    device = prepare_device()
    torch.manual_seed(settings.seed)
    vocabulary = _vocabulary(text, settings, place)
    predictor = Predictor(vocabulary, _architecture(settings), settings.seed).to(device)
    data = hashlib.sha256(json.dumps(text).encode()).hexdigest(), vocabulary.fingerprint
    fitting = Fitting([(list(predictor.parameters()), settings.learn_rate)], settings, data, place)
    limit = min(settings.max_length, predictor.token_limit)
    training, held = ([text[n] for n in part] for part in hold_out(len(text), settings))

    def cut(chosen: Sequence[Pair]) -> list[windows.Window]:
        """One window of each pair, so that a stray document cannot swell a batch."""
        found = windows.cut(chosen, predictor.tokenize, limit)
        return list({window.row: window for window in found}.values())

    held_examples = cut(held)

    def summed(batch: Sequence[windows.Window], dropout: Dropout, smoothing: float) -> Tensor:
        guesses = (predictor.guess(batch, side, dropout) for side in (0, 1))
        return torch.stack(
            [
                functional.cross_entropy(logits, tokens, reduction="sum", label_smoothing=smoothing)
                for _, logits, tokens in guesses
            ]
        ).sum()

    def loss(numbers: list[int], dropout: Dropout) -> tuple[Tensor, int]:
        # Cut only now: windows take many times the memory of their text.
        batch = cut([training[n] for n in numbers])
        tokens = sum(window.size for window in batch)
        return summed(batch, dropout, _LABEL_SMOOTHING) / max(1, tokens), tokens

    @torch.no_grad()
    def validate() -> dict[str, float]:
        batches = ([held_examples[n] for n in each] for each in batches_of(held_examples, device))
        total = math.fsum(summed(batch, NO_DROPOUT, 0.0).item() for batch in batches)
        entropy = total / sum(window.size for window in held_examples)
        return {"ce-mean-words": entropy, CRITERION: -entropy}

    sizes = [len(source) + len(target) for source, target in training]
    fitting.run(sizes, settings.mini_batch, loss, validate if held else None)
    publish_predictor(predictor, place.scratch, place.output, place.languages)
    drop_checkpoints(place)


def _sample(pairs: Iterable[Pair], settings: PredictorSettings) -> list[Pair]:
    generator, sample, total = random.Random(settings.seed), list[Pair](), 0
    cleaned = ((to_segment(repair(first)), to_segment(repair(second))) for first, second in pairs)
    for total, pair in enumerate(filter(all, cleaned), 1):
        if total <= settings.max_pairs:
            sample.append(pair)
        elif (slot := generator.randrange(total)) < settings.max_pairs:
            sample[slot] = pair
    if not sample:
        raise MtgraphError("No pair has text on both sides. Give the predictor parallel text.")
    log.info(f"Learning from {len(sample):,} of {total:,} pairs")
    return sample


def _vocabulary(text: Sequence[Pair], settings: PredictorSettings, place: Workplace) -> Vocabulary:
    folder = place.scratch / "vocabulary"
    files = pair_files(folder, *UNNAMED_LANGUAGES)
    write_pairs(files, text)
    # The predictor only reads, so it loses nothing where look-alike characters fold into one.
    wanted = VocabularySettings(spm_vocab_size=settings.spm_vocab_size, spm_norm_rule="nmt_nfkc")
    build_vocabulary(files, *UNNAMED_LANGUAGES, wanted, folder, sizes=_VOCABULARY_SIZES)
    return Vocabulary(folder / JOINT_VOCABULARY)


def _architecture(settings: PredictorSettings) -> Architecture:
    return Architecture(
        enc_depth=settings.depth,
        dec_depth=settings.depth,
        dim_emb=settings.dim_emb,
        transformer_heads=settings.transformer_heads,
        transformer_dim_ffn=2 * settings.dim_emb,
        transformer_ffn_activation="relu",
        tied_embeddings_all=True,
    )
