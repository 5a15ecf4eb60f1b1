"""How many cores this process can keep busy, and keeping them busy."""

import contextlib
import itertools
import math
import multiprocessing
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

from mtgraph.contract.errors import MtgraphError

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
# With fewer, starting the workers would take longer than they save.
_FEWEST_SHARED_ITEMS = 3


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
    # torchrun sets that to 1, and its other ranks wait while the first prepares the data.
    threads = os.environ.get("OMP_NUM_THREADS", "") if launched_rank() is None else ""
    return min(usable_cores(), int(threads) if threads.isdecimal() else usable_cores()) or 1


def on_every_core(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """`map` in worker processes. Unlike a pool's own, it reads only a few items ahead."""
    cores, rest = allotted_cores(), iter(items)
    first = list(itertools.islice(rest, _FEWEST_SHARED_ITEMS))
    if cores == 1 or len(first) < _FEWEST_SHARED_ITEMS:
        yield from map(work, itertools.chain(first, rest))
        return
    pending = deque[Future[_Result]]()
    try:
        # A fork would copy the locks of the step's other threads.
        with ProcessPoolExecutor(cores, multiprocessing.get_context("spawn")) as pool:
            for item in itertools.chain(first, rest):
                pending.append(pool.submit(work, item))
                if len(pending) > 2 * cores:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)
    except BrokenExecutor:
        raise WorkerKilled(
            "A worker process was killed, perhaps for lack of memory. Free some, or set "
            "OMP_NUM_THREADS to use fewer workers, then run the same command again."
        ) from None


def launched_rank() -> int | None:
    """This process's rank, if torchrun or the like started it as one of several."""
    if not {"RANK", "MASTER_ADDR"} <= os.environ.keys():
        return None
    return int(os.environ["RANK"]) if int(os.environ.get("WORLD_SIZE") or 1) > 1 else None
