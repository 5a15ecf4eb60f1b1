"""The work directory: one folder per task digest, and in it one folder per run.

mtgraph.json                        {"format": 1}
tasks/<kind>-<digest>/done.json     which run completed, from which inputs, with which outputs
tasks/<kind>-<digest>/runs/<id>/    the step's current directory: artifacts/ and log.txt
"""

import contextlib
import fcntl
import json
import threading
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from mtgraph.pipeline.io.earlier_runs import run_folder
from mtgraph.pipeline.io.files import file_sha256, write_json
from mtgraph.pipeline.spec.artifacts import OUTPUT_FOLDER
from mtgraph.pipeline.spec.errors import MtgraphError, Stopped, UsageError, describe_os_error
from mtgraph.pipeline.spec.manifest import FileRecord, check_format

FORMAT = 1
LOG = "log.txt"

_MARKER = "mtgraph.json"
_DONE = "done.json"
_DIGEST_CHARACTERS = 20
_LOCK_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Completion:
    run_id: int
    # The SHA-256 of each upstream artifact that the run read, by mounted name.
    inputs: dict[str, str]
    outputs: dict[str, FileRecord]


@dataclass(frozen=True)
class TaskFolder:
    path: Path

    @property
    def task_id(self) -> str:
        return self.path.name

    def run(self, run_id: int) -> Path:
        return run_folder(self.path, run_id)

    def artifacts(self, run_id: int) -> Path:
        return self.run(run_id) / OUTPUT_FOLDER

    def run_count(self) -> int:
        names = (path.name for path in self.run(0).parent.glob("*"))
        return max((int(name) + 1 for name in names if name.isdecimal()), default=0)

    def completion(self) -> Completion | None:
        """None unless a run completed and its artifacts are all still there."""
        try:
            record = json.loads((self.path / _DONE).read_bytes())
            outputs = {name: FileRecord(**entry) for name, entry in record["outputs"].items()}
            done = Completion(record["run_id"], record["inputs"], outputs)
            folder = self.artifacts(done.run_id)
            whole = all((folder / n).stat().st_size == out.size for n, out in outputs.items())
        except (OSError, KeyError, TypeError, ValueError):
            return None
        return done if whole else None

    def record_completion(self, run_id: int, inputs: dict[str, str]) -> None:
        folder = self.artifacts(run_id)
        outputs = {
            path.relative_to(folder).as_posix(): FileRecord(path.stat().st_size, file_sha256(path))
            for path in sorted(folder.rglob("*"))
            if path.is_file()
        }
        write_json(
            self.path / _DONE, {"format": FORMAT, **asdict(Completion(run_id, inputs, outputs))}
        )

    @contextlib.contextmanager
    def locked(self, stop: threading.Event) -> Iterator[int]:
        """Yield the lock's descriptor. A process that inherits it holds the lock too."""
        self.path.mkdir(parents=True, exist_ok=True)
        with (self.path / "lock").open("ab") as lock:
            while True:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    if stop.wait(_LOCK_POLL_SECONDS):
                        raise Stopped from None
            yield lock.fileno()


class WorkDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        marker = self.path / _MARKER
        if marker.is_file():
            try:
                check_format(json.loads(marker.read_bytes())["format"], FORMAT, self.path)
            except (KeyError, TypeError, ValueError):
                raise UsageError(f"{marker} is damaged. Remove it, and run again.") from None
            except MtgraphError as error:
                raise UsageError(str(error)) from None

    def create(self) -> None:
        try:
            (self.path / "tasks").mkdir(parents=True, exist_ok=True)
            write_json(self.path / _MARKER, {"format": FORMAT})
        except OSError as error:
            raise UsageError(
                f"{describe_os_error(error)}. Choose another folder with --workdir."
            ) from None

    def task(self, kind: str, digest: str) -> TaskFolder:
        return TaskFolder(self.path / "tasks" / f"{kind}-{digest[:_DIGEST_CHARACTERS]}")
