"""One round of active learning: rank a pool, and spend a budget of words on the best of it."""

import contextlib
import hashlib
import itertools
import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mtgraph.contract.errors import MtgraphError, Stopped, UsageError
from mtgraph.pipeline.active.candidates import Candidate, Candidates, have_near_duplicates
from mtgraph.pipeline.active.committee import Committee
from mtgraph.pipeline.active.rounds import (
    Chosen,
    Round,
    portable,
    sentence_hash,
    write_tsv,
    write_xliff,
)
from mtgraph.pipeline.active.words import Coverage, count_words, plain
from mtgraph.pipeline.decoding.parts import in_parts
from mtgraph.pipeline.decoding.sentences import split_sentences
from mtgraph.pipeline.io.corpus import block_writer, in_blocks
from mtgraph.pipeline.io.lines import is_damaged, read_lines
from mtgraph.pipeline.io.logs import log
from mtgraph.pipeline.io.task_run import TaskRun
from mtgraph.settings import selection
from mtgraph.settings.selection import (
    COMMITTEE_STRATEGIES,
    COVERAGE,
    RANDOM,
    SCORE_VARIANCE,
    SelectionSettings,
)

# Anything longer is no sentence.
MOST_WORDS, MOST_CHARACTERS = 150, 2000
# How many candidates are compared with the translated text in one reading of it.
_CHECKED_TOGETHER = 128
# Where the members agree, coverage alone decides.
_LEAST_SCORE = 1e-6
# The share of a pool's lines that may be damaged. Above it, the file has another encoding.
_STRAY_DAMAGE = 0.01
_SKIPPED = ("invalid-utf8", "no-words", "too-long", "repeated", "labelled", "earlier-rounds")


@dataclass(frozen=True, kw_only=True)
class SelectionJob:
    src: str
    trg: str
    pool: Path
    output: Path
    scratch: Path
    pool_name: str | None = None
    # Model directories or weights files.
    committee: Sequence[Path] = ()
    # The source side of the training data, and the records of earlier rounds.
    labelled: Sequence[Path] = ()
    rounds: Sequence[Path] = ()
    settings: SelectionSettings = field(default_factory=SelectionSettings)

    @property
    def name(self) -> str:
        return self.pool_name or str(self.pool)


def select(job: SelectionJob, run: TaskRun | None = None) -> Round:
    """Write the translator's files and the round's record into `job.output`."""
    earlier, committee = _earlier_rounds(job), _committee(job)
    job.scratch.mkdir(parents=True, exist_ok=True)
    try:
        with (
            tempfile.TemporaryDirectory(dir=job.scratch) as folder,
            contextlib.closing(Candidates(Path(folder, "pool.sqlite"))) as candidates,
        ):
            work = _Selection(job, run or TaskRun(), candidates, Path(folder, "translated.zst"))
            work.read_pool()
            work.read_translated(earlier)
            with work.ranked(committee):
                chosen = work.choose()
    except sqlite3.OperationalError as error:
        raise MtgraphError(f"Cannot keep the pool in {job.scratch} ({error}). Make room.") from None

    words = sum(sentence.words for sentence in chosen)
    record = Round(
        round=1 + max((each.round for each in earlier), default=0),
        src=job.src,
        trg=job.trg,
        settings=job.settings.to_options(),
        committee=committee.hashes,
        counts=work.counts | {"chosen": len(chosen), "words": words},
        chosen=[
            Chosen(sentence_hash(c.text), c.line, c.words, round(c.score, 6), c.text)
            for c in chosen
        ],
    )
    if not chosen:
        counts = ", ".join(f"{key}: {n:,}" for key, n in work.counts.items() if n or key == "lines")
        raise MtgraphError(
            f"{job.name} has no new sentence that fits into {job.settings.words:,} words "
            f"({counts}). Give more untranslated text, with one sentence a line, or more words."
        )
    texts = [sentence.text for sentence in chosen]
    suggestions = committee.suggestions(texts) if job.settings.prefill else [""] * len(texts)
    write_xliff(job.output / selection.SELECTION_XLIFF, record, suggestions)
    write_tsv(job.output / selection.SELECTION_TSV, record, suggestions)
    record.save(job.output / selection.ROUND)
    log.info(f"Round {record.round}: {len(chosen):,} sentences with {words:,} words")
    if job.settings.words - words >= max(sentence.words for sentence in chosen):
        log.warning(f"{job.name} ran out of new sentences before the budget was spent.")
    return record


