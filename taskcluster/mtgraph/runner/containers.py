"""Fit a task's `docker run` prefix to this machine."""

import hashlib
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from mtgraph.graph import container
from mtgraph.pipeline.spec.errors import UsageError

ENGINE_VARIABLE = "MTGRAPH_CONTAINER_ENGINE"


def find_engine() -> str:
    wanted = (
        [os.environ[ENGINE_VARIABLE]] if ENGINE_VARIABLE in os.environ else ["docker", "podman"]
    )
    if engine := next(filter(None, map(shutil.which, wanted)), None):
        return engine
    raise UsageError(
        f"--containers needs {' or '.join(wanted)}, which is not installed here. Install it, or "
        "leave the option out."
    )


@dataclass(frozen=True)
class Container:
    engine: str
    task_folder: Path
    run_folder: Path

    @property
    def name(self) -> str:
        return f"mtgraph-{hashlib.sha256(bytes(self.run_folder)).hexdigest()[:16]}"

    @property
    def removal(self) -> list[str]:
        """Killing the engine's client would leave the container running."""
        return [self.engine, "rm", "--force", self.name]

    def prefix(self, emitted: list[str], variables: list[str], gpu: str | None) -> list[str]:
        if ":" in str(self.run_folder):
            raise UsageError("A container cannot mount a path with a colon. Use another --workdir.")
        *words, image = emitted[1:]
        dropped = (container.TASK_VOLUME, container.ALL_GPUS, container.HOST_NETWORK)
        words = [word for word in words if word not in dropped]
        words += [
            f"--name={self.name}",
            f"--volume={self.run_folder}:{container.TASK_FOLDER}",
            # The earlier runs, where TASKCLUSTER_ROOT_URL says that they are.
            f"--volume={self.task_folder}:{self.task_folder}:ro",
            *(f"--env={name}" for name in variables if f"--env={name}" not in words),
        ]
        if "podman" in Path(self.engine).resolve().name:
            # Its root is the calling user already.
            words += [f"--device=nvidia.com/gpu={gpu}"] if gpu else []
        else:
            # torch looks for a user name and a home, which the image has none of for this id.
            words += [
                f"--user={os.getuid()}:{os.getgid()}",
                "--env=USER=mtgraph",
                "--env=HOME=/tmp",
            ]
            words += [f"--gpus=device={gpu}"] if gpu else []
        return [self.engine, *words, image]
