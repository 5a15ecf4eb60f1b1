"""Train SentencePiece vocabularies on a corpus."""

import io
import itertools
import json
import math
import random
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import regex
import sentencepiece
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from mtgraph.contract.artifacts import vocabulary_files
from mtgraph.contract.errors import MtgraphError
from mtgraph.pipeline.io.cores import on_every_core
from mtgraph.pipeline.io.corpus import PairFiles, in_blocks, read_pairs
from mtgraph.pipeline.io.files import write_bytes
from mtgraph.pipeline.io.logs import log
from mtgraph.pipeline.vocab.vocabulary import Extensions, Piece, Vocabulary
from mtgraph.settings.groups import LOSSLESS, VocabularySettings

_Row = TypeVar("_Row")

# (pairs in the corpus up to, pieces)
_AUTOMATIC_SIZES = ((20_000, 4000), (500_000, 8000), (2_000_000, 16_000))
_LARGEST_AUTOMATIC_SIZE = 32_000
# Byte pieces spell any unseen character, but take 256 places.
_SMALLEST_WITH_BYTES = 1000
# The trained pieces depend on the thread count, so it must not follow the machine.
_THREADS = 8
_ERRORS_ONLY = 2
# From so many lines on, SentencePiece gets each word once, with its count.
_FEWEST_COUNTED_LINES, _COUNTED_AT_ONCE = 40_000, 50_000
_WORTH_A_PIECE = 8
# It repeats each word that often and sorts the text, on one core and in 13 times its size.
_MOST_SORTED_CHARACTERS = 40_000_000
# SentencePiece keeps two characters for itself, and would give U+2581 back as a space. So it reads
# them as pairs of noncharacters, and turns those back.
_ESCAPES = {"\u2581": "\ufdd1\ufdd2", "\u2585": "\ufdd1\ufdd3", "\ufdd1": "\ufdd1\ufdd1"}
# A model has learnt a character that comes once in so many lines, or so many times in all.
_LEARNT_ONCE_IN, _LEARNT_FROM = 2000, 20
# A word opens sentences if it starts so many lines for each time that it has a capital within one.
_OPENINGS_PER_EXCEPTION, _FEWEST_OPENINGS = 100, 20
_FIRST_WORD = regex.compile(r"(\p{Lu}\p{Ll}*) ")
_INNER_WORD = regex.compile(r"\p{Ll} (\p{Lu}\p{Ll}*)\b")


def build_vocabulary(
    corpus: PairFiles,
    src: str,
    trg: str,
    settings: VocabularySettings,
    output: Path,
    mono: Iterable[str] = (),
    sizes: Sequence[tuple[int, int]] = _AUTOMATIC_SIZES,
) -> None:
    """A joint vocabulary also learns from `mono`, text of either language."""
    sample, total = _sample(read_pairs(corpus), settings.spm_sample_size)
    sources, targets = [pair[0] for pair in sample], [pair[1] for pair in sample]
    plain, _ = _sample(mono, settings.spm_sample_size)
    sides = [sources, targets] if settings.spm_vocab_split else [sources + targets + plain]
    names = vocabulary_files(src, trg, settings.spm_vocab_split)
    extensions = b""
    for side, (name, lines) in enumerate(zip(names, sides, strict=True)):
        wanted = settings.spm_vocab_size or _automatic_size(total, lines, sizes)
        if wanted < _SMALLEST_WITH_BYTES and total > len(sample):
            # Without byte pieces, a character that the sample lacks needs a piece of its own.
            texts = (pair[side] if names[1:] else "".join(pair) for pair in read_pairs(corpus))
            lines = lines + sorted(set(itertools.chain.from_iterable(texts)).difference(*lines))
        # SentencePiece mostly keeps to one core, and leaves the others for the extensions.
        with ThreadPoolExecutor(1) as beside:
            training = beside.submit(_train, _input(lines, wanted, settings), wanted, settings)
            extensions = extensions or _extensions({src: sources, trg: targets}, settings)
        content = training.result()
        if settings.spm_min_frequency:
            content = _without_rare(Vocabulary(output / name, content), lines, settings)
        write_bytes(output / name, content + extensions)
        built = len(Vocabulary(output / name))
        if built < settings.spm_vocab_size and not settings.spm_min_frequency:
            log.warning(
                f"{name} is smaller than spm-vocab-size asks: the corpus supports "
                f"{built:,} pieces, not {wanted:,}."
            )
        log.info(f"{name}: {built:,} pieces from {len(sample):,} of {total:,} pairs")


def _sample(rows: Iterable[_Row], size: int) -> tuple[list[_Row], int]:
    generator, sample, total = random.Random(1), list[_Row](), 0
    for total, row in enumerate(rows, 1):
        if total <= size:
            sample.append(row)
        elif (slot := generator.randrange(total)) < size:
            sample[slot] = row
    return sample, total


def _automatic_size(pairs: int, lines: list[str], sizes: Sequence[tuple[int, int]]) -> int:
    size = next((size for most, size in sizes if pairs <= most), _LARGEST_AUTOMATIC_SIZE)
    # Chinese or Japanese can need more places than that for single characters alone.
    return max(size, 2 * len(set().union(*lines[:100_000])) + 256)


def _extensions(texts: Mapping[str, list[str]], settings: VocabularySettings) -> bytes:
    extensions = Extensions(openers=_as_json(_openers, texts))
    if settings.spm_norm_rule == LOSSLESS:
        extensions.alphabets = _as_json(_alphabet, texts)
    return bytes(extensions.SerializeToString())


def _as_json(find: Callable[[list[str]], str], texts: Mapping[str, list[str]]) -> bytes:
    return json.dumps({language: find(lines) for language, lines in texts.items()}).encode()


