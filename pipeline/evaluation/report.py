"""What an evaluation publishes."""

import random
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from mtgraph.pipeline.evaluation.metrics import Scores
from mtgraph.pipeline.io.corpus import Pair
from mtgraph.pipeline.io.files import write_json, write_text
from mtgraph.pipeline.spec.artifacts import METRICS_FILE, TRANSLATIONS

FORMAT = 1

_SAMPLES = 5
_READABLE_CHARACTERS = range(20, 121)


def write_report(
    output: Path, pairs: Sequence[Pair], translations: Sequence[str], scores: Scores
) -> None:
    # Drawn by the source's length alone, never by how well a line came out.
    lines = [n for n, pair in enumerate(pairs) if len(pair[0]) in _READABLE_CHARACTERS]
    lines = lines or list(range(len(pairs)))
    samples = [
        {"source": pairs[n][0], "translation": translations[n], "reference": pairs[n][1]}
        for n in sorted(random.Random(1).sample(lines, min(_SAMPLES, len(lines))))
    ]
    write_text(output / TRANSLATIONS, "".join(f"{line}\n" for line in translations))
    record = {"format": FORMAT, **asdict(scores), "lines": len(pairs), "samples": samples}
    write_json(output / METRICS_FILE, record)
