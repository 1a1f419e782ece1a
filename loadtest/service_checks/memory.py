"""What one large .npy request adds to the peak resident memory of a new server."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bench import BenchmarkError
from bench.arrays import Array
from bench.client import Request
from bench.operands import operands_for
from bench.oracle import Oracle
from bench.report import Report, mebibytes, times
from bench.server import Launcher
from bench.wire import npy_request, result_of
from bench.workload import Einsum, Reduction, einsum

_GOAL = 1.2


@dataclass(frozen=True)
class Job:
    inputs: Sequence[Array]
    request: Request
    check: Callable[[Array], None]


def _contraction(workload: Einsum) -> Job:
    operands = operands_for(workload)
    return Job(operands, workload.request(operands), Oracle(workload, operands).check)


def _column_sums() -> Job:
    workload = Reduction("sum", "float32", (16_384, 4096), 0)
    operands = operands_for(workload)
    request = npy_request("/reduce?op=sum&axis=0", operands[0])
    return Job(operands, request, Oracle(workload, operands).check)


def _running_sums() -> Job:
    # Small integers add up exactly in any order.
    values = np.random.default_rng(0).integers(-9, 10, (8192, 6144), np.int8).astype(np.float32)

    def check(result: Array) -> None:
        if result.dtype != values.dtype or not np.array_equal(result, values.cumsum(axis=1)):
            raise BenchmarkError("the running sums are wrong")

    return Job([values], npy_request("/cumulative?op=sum&axis=1", values), check)


# Each is made only when its turn comes, as it holds hundreds of mebibytes.
CASES: dict[str, Callable[[], Job]] = {
    "Memory of a batched product, multipart": functools.partial(
        _contraction, einsum("bij,bjk->bik", "float32", 128, b=2048)
    ),
    "Memory of a product with permuted axes, multipart": functools.partial(
        _contraction, einsum("bqhd,bkhd->bhqk", "float32", 128, b=128, h=16)
    ),
    "Memory of running sums of a .npy body": _running_sums,
    "Memory of column sums of a .npy body": _column_sums,
}


def run(launcher: Launcher, report: Report, cases: Mapping[str, Callable[[], Job]]) -> None:
    report.paragraph(
        "One float32 request with a .npy reply, each on a new server. Peak resident memory may "
        f"exceed the idle server's by {_GOAL} times the inputs and the result."
    )
    rows = []
    for name, make in cases.items():
        size, growth = _measure(launcher, make())
        verdict = report.verdict(growth <= _GOAL * size)
        rows.append([name, mebibytes(size), mebibytes(growth), times(growth / size), verdict])
    report.table(["Request", "Inputs and result, MiB", "Growth, MiB", "Ratio", "Verdict"], rows)


def _measure(launcher: Launcher, job: Job) -> tuple[int, int]:
    """The bytes of the inputs and result, and those added to peak resident memory."""
    with launcher.serve("--gpu", "off") as server, server.client() as client:
        idle = server.peak_bytes()
        result = result_of(client.call(job.request).computed_on("cpu"))
        growth = server.peak_bytes() - idle
    job.check(result)
    return sum(array.nbytes for array in (*job.inputs, result)), growth
