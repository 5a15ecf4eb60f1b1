"""The worker processes that prepare a training's data."""

import multiprocessing
import subprocess
import sys
import threading

import psutil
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
    monkeypatch.setattr(tokens, "ROWS_FOR_A_WORKER", 10)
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
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert cores.allotted_cores() == 3


@pytest.mark.slow
def test_results_come_in_order_up_to_an_error_and_no_worker_stays(monkeypatch):
    monkeypatch.setattr(cores, "allotted_cores", lambda: 2)
    before, found = set(multiprocessing.active_children()), []
    with pytest.raises(ValueError, match="seven"):
        for each in cores.with_results(int, [*map(str, range(50)), "seven", "8"], is_light=True):
            found.append(each)
    assert found == [(str(number), number) for number in range(50)]
    assert set(multiprocessing.active_children()) <= before


@pytest.mark.slow
def test_one_that_dies_halfway_through_an_answer_is_noticed(monkeypatch):
    script = """
import os, multiprocessing.connection
def send_half(pipe, data, write=os.write, leave=os._exit):
    write(pipe.fileno(), data[:-1])
    leave(1)
multiprocessing.connection.Connection._send = send_half
"""
    monkeypatch.setattr(cores, "allotted_cores", lambda: 2)
    with pytest.raises(cores.WorkerKilled):
        list(cores.on_every_core(exec, [script] * 5))


@pytest.mark.slow
def test_they_end_when_their_step_is_killed():
    script = """
import itertools
from mtgraph.pipeline.io import cores
cores.allotted_cores = lambda: 2
for _ in cores.on_every_core(abs, itertools.count()):
    print("working", flush=True)
    input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as step:
        step.stdout.readline()
        workers = psutil.Process(step.pid).children()
        step.kill()
        try:
            # The workers hold the step's output open for as long as they live.
            step.communicate(timeout=60)
        except subprocess.TimeoutExpired:
            for worker in workers:
                worker.kill()
            raise
    assert len(workers) >= 2
