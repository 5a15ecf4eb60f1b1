"""Run jobs on the workers of a Dask cluster that shares the work directory's file system."""

import logging
import math
import threading
import uuid
from collections.abc import Sequence
from concurrent.futures import Future

import distributed

from mtgraph.pipeline.spec.errors import MtgraphError, UsageError
from mtgraph.runner.dask_worker import GPU_RESOURCE, run_on_worker
from mtgraph.runner.jobs import Job, Outcome

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 15


class DaskWorkers:
    def __init__(self, address: str) -> None:
        self._address = address
        self._client = _connect(address)
        self._running: dict[Future[Outcome], distributed.Future[Outcome]] = {}
        # Never unset: while a GPU worker is being replaced, its jobs should wait for the next.
        self._has_gpus = False
        self._said_waiting = False

    def start(self, ready: Sequence[Job]) -> dict[Future[Outcome], Job]:
        self._collect()
        workers = self._workers() if ready else []
        if ready and not workers and not self._said_waiting:
            log.info(f"Waiting for a worker to join {self._address}.")
            self._said_waiting = True
        self._has_gpus |= any(worker["resources"].get(GPU_RESOURCE) for worker in workers)
        started = {}
        sharers = math.ceil((len(self._running) + len(ready)) / max(1, len(workers)))
        for job in ready if workers else ():
            on_gpu = job.wants_gpu and self._has_gpus
            future = Future[Outcome]()
            self._running[future] = self._client.submit(
                run_on_worker,
                *(job, sharers, on_gpu),
                key=f"{job.label}-{uuid.uuid4().hex}",
                resources={GPU_RESOURCE: 1} if on_gpu else None,
            )
            started[future] = job
        return started

    def stop(self) -> None:
        """Workers see their tasks cancelled, and have the steps save. That needs no waiting for."""
        for future in self._running:
            future.set_result(Outcome("stopped"))
        self._running.clear()
        self._client.close()

    def _workers(self) -> list[dict[str, dict[str, float]]]:
        try:
            if self._client.status == "running":
                return list(self._client.scheduler_info(n_workers=-1)["workers"].values())
        except OSError:
            pass
        raise MtgraphError(
            f"Lost the Dask scheduler at {self._address}. Start it again, then run the same "
            "command; no finished work is lost."
        )

    def _collect(self) -> None:
        for future, remote in list(self._running.items()):
            if remote.done():
                del self._running[future]
                future.set_result(_outcome(remote))


def _connect(address: str) -> distributed.Client:
    connected = Future[distributed.Client]()

    def connect() -> None:
        try:
            client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
            connected.set_result(client)
        except Exception as error:
            connected.set_exception(error)

    # Dask's own timeout never fires if some other server, such as its dashboard, has the port.
    threading.Thread(target=connect, daemon=True).start()
    try:
        return connected.result(timeout=2 * _CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise UsageError(
            f"No Dask scheduler answers at {address} ({str(error) or 'timed out'}). Start one "
            "with `dask scheduler`, or check the address: it is not the dashboard's."
        ) from None


def _outcome(remote: "distributed.Future[Outcome]") -> Outcome:
    # Dask itself moves a dead worker's job to another, where it takes the next run id. It gives
    # up after a few deaths, which on spot machines is no reason to.
    try:
        outcome = remote.result(timeout=_CONNECT_SECONDS)
    except (distributed.KilledWorker, distributed.CancelledError, TimeoutError):
        return Outcome("transient", "Its worker went away.")
    except Exception as error:
        return Outcome(
            "failed",
            f"Dask could not run it ({type(error).__name__}: {error}). The scheduler and every "
            "worker need the same versions of Python, Dask and mtgraph as this machine.",
        )
    return Outcome("transient", "Its worker closed.") if outcome.status == "stopped" else outcome
