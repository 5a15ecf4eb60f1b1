"""Kill a training with SIGKILL again and again, and see what that costs."""

import os
import random
import re
import signal
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from mtgraph import api
from support import schemas, toy
from support.cluster import dask_cluster
from support.commands import MTGRAPH, arrays, read_summary, steps_working_in, wait_until
from support.queue import loopback_queue
from support.server import file_server
from support.worker import Worker

TEACHER = "train-teacher-en-de-1"
SAVE_INTERVAL = 25
COMPARED = ("model.npz", "model.npz.optimizer.npz", "final.model.npz.best-chrf.npz")


def weights(model):
    return [arrays(model / name) for name in COMPARED]


def write_config(folder, kills):
    options = toy.TINY | {"save-freq": SAVE_INTERVAL, "valid-freq": 60, "disp-freq": 1}
    options |= {"after": f"{130 * kills}u", "early-stopping": 0, "mini-batch-words": 400}
    return toy.write_config(folder, teacher=options, **{"target-stage": "train-teacher"})


def undisturbed(config):
    return weights(api.run(config, config.with_name("undisturbed")).model)


@dataclass
class Chaos:
    kills: int
    seed: int
    model: Path | None = None
    logs: list = field(default_factory=list)
    kills_during_saves: int = 0

    def __post_init__(self):
        self._random = random.Random(self.seed)

    def strike(self, run_folder, log, victim):
        """Kill after a random number of updates; every other time, inside the next save."""
        wait_until(lambda: log.exists() and "[data]" in log.read_text())
        checkpoints = run_folder / "artifacts" / "checkpoints"

        def unfinished():
            return [p for p in checkpoints.glob("*") if not (p / "manifest.json").exists()]

        pid = victim()
        updates = self._random.randrange(4 * SAVE_INTERVAL)
        wait_until(lambda: log.read_text().count(" : Sen. ") >= updates)
        if len(self.logs) % 2:
            wait_until(unfinished, pause=0.0005)
        else:
            time.sleep(self._random.uniform(0, 0.02))
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not steps_working_in(run_folder), seconds=10)
        self.kills_during_saves += bool(unfinished())
        self.logs.append(log)

    def lost_updates(self, last_log):
        """For each kill, how many finished updates the next run did not start from."""
        texts = [log.read_text() for log in (*self.logs, last_log)]
        starts = [re.search(r"Resuming from run \d+ at update (\d+)|Starting", t) for t in texts]
        losses = []
        for killed, start, following in zip(texts, starts, starts[1:], strict=False):
            done = [int(update) for update in re.findall(r"Up\. (\d+) : Sen", killed)]
            reached = max(done, default=int(start[1] or 0) if start else 0)
            if following:
                losses.append(reached - int(following[1] or 0))
        return losses


def _under_a_runner(config, workdir, chaos, victim, *words, after_each=lambda: None):
    command = [*MTGRAPH, "run", config, "--workdir", workdir, *words]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as runner:
        try:
            (task,) = wait_until(lambda: list(workdir.glob("tasks/train-teacher-*")))
            for run_id in range(chaos.kills):
                run = task / "runs" / str(run_id)
                chaos.strike(run, run / "log.txt", lambda run=run: victim(steps_working_in(run)[0]))
                after_each()
            assert runner.wait(600) == 0
        finally:
            runner.kill()
    result = read_summary(workdir)["tasks"][TEACHER]
    assert result["runs"] == chaos.kills + 1
    chaos.model = Path(result["artifacts"])
    return chaos.lost_updates(chaos.model.with_name("log.txt"))


def locally(config, folder, chaos):
    """The step is killed."""
    return _under_a_runner(config, folder / "work", chaos, lambda step: step)


def on_dask(config, folder, chaos):
    """The worker process is killed, and a new one joins."""
    with dask_cluster(folder / "cluster", workers=2) as cluster:
        return _under_a_runner(
            *(config, folder / "work", chaos, lambda step: psutil.Process(step).ppid()),
            *("--scheduler", cluster.address),
            after_each=cluster.add_worker,
        )


def through_the_queue(config, folder, chaos):
    """The machine vanishes: the queue gets nothing but what the step itself published."""
    inputs = training_inputs(config, folder / "inputs")
    with loopback_queue() as queue, file_server(folder) as server:
        task_id = submit_training(queue, server, config, inputs)
        worker = Worker(queue, folder / "machines")
        for _ in range(chaos.kills):
            process, run = worker.start(task_id)
            chaos.strike(run, run / "live.log", lambda process=process: process.pid)
            process.wait()
            queue.resolve(task_id, "claim-expired")
        process, run = worker.start(task_id)
        assert process.wait(600) == 0
    chaos.model = run / "artifacts"
    return chaos.lost_updates(run / "live.log")


def training_inputs(config, workdir):
    """Run all that the training depends on. Gives those tasks' results, by label."""
    stages = ("build-vocab", "merge-devset")
    return {n: t for s in stages for n, t in api.run(config, workdir, target=s).tasks.items()}


def submit_training(queue, server, config, inputs):
    """Put the emitted training task on the queue, with a local run's artifacts for its inputs."""
    task = api.graph(config).tasks[TEACHER].to_json()
    task_id = queue.add_task()
    definition = schemas.resolved(task, task_id)
    for mount, emitted in zip(
        definition["payload"]["mounts"], task["task"]["payload"]["mounts"], strict=True
    ):
        if "url" not in mount["content"]:
            label = task["dependencies"][emitted["content"]["taskId"]["task-reference"].strip("<>")]
            path = inputs[label].artifacts / Path(mount["content"]["artifact"]).name
            mount["content"] = {"url": f"{server.url}/{path.relative_to(server.folder)}"}
    queue.add_task(definition, task_id)
    return task_id


PLACES = {"local": locally, "queue": through_the_queue, "dask": on_dask}
