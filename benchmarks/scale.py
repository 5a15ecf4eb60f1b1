"""Import, clean and merge corpora of growing size, and show what each step costs.

    python benchmarks/scale.py [--pairs 1000000 10000000] [--folder DIR]

The pairs are distinct, and made from Multi30k in ../shared/data. Ten million need 6 GB of disk.
Exits with 1 if time grows a tenth faster than the corpus, or a step takes 1 GiB. Linux only.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support import corpora
from support.usage import measure_step


def run_steps(folder: Path, count: int) -> tuple[float, float, float]:
    source, target = folder / "raw.en", folder / "raw.de"
    corpora.write_distinct((source, target), count)
    os.sync()  # Or the first step would wait for these files to reach the disk.
    steps = [
        ("import-files", folder / "imported", "--source", source, "--target", target),
        ("clean-corpus", folder / "train" / "1", "--corpus", folder / "imported"),
        ("merge-corpus", folder / "merged", "--train", folder / "train"),
    ]
    usages = []
    for name, output, *options in steps:
        usages.append(usage := measure_step(name, output, *options))
        kept = json.loads((output / "statistics.json").read_text(encoding="utf-8"))["kept"]
        size = sum(path.stat().st_size for path in output.iterdir()) / 2**20
        print(
            f"{count:>11,} {name:13} {usage.wall:7.1f} {usage.cpu:7.1f} {usage.mebibytes:9.0f} "
            f"{kept:>11,} {size:11.0f}",
            flush=True,
        )
    walls, cpus, peaks = zip(*usages, strict=True)
    print(f"{count:>11,} {'all':13} {sum(walls):7.1f} {sum(cpus):7.1f} {max(peaks):9.0f}")
    return sum(walls), sum(cpus), max(peaks)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--folder", type=Path, help="where the corpora go for the while")
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    print("      pairs step           wall s   CPU s  peak MiB        kept  output MiB")
    totals = []
    for count in options.pairs:
        with tempfile.TemporaryDirectory(dir=options.folder) as name:
            totals.append(run_steps(Path(name), count))
    walls, cpus, peaks = zip(*totals, strict=True)
    growth = options.pairs[-1] / options.pairs[0]
    print(
        f"{growth:g} times the pairs took {walls[-1] / walls[0]:.1f} times as long "
        f"({cpus[-1] / cpus[0]:.1f} times the CPU time), and at most {max(peaks):.0f} MiB."
    )
    return int(walls[-1] / walls[0] > 1.1 * growth or max(peaks) >= 1024)


if __name__ == "__main__":
    sys.exit(main())
