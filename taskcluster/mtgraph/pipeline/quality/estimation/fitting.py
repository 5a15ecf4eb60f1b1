"""The parts with which the training loop fits a predictor or an estimator."""

import dataclasses
import hashlib
import json
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import yaml
from torch import Tensor, nn

from mtgraph.contract import artifacts, events
from mtgraph.contract.errors import Stopped
from mtgraph.contract.values import split_duration
from mtgraph.pipeline.folders import npz
from mtgraph.pipeline.folders.directory import read_yaml
from mtgraph.pipeline.io.files import write_text
from mtgraph.pipeline.io.logs import emit, log
from mtgraph.pipeline.model.dropout import Dropout
from mtgraph.pipeline.training.checkpoints import Saver, State, Workplace, whole_checkpoints
from mtgraph.pipeline.training.loop import Gradient, Loop, Plan, announce
from mtgraph.pipeline.training.optimizer import Adam, Optimizer, Schedule
from mtgraph.pipeline.training.progress import Position, Progress
from mtgraph.pipeline.training.tokens import Indices
from mtgraph.settings.estimation import FittingSettings

FORMAT = 1
# The validation figure that picks the weights. Higher is better.
CRITERION = "criterion"

_MOST_HELD_OUT = 1000
_WARMUP_SHARE = 0.06
_ADAM = Adam(clip_norm=1.0, smoothing=1e-4, beta1=0.9, beta2=0.98, epsilon=1e-6, weight_decay=0.01)
# So many batches' worth of examples are sorted by length together.
_POOL = 50

# From a batch's examples to their mean loss, and their tokens.
Loss = Callable[[list[int], Dropout], tuple[Tensor, int]]
Figures = dict[str, float]


def hold_out(count: int, settings: FittingSettings) -> tuple[list[int], list[int]]:
    """The rows to train on, and those that pick the checkpoint."""
    order = np.random.default_rng(settings.seed).permutation(count).tolist()
    held = min(_MOST_HELD_OUT, int(count * settings.valid_share))
    return sorted(order[held:]), sorted(order[:held])


@dataclass(kw_only=True)
class _FittingState(State):
    best: Tensor
    # Equal for trainings that take the same course.
    identity: str

    def save(self, folder: Path, rate: float) -> None:
        rows = {name: row.cpu().numpy() for name, row in self.optimizer.rows.items()}
        npz.write_arrays(folder / artifacts.MODEL, {"best": self.best.cpu().numpy()})
        npz.write_arrays(folder / artifacts.OPTIMIZER, rows)
        record = {"format": FORMAT, "identity": self.identity, "threads": self.threads}
        record["progress"] = dataclasses.asdict(self.progress)
        write_text(folder / artifacts.PROGRESS, yaml.safe_dump(record))

    def restore(self, folder: Path) -> bool:
        """Whether the checkpoint is of this training."""
        record = read_yaml(folder / artifacts.PROGRESS)
        if (record.get("format"), record.get("identity")) != (FORMAT, self.identity):
            return False
        stored = npz.read_arrays(folder / artifacts.OPTIMIZER)
        stored |= npz.read_arrays(folder / artifacts.MODEL)
        for name, row in (self.optimizer.rows | {"best": self.best}).items():
            row.copy_(torch.tensor(stored[name]))
        saved = record["progress"]
        # Older checkpoints leave the batch out of their position.
        position = Position(saved["position"]["epoch"], batch=saved["epoch_updates"])
        self.progress, self.threads = Progress(**saved | {"position": position}), record["threads"]
        self.optimizer.steps = self.progress.updates
        return True


class _Batches:
    """Each epoch's come in a random order, and hold examples of similar size."""

    def __init__(self, sizes: Sequence[int], batch_size: int, seed: int) -> None:
        self._sizes, self._batch_size, self._seed = sizes, batch_size, seed
        self._epoch, self._plan = 0, list[list[int]]()
        self.per_epoch = math.ceil(len(sizes) / batch_size)

    def epoch_size(self, stage: int) -> int:
        return len(self._sizes)

    def take(self, position: Position) -> tuple[Indices, Position]:
        if self._epoch != position.epoch:
            self._epoch, self._plan = position.epoch, self._plan_epoch(position.epoch)
        ended, batch = divmod(position.batch + 1, self.per_epoch)
        return np.array(self._plan[position.batch]), Position(position.epoch + ended, batch=batch)

    def _plan_epoch(self, epoch: int) -> list[list[int]]:
        generator, size = np.random.default_rng((self._seed, epoch - 1)), self._batch_size
        order, batches = generator.permutation(len(self._sizes)).tolist(), list[list[int]]()
        for start in range(0, len(order), _POOL * size):
            pool = sorted(order[start : start + _POOL * size], key=self._sizes.__getitem__)
            batches += (pool[n : n + size] for n in range(0, len(pool), size))
        return [batches[n] for n in generator.permutation(len(batches))]