def _summed(parts: Iterable[Counter[str]]) -> Counter[str]:
    total = Counter[str]()
    for part in parts:
        total.update(part)
    return total


def _count_characters(lines: list[str]) -> Counter[str]:
    found = np.bincount(np.frombuffer("".join(lines).encode("utf-32-le"), np.uint32))
    return Counter({chr(code): int(found[code]) for code in np.flatnonzero(found)})


def _count_inner_words(lines: list[str]) -> Counter[str]:
    return Counter(_INNER_WORD.findall("\n".join(lines)))


def _count_words(lines: list[str]) -> Counter[str]:
    return Counter(" ".join(lines).replace("\t", " ").split(" "))


def _alphabet(lines: list[str]) -> str:
    counts = _summed(map(_count_characters, in_blocks(lines, _COUNTED_AT_ONCE)))
    least = min(_LEARNT_FROM, 1 + len(lines) // _LEARNT_ONCE_IN)
    return "".join(character for character, count in counts.most_common() if count >= least)


def _openers(lines: list[str]) -> str:
    first = Counter(match[1] for match in map(_FIRST_WORD.match, lines) if match)
    inner = _summed(on_every_core(_count_inner_words, in_blocks(lines, _COUNTED_AT_ONCE)))
    return " ".join(
        word
        for word, count in first.items()
        if count >= max(_FEWEST_OPENINGS, _OPENINGS_PER_EXCEPTION * inner[word])
    )


def _replacer(rules: Iterable[tuple[str, str]], *, marks_words: bool) -> Any:
    sentencepiece.set_min_log_level(_ERRORS_ONLY)
    return sentencepiece.SentencePieceNormalizer(
        norm_map=list(rules),
        add_dummy_prefix=marks_words,
        escape_whitespaces=marks_words,
        remove_extra_whitespaces=False,
    )


def _without_rare(vocabulary: Vocabulary, lines: list[str], settings: VocabularySettings) -> bytes:
    counts = Counter[int]()
    for block in in_blocks(lines):
        counts.update(itertools.chain.from_iterable(vocabulary.encode(block)))
    model = ModelProto.FromString(vocabulary.content)
    for number, text in reversed([*enumerate(vocabulary.pieces)]):
        # Single characters and special pieces stay, so that the same text can still be spelt.
        may_go = len(text) > 1 and model.pieces[number].type == Piece.NORMAL
        if may_go and counts[number] < settings.spm_min_frequency:
            del model.pieces[number]
    return model.SerializeToString()


def _condensed(lines: list[str], may_thin: bool) -> Iterator[str]:
    """Each word with its count. Thinning divides the counts, and so keeps the proportions of all
    but the rarest words, of which it keeps a share."""
    counts = _summed(on_every_core(_count_words, in_blocks(lines, _COUNTED_AT_ONCE)))
    del counts[""]
    divisor = math.ceil(sum(map(len, lines)) / _MOST_SORTED_CHARACTERS) if may_thin else 1
    left = 0
    for word, count in counts.items():
        share, left = divmod(count + left, divisor)
        if count >= _WORTH_A_PIECE and share > 1:
            # SentencePiece only considers a piece that it has seen before two different characters.
            yield f"{word} {word}\t{share // 2}"
        elif share:
            yield f"{word}\t{share}"


def _input(lines: list[str], size: int, settings: VocabularySettings) -> dict[str, Any]:
    """The trainer's arguments that hold the text."""
    counted = None
    if settings.spm_norm_rule == LOSSLESS:
        # The trainer passes over a line with U+2585 before it escapes anything.
        lines = [line.replace("\u2585", _ESCAPES["\u2585"]) for line in lines]
        if len(lines) >= _FEWEST_COUNTED_LINES:
            # Without byte pieces, no character may be lost.
            counted = list(_condensed(lines, may_thin=size >= _SMALLEST_WITH_BYTES))
    return {
        "sentence_iterator": iter(counted or lines),
        "train_extremely_large_corpus": sum(map(len, lines)) > 1 << 30,
        **({"input_format": "tsv"} if counted else {}),
    }


def _train(text: Mapping[str, Any], size: int, settings: VocabularySettings) -> bytes:
    model = io.BytesIO()
    with_bytes = size >= _SMALLEST_WITH_BYTES
    normalization: dict[str, Any] = {"normalization_rule_name": settings.spm_norm_rule}
    denormalizer = ModelProto()
    if settings.spm_norm_rule == LOSSLESS:
        normalization = {"normalizer": _replacer(_ESCAPES.items(), marks_words=True)}
        inverse = _replacer(zip(_ESCAPES.values(), _ESCAPES, strict=True), marks_words=False)
        denormalizer.denormalizer_spec.MergeFromString(inverse.serialized_normalizer_spec())
    try:
        sentencepiece.SentencePieceTrainer.train(
            model_writer=model,
            vocab_size=size,
            hard_vocab_limit=False,
            byte_fallback=with_bytes,
            character_coverage=0.9999 if with_bytes else 1.0,
            max_sentence_length=1 << 16,
            user_defined_symbols=json.loads(settings.spm_forced_tokens),
            eos_id=0,
            unk_id=1,
            bos_id=-1,
            num_threads=_THREADS,
            minloglevel=_ERRORS_ONLY,
            **normalization,
            **text,
        )
    except (RuntimeError, ValueError) as error:
        if needed := re.search(r"smaller than required_chars\. \d+ vs (\d+)", str(error)):
            raise MtgraphError(
                f"spm-vocab-size is {size}, but the corpus's characters alone need {needed[1]} "
                "pieces. Raise it, or leave it out."
            ) from None
        raise MtgraphError(f"SentencePiece could not build a vocabulary: {error}") from None
    return model.getvalue() + denormalizer.SerializeToString()
