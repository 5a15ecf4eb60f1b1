"""What this machine offers."""

import os
import shutil
import subprocess


def visible_gpus() -> list[str]:
    """Values for CUDA_VISIBLE_DEVICES, one per GPU. Found without importing torch."""
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        names = (name.strip() for name in os.environ["CUDA_VISIBLE_DEVICES"].split(","))
        return [name for name in names if name and not name.startswith("-")]
    return _uuids()


def gpu_uuid(name: str) -> str:
    """Under Slurm an index counts the job's own GPUs, which a container engine knows nothing of."""
    uuids = _uuids()
    return uuids[int(name)] if name.isdecimal() and int(name) < len(uuids) else name


def _uuids() -> list[str]:
    if not shutil.which("nvidia-smi"):
        return []
    try:
        command = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
        return subprocess.check_output(command, text=True, timeout=30).split()
    except (OSError, subprocess.SubprocessError):
        return []