def _earlier_rounds(job: SelectionJob) -> list[Round]:
    rounds = list(map(Round.load, job.rounds))
    for path, record in zip(job.rounds, rounds, strict=True):
        if (record.src, record.trg) != (job.src, job.trg):
            raise UsageError(
                f"{path} is a round of {record.src} to {record.trg}, and this one is {job.src} to "
                f"{job.trg}. Keep each direction's rounds apart."
            )
    return rounds


def _committee(job: SelectionJob) -> Committee:
    settings = job.settings
    asks_models = settings.strategy in COMMITTEE_STRATEGIES
    if not asks_models and settings.coverage != SelectionSettings().coverage:
        raise UsageError(
            f"The setting coverage has no effect with the strategy {settings.strategy}. Leave it "
            f"out, or set the strategy to {selection.DISAGREEMENT}."
        )
    committee = Committee(job.committee, (job.src, job.trg), settings.beam_size)
    if asks_models and len(committee.members) < selection.SMALLEST_COMMITTEE:
        raise UsageError(
            f"A committee needs at least {selection.SMALLEST_COMMITTEE} different models to "
            f"disagree, and this one has {len(committee.members)}. Give more models, train with "
            f"teacher-ensemble: 3, or use the strategy {COVERAGE}."
        )
    if settings.prefill and not committee.members:
        raise UsageError("prefill needs a model to make the suggestions. Give one.")
    return committee


