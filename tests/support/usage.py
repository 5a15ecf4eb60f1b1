"""What a command costs. Linux only."""

import os
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple


class Usage(NamedTuple):
    wall: float
    cpu: float
    mebibytes: float


def measure(*words):
    """Peak memory is never less than this process's own, so keep that small."""
    with tempfile.TemporaryFile("w+") as output:
        start = time.monotonic()
        process = subprocess.Popen(list(map(str, words)), stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        wall, process.returncode = time.monotonic() - start, os.waitstatus_to_exitcode(status)
        output.seek(0)
        assert process.returncode == 0, output.read()
    return Usage(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def measure_step(name, output, *options, trg="de"):
    step = sys.executable, "-m", "mtgraph.pipeline", name
    return measure(*step, "--src", "en", "--trg", trg, "--output", output, *options)
