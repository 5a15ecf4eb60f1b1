"""Start each job when its dependencies are done, and again when it asks for that."""

import concurrent.futures
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Literal, Protocol

from mtgraph.runner.jobs import Job, Outcome

State = Literal["ran", "cached", "failed", "blocked"]

_TICK_SECONDS = 0.1


class Workers(Protocol):
    def start(self, ready: Sequence[Job]) -> dict[Future[Outcome], Job]:
        """Start as many of the jobs as there is room for. Is called at every tick."""

    def stop(self) -> None:
        """Ask the running jobs to save their work and end."""


class Observer:
    """Is told how a run goes. This one keeps it to itself."""

    def planned(self, jobs: Sequence[Job]) -> None:
        pass

    def started(self, job: Job) -> None:
        pass

    def ended(self, job: Job, outcome: Outcome) -> None:
        """A transient outcome means that the job will start again."""

    def stopping(self) -> None:
        pass

    def tick(self) -> None:
        pass


class Observers(Observer):
    """Tells each of several."""

    def __init__(self, *observers: Observer) -> None:
        self._observers = observers

    def planned(self, jobs: Sequence[Job]) -> None:
        for observer in self._observers:
            observer.planned(jobs)

    def started(self, job: Job) -> None:
        for observer in self._observers:
            observer.started(job)

    def ended(self, job: Job, outcome: Outcome) -> None:
        for observer in self._observers:
            observer.ended(job, outcome)

    def stopping(self) -> None:
        for observer in self._observers:
            observer.stopping()

    def tick(self) -> None:
        for observer in self._observers:
            observer.tick()


class Scheduler:
    def __init__(self, jobs: Sequence[Job], workers: Workers, observer: Observer) -> None:
        self.states: dict[str, State] = dict.fromkeys((job.label for job in jobs), "blocked")
        self.errors: dict[str, str] = {}
        self.disk_is_full = False
        self._waiting = list(jobs)
        self._ready: list[Job] = []
        self._running: dict[Future[Outcome], Job] = {}
        self._attempts = Counter[str]()
        self._workers, self._observer = workers, observer

    def run(self) -> None:
        """Run all that can run. A failure blocks only its dependents, but a full disk all."""
        self._observer.planned(self._waiting)
        try:
            while self._release() or self._running:
                for future, job in self._workers.start(self._ready).items():
                    self._running[future] = job
                    self._ready.remove(job)
                    self.states[job.label] = "failed"  # until it says otherwise
                    self._observer.started(job)
                self._collect()
        except KeyboardInterrupt:
            self._observer.stopping()
            self._workers.stop()
            while self._running:
                self._collect()
            raise
        finally:
            self._workers.stop()

    def _release(self) -> bool:
        if self.disk_is_full:  # Whatever started now would only fail too.
            self._ready.clear()
            return False
        # Dependencies come first, so one pass follows a whole chain of cached jobs.
        for job in list(self._waiting):
            if all(self.states[parent] in ("ran", "cached") for parent in job.dependencies):
                self._waiting.remove(job)
                if job.cached():
                    self._settle(job, Outcome("cached"))
                else:
                    self._ready.append(job)
        return bool(self._ready)

    def _collect(self) -> None:
        if not self._running:
            time.sleep(_TICK_SECONDS)  # No worker has taken anything yet.
        done, _ = concurrent.futures.wait(self._running, _TICK_SECONDS, "FIRST_COMPLETED")
        for future in done:
            self._settle(self._running.pop(future), future.result())
        self._observer.tick()

    def _settle(self, job: Job, outcome: Outcome) -> None:
        if outcome.status == "transient":
            self._attempts[job.label] += 1
            if self._attempts[job.label] <= job.retries:
                self._ready.append(job)
            else:
                outcome = Outcome(
                    "failed", f"{outcome.message} Gave up after {job.retries} retries."
                )
        if outcome.status == "completed":
            self.states[job.label] = "ran"
        elif outcome.status == "cached":
            self.states[job.label] = "cached"
        elif outcome.status == "failed":
            self.errors[job.label] = outcome.message
            self.disk_is_full |= outcome.disk_is_full
        self._observer.ended(job, outcome)
