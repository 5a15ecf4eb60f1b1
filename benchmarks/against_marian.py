"""Train the reference job with Marian and with mtgraph in turn, and compare speed and memory.

    python benchmarks/against_marian.py MULTI30K_FOLDER [--model DIR]

With --model, also decode val with that model in both programs, and count the lines that agree.
Needs the `marian` extra, and a Linux machine that is doing nothing else.
"""

import argparse
import functools
import os
import re
import statistics
import subprocess
import tempfile
import timeit
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from peers import MARIAN, ON_CPU, marian_training, our_training, prepare, read_split

from mtgraph import api
from mtgraph.contract.artifacts import JOINT_VOCABULARY
from mtgraph.pipeline.vocab.vocabulary import Vocabulary

# The first interval holds start-up and is not counted.
INTERVAL, INTERVALS = 10, 4
PIECES = 8000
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


class Result(NamedTuple):
    speed: float
    mebibytes: float


def tokens_per_second(log: str) -> float:
    """Both programs count target tokens without padding, over wall time."""
    intervals = re.findall(r"Time ([\d.]+)s : ([\d.]+) words/s", log)[1:]
    seconds = sum(float(time) for time, _ in intervals)
    return sum(float(time) * float(speed) for time, speed in intervals) / seconds


def train(name: str, command: list[str], folder: Path) -> Result:
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(command, cwd=folder, env=ON_CPU, stdout=output, stderr=output)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        output.seek(0)
        log = output.read()
    if process.returncode:
        raise SystemExit(log)
    result = Result(tokens_per_second(log), usage.ru_maxrss / 1024)
    print(f"{name:16} {result.speed:6.0f} target tokens/s, {result.mebibytes:.0f} MiB", flush=True)
    return result


def peak_flops() -> float:
    """The best that torch or the kernels reach with float32 matrices that stay in the cache."""
    import torch

    from mtgraph.pipeline.model.native.library import kernels_for

    kernels, best = kernels_for(torch.device("cpu"), torch.float32), 0.0
    left, right = torch.randn(1536, 256), torch.randn(256, 512)
    for product in (torch.mm, *([kernels.product] if kernels else [])):
        seconds = min(timeit.repeat(functools.partial(product, left, right), number=1, repeat=300))
        best = max(best, 2 * len(left) * right.numel() / seconds)
    return best


def flops_per_token(sources_per_target: float) -> float:
    """Of the matrix products with weights: one forward, and two backward."""
    width, inner = REFERENCE_JOB["dim-emb"], REFERENCE_JOB["transformer-dim-ffn"]
    encoder, decoder = REFERENCE_JOB["enc-depth"], REFERENCE_JOB["dec-depth"]
    of_source = encoder * (4 * width + 2 * inner) + decoder * 2 * width
    of_target = decoder * (6 * width + 2 * inner) + PIECES
    return 6 * width * (of_source * sources_per_target + of_target)


def compare_training(data: Path, rounds: int, precisions: list[str], workspace: int) -> None:
    ratios: dict[str, list[Result]] = {precision: [] for precision in precisions}
    # The best of all rounds, because a busy moment can halve one round's.
    peak, reached = 0.0, list[float]()
    with tempfile.TemporaryDirectory() as name:
        folder, pairs = Path(name), read_split(data, "train")
        prepare(folder, pairs, pairs[:5], PIECES)
        encode = Vocabulary(folder / JOINT_VOCABULARY).encode
        sources, targets = (sum(map(len, encode(side))) for side in zip(*pairs, strict=True))
        for number in range(rounds):
            command = marian_training(f"marian{number}", REFERENCE_JOB | {"workspace": workspace})
            theirs = train("Marian", command, folder)
            for precision, found in ratios.items():
                options = REFERENCE_JOB | {"precision": precision}
                command = our_training(f"{precision}-{number}", options)
                ours = train(f"mtgraph {precision}", command, folder)
                found.append(Result(ours.speed / theirs.speed, ours.mebibytes / theirs.mebibytes))
                if precision == "float32":
                    # Not here: a child's peak memory is never less than its parent's.
                    with ProcessPoolExecutor(1) as process:
                        peak = max(peak, process.submit(peak_flops).result())
                    reached.append(ours.speed * flops_per_token(sources / targets))
    for precision, found in ratios.items():
        speed, memory = map(statistics.median, zip(*found, strict=True))
        print(f"Medians, {precision}: {speed:.2f} times Marian's speed, {memory:.2f} of its memory")
    if reached:
        share = statistics.median(reached) / peak
        print(f"float32 is at {share:.0%} of the peak of {peak / 1e9:.0f} GFLOPS")


def compare_decoding(data: Path, model: Path) -> None:
    lines = [source for source, _ in read_split(data, "val")]
    for beam in (1, 4):
        command = [MARIAN, "decode", "--config", "model.npz.decoder.yml", "--beam-size", str(beam)]
        command += ["--cpu-threads", "1", "--mini-batch", "1"]
        text = "\n".join(lines) + "\n"
        theirs = subprocess.run(
            command, cwd=model, env=ON_CPU, input=text, capture_output=True, text=True, check=True
        ).stdout.splitlines()
        ours = api.translate(model / "model.npz", lines, beam_size=beam)
        same = sum(a == b for a, b in zip(theirs, ours, strict=True))
        print(f"Beam {beam}: {same:,} of {len(lines):,} lines agree")


if __name__ == "__main__":
    native = ["bfloat16"] if "avx512_bf16" in Path("/proc/cpuinfo").read_text() else []
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--precisions", nargs="+", default=["float32", *native])
    parser.add_argument("--workspace", type=int, default=1000, help="Marian's, in MB a thread")
    given = parser.parse_args()
    if given.rounds:
        compare_training(given.data, given.rounds, given.precisions, given.workspace)
    if given.model:
        compare_decoding(given.data, given.model)
