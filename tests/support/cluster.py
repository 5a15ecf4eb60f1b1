"""A real Dask scheduler and real worker processes, on loopback."""

import contextlib
import json
import os
import subprocess
import sys

from support.commands import wait_until

_DASK = [sys.executable, "-m", "dask"]
_LOOPBACK = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes = folder, []
        folder.mkdir(parents=True, exist_ok=True)
        address_file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port=0", f"--scheduler-file={address_file}")
        wait_until(lambda: address_file.exists() and address_file.read_text().strip().endswith("}"))
        self.address = json.loads(address_file.read_text())["address"]

    def add_worker(self, *words, threads=1, **environment):
        """Without a nanny, so that the process is the worker, and killing it is final."""
        words = self.address, "--no-nanny", f"--nthreads={threads}", "--memory-limit=0", *words
        worker = self._start("worker", *words, **environment)
        wait_until(lambda: "Registered to" in worker.log.read_text())
        return worker

    def _start(self, role, *words, **environment):
        log = self.folder / f"{len(self.processes)}.log"
        with log.open("wb") as stream:
            process = subprocess.Popen(
                [*_DASK, role, *_LOOPBACK, *words],
                cwd=self.folder,
                env=os.environ | environment,
                stdout=stream,
                stderr=stream,
            )
        process.log = log
        self.processes.append(process)
        return process


@contextlib.contextmanager
def dask_cluster(folder, workers=0):
    cluster = Cluster(folder)
    try:
        for _ in range(workers):
            cluster.add_worker()
        yield cluster
    finally:
        for process in cluster.processes:
            process.kill()
            process.wait()