class Fitting:
    """Making one takes up the newest checkpoint of the run's earlier ones, and its thread count.

    `groups` are the parameters to train, each with its learning rate. `data` is all that the
    training depends on besides the settings, as plain data.
    """

    def __init__(
        self,
        groups: Sequence[tuple[Sequence[nn.Parameter], float]],
        settings: FittingSettings,
        data: object,
        place: Workplace,
    ) -> None:
        self._settings, self._place = settings, place
        parameters = [each for members, _ in groups for each in members]
        # As for a Transformer, one row holds them all, so that a step is one operation per group.
        self._row = row = torch.cat([each.detach().flatten() for each in parameters])
        self._gradient, sizes = torch.zeros_like(row), [each.numel() for each in parameters]
        views = zip(parameters, row.split(sizes), self._gradient.split(sizes), strict=True)
        for parameter, values, gradient in views:
            parameter.data, parameter.grad = values.view_as(parameter), gradient.view_as(parameter)
        # cuDNN then copies an LSTM's few weights at each call. Its advice, flatten_parameters,
        # would move them out of the row, where the optimizer would no longer reach them.
        warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous")
        stretches, end = [], 0
        for members, rate in filter(lambda group: group[0], groups):
            stretches.append((slice(end, end := end + sum(map(torch.numel, members))), rate))
        options = settings.to_options()
        decisive = {key: options[key] for key in options.keys() - settings.reporting_keys()}
        described = json.dumps([decisive, data, sizes], sort_keys=True)
        self._state = state = _FittingState(
            optimizer=dataclasses.replace(Optimizer.start(row), groups=stretches),
            progress=Progress(),
            threads=torch.get_num_threads(),
            best=row.clone(),
            identity=hashlib.sha256(described.encode()).hexdigest(),
        )
        self._resume()
        announce(state, options, len(row), origin="resumed" if state.progress.updates else None)

    def stop_if_asked(self) -> None:
        """For the work before the first update, of which there is nothing to save."""
        if self._place.run.stop.is_set():
            raise Stopped(f"Stopped before update {self._state.progress.updates + 1}.")

    def run(
        self,
        sizes: Sequence[int],
        batch_size: int,
        loss: Loss,
        judge: Callable[[], Figures] | None,
        noise: float = 0.0,
    ) -> None:
        """Train on examples of these sizes, and leave averaged weights in the model: the latest
        whose criterion was within `noise` of the best."""
        settings, state = self._settings, self._state
        batches = _Batches(sizes, batch_size, settings.seed)
        count, unit = split_duration(settings.after)
        total = count * batches.per_epoch if unit == "e" else count
        plan = Plan(
            after=f"{total}u",
            total=total,
            # It rises to 1 and falls back to 0. Each group multiplies it by its own rate.
            schedule=Schedule(1.0, round(_WARMUP_SHARE * total), decay_linear=1 - _WARMUP_SHARE),
            adam=_ADAM,
            valid_freq=settings.valid_freq or batches.per_epoch,
            save_freq=settings.save_freq,
            disp_freq=settings.disp_freq,
        )

        def backward(examples: Indices, rate: float) -> Gradient:
            dropout = Dropout(settings.dropout, seed=(settings.seed, state.progress.updates, 2))
            row, (mean, tokens) = self._gradient.zero_(), loss(examples.tolist(), dropout)
            mean.backward()
            # Not torch's square root, whose last bit differs and would change seeded weights.
            norm = row.new_tensor(math.sqrt(row.dot(row).item()))
            return Gradient(row, norm, mean.detach(), 1, tokens)

        def validate() -> None:
            if judge:
                self._validate(judge, noise, math.ceil(state.progress.updates / batches.per_epoch))

        Loop(plan, state, batches, backward, validate, Saver(self._place)).run(self._place.run.stop)
        self._row.copy_(state.best if judge else state.optimizer.averaged)

    def _validate(self, judge: Callable[[], Figures], noise: float, epoch: int) -> None:
        state, progress, latest = self._state, self._state.progress, self._row.clone()
        self._row.copy_(state.optimizer.averaged)
        figures = judge()
        self._row.copy_(latest)
        tied = figures[CRITERION] >= progress.best.get(CRITERION, math.inf) - noise
        if (improved := progress.record_score(CRITERION, figures[CRITERION])) or tied:
            state.best.copy_(state.optimizer.averaged)
        listed = " : ".join(f"{name} {value:.4f}" for name, value in figures.items())
        verdict = "new best" if improved else "kept" if tied else "stalled"
        message = f"Ep. {epoch} : Up. {progress.updates} : {listed} : {verdict}"
        emit(events.Validated(message, update=progress.updates, epoch=epoch, scores=figures))

    def _resume(self) -> None:
        if not (earlier := self._place.run.earlier):
            return
        state, folder = self._state, self._place.working_folder
        for run_id in whole_checkpoints(earlier, folder):
            if state.restore(folder):
                torch.set_num_threads(state.threads)
                emit(events.Resumed(f"Going on from run {run_id}, update {state.progress.updates}"))
                return
            log.warning(f"Passing over a checkpoint of run {run_id}: it is of another training.")
        emit(events.Resumed("Starting afresh: no earlier run left a checkpoint to go on from"))
