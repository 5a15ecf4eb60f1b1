"""Tell whether a runner is alive without touching a lock, from this machine or from another."""

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_BEAT_SECONDS = 10
# Generous, for clocks that differ and network file systems that cache times.
_SILENCE_SECONDS = 180


def identity() -> dict[str, Any]:
    pid = os.getpid()
    return {"host": os.uname().nodename, "pid": pid, "space": _space(), "birth": _birth(pid)}


def is_alive(runner: dict[str, Any], last_beat: float) -> bool:
    if runner["space"] and runner["space"] == _space():
        return _birth(runner["pid"]) == runner["birth"]
    return time.time() - last_beat < _SILENCE_SECONDS


@contextlib.contextmanager
def beating(path: Path) -> Iterator[None]:
    """Keep the file's time fresh, for those who cannot see this process."""
    stop = threading.Event()

    def beat() -> None:
        while not stop.wait(_BEAT_SECONDS):
            with contextlib.suppress(OSError):
                os.utime(path)

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        stop.set()


def _space() -> str | None:
    """Where a process id has one meaning: a boot, a container, and a user, whom /proc may limit."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {Path('/proc/self/ns/pid').readlink()} {os.getuid()}"
    except OSError:
        return None


def _birth(pid: int) -> str | None:
    """When a living process began, which tells it from a later one with its id."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except (OSError, ValueError):
        return None
    return None if state in (b"Z", b"X") else fields[18].decode()
