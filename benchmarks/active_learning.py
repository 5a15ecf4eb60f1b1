"""Ways of selecting sentences beside random selection, at the same word budget.

    python benchmarks/active_learning.py [--workdir DIR] [--seeds 0 1 2] [--settings mixed same]

The starting pairs are captions of Multi30k. The pool is more of the `same`, or `mixed` from news,
law, Wikipedia and software catalogs, of which the dev and test sets then are too. Each seed draws
its own starting pairs and pool. Each way of choosing spends the budget, the corpora's German stands
in for the translator, and a new model is trained from scratch on the starting pairs and the chosen
ones: the same shape, seed and number of updates for all. Finished work is kept. The data is in
../shared/data, and in the packages of the `dev` extra.
"""

import argparse
import json
import multiprocessing
import os
import random
import re
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from mtgraph.contract.artifacts import MANIFEST
from mtgraph.pipeline.active.rounds import Round
from mtgraph.pipeline.active.selecting import SelectionJob, select
from mtgraph.pipeline.active.words import plain
from mtgraph.pipeline.decoding.translator import Translator
from mtgraph.pipeline.evaluation.metrics import score
from mtgraph.pipeline.importers.catalogs import import_catalogs, package_catalogs
from mtgraph.pipeline.importers.importing import Import
from mtgraph.pipeline.io.cores import usable_cores
from mtgraph.pipeline.io.corpus import Pair, pair_files, read_pairs, write_lines, write_pairs
from mtgraph.pipeline.io.files import write_json
from mtgraph.pipeline.training.job import TrainingJob
from mtgraph.pipeline.training.trainer import train
from mtgraph.pipeline.vocab.building import build_vocabulary
from mtgraph.settings.groups import VocabularySettings
from mtgraph.settings.selection import COMMITTEE_STRATEGIES, ROUND, SelectionSettings
from support import corpora

START_PAIRS, POOL_LINES, WORDS, MEMBERS = 1000, 8000, 15_000, 3
PIECES, DEV_PAIRS = 1500, 50
# Of each domain of the mixed pool: the pairs for the dev set, and as many for the test set.
HELD_OUT = 200
CATALOGS = ("django", "sphinx", "plone.app.locales")
MEMBER_RECIPE = {
    "enc-depth": 1,
    "dec-depth": 1,
    "dim-emb": 64,
    "mini-batch-words": 600,
    "learn-rate": 0.008,
    "lr-warmup": 100,
    "lr-decay-linear": 0.7,
    "precision": "float32",
    "after": "600u",
    "valid-freq": 600,
    "save-freq": 600,
}
# The members' recipe gives 22 to 33 chrF on the same data, by the seed. The models that are
# compared need a steadier one, or that luck drowns what the data does.
RECIPE = MEMBER_RECIPE | {
    "transformer-preprocess": "n",
    "transformer-postprocess": "da",
    "transformer-postprocess-top": "n",
    "learn-rate": 0.005,
    "lr-warmup": 200,
    "after": "1200u",
    "valid-freq": 1200,
    "save-freq": 1200,
}
WAYS = {
    "random": {"strategy": "random"},
    "default": {},
    "disagreement": {"strategy": "disagreement"},
    "score-variance": {"strategy": "score-variance"},
}
SETTINGS, TESTS = ("mixed", "same"), ("dev", "test")


def other_domains(folder: Path) -> list[list[Pair]]:
    """Each without repeated sources, and in an order that no seed changes."""
    catalogs = list[Pair]()
    for package in CATALOGS:
        if not (folder / package).exists():
            job = Import(package, "en", "de", own_files=False)
            import_catalogs(job, package_catalogs(package, version(package)), folder / package)
        catalogs += read_pairs(pair_files(folder / package, "en", "de"))
    tagged = read_pairs(
        tuple(corpora.DATA / "markup" / f"dev-eurlex.{end}" for end in ("en", "de"))
    )
    law = [tuple(" ".join(re.sub("<[^>]*>", " ", line).split()) for line in p) for p in tagged]
    domains = []
    for pairs in (corpora.ntrex("deu"), law, corpora.post_edits("en-de-train"), catalogs):
        distinct = {plain(pair[0]): pair for pair in pairs if all(map(plain, pair))}
        domains.append(random.Random(0).sample(list(distinct.values()), len(distinct)))
    return domains


