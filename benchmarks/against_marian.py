"""Train the reference job with Marian and with mtgraph in turn, and compare speed and memory.

    python benchmarks/against_marian.py MULTI30K_FOLDER [--model DIR]

With --model, also decode val with that model in both programs, and count the lines that agree.
Needs the `marian` extra, and a Linux machine that is doing nothing else.
"""

import argparse
import os
import re
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from peers import MARIAN, ON_CPU, marian_training, our_training, prepare, read_split

from mtgraph import api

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


def compare_training(data: Path, rounds: int, precisions: list[str], workspace: int) -> None:
    ratios: dict[str, list[Result]] = {precision: [] for precision in precisions}
    with tempfile.TemporaryDirectory() as name:
        folder, pairs = Path(name), read_split(data, "train")
        prepare(folder, pairs, pairs[:5], 8000)
        for number in range(rounds):
            command = marian_training(f"marian{number}", REFERENCE_JOB | {"workspace": workspace})
            theirs = train("Marian", command, folder)
            for precision, found in ratios.items():
                options = REFERENCE_JOB | {"precision": precision}
                command = our_training(f"{precision}-{number}", options)
                ours = train(f"mtgraph {precision}", command, folder)
                found.append(Result(ours.speed / theirs.speed, ours.mebibytes / theirs.mebibytes))
    for precision, found in ratios.items():
        speed, memory = map(statistics.median, zip(*found, strict=True))
        print(f"Medians, {precision}: {speed:.2f} times Marian's speed, {memory:.2f} of its memory")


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
