"""How well cleaning works, and how fast, on the corpora in ../shared/data. Linux only.

    python benchmarks/cleaning.py quality
    python benchmarks/cleaning.py misaligned
    python benchmarks/cleaning.py gain [--updates 1500]
    python benchmarks/cleaning.py thresholds
    python benchmarks/cleaning.py speed --opusfilter EXECUTABLE [--pairs 300000]

`quality` runs the rules and the adequacy filter on NTREX, with and without faults mixed in.
`misaligned` gives a share of the pairs the target of another, and runs the default cleaning.
`gain` trains configs/multi30k.yml on pairs of which 30% are misaligned, without and with that rule.
`thresholds` shows what the recommended min-adequacy was chosen on, which is not NTREX.
`speed` runs the rules beside OpusFilter, which needs an environment of its own:
pip install 'opusfilter[pycld2]==3.3.1' 'py3langid<0.4'
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import yaml
from runs import finished, print_scores

from mtgraph.pipeline.io.corpus import pair_files, read_pairs, write_pairs
from mtgraph.settings.cleaning import RECOMMENDED_ADEQUACY, AdequacySettings
from support import corpora
from support.usage import measure, measure_step

# The same four tests as ours, each by the cheapest of OpusFilter's filters that makes it.
RULES = [
    {"LengthFilter": {"unit": "char", "min_length": 1, "max_length": 2000}},
    {"RegExpFilter": {"regexps": r"\p{L}", "accept_match": True}},
    {"LengthRatioFilter": {"unit": "char", "threshold": 3}},
    {"SimilarityFilter": {"threshold": 0.9, "lowercase": True}},
]
SHARES = 0, 0.1, 0.3
IDENTIFIERS = {
    "no language identification": None,
    "OpusFilter with its default, langid": "LangidFilter",
    "OpusFilter with CLD2, like ours": "Cld2Filter",
}


def quality(folder: Path, options: argparse.Namespace) -> None:
    corpus = {
        "de": list(corpora.spoiled(corpora.ntrex("deu"), corpora.foreign_pairs())),
        "zh": [("good", pair) for pair in corpora.ntrex("zho-CN")],
        "ar": [("good", pair) for pair in corpora.ntrex("arb")],
    }
    steps = {"clean-corpus": [], "filter-adequacy": ["--min-adequacy", RECOMMENDED_ADEQUACY]}
    for trg, labelled in corpus.items():
        before = folder / trg
        write_pairs(pair_files(before, "en", trg), (pair for _, pair in labelled))
        for step, settings in steps.items():
            after = before / step
            usage = measure_step(step, after, "--corpus", before, *settings, trg=trg)
            shares = corpora.removed_shares(labelled, read_pairs(pair_files(after, "en", trg)))
            removed = ", ".join(f"{share:.1%} {label}" for label, share in shares.items())
            print(f"en-{trg}, removed after {step} ({usage.cpu:.1f} CPU s): {removed}", flush=True)
            before = after


def misaligned(folder: Path, options: argparse.Namespace) -> None:
    print(f"{'misaligned and good pairs removed':34}", *(f"{f'at {s:.0%}':>13}" for s in SHARES))
    for name, trg, pairs in (
        ("Multi30k train", "de", corpora.multi30k("train")),
        ("NTREX German", "de", corpora.ntrex("deu")),
        ("NTREX Chinese", "zh", corpora.ntrex("zho-CN")),
        ("NTREX Arabic", "ar", corpora.ntrex("arb")),
    ):
        cells = []
        for share in SHARES:
            labelled = list(corpora.misaligned(pairs, share))
            write_pairs(pair_files(folder, "en", trg), (pair for _, pair in labelled))
            measure_step("clean-corpus", folder / "kept", "--corpus", folder, trg=trg)
            kept = read_pairs(pair_files(folder / "kept", "en", trg))
            removed = corpora.removed_shares(labelled, kept)
            cells.append(f"{removed.get('misaligned', 0):6.1%} {removed['good']:6.2%}")
        print(f"{name:34}", *cells, flush=True)


def gain(folder: Path, options: argparse.Namespace) -> None:
    noisy = corpora.misaligned(corpora.multi30k("train"), SHARES[-1])
    write_pairs(pair_files(folder, "en", "de"), (pair for _, pair in noisy))
    config = yaml.safe_load((Path(__file__).parents[1] / "configs/multi30k.yml").read_bytes())
    config["training"]["teacher"]["after"] = f"{options.updates}u"
    config["datasets"] = {
        "train": ["file_corpus.[LANG].zst"],
        "devtest": [f"file_{corpora.DATA}/multi30k/val.[LANG].gz"],
        "test": [f"file_{corpora.DATA}/multi30k/test_2016_flickr.[LANG].gz"],
    }
    for drops in (False, True):
        config["cleaning"] = {"drop-misaligned": drops}
        summary = finished(config, folder / "work", folder)
        scores = summary.scores["evaluate-teacher-test_2016_flickr-en-de-1"]
        print_scores(f"drop-misaligned {drops}", scores)


def thresholds(folder: Path, options: argparse.Namespace) -> None:
    from mtgraph.pipeline.quality.adequacy import adequacies
    from mtgraph.pipeline.quality.sentence_encoder import SentenceEncoder

    encoder, limits = SentenceEncoder(options.encoder), (0.3, 0.4, 0.45, 0.5, 0.55, 0.6, 0.7)
    print(f"{'removed at min-adequacy':32}", *(f"{limit:6}" for limit in limits))
    for name, pairs in (
        ("Multi30k val", corpora.multi30k("val")),
        ("MLQE-PE en-de", corpora.post_edits("en-de-dev")),
        ("MLQE-PE ro-en", corpora.post_edits("ro-en-dev")),
    ):
        shifted = [(pair[0], pairs[place - 1][1]) for place, pair in enumerate(pairs)]
        for label, each in (("good", pairs), ("misaligned", shifted)):
            scores = adequacies(encoder, each)
            shares = (sum(score < limit for score in scores) / len(scores) for limit in limits)
            print(f"{f'{name}, {label}':32}", *(f"{share:6.1%}" for share in shares), flush=True)


def _race(folder: Path, count: int, identifier: str | None, executable: Path) -> list[list[float]]:
    """Wall time, CPU time and pairs kept: ours, then OpusFilter's.

    Both read the same plain text. We also compress what we write.
    """
    files = pair_files(folder, "en", "de")
    corpora.write_distinct(files, count)
    identify = str(bool(identifier)).lower()
    output = folder / "ours"
    settings = "--identify-language", identify, "--drop-misaligned", "false"
    ours = measure_step("clean-corpus", output, "--corpus", folder, *settings)
    kept = json.loads((output / "statistics.json").read_text(encoding="utf-8"))["kept"]
    filters = [*RULES, {identifier: {"languages": ["en", "de"]}}] if identifier else RULES
    step = {"inputs": list(map(str, files)), "outputs": ["kept.en", "kept.de"], "filters": filters}
    config = {
        "common": {"output_directory": str(folder)},
        "steps": [{"type": "filter", "parameters": step}],
    }
    (folder / "opusfilter.yml").write_text(json.dumps(config), encoding="utf-8")
    theirs = measure(executable, "--overwrite", folder / "opusfilter.yml")
    with (folder / "kept.en").open("rb") as lines:
        return [[ours.wall, ours.cpu, kept], [theirs.wall, theirs.cpu, sum(1 for _ in lines)]]


def speed(folder: Path, options: argparse.Namespace) -> None:
    for title, identifier in IDENTIFIERS.items():
        pairs = options.pairs // 10 if identifier == "LangidFilter" else options.pairs
        # The first race warms the caches, and the second shows what starting costs.
        _, starts, results = (
            _race(folder, count, identifier, options.opusfilter) for count in (1, 1, pairs)
        )
        print(f"{pairs:,} pairs, {title}")
        for name, start, result in zip(("mtgraph", "OpusFilter"), starts, results, strict=True):
            wall, cpu, kept = result
            times = f"{wall:6.1f} s, {cpu:6.1f} CPU s, {start[1]:.1f} of them to start"
            print(f"  {name:10} {times}; kept {kept:,}")
        ours, theirs = results
        net = (theirs[1] - starts[1][1]) / (ours[1] - starts[0][1])
        print(
            f"  {theirs[0] / ours[0]:.1f} times as fast; {theirs[1] / ours[1]:.1f} by CPU time, "
            f"{net:.1f} by CPU time without the start",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    runs = quality, misaligned, gain, thresholds, speed
    parsers = {each: commands.add_parser(each.__name__) for each in runs}
    for each, command in parsers.items():
        command.set_defaults(run=each)
    parsers[gain].add_argument("--updates", type=int, default=1500)
    parsers[thresholds].add_argument("--encoder", default=AdequacySettings().adequacy_encoder)
    parsers[speed].add_argument("--opusfilter", type=Path, required=True)
    parsers[speed].add_argument("--pairs", type=int, default=300_000)
    options = parser.parse_args()
    if options.run is not gain:
        os.environ["OMP_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as name:
        options.run(Path(name), options)


if __name__ == "__main__":
    main()
