"""Run a command that cannot outlive this process, however this process ends."""

import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

# Leads the command's process group. Its input is a pipe from us, which closes when we end, even
# by SIGKILL. It then runs its arguments, if it has any, and kills the whole group.
# Slurm and systemd signal every process at once, and it has to last through that.
_SCRIPT = """trap "" HUP INT TERM; read -r line; "$@" >/dev/null 2>&1; kill -s KILL 0"""
_WATCHDOG = ("/bin/sh", "-c", _SCRIPT, "watchdog")
_POLL_SECONDS = 0.02
# How long a command that is asked to stop may take to save its work.
GRACE_SECONDS = 60


def run_supervised(
    command: Sequence[str],
    folder: Path,
    environment: Mapping[str, str],
    output: BinaryIO,
    lock: int,
    stop: threading.Event,
    cleanup: Sequence[str] = (),
) -> int:
    """The exit status, negative for a signal. Setting `stop` sends SIGTERM, and later SIGKILL.

    The descriptor `lock` stays open until the command and `cleanup` have both ended.
    """
    with subprocess.Popen(
        [*_WATCHDOG, *cleanup], stdin=subprocess.PIPE, process_group=0, pass_fds=(lock,)
    ) as watchdog:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            process_group=watchdog.pid,
            pass_fds=(lock,),
        )
        while process.poll() is None and not stop.wait(_POLL_SECONDS):
            pass
        process.terminate()
        deadline = time.monotonic() + GRACE_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
    return process.wait()
