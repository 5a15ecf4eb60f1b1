"""Give each parser damaged inputs for a while. Fails if one crashes, or takes seconds."""

import argparse
import itertools
import logging
import sys
import tempfile
import time
import traceback
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.fuzzing import TARGETS, attempt

SLOW_SECONDS = 5


def fuzz(target: str, seeds: range, seconds: float, folder: Path) -> int:
    """Returns the number of distinct faults."""
    deadline, faults, cases, accepted, slowest = time.monotonic() + seconds, set(), 0, 0, 0.0
    for seed in itertools.takewhile(lambda _: time.monotonic() < deadline, seeds):
        start, cases = time.process_time(), cases + 1
        try:
            accepted += attempt(target, seed, folder)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            if (fault := (type(error), place.filename, place.lineno)) not in faults:
                faults.add(fault)
                traceback.print_exception(error, limit=-3)
        slowest = max(slowest, taken := time.process_time() - start)
        if taken > SLOW_SECONDS:
            faults.add(seed)
            print(f"{target}, seed {seed}: took {taken:.0f} s", file=sys.stderr)
    print(f"{target:14} {cases:9,} {accepted:9,} {slowest:10.2f} {len(faults):6}", flush=True)
    return len(faults)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"default: {', '.join(TARGETS)}")
    parser.add_argument("--seconds", type=float, default=180, help="for all targets together")
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument("--cases", type=int, default=10**9, help="at most, for each target")
    options = parser.parse_args()
    targets, seeds = options.targets or TARGETS, range(options.start, options.start + options.cases)
    if unknown := set(targets) - set(TARGETS):
        parser.error(f"no such target: {', '.join(unknown)}")
    logging.disable(logging.WARNING)
    print("target             cases  accepted  slowest s faults")
    with tempfile.TemporaryDirectory() as folder:
        faults = [fuzz(t, seeds, options.seconds / len(targets), Path(folder)) for t in targets]
    return int(any(faults))


if __name__ == "__main__":
    sys.exit(main())
