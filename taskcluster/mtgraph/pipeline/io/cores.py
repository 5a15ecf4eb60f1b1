"""How many cores this process can keep busy, and keeping them busy."""

import contextlib
import itertools
import math
import multiprocessing
import os
import threading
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
    threads = os.environ.get("OMP_NUM_THREADS", "")
    # That is torchrun's default, and its other ranks wait while the first prepares the data.
    if threads == "1" and launched_rank() is not None:
        return usable_cores()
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
        context = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(cores, context, initializer=_end_with_parent) as pool:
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


def with_results(
    work: Callable[[_Item], _Result], items: Iterable[_Item]
) -> Iterator[tuple[_Item, _Result]]:
    """Each item with what `on_every_core` makes of it."""
    # Not itertools.tee, which lets go of its items only dozens at a time.
    waiting = deque[_Item]()

    def remembered() -> Iterator[_Item]:
        for item in items:
            waiting.append(item)
            yield item

    return ((waiting.popleft(), result) for result in on_every_core(work, remembered()))


def _end_with_parent() -> None:
    """A pool's workers would wait for good if the step were killed."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def launched_rank() -> int | None:
    """This process's rank, if torchrun or the like started it as one of several."""
    if not {"RANK", "MASTER_ADDR"} <= os.environ.keys():
        return None
    return int(os.environ["RANK"]) if int(os.environ.get("WORLD_SIZE") or 1) > 1 else None
