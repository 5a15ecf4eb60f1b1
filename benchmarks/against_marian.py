"""Train the reference job with Marian and with mtgraph in turn, and compare speed and output.

    python benchmarks/against_marian.py MULTI30K_FOLDER [--model DIR]

With --model, also decode val with that model in both programs, and count the lines that agree.
Needs the `marian` extra, and a machine that is doing nothing else.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from mtgraph import api
from mtgraph.pipeline.io.corpus import pair_files, read_pairs, write_pairs
from mtgraph.pipeline.spec.cores import usable_cores
from mtgraph.pipeline.spec.settings import VocabularySettings
from mtgraph.pipeline.vocab.building import build_vocabulary

MARIAN = str(Path(sys.executable).with_name("pymarian"))
# The first interval holds start-up and is not counted.
INTERVAL, INTERVALS = 10, 4
REFERENCE_JOB = {
    "enc-depth": 3,
    "dec-depth": 3,
    "dim-emb": 256,
    "transformer-dim-ffn": 1024,
    "transformer-heads": 4,
    "transformer-ffn-activation": "relu",
    "transformer-dropout": 0.1,
    "label-smoothing": 0.1,
    "mini-batch-words": 2000,
    "learn-rate": 0.0005,
    "after": f"{INTERVAL * INTERVALS}u",
    "disp-freq": INTERVAL,
}


def words(options: dict[str, object]) -> list[str]:
    return [word for key, value in options.items() for word in (f"--{key}", str(value))]


def output_of(command: list[str], folder: Path, text: str = "") -> subprocess.CompletedProcess[str]:
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run(
        command, cwd=folder, env=environment, input=text, capture_output=True, text=True, check=True
    )


def tokens_per_second(log: str) -> float:
    """Both programs count target tokens without padding, over wall time."""
    intervals = re.findall(r"Time ([\d.]+)s : ([\d.]+) words/s", log)[1:]
    seconds = sum(float(time) for time, _ in intervals)
    return sum(float(time) * float(speed) for time, speed in intervals) / seconds


def train_marian(folder: Path, name: str) -> float:
    command = [MARIAN, "train", "--type", "transformer", *words(REFERENCE_JOB)]
    command += ["--model", f"{name}.npz", "--vocabs", "vocab.spm", "vocab.spm"]
    command += ["--train-sets", "train.en", "train.de", "--tied-embeddings-all", "--sync-sgd"]
    command += ["--cpu-threads", str(usable_cores()), "--workspace", "1000"]
    command += ["--maxi-batch", "1000", "--maxi-batch-sort", "trg"]
    return tokens_per_second(output_of(command, folder).stderr)


def train_mtgraph(folder: Path, name: str, precision: str) -> float:
    command = [sys.executable, "-m", "mtgraph.pipeline", "train", "--src=en", "--trg=de"]
    command += ["--corpus=.", "--devset=dev", "--vocabulary=.", f"--output={name}-{precision}"]
    command += words(REFERENCE_JOB | {"precision": precision})
    return tokens_per_second(output_of(command, folder).stdout)


def compare_training(data: Path, rounds: int, precisions: list[str]) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pairs = list(read_pairs((data / "train.en.gz", data / "train.de.gz")))
        corpus = pair_files(folder, "en", "de")
        write_pairs(corpus, pairs)
        write_pairs(pair_files(folder / "dev", "en", "de"), pairs[:5])
        for side, language in enumerate(("en", "de")):
            (folder / f"train.{language}").write_text("".join(f"{p[side]}\n" for p in pairs))
        build_vocabulary(corpus, "en", "de", VocabularySettings(spm_vocab_size=8000), folder)

        ratios: dict[str, list[float]] = {precision: [] for precision in precisions}
        for number in range(rounds):
            theirs = train_marian(folder, f"marian{number}")
            print(f"Marian           {theirs:6.0f} target tokens/s", flush=True)
            for precision, found in ratios.items():
                ours = train_mtgraph(folder, f"mtgraph{number}", precision)
                found.append(ours / theirs)
                print(f"mtgraph {precision:8} {ours:6.0f} target tokens/s", flush=True)
        for precision, found in ratios.items():
            print(f"Median against Marian, {precision}: {statistics.median(found):.2f}")


def compare_decoding(data: Path, model: Path) -> None:
    lines = [source for source, _ in read_pairs((data / "val.en.gz", data / "val.de.gz"))]
    for beam in (1, 4):
        command = [MARIAN, "decode", "--config", "model.npz.decoder.yml", "--beam-size", str(beam)]
        command += ["--cpu-threads", "1", "--mini-batch", "1"]
        theirs = output_of(command, model, "\n".join(lines) + "\n").stdout.splitlines()
        ours = api.translate(model / "model.npz", lines, beam_size=beam)
        same = sum(a == b for a, b in zip(theirs, ours, strict=True))
        print(f"Beam {beam}: {same:,} of {len(lines):,} lines agree")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--precisions", nargs="+", default=["float32", "bfloat16"])
    arguments = parser.parse_args()
    if arguments.rounds:
        compare_training(arguments.data, arguments.rounds, arguments.precisions)
    if arguments.model:
        compare_decoding(arguments.data, arguments.model)
