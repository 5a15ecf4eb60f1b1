"""Start, stop and resume a training on corpora of growing size.

    python benchmarks/training_scale.py [--pairs 1000000 10000000] [--folder DIR]

The pairs are distinct, and made from Multi30k in ../shared/data. Ten million need 3 GB of disk.
Private memory leaves out the mapped token files, which the system may drop at any time. Linux only.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from mtgraph.pipeline.io.corpus import pair_files
from support import corpora
from support.usage import measure_step

MODEL = ["--enc-depth=3", "--dec-depth=3", "--dim-emb=128", "--mini-batch-words=1200"]
UPDATES = 20


def private_mebibytes(pid: int) -> float:
    found = re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0.0


def train(folder: Path, run_id: int) -> tuple[float, float]:
    """Stop after a few updates. Returns the seconds until the first, and the peak memory."""
    run = folder / "task" / "runs" / str(run_id)
    run.mkdir(parents=True)
    command = [sys.executable, "-m", "mtgraph.pipeline", "train", "--src=en", "--trg=de", *MODEL]
    command += [f"--corpus={folder}", "--disp-freq=1"]
    command += [f"--{name}={folder.parent}" for name in ("devset", "vocabulary")]
    place = {"TASK_ID": "task", "RUN_ID": str(run_id), "TASKCLUSTER_ROOT_URL": folder.as_uri()}
    started, updates = time.monotonic(), list[float]()
    step = subprocess.Popen(command, cwd=run, env=os.environ | place, stdout=subprocess.PIPE)

    def follow() -> None:
        for _ in filter(re.compile(rb": Cost ").search, step.stdout):
            updates.append(time.monotonic() - started)
            if len(updates) == UPDATES:
                step.terminate()

    threading.Thread(target=follow).start()
    peak = 0.0
    while step.poll() is None:
        peak = max(peak, private_mebibytes(step.pid))
        time.sleep(0.05)
    if step.returncode != 17:
        raise SystemExit(f"The training exited with {step.returncode}.")
    return updates[0], peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, nargs="+", default=[1_000_000, 10_000_000])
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
            for run_id, which in enumerate(("first", "resumed")):
                seconds, peak = train(folder, run_id)
                print(
                    f"{count:>11,} pairs, {which:7} run: {seconds:6.1f} s to the first update, "
                    f"{peak:.0f} MiB of private memory",
                    flush=True,
                )


if __name__ == "__main__":
    main()
