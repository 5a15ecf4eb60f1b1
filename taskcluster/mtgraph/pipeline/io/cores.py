"""How many cores this process can keep busy, and keeping them busy."""

import contextlib
import itertools
import math
import multiprocessing
import os
import signal
import threading
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, TypeVar

from mtgraph.contract.errors import MtgraphError

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
# With fewer, starting the workers would take longer than they save.
_FEWEST_SHARED_ITEMS, _UNSHARED_LIGHT_ITEMS = 3, 10
# The one reader could not keep more of them busy.
_MOST_LIGHT_WORKERS = 2


class WorkerKilled(MtgraphError):
    pass


def usable_cores() -> int:
    """Heeds affinity and a container's quota: OpenMP collapses with more threads than cores."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    with contextlib.suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores


def allotted_cores() -> int:
    """A step's share of them, which its runner gives as OpenMP's number of threads."""
    threads = os.environ.get("OMP_NUM_THREADS", "")
    # torchrun sets 1 unless told otherwise, and its other ranks wait for the first one's data.
    if threads == "1" and launched_rank() is not None:
        return usable_cores()
    return min(usable_cores(), int(threads) if threads.isdecimal() else usable_cores()) or 1


def on_every_core(
    work: Callable[[_Item], _Result], items: Iterable[_Item], *, is_light: bool = False
) -> Iterator[_Result]:
    """`map` in worker processes. Unlike a pool's own, it reads only a few items ahead.

    Work `is_light` if it takes about as long as reading its items.
    """
    cores, rest = allotted_cores(), iter(items)
    if is_light:
        cores = min(cores, _MOST_LIGHT_WORKERS)
        yield from map(work, itertools.islice(rest, _UNSHARED_LIGHT_ITEMS))
    first = list(itertools.islice(rest, _FEWEST_SHARED_ITEMS if cores > 1 else 0))
    is_shared = len(first) == _FEWEST_SHARED_ITEMS
    rest = itertools.chain(iter(first), rest)
    del first  # Or those items would stay in memory to the end.
    if not is_shared:
        yield from map(work, rest)
        return
    pending = deque[Future[_Result]]()
    with contextlib.closing(_Workers(work)) as workers, ThreadPoolExecutor(cores) as threads:
        for item in rest:
            pending.append(threads.submit(workers.call, item))
            if len(pending) > 2 * cores:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def with_results(
    work: Callable[[_Item], _Result], items: Iterable[_Item], *, is_light: bool = False
) -> Iterator[tuple[_Item, _Result]]:
    """Each item with what `on_every_core` makes of it."""
    # Not itertools.tee, which lets go of its items only dozens at a time.
    waiting = deque[_Item]()

    def remembered() -> Iterator[_Item]:
        for item in items:
            waiting.append(item)
            yield item

    results = on_every_core(work, remembered(), is_light=is_light)
    return ((waiting.popleft(), result) for result in results)


class _Workers:
    """A process for each thread that calls, at the end of a pipe that closes when either side dies.

    The processes of a ProcessPoolExecutor share theirs. They outlive a killed step, and the step
    waits for good if one is killed halfway through an answer.
    """

    def __init__(self, work: Callable[[Any], Any]) -> None:
        self._work = work
        self._started: dict[int, tuple[Connection, BaseProcess]] = {}

    def call(self, item: Any) -> Any:
        thread = threading.get_ident()
        try:
            if thread not in self._started:
                own, other = multiprocessing.Pipe()
                # A fork would copy the locks of the step's other threads.
                spawning = multiprocessing.get_context("spawn")
                with other:
                    process = spawning.Process(target=_serve, args=[other], daemon=True)
                    process.start()
                self._started[thread] = own, process
                own.send(self._work)
            pipe, _ = self._started[thread]
            pipe.send(item)
            result, error = pipe.recv()
        except (EOFError, OSError):
            raise WorkerKilled(
                "A worker process was killed, perhaps for lack of memory. Free some, or set "
                "OMP_NUM_THREADS to use fewer workers, then run the same command again."
            ) from None
        if error:
            raise error
        return result

    def close(self) -> None:
        for pipe, _ in self._started.values():
            pipe.close()
        for _, process in self._started.values():
            process.join()


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The step hears it too, and closes the pipe.
    with contextlib.suppress(EOFError, OSError):
        work = pipe.recv()
        while True:
            item = pipe.recv()
            try:
                result = work(item)
            except Exception as error:
                error.add_note(traceback.format_exc())
                pipe.send((None, error))
            else:
                pipe.send((result, None))


def launched_rank() -> int | None:
    """This process's rank, if torchrun or the like started it as one of several."""
    if not {"RANK", "MASTER_ADDR"} <= os.environ.keys():
        return None
    return int(os.environ["RANK"]) if int(os.environ.get("WORLD_SIZE") or 1) > 1 else None
