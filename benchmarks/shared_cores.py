"""Time a short training alone, beside a busy process, and beside a second training.

    python benchmarks/shared_cores.py [--updates 100] [--rounds 3] [--spins N...]

The model is that of configs/multi30k.yml, and the data is Multi30k in ../shared/data. `--spins`
repeats the first two with those values of GOMP_SPINCOUNT; OpenMP's own is 300000. Linux only.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from mtgraph.pipeline.io.corpus import pair_files, write_pairs
from support import corpora
from support.usage import measure_step

MODEL = ["--enc-depth=3", "--dec-depth=3", "--dim-emb=128", "--transformer-dim-ffn=512"]
WARM_UP = 10


def start(root: Path, updates: int, spins: str | None) -> subprocess.Popen[str]:
    command = [sys.executable, "-m", "mtgraph.pipeline", "train", "--src=en", "--trg=de", *MODEL]
    command += [f"--{name}={root}" for name in ("corpus", "vocabulary")]
    command += [
        f"--devset={root / 'dev'}",
        "--mini-batch-words=1700",
        f"--after={WARM_UP + updates}u",
        f"--disp-freq={WARM_UP}",
    ]
    variables = os.environ | ({"GOMP_SPINCOUNT": spins} if spins else {})
    folder = tempfile.mkdtemp(dir=root)
    return subprocess.Popen(command, cwd=folder, env=variables, stdout=subprocess.PIPE, text=True)


def seconds(training: subprocess.Popen[str]) -> float:
    """Of its updates, without the first few."""
    times = re.findall(r": Time ([\d.]+)s", training.communicate()[0])
    if training.returncode:
        raise SystemExit(f"The training exited with {training.returncode}.")
    return sum(map(float, times[1:]))


def beside_busy_process(root: Path, updates: int, spins: str | None) -> float:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            return seconds(start(root, updates, spins))
        finally:
            busy.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--updates", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--spins", nargs="*", default=[])
    given = parser.parse_args()
    times = dict[tuple[str | None, str], list[float]]()
    with tempfile.TemporaryDirectory() as name:
        root, pairs = Path(name), corpora.multi30k("train")
        write_pairs(pair_files(root, "en", "de"), pairs)
        write_pairs(pair_files(root / "dev", "en", "de"), pairs[:2])
        measure_step("build-vocab", root, "--corpus", root, "--spm-vocab-size=8000")
        for _ in range(given.rounds):
            for spins in (None, *given.spins):
                job = root, given.updates, spins
                times.setdefault((spins, "alone"), []).append(seconds(start(*job)))
                times.setdefault((spins, "beside a busy process"), []).append(
                    beside_busy_process(*job)
                )
            both = [start(root, given.updates, None) for _ in range(2)]
            times.setdefault((None, "two at once"), []).append(max(map(seconds, both)))
    for (spins, company), each in times.items():
        ratio = statistics.median(a / b for a, b in zip(each, times[None, "alone"], strict=True))
        rounds = ", ".join(f"{time:.1f}" for time in each)
        print(f"spins {spins or 'as by default':14} {company:22} {ratio:.2f} ({rounds} s)")


if __name__ == "__main__":
    main()
