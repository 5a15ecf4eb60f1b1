"""Choose the device, and set the process up for speed on it."""

import ctypes
import os
import platform
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from mtgraph.contract.errors import MtgraphError
from mtgraph.pipeline.io.logs import log

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def prepare_device() -> torch.device:
    """The GPU if there is one."""
    if torch.cuda.is_available():
        _prepare_gpu()
        return torch.device("cuda")
    if Path("/dev/nvidiactl").exists() and os.environ.get("CUDA_VISIBLE_DEVICES") != "":
        message = (
            f"This machine has an NVIDIA GPU that torch {torch.__version__} cannot use. Install "
            "torch's CUDA build, and a driver that is new enough for it."
        )
        # On a GPU pool, a CPU's small model would be cached for everyone as the task's result.
        if "TASKCLUSTER_PROXY_URL" in os.environ:
            raise MtgraphError(message)
        log.warning(f"{message} Using the CPU.")
    # Adam's second moments decay into denormal numbers, which CPUs handle very slowly.
    torch.set_flush_denormal(True)
    if platform.libc_ver()[0] == "glibc":
        # Keep freed memory: otherwise every large tensor is mapped and zeroed afresh.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    return torch.device("cpu")


def _prepare_gpu() -> None:
    if rank := os.environ.get("LOCAL_RANK"):
        torch.cuda.set_device(int(rank))
    # From Hopper on, torch prefers cuDNN's attention, which plans anew for every shape.
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        # `is_available` is true even of a GPU that this build has no code for.
        torch.ones(1, device="cuda").add(1).item()
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0]
        remedy = "Check the driver, and that no other program holds the GPU."
        if "no kernel image" in cause:
            remedy = (
                "Install a build of torch that has code for it. A V100 needs the one for CUDA "
                "12.6, which the image's build argument TORCH_INDEX selects."
            )
        raise MtgraphError(
            f"torch {torch.__version__} cannot compute on this GPU ({cause}). {remedy}"
        ) from None


def threads_with_cores(threads: int, cores: int) -> ThreadPoolExecutor:
    """A pool whose threads each compute on so many cores."""

    def take_cores() -> None:
        # A thread's first call copies the process's count, and would undo one set before it.
        torch.get_num_threads()
        torch.set_num_threads(cores)

    return ThreadPoolExecutor(threads, initializer=take_cores)


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()
