"""The worker processes that prepare a training's data."""

import multiprocessing
import threading

import pytest

from mtgraph.contract.errors import Stopped
from mtgraph.pipeline.io import cores
from mtgraph.pipeline.io.task_run import TaskRun
from mtgraph.pipeline.training import tokens
from mtgraph.pipeline.training.trainer import train
from support import toy


@pytest.mark.parametrize("is_stopped", [True, False])
def test_a_signal_that_ends_the_workers_too_is_a_stop(make_job, monkeypatch, is_stopped):
    run, read_pairs = TaskRun(), tokens.read_pairs

    def signalled(files):
        for number, pair in enumerate(read_pairs(files)):
            if number == 100:
                for worker in multiprocessing.active_children():
                    worker.terminate()
                threading.Timer(0.1, run.stop.set if is_stopped else list).start()
            yield pair

    monkeypatch.setattr(tokens, "read_pairs", signalled)
    monkeypatch.setattr(tokens, "_PAIRS_AT_ONCE", 10)
    monkeypatch.setattr(cores, "allotted_cores", lambda: 2)
    with pytest.raises(Stopped if is_stopped else cores.WorkerKilled):
        train(make_job(toy.LEARNED), run)


def test_torchruns_one_thread_does_not_limit_them(monkeypatch):
    monkeypatch.setattr(cores, "usable_cores", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert cores.allotted_cores() == 1
    for name, value in {"RANK": "0", "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1"}.items():
        monkeypatch.setenv(name, value)
    assert cores.allotted_cores() == 8
