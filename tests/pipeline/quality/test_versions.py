"""The results on seeded input, tied to the steps' versions as in test_golden.py."""

import hashlib
import json

import pytest

from mtgraph.pipeline.quality.estimation.jackknife import Stack
from mtgraph.pipeline.quality.estimation.predictions import Predictions
from mtgraph.settings.estimation import EstimatorSettings, PredictorSettings
from mtgraph.steps import STEPS
from support.estimation import spoiled_rows, step


def test_a_short_default_training_predicts_what_this_version_did(tmp_path):
    spoiled_rows(24).save(tmp_path)
    predictor = step("qe-predictor", tmp_path / "predictor", rows=tmp_path, after="2u")
    model = step("qe-train", tmp_path / "model", rows=tmp_path, predictor=predictor)
    found = Predictions.load(step("qe-predict", tmp_path / "found", estimator=model, rows=tmp_path))
    stacked = Stack.fit(found, spoiled_rows(24)).apply(found.rows()[0])
    figures = [column[0][0] for column in found.columns.values()] + stacked["words"][:1]
    defaults = [group(after="1u").to_options() for group in (PredictorSettings, EstimatorSettings)]
    digest = hashlib.sha256(json.dumps(defaults).encode()).hexdigest()[:12]
    versions = [STEPS[f"qe-{name}"].version for name in ("predictor", "train", "predict", "stack")]
    assert (versions, digest, figures) == (
        [1, 3, 2, 1],
        "0f412829dd2b",
        pytest.approx([0.247, 0.275, 0.394, 0.177, 0.095], abs=0.005),
    )
