"""Kill a training with SIGKILL at random moments, and compare its weights with a quiet run's.

    python benchmarks/chaos.py [--kills 20] [--seed 1] [--places local queue dask]

Exits with 1 if any weight differs. Linux only.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support import chaos


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--places", nargs="+", choices=chaos.PLACES, default=list(chaos.PLACES))
    options = parser.parse_args()
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    all_equal = True
    with tempfile.TemporaryDirectory() as name:
        config = chaos.write_config(Path(name, "config"), options.kills)
        expected = chaos.undisturbed(config)
        for place in options.places:
            ordeal = chaos.Chaos(options.kills, options.seed)
            lost = chaos.PLACES[place](config, Path(name, place), ordeal)
            equal = chaos.weights(ordeal.model) == expected
            all_equal &= equal
            print(
                f"{place}: {options.kills} kills, {ordeal.kills_during_saves} during a save; "
                f"weights {'equal' if equal else 'DIFFER'}; at most {max(lost)} updates lost, and "
                f"{sum(count > chaos.SAVE_INTERVAL for count in lost)} times more than the save "
                f"interval of {chaos.SAVE_INTERVAL}",
                flush=True,
            )
    return 0 if all_equal else 1


if __name__ == "__main__":
    sys.exit(main())
