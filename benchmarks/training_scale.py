"""Start, stop and resume a training on corpora of growing size, and time its checkpoints.

    python benchmarks/training_scale.py [--pairs 1000000 10000000] [--rounds 3] [--folder DIR]

The pairs are distinct, and made from Multi30k in ../shared/data. Ten million need 3 GB of disk.
Private memory leaves out the mapped token files, which the system may drop at any time. Linux only.
"""

import argparse
import contextlib
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import psutil

from mtgraph.pipeline.io.corpus import pair_files
from support import corpora
from support.usage import measure_step

MODEL = ["--enc-depth=3", "--dec-depth=3", "--dim-emb=128", "--mini-batch-words=1200"]
UPDATES, TIMED_UPDATES = 20, 100
# Checkpoints are timed at a short interval, since at the CPU's default they are lost in the noise.
SHORT_INTERVAL, DEFAULT_INTERVAL = 5, 500


def private_mebibytes(pid: int) -> float:
    """With that of its workers."""
    total = 0
    with contextlib.suppress(psutil.NoSuchProcess):
        step = psutil.Process(pid)
        for process in (step, *step.children()):
            memory = process.memory_info()
            total += memory.rss - memory.shared
    return total / 2**20


def train(folder: Path, run_id: int, count: int, *options: str) -> tuple[list[float], float]:
    """Stop after `count` updates. Returns the seconds until each, and the peak memory."""
    if not run_id:
        shutil.rmtree(folder / "task", ignore_errors=True)
    run = folder / "task" / "runs" / str(run_id)
    run.mkdir(parents=True)
    command = [sys.executable, "-m", "mtgraph.pipeline", "train", "--src=en", "--trg=de", *MODEL]
    command += [f"--corpus={folder}", "--disp-freq=1", *options]
    command += [f"--{name}={folder.parent}" for name in ("devset", "vocabulary")]
    place = {"TASK_ID": "task", "RUN_ID": str(run_id), "TASKCLUSTER_ROOT_URL": folder.as_uri()}
    started, updates = time.monotonic(), list[float]()
    step = subprocess.Popen(command, cwd=run, env=os.environ | place, stdout=subprocess.PIPE)

    def follow() -> None:
        for _ in filter(re.compile(rb": Cost ").search, step.stdout):
            updates.append(time.monotonic() - started)
            if len(updates) == count:
                step.terminate()

    threading.Thread(target=follow).start()
    peak = 0.0
    while step.poll() is None:
        peak = max(peak, private_mebibytes(step.pid))
        time.sleep(0.05)
    if step.returncode != 17:
        raise SystemExit(f"The training exited with {step.returncode}.")
    return updates[:count], peak


def start_and_resume(folder: Path, rounds: int) -> None:
    measured = [[train(folder, run_id, UPDATES) for run_id in (0, 1)] for _ in range(rounds)]
    for which, runs in zip(("first", "resumed"), zip(*measured, strict=True), strict=True):
        seconds = statistics.median(updates[0] for updates, _ in runs)
        print(
            f"{int(folder.name):>11,} pairs, {which:7} run: {seconds:6.1f} s to the first update, "
            f"{statistics.median(peak for _, peak in runs):.0f} MiB of private memory",
            flush=True,
        )


def checkpoint_share(folder: Path) -> float:
    def seconds_an_update(interval: int) -> float:
        updates, _ = train(folder, 0, UPDATES + TIMED_UPDATES, f"--save-freq={interval}")
        return (updates[-1] - updates[UPDATES - 1]) / TIMED_UPDATES

    without, saving = map(seconds_an_update, (DEFAULT_INTERVAL, SHORT_INTERVAL))
    cost = (saving - without) * SHORT_INTERVAL
    print(f"An update takes {without:.3f} s, and a checkpoint adds {cost:.3f} s", flush=True)
    return cost / (without * DEFAULT_INTERVAL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="where the corpora go for the while")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        root = Path(name).absolute()
        # The steps tell compression by content, so plain text serves under these names.
        corpora.write_distinct(pair_files(root, "en", "de"), 20_000)
        measure_step("build-vocab", root, "--corpus", root)
        for count in options.pairs:
            (folder := root / str(count)).mkdir()
            corpora.write_distinct(pair_files(folder, "en", "de"), count)
            start_and_resume(folder, options.rounds)
        smallest = root / str(min(options.pairs))
        share = statistics.median(checkpoint_share(smallest) for _ in range(options.rounds))
        print(f"Checkpoints every {DEFAULT_INTERVAL} updates cost {share:.2%} of the training")


if __name__ == "__main__":
    main()
