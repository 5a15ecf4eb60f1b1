"""Translate Multi30k's val with Marian, CTranslate2 and mtgraph in turn, and compare the speeds.

    python benchmarks/decoding.py MODEL MULTI30K_FOLDER [--beam-size 4] [--rounds 3]

MODEL is an English-German export with a joint vocabulary. Each decoder has a process of its own and
all cores, and is timed from text to text, after loading and a warm-up. Needs the extras `marian`,
`ctranslate2` and `shortlist`, and a machine that is doing nothing else.
"""

import argparse
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from mtgraph.api import load_translator
from mtgraph.contract import artifacts
from mtgraph.pipeline.decoding.shortlisting import build_shortlist
from mtgraph.pipeline.evaluation.metrics import score
from mtgraph.pipeline.folders.compiled import import_ctranslate2, write_compiled
from mtgraph.pipeline.folders.directory import open_model
from mtgraph.pipeline.folders.lineage import Origin
from mtgraph.pipeline.folders.writing import ModelFolder
from mtgraph.pipeline.io.cores import usable_cores
from mtgraph.pipeline.io.corpus import read_pairs
from mtgraph.pipeline.vocab.vocabulary import Vocabulary
from mtgraph.settings.groups import ShortlistSettings

Translate = Callable[[list[str]], list[str]]
PEER_BATCH, WARM_UP = 32, 100


def marian(folder: Path, beam_size: int) -> Translate:
    import pymarian

    config = folder / artifacts.decoder_config(artifacts.MODEL)
    flags = f"-c {config} --beam-size {beam_size} --cpu-threads {usable_cores()} -w 500 --quiet"
    return pymarian.Translator(f"{flags} --mini-batch {PEER_BATCH}").translate


def stock(folder: Path, beam_size: int) -> Translate:
    engine = import_ctranslate2().Translator(
        str(folder), inter_threads=usable_cores(), intra_threads=1
    )
    vocabulary = Vocabulary(folder / artifacts.JOINT_VOCABULARY)
    ids, penalty = vocabulary.ids, open_model(folder.with_name("float32")).decoding.normalize
    options = {"beam_size": beam_size, "max_batch_size": PEER_BATCH, "length_penalty": penalty}

    def translate(lines: list[str]) -> list[str]:
        sources = [[vocabulary.pieces[n] for n in line[:-1]] for line in vocabulary.encode(lines)]
        results = engine.translate_batch(sources, **options)
        return [vocabulary.decode([ids[p] for p in result.hypotheses[0]]) for result in results]

    return translate


def ours(folder: Path, beam_size: int) -> Translate:
    return load_translator(folder, beam_size=beam_size).translate


def ours_in_8_bits(folder: Path, beam_size: int) -> Translate:
    return load_translator(folder, beam_size=beam_size, int8=True).translate


# Each decoder's model folder, and the peer that it is set against.
DECODERS = {
    "Marian float32": (marian, "float32", "Marian float32"),
    "mtgraph float32": (ours, "float32", "Marian float32"),
    "mtgraph float32, shortlist": (ours, "float32-shortlist", "Marian float32"),
    "CTranslate2 int8": (stock, "int8", "CTranslate2 int8"),
    "mtgraph int8": (ours_in_8_bits, "float32", "CTranslate2 int8"),
    "mtgraph int8, shortlist": (ours_in_8_bits, "float32-shortlist", "CTranslate2 int8"),
    "mtgraph release": (ours, "int8", "CTranslate2 int8"),
    "mtgraph release, shortlist": (ours, "int8-shortlist", "CTranslate2 int8"),
}


def prepare(location: Path, data: Path, root: Path) -> None:
    plain = open_model(location)
    corpus = data / "train.en.gz", data / "train.de.gz"
    shortlist = build_shortlist(corpus, plain.vocabularies, ShortlistSettings())
    for suffix, listed in (("", None), ("-shortlist", shortlist)):
        write_compiled(plain, root / f"int8{suffix}")
        for form, weights in (("float32", plain.weights), ("int8", None)):
            folder = ModelFolder(root / f"{form}{suffix}", ("en", "de"))
            folder.write(weights, plain.vocabularies, plain.decoding, Origin(), shortlist=listed)


def timed(name: str, root: Path, beam_size: int, lines: list[str]) -> tuple[float, list[str]]:
    load, folder, _ = DECODERS[name]
    translate = load(root / folder, beam_size)
    translate(lines[:WARM_UP])
    began = time.perf_counter()
    translations = translate(lines)
    return len(lines) / (time.perf_counter() - began), translations


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--beam-size", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    pairs = list(read_pairs((given.data / "val.en.gz", given.data / "val.de.gz")))
    lines, references = map(list, zip(*pairs, strict=True))
    speeds: dict[str, list[float]] = {name: [] for name in DECODERS}
    bleu = {}
    with tempfile.TemporaryDirectory() as root:
        prepare(given.model, given.data, Path(root))
        for name in [*DECODERS] * given.rounds:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                task = process.submit(timed, name, Path(root), given.beam_size, lines)
                speed, translations = task.result()
            speeds[name].append(speed)
            bleu[name] = score(translations, references, "de").bleu
    for name, (_, _, peer) in DECODERS.items():
        ratios = (a / b for a, b in zip(speeds[name], speeds[peer], strict=True))
        print(
            f"{name:27} {statistics.median(speeds[name]):6.0f} sentences/s, "
            f"{statistics.median(ratios):.2f} times {peer}, BLEU {bleu[name]:.2f}"
        )


if __name__ == "__main__":
    main()
