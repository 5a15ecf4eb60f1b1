"""Take one dataset from its files to the first update, on one core and on two.

    python benchmarks/first_update.py [--pairs 1000000] [--rounds 3] [--cores 1 2]

The config has only the files, and a budget of one update. The pairs are distinct, and made from
Multi30k in ../shared/data. Each time is that of a whole `mtgraph run`. Linux only.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support import corpora

CONFIG = {
    "experiment": {"src": "en", "trg": "de"},
    "datasets": {role: [f"file_{role}.[LANG]"] for role in ("train", "devtest", "test")},
    "training": {"teacher": {"after": "1u"}},
    "target-stage": "train-teacher",
}


def seconds(root: Path, cores: int) -> float:
    allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    with tempfile.TemporaryDirectory(dir=root) as workdir:
        command = [sys.executable, "-m", "mtgraph", "run", "config.yml", "--workdir", workdir]
        began = time.perf_counter()
        done = subprocess.run(["taskset", "-c", allowed, *command], cwd=root, capture_output=True)
        took, log = time.perf_counter() - began, (done.stdout + done.stderr).decode()
    if done.returncode:
        raise SystemExit(log)
    tasks = (line for line in log.splitlines() if line.startswith("done"))
    print(f"{took:.0f} s on {cores} of the cores", *tasks, sep="\n  ", flush=True)
    return took


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cores", type=int, nargs="+", default=[1, 2])
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        root, held_out = Path(name), corpora.multi30k("val")
        corpora.write_distinct((root / "train.en", root / "train.de"), given.pairs)
        for role, pairs in (("devtest", held_out[:2]), ("test", held_out[2:4])):
            for language, lines in zip(("en", "de"), zip(*pairs, strict=True), strict=True):
                (root / f"{role}.{language}").write_text("\n".join(lines), encoding="utf-8")
        (root / "config.yml").write_text(json.dumps(CONFIG), encoding="utf-8")
        rounds = [[seconds(root, cores) for cores in given.cores] for _ in range(given.rounds)]
    print(f"Median: {statistics.median(each[0] / each[-1] for each in rounds):.2f} times as fast")


if __name__ == "__main__":
    main()