def drawn(setting: str, seed: int, domains: list[list[Pair]]) -> dict[str, list[Pair]]:
    pairs, generator = corpora.multi30k("train"), random.Random(seed)
    generator.shuffle(pairs)
    start, pool = pairs[:START_PAIRS], pairs[START_PAIRS:][:POOL_LINES]
    dev, test = map(corpora.multi30k, ("val", "test_2016_flickr"))
    if setting == "mixed":
        dev, test = ([p for each in domains for p in each[n : 2 * HELD_OUT : 2]] for n in (0, 1))
        rests, share = (each[2 * HELD_OUT :] for each in domains), POOL_LINES // len(domains)
        pool = [pair for rest in rests for pair in generator.sample(rest, min(share, len(rest)))]
    return {"start": start, "pool": pool, "dev": dev, "test": test}


def trained(folder: Path, pairs: list[Pair], dev: list[Pair], options: dict[str, Any]) -> Path:
    """Validated only at the end, so that no checkpoint is picked."""
    model = folder / "model"
    if not (model / MANIFEST).exists():
        corpus, devset = pair_files(folder, "en", "de"), pair_files(folder, "en", "de", "dev")
        write_pairs(corpus, pairs)
        write_pairs(devset, dev)
        build_vocabulary(corpus, "en", "de", VocabularySettings(spm_vocab_size=PIECES), folder)
        job = TrainingJob(
            src="en",
            trg="de",
            corpus=corpus,
            devset=devset,
            output=model,
            scratch=folder / "scratch",
            vocabulary=folder,
            options=options,
        )
        train(job)
    return model


def measure(data: dict[str, list[Pair]], root: Path, seed: int, way: str) -> dict[str, float]:
    folder = root / way
    if (folder / "scores.json").exists():
        return json.loads((folder / "scores.json").read_text())
    start, pool, dev = data["start"], data["pool"], data["dev"][:DEV_PAIRS]
    write_lines(root / "start.zst", (english for english, _ in start))
    write_lines(root / "pool.zst", (english for english, _ in pool))
    committee = [
        trained(root / f"member-{n}", start, dev, MEMBER_RECIPE | {"seed": 100 * seed + n})
        for n in range(MEMBERS if way in COMMITTEE_STRATEGIES else 0)
    ]
    job = SelectionJob(
        src="en",
        trg="de",
        pool=root / "pool.zst",
        output=folder,
        scratch=folder / "scratch",
        committee=committee,
        labelled=[root / "start.zst"],
        settings=SelectionSettings.from_options(WAYS[way] | {"words": WORDS, "seed": seed}),
    )
    chosen = (Round.load(folder / ROUND) if (folder / ROUND).exists() else select(job)).chosen
    result: dict[str, float] = {"sentences": len(chosen), "words": sum(c.words for c in chosen)}
    bought = [pool[sentence.line - 1] for sentence in chosen]
    model = trained(folder, start + bought, dev, RECIPE | {"seed": seed})
    translator = Translator.load(model, beam_size=4)
    for name in TESTS:
        sources, references = zip(*data[name], strict=True)
        scores = score(translator.translate(sources), references, "de")
        result |= {f"{name} chrF": scores.chrf, f"{name} BLEU": scores.bleu}
    write_json(folder / "scores.json", result)
    return result


def each_way(data: dict[str, list[Pair]], root: Path, seed: int, ways: list[str]) -> list[Any]:
    return [measure(data, root, seed, way) for way in ways]


def main(given: argparse.Namespace) -> None:
    def report(label: str, result: dict[str, float]) -> None:
        hidden = tuple(name for name in TESTS if name not in given.show)
        figures = (f"{key} {n:.2f}" for key, n in result.items() if not key.startswith(hidden))
        print(f"{label}: {', '.join(figures)}", flush=True)

    workdir, os.environ["OMP_NUM_THREADS"] = given.workdir.absolute(), "1"
    domains = other_domains(workdir / "catalogs")
    with ProcessPoolExecutor(usable_cores(), multiprocessing.get_context("spawn")) as pool:
        runs = {
            setting: [
                pool.submit(
                    each_way, drawn(setting, n, domains), workdir / f"{setting}-{n}", n, given.ways
                )
                for n in given.seeds
            ]
            for setting in given.settings
        }
    for setting, futures in runs.items():
        for way, *each in zip(given.ways, *(future.result() for future in futures), strict=True):
            for seed, result in zip(given.seeds, each, strict=True):
                report(f"{setting}, {way}, seed {seed}", result)
            means = {key: statistics.fmean(result[key] for result in each) for key in each[0]}
            report(f"{setting}, {way}, mean", means)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workdir", type=Path, default=Path("work/active-learning"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=SETTINGS)
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS)[:2])
    parser.add_argument("--show", nargs="+", choices=TESTS, default=TESTS, help="dev, to tune")
    main(parser.parse_args())
