"""The short form of benchmarks/chaos.py."""

import sys

import pytest

from support import chaos

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds processes through /proc")

KILLS = 4


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return chaos.write_config(tmp_path_factory.mktemp("chaos"), KILLS)


@pytest.fixture(scope="module")
def undisturbed(config):
    return chaos.undisturbed(config)


@pytest.mark.parametrize("place", chaos.PLACES)
def test_kills_change_no_bit(config, undisturbed, tmp_path, place):
    ordeal = chaos.Chaos(KILLS, seed=5)
    lost = chaos.PLACES[place](config, tmp_path, ordeal)
    assert chaos.weights(ordeal.model) == undisturbed
    assert "Resuming from run" in (ordeal.model / "train.log").read_text()
    # On the queue a checkpoint counts only once it is uploaded, and training does not wait for
    # that; test_queue_resumption.py shows that the newest whole one is taken.
    assert place == "queue" or max(lost) <= chaos.SAVE_INTERVAL
