"""How soon this machine could finish a workload at best, as measured by probe.c."""

import ctypes
import functools
import math
import mmap
import subprocess
from collections.abc import Callable
from enum import Enum
from pathlib import Path

import numpy as np

from bench import BenchmarkError
from bench.arrays import Array, dtype_named
from bench.server import ROOT
from bench.timing import sample
from bench.workload import Reduction, Workload, bytes_moved

_SOURCE = Path(__file__).with_name("probe.c")
_LIBRARY = ROOT / "target/loadtest-probe.so"

_LARGE_BYTES = 32 * 2**20
_LARGE_SIDE = 1000
# Streams for each thread, and bytes of software prefetch. The best pair depends on the CPU.
_WAYS_TO_READ = [(streams, ahead) for streams in (1, 2, 4, 8) for ahead in (0, 1024, 4096)]


class Limit(Enum):
    READ = "read bandwidth"
    FMA = "FMA peak"


def limit_of(workload: Workload) -> Limit | None:
    """What bounds the workload, if it is large and plain enough to come near a bound."""
    if isinstance(workload, Reduction):
        plain = workload.op in ("sum", "mean", "min", "max") and "float" in workload.dtype
        size = math.prod(workload.shape) * dtype_named(workload.dtype).itemsize
        return Limit.READ if plain and size >= _LARGE_BYTES else None
    if workload.dtype not in ("float32", "float64") or not workload.is_matrix_product:
        return None
    return Limit.FMA if min(workload.sizes.values()) >= _LARGE_SIDE else None


def probe(workload: Workload, threads: int) -> Callable[[], float]:
    """Measures the seconds to read as many bytes as the workload moves, or to do its FMAs."""
    if not isinstance(workload, Reduction):
        size = dtype_named(workload.dtype).itemsize
        return functools.partial(_multiply, threads, workload.flops(), size)
    buffer = _huge_pages(bytes_moved(workload))
    ways = [functools.partial(_read, threads, buffer, *way) for way in _WAYS_TO_READ]
    return min(ways, key=lambda way: sample(way, at_least=3))


def _read(threads: int, buffer: Array, streams: int, ahead: int) -> float:
    start, size = ctypes.c_void_p(buffer.ctypes.data), ctypes.c_size_t(buffer.nbytes)
    return buffer.nbytes * _call("seconds_per_byte", threads, start, size, streams, ahead)


def _multiply(threads: int, flops: float, size: int) -> float:
    return flops * _call("seconds_per_flop", threads, ctypes.c_double(flops), size)


def _huge_pages(size: int) -> Array:
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_HUGEPAGE)
    buffer = np.frombuffer(memory, np.uint8)
    buffer.fill(1)  # Pages that were never written would all be one page of zeros, in cache.
    return buffer


def _call(name: str, *arguments: object) -> float:
    function = _library()[name]
    function.restype = ctypes.c_double
    seconds = float(function(*arguments))
    if seconds <= 0:
        raise BenchmarkError("the probe could not start its threads")
    return seconds


@functools.cache
def _library() -> ctypes.CDLL:
    """Compiled in each run, since one left in target/ may be for another CPU."""
    _LIBRARY.parent.mkdir(exist_ok=True)
    flags = ["-O3", "-march=native", "-ffp-contract=fast", "-pthread", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, "-o", _LIBRARY, _SOURCE], check=True)
    return ctypes.CDLL(str(_LIBRARY))
