"""Build the kernels for this processor when they are first needed, and call them."""

import contextlib
import ctypes
import functools
import hashlib
import os
import platform
import shlex
import subprocess
import tempfile
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import torch
from torch import Tensor

from mtgraph.pipeline.io.files import copy_file
from mtgraph.pipeline.io.logs import log

SWITCH = "MTGRAPH_KERNELS"

_SOURCES = Path(__file__).parent
_STORED = {torch.float32: "float", torch.bfloat16: "bfloat16"}
# Not -ffast-math, under which a NaN could pass unnoticed.
_FLAGS = ("-std=c++17", "-O3", "-march=native", "-fopenmp", "-fno-math-errno", "-fno-trapping-math")
# Left alone, compilers use half of AVX-512's width.
_X86_FLAGS = ("-mprefer-vector-width=512",) if platform.machine() == "x86_64" else ()
_BUILD_SECONDS = 120

Argument: TypeAlias = "Tensor | Owned | int | float | None"


class Kernels:
    """The C++ checks nothing: each tensor must have the type and layout that it names."""

    def __init__(self, path: Path, stored: torch.dtype) -> None:
        self._library = ctypes.CDLL(str(path))
        self._floats = stored, torch.float32
        self.multiplies = stored == torch.float32 and bool(self.run("beats_torchs_products"))

    def run(self, name: str, *arguments: Argument) -> int:
        """The result means nothing if the kernel has none."""
        for dtype in {each.dtype for each in arguments if isinstance(each, Tensor)}:
            if dtype.is_floating_point and dtype not in self._floats:
                raise TypeError(f"The kernel {name} cannot take {dtype}")
        kernel = getattr(self._library, name)
        kernel.restype = ctypes.c_int64
        return kernel(*map(_for_c, (torch.get_num_threads(), *arguments)))

    def new(self, kind: str, *arguments: Argument) -> "Owned":
        owned = Owned(self, ctypes.c_void_p(self.run(f"new_{kind}", *arguments)), arguments)
        # At exit, another thread may still be using it.
        weakref.finalize(
            owned, getattr(self._library, f"delete_{kind}"), owned.address
        ).atexit = False
        return owned

    def product(self, left: Tensor, right: Tensor, onto: Tensor | None = None) -> Tensor:
        """left @ right, added in place to the contiguous `onto` if there is one. No gradient."""
        if not self.multiplies:
            return left @ right if onto is None else onto.addmm_(left, right)
        to = left.new_empty(len(left), right.shape[1]) if onto is None else onto
        factors: list[Argument] = [left, *left.stride(), right, *right.stride()]
        self.run("product", len(left), *right.shape, *factors, to, onto is not None)
        return to


@dataclass(eq=False)
class Owned:
    """An object of the C++, which lives as long as this does. So does all that it borrows."""

    kernels: Kernels
    address: ctypes.c_void_p
    borrowed: Sequence[Argument]


def _for_c(argument: Argument) -> object:
    if isinstance(argument, int):
        return ctypes.c_int64(argument)
    if isinstance(argument, float):
        return ctypes.c_float(argument)
    if isinstance(argument, Owned):
        return argument.address
    return None if argument is None else ctypes.c_void_p(argument.data_ptr())


def per_thread(*shape: int) -> Tensor:
    """Zeros, once for each thread to add to."""
    return torch.zeros(torch.get_num_threads(), *shape, dtype=torch.float32, device="cpu")


def switched_off() -> bool:
    return os.environ.get(SWITCH) == "0"


def kernels_for(device: torch.device, dtype: torch.dtype) -> Kernels | None:
    """None where torch's own operations must serve."""
    if device.type != "cpu" or dtype not in _STORED or switched_off():
        return None
    return _load(dtype, os.environ.get("CXX") or "c++")


@functools.cache
def _load(stored: torch.dtype, compiler: str) -> Kernels | None:
    try:
        flags = *_FLAGS, *_X86_FLAGS, f"-DSTORED={_STORED[stored]}"
        return _cached_or_built([*shlex.split(compiler), *flags], stored)
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        complaints = (getattr(error, "stderr", None) or b"").decode(errors="replace").splitlines()
        cause = next((line for line in complaints if "error" in line), error)
        log.info(
            f"Computing with torch alone, which is slower: the CPU kernels cannot be built with "
            f"{compiler} ({cause}). Install g++. Without it, `maxi-batch-sort: trg` trains faster."
        )
        return None


def _cached_or_built(command: Sequence[str], stored: torch.dtype) -> Kernels:
    # The macros name the compiler's version and the processor's instructions. Machines that
    # differ in them may share one home folder.
    macros = _output_of([*command, "-dM", "-E", "-x", "c++", os.devnull])
    sources = b"".join(path.read_bytes() for path in sorted(_SOURCES.glob("*.[ch]pp")))
    prefix = f"kernels-{_digest(macros + sources + repr(command).encode())}"
    with contextlib.suppress(OSError, RuntimeError):
        for path in _cache_folder().glob(f"{prefix}-*.so"):
            # Loading a damaged library would crash the process.
            if path.stem == f"{prefix}-{_digest(path.read_bytes())}":
                return Kernels(path, stored)
    with tempfile.TemporaryDirectory() as folder:
        built, files = Path(folder, "kernels.so"), map(str, sorted(_SOURCES.glob("*.cpp")))
        _output_of([*command, "-shared", "-fPIC", *files, "-o", str(built)])
        try:
            cached = _cache_folder() / f"{prefix}-{_digest(built.read_bytes())}.so"
            copy_file(built, cached)
            return Kernels(cached, stored)
        except (OSError, RuntimeError):  # A container's user may have no home.
            return Kernels(built, stored)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def _cache_folder() -> Path:
    given = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (given if given.is_absolute() else Path.home() / ".cache") / "mtgraph"


def _output_of(command: Sequence[str]) -> bytes:
    return subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=_BUILD_SECONDS
    ).stdout