class _Selection:
    def __init__(
        self, job: SelectionJob, run: TaskRun, candidates: Candidates, translated: Path
    ) -> None:
        self._job, self._settings, self._run = job, job.settings, run
        self._candidates, self._translated = candidates, translated
        self._weight = {COVERAGE: 1, RANDOM: 0}.get(job.settings.strategy, job.settings.coverage)
        self._coverage = Coverage() if self._weight else None
        self.counts = dict.fromkeys(("lines", *_SKIPPED, "candidates", "near-duplicates"), 0)

    def read_pool(self) -> None:
        first_damaged, numbers = 0, itertools.count(1)
        for line, text in enumerate(read_lines(self._job.pool, self._job.name, vet=True), 1):
            self.counts["lines"] = line
            if is_damaged(text):
                self.counts["invalid-utf8"] += 1
                first_damaged = first_damaged or line
                continue
            for sentence in self._sentences(text):
                if reason := self._add(next(numbers), line, sentence):
                    self.counts[reason] += 1
        if damaged := self.counts["invalid-utf8"]:
            cause = f"{self._job.name}, line {first_damaged}: not UTF-8. Such lines: {damaged:,}"
            if damaged > _STRAY_DAMAGE * self.counts["lines"]:
                raise MtgraphError(f"{cause}. Save the file as UTF-8.")
            log.warning(f"{cause}, which are skipped.")

    def _sentences(self, line: str) -> list[str]:
        """A line goes to the translator whole, unless it is a document."""
        if not _is_too_long(text := portable(line)):
            return [text]
        return [sentence.strip() for sentence in split_sentences(text, self._job.src)]

    def _add(self, number: int, line: int, text: str) -> str | None:
        """Returns why the text is no candidate, if it is none."""
        if not any(map(str.isalpha, text)):
            return "no-words"
        if _is_too_long(text):
            return "too-long"
        candidate = Candidate(number, line, text, plain(text), count_words(text))
        if not self._candidates.add(candidate):
            return "repeated"
        if self._coverage:
            self._coverage.add_untranslated(candidate.plain)
        return None

    def read_translated(self, earlier: Sequence[Round]) -> None:
        """What an earlier round chose counts as translated, even if it has not come back yet."""
        sources = {
            "labelled": itertools.chain.from_iterable(map(read_lines, self._job.labelled)),
            "earlier-rounds": (sentence.text for each in earlier for sentence in each.chosen),
        }
        with block_writer(self._translated) as write:
            for reason, lines in sources.items():
                for block in in_blocks(plain(s) for line in lines for s in self._sentences(line)):
                    write(block)
                    self.counts[reason] += self._candidates.remove(block)
                    if self._coverage:
                        for text in block:
                            self._coverage.add_translated(text)
        self.counts["candidates"] = len(self._candidates)

    @contextlib.contextmanager
    def ranked(self, committee: Committee) -> Iterator[None]:
        """The committee's scores stay among the artifacts until the block has succeeded."""
        settings = self._settings
        if settings.strategy not in COMMITTEE_STRATEGIES:
            self._rank(map(self._own_score, self._candidates))
            yield
            return
        by_variance = settings.strategy == SCORE_VARIANCE
        measure = committee.score_variance if by_variance else committee.disagreement
        scored = in_parts(
            lambda texts: list(map(repr, measure(texts))),
            [committee.hashes, settings.strategy, settings.beam_size],
            (candidate.text for candidate in self._candidates),
            self._job.output,
            self._run,
            "Ranked {:,} sentences",
        )
        self._rank(float(score) for _, score in scored)
        yield
        next(scored, None)

    def _own_score(self, candidate: Candidate) -> float:
        if self._coverage:
            return self._coverage.gain(candidate.plain) / candidate.words
        return _chance(self._settings.seed, candidate.plain)

    def _rank(self, scores: Iterator[float]) -> None:
        # Not strict: asking for one more score would clear the finished parts away.
        for candidate, score in zip(self._candidates, scores, strict=False):
            self._candidates.rank(candidate.number, score, self._priority(candidate, score))

    def _priority(self, candidate: Candidate, score: float) -> float:
        if not self._coverage:
            return score
        gain, weight = self._coverage.gain(candidate.plain), self._weight
        return max(score, _LEAST_SCORE) ** (1 - weight) * (gain / candidate.words) ** weight

    def choose(self) -> list[Candidate]:
        """Greedily. A choice can only lower the others' priority, so just the best is renewed."""
        candidates, least = self._candidates, self._settings.near_duplicates
        chosen: dict[str, Candidate] = {}
        left = self._settings.words
        candidates.remove_longer(left)
        while best := candidates.best():
            if (priority := self._priority(best, best.score)) < best.priority:
                candidates.rank(best.number, best.score, priority)
            elif have_near_duplicates([best.plain], chosen, least)[0]:
                self.counts["near-duplicates"] += candidates.remove([best.plain])
            elif not best.is_new:
                self._compare_with_translated(candidates.best_unchecked(_CHECKED_TOGETHER))
            else:
                chosen[best.plain], left = best, left - best.words
                candidates.remove([best.plain])
                if self._coverage:
                    self._coverage.add_translated(best.plain)
                if left < MOST_WORDS:
                    candidates.remove_longer(left)
        return list(chosen.values())

    def _compare_with_translated(self, batch: list[Candidate]) -> None:
        if self._run.stop.is_set():
            raise Stopped("Stopped while choosing. The committee's scores are saved.")
        least = self._settings.near_duplicates
        # Equal sentences are gone already.
        translated = read_lines(self._translated) if least < 1 else iter(())
        found = have_near_duplicates([each.plain for each in batch], translated, least)
        for candidate, is_near in zip(batch, found, strict=True):
            if is_near:
                self.counts["near-duplicates"] += self._candidates.remove([candidate.plain])
            else:
                self._candidates.mark_new(candidate.number)


def _is_too_long(text: str) -> bool:
    if len(text) > MOST_CHARACTERS:
        return True
    return len(text) > MOST_WORDS and count_words(text) > MOST_WORDS


def _chance(seed: int, plain_text: str) -> float:
    """By the text, so that the pool's order has no say."""
    digest = hashlib.blake2b(f"{seed}/{plain_text}".encode(), digest_size=6).digest()
    return int.from_bytes(digest) / 2**48
