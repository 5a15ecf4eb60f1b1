"""The training loop."""

import logging
import math
import time
from dataclasses import dataclass, replace

import torch

from mtgraph.pipeline.data.distribution import whole
from mtgraph.pipeline.io.corpus import read_pairs
from mtgraph.pipeline.io.files import link_or_copy, write_text
from mtgraph.pipeline.io.logs import log, logging_to
from mtgraph.pipeline.io.task_run import TaskRun
from mtgraph.pipeline.model.device import prepare_device
from mtgraph.pipeline.model.dropout import Dropout
from mtgraph.pipeline.model.loss import cross_entropy
from mtgraph.pipeline.model.transformer import Transformer
from mtgraph.pipeline.spec import artifacts
from mtgraph.pipeline.spec.errors import MtgraphError, Stopped
from mtgraph.pipeline.spec.record import CHECKPOINT
from mtgraph.pipeline.spec.settings import DecodingSettings
from mtgraph.pipeline.spec.values import spell
from mtgraph.pipeline.store.directory import write_decoder_config
from mtgraph.pipeline.store.lineage import Origin, read_record, write_record
from mtgraph.pipeline.training import checkpoints
from mtgraph.pipeline.training.batches import Batches
from mtgraph.pipeline.training.denoising import DenoisingPacker, DenoisingValidator
from mtgraph.pipeline.training.job import TrainingJob
from mtgraph.pipeline.training.masking import Masker
from mtgraph.pipeline.training.noisy import BatchPacker
from mtgraph.pipeline.training.start import Start, find_start
from mtgraph.pipeline.training.tokens import TokenizedCorpus
from mtgraph.pipeline.training.validation import Validator

_VALID_MARK = "[valid]"


def train(job: TrainingJob, run: TaskRun | None = None) -> None:
    """Train to the end, and leave a model directory in `job.output`.

    If the run has earlier ones, go on from their newest whole checkpoint. Once it is told to
    stop, save a checkpoint and raise Stopped.
    """
    run = run or TaskRun()
    device = prepare_device()
    devset = read_pairs(job.devset)
    validator = (
        DenoisingValidator(devset, job.trg, job.masking)
        if job.masking
        else Validator(devset, job.trg)
    )
    start = find_start(job, run.earlier, validator, device)
    torch.set_num_threads(start.state.threads)
    train_log, valid_log = (
        logging.FileHandler(job.working_folder / name, encoding="utf-8")
        for name in (artifacts.TRAIN_LOG, artifacts.VALID_LOG)
    )
    valid_log.addFilter(lambda record: record.getMessage().startswith(_VALID_MARK))
    with logging_to(train_log), logging_to(valid_log):
        for note in start.notes:
            log.info(note)
        _Trainer(job, run, start, validator).run()


def _packer(job: TrainingJob, start: Start) -> BatchPacker | DenoisingPacker:
    vocabularies, settings = start.state.vocabularies, start.state.settings
    if job.masking:
        masker = Masker(vocabularies.source, job.masking, settings.seed)
        return DenoisingPacker(start.corpus, masker)
    return BatchPacker(start.corpus, vocabularies, settings)


def _origin(job: TrainingJob, corpus: TokenizedCorpus) -> Origin:
    distribution = dict(job.origin.distribution) or {"corpus": whole(len(corpus))}
    if corpus.mixed_in:
        distribution["mixed-in"] = whole(corpus.mixed_in)
    resumed = read_record(job.working_folder)
    started = resumed["build"]["startDate"] if resumed else job.origin.started
    return replace(job.origin, distribution=distribution, started=started)


@dataclass
class _Interval:
    """The updates since the last progress line."""

    started: float
    loss: float = 0.0
    labels: int = 0


