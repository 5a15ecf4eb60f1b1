"""The quick form of benchmarks/fuzz.py."""

import pytest

from support.fuzzing import TARGETS, attempt

CASES = {"plain": 40, "config": 40}


@pytest.mark.parametrize("target", TARGETS)
def test_damaged_input_is_read_or_refused_and_never_crashes(target, tmp_path):
    accepted = {attempt(target, seed, tmp_path) for seed in range(CASES.get(target, 150))}
    assert accepted == {True, False}