class _Trainer:
    def __init__(self, job: TrainingJob, run: TaskRun, start: Start, validator: Validator) -> None:
        self._job, self._run, self._validator = job, run, validator
        self._state, self._corpus = start.state, start.corpus
        self._settings, self._progress = start.state.settings, start.state.progress
        self._batches = Batches(self._corpus, self._settings)
        self._packer = _packer(job, start)
        row = self._state.optimizer.parameters
        self._gradient = torch.zeros_like(row)
        self._parameters = self._state.layout.views(row)
        for name, gradient in self._state.layout.views(self._gradient).items():
            self._parameters[name] = self._parameters[name].detach().requires_grad_()
            self._parameters[name].grad = gradient
        self._interval = _Interval(time.perf_counter())
        self._origin = _origin(job, self._corpus)

    def run(self) -> None:
        settings, progress = self._settings, self._progress
        self._describe()
        if self._job.pretrained and progress.validated_at is None:
            self._validate()
        saved_at = None
        while not (reason := self._end_or_next_stage()):
            if self._run.stop.is_set():
                if saved_at != progress.updates:
                    self._checkpoint()
                raise Stopped(f"Stopped at update {progress.updates}, which is saved.")
            self._update()
            if progress.updates % settings.valid_freq == 0:
                self._validate()
            if progress.updates % settings.save_freq == 0:
                self._checkpoint()
                saved_at = progress.updates
        if progress.validated_at != progress.updates:
            self._validate()
        log.info(f"Training finished at update {progress.updates}: {reason}")
        self._finish()

    def _describe(self) -> None:
        layout = self._state.layout
        options = layout.architecture.to_options() | self._settings.to_options()
        options |= self._job.masking.to_options() if self._job.masking else {}
        for key, value in options.items():
            log.info(f"[config] {key}: {spell(value)}")
        log.info(
            f"Training {layout.parameter_count:,} parameters on {self._gradient.device} "
            f"with {self._state.threads} threads",
            extra={"settings": options},
        )

    @property
    def _epoch_size(self) -> int:
        return self._batches.epoch_size(self._progress.position.stage)

    def _end_or_next_stage(self) -> str | None:
        """Why the training ends now, if it does. What ends the first stage starts the second."""
        settings, progress, metric = self._settings, self._progress, self._job.best_metric
        spent = progress.spent_share(settings.after, self._epoch_size)
        if spent >= 1:
            return f"reached {settings.after}"
        stalled = 0 < settings.early_stopping <= progress.stalled.get(metric, 0)
        reason = f"{metric} stalled {settings.early_stopping} times" if stalled else None
        two_stages = settings.first_stage < 1 and self._batches.mixes(progress.position.stage)
        own_share = (spent - progress.inherited_share) / max(1e-9, 1 - progress.inherited_share)
        if two_stages and (stalled or own_share >= settings.first_stage):
            log.info(
                f"The second stage starts at update {progress.updates}, without the mixed-in "
                f"corpus: {reason or f'{settings.first_stage:.0%} of the budget is spent'}"
            )
            progress.restart_epoch(stage=2)
            progress.stalled = dict.fromkeys(progress.stalled, 0)
            return None
        return reason

    def _update(self) -> None:
        settings, progress, device = self._settings, self._progress, self._gradient.device
        sentences, following = self._batches.take(progress.position)
        source, target = self._packer.pack(sentences, progress, device)
        dropout = Dropout(
            settings.transformer_dropout,
            settings.transformer_dropout_attention,
            settings.transformer_dropout_ffn,
            seed=(settings.seed, progress.updates, 2),
        )
        dtype = getattr(torch, settings.precision)
        model = Transformer(self._state.layout.architecture, self._parameters, dtype, dropout)
        self._gradient.zero_()
        listed = self._corpus.loss_weights
        weights = None if listed is None else torch.from_numpy(listed[sentences]).to(device)
        summed = cross_entropy(model, source, target, settings.label_smoothing, weights)
        (summed / target.count).backward()
        loss, norm = torch.stack([summed.detach(), self._gradient.dot(self._gradient)]).tolist()
        if not math.isfinite(loss + norm):
            raise self._diverged("loss" if not math.isfinite(loss) else "gradient")
        norm = math.sqrt(norm)
        rate = progress.learning_rate(settings, self._epoch_size)
        self._state.optimizer.step(self._gradient, norm, rate, settings)

        epoch, seen = progress.position.epoch, progress.epoch_sentences + len(sentences)
        progress.advance(len(sentences), target.count, following)
        interval = self._interval
        interval.loss += loss
        interval.labels += target.count
        if progress.updates % settings.disp_freq == 0:
            seconds = time.perf_counter() - interval.started
            cost, speed = interval.loss / interval.labels, interval.labels / seconds
            metrics = {"cost": cost, "words-per-second": speed, "gradient-norm": norm, "rate": rate}
            log.info(
                f"Ep. {epoch} : Up. {progress.updates} : Sen. {seen:,} : Cost {cost:.8f} : "
                f"Time {seconds:.2f}s : {speed:.2f} words/s : gNorm {norm:.4f} : L.r. {rate:.4e}",
                extra={
                    "update": progress.updates,
                    "metrics": {f"train/{name}": value for name, value in metrics.items()},
                },
            )
            self._interval = _Interval(time.perf_counter())

    def _diverged(self, what: str) -> MtgraphError:
        return MtgraphError(
            f"The {what} became NaN or infinite after update {self._progress.updates}. Lower "
            f"learn-rate (now {self._settings.learn_rate:g}) or raise lr-warmup. Checkpoints "
            "saved before that are untouched."
        )

    def _validate(self) -> None:
        state, progress, folder = self._state, self._progress, self._job.working_folder
        model = Transformer(state.layout.architecture, state.layout.views(state.optimizer.averaged))
        scores, translations = self._validator.validate(
            model, state.vocabularies, self._settings.beam_size
        )
        if not all(map(math.isfinite, scores.values())):
            raise self._diverged("validation loss")
        if translations:
            write_text(folder / artifacts.DEVSET_OUTPUT, "".join(f"{t}\n" for t in translations))
        improved = []
        for metric, score in scores.items():
            if progress.record_score(metric, score):
                improved.append(folder / artifacts.best_weights(metric))
                verdict = "new best"
            else:
                stalled, best = progress.stalled[metric], progress.best[metric]
                verdict = f"stalled {stalled} times (last best: {best:g})"
            log.info(
                f"{_VALID_MARK} Ep. {progress.position.epoch} : Up. {progress.updates} : "
                f"{metric} : {score:g} : {verdict}",
                extra={"update": progress.updates, "metrics": {f"valid/{metric}": score}},
            )
        progress.validated_at = progress.updates
        if improved:
            state.averaged_weights().save(improved[0])
            for path in improved[1:]:
                link_or_copy(improved[0], path)

    def _save_state(self) -> None:
        state, folder = self._state, self._job.working_folder
        if not state.optimizer.parameters.isfinite().all():
            raise self._diverged("weights")
        rate = self._progress.learning_rate(self._settings, self._epoch_size)
        state.save(folder, self._job.best_metric, rate)
        vocabulary = artifacts.vocabulary_files(*state.languages, state.vocabularies.split)
        for name in artifacts.weights_by_preference():
            if (folder / name).exists():
                write_decoder_config(folder / name, vocabulary, DecodingSettings())
        write_record(
            folder, CHECKPOINT, state.languages, self._origin, validation=self._progress.best
        )

    def _checkpoint(self) -> None:
        job, update = self._job, self._progress.updates
        self._save_state()
        name = checkpoints.write_checkpoint(job.working_folder, job.output, update, job.languages)
        self._run.publisher.publish(job.output, name, supersedes=True)
        log.info(f"Saved a checkpoint at update {update}")

    def _finish(self) -> None:
        job, folder = self._job, self._job.working_folder
        best = folder / artifacts.best_weights(job.best_metric)
        link_or_copy(best, folder / artifacts.final_weights(job.best_metric))
        self._save_state()
        checkpoints.write_final(folder, job.output, job.languages)
