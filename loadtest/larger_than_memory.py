"""Reduces 4 GiB under --max-memory 256MiB, first as an upload and then from stored chunks.

Each upload is paired with the same client sending the same bytes to a process that discards them.
The chunks need 4 GiB free in the temporary folder. The exit status is 0 only if every answer is
right, peak resident memory stays under 1.5 times the budget, and an upload takes at most 1.3 times
as long as discarding it.
"""

import statistics
import sys
import tempfile
import time

import numpy as np

from bench import BenchmarkError
from bench.arrays import Array
from bench.client import Client, Piece, Reply, Request
from bench.report import Report, mebibytes, times
from bench.server import Launcher, Server, argument_parser, positive
from bench.sink import sink
from bench.timing import paired_ratio
from bench.wire import NPY, json_request, npy, npy_header, raw, result_of

BUDGET = 256 << 20
FLAGS = ("--gpu", "off", "--max-memory", "256MiB", "--timeout", "10m")
MEMORY_GOAL, TIME_GOAL = 1.5, 1.3
PATIENCE = 600

SLAB_ROWS, WIDTH = 1024, 4096  # 16 MiB of float32
REDUCTIONS = [("mean", None), ("mean", 0), ("mean", 1), ("var", 0)]


class Matrix:
    """Slab `i` is the rows of one small pool from `i` on, so all differ and none is copied."""

    def __init__(self, gibibytes: int) -> None:
        count = gibibytes * 64
        random = np.random.default_rng(0)
        pool = random.standard_normal((SLAB_ROWS + count - 1, WIDTH), dtype=np.float32)
        # With a trend down the pool, a lost or repeated slab moves every answer.
        pool += np.linspace(1, 9, len(pool), dtype=np.float32)[:, None]
        self.slabs = [pool[first : first + SLAB_ROWS] for first in range(count)]
        self.shape = (count * SLAB_ROWS, WIDTH)

        wide, rows = pool.astype(np.float64), np.add.outer(range(count), range(SLAB_ROWS)).ravel()
        weights = np.bincount(rows) / len(rows)
        means = (weights[:, None] * wide).sum(0)
        self._answers: dict[tuple[str, int | None], Array] = {
            ("mean", None): np.asarray(means.mean()),
            ("mean", 0): means,
            ("mean", 1): wide.mean(1)[rows],
            ("var", 0): (weights[:, None] * (wide - means) ** 2).sum(0),
        }

    def upload(self, op: str, axis: int | None) -> Request:
        path = f"/reduce?device=cpu&op={op}" + ("" if axis is None else f"&axis={axis}")
        body: list[Piece] = [npy_header("<f4", self.shape), *map(raw, self.slabs)]
        return Request(path, body, {"Content-Type": NPY, "Accept": NPY})

    def check(self, reply: Reply, op: str, axis: int | None) -> None:
        result, expected = result_of(reply.computed_on("cpu")), self._answers[op, axis]
        if (result.dtype.name, result.shape) != ("float32", expected.shape):
            raise BenchmarkError(f"the result is {result.dtype} of shape {result.shape}")
        if not np.all(np.abs(result - expected) <= 2e-7 * expected):
            raise BenchmarkError(f"{name_of(op, axis)} is wrong")


def name_of(op: str, axis: int | None) -> str:
    return f"`{op} axis={'all' if axis is None else axis}`"


def timed_call(port: int, request: Request) -> tuple[Reply, float]:
    with Client(port, PATIENCE) as client:
        start = time.perf_counter()
        return client.call(request), time.perf_counter() - start


def report_peak(report: Report, server: Server) -> None:
    peak = server.peak_bytes()
    verdict = report.verdict(peak < MEMORY_GOAL * BUDGET)
    report.paragraph(
        f"Peak resident memory: **{mebibytes(peak)} MiB**, {times(peak / BUDGET)} the budget, "
        f"against a limit of {MEMORY_GOAL}x: {verdict}."
    )


def uploads(launcher: Launcher, report: Report, matrix: Matrix, rounds: int) -> None:
    rows = []
    with sink() as sink_port, launcher.serve(*FLAGS) as server:
        for op, axis in REDUCTIONS:
            request = matrix.upload(op, axis)
            ours, floor = [], []
            for _ in range(rounds):
                floor.append(timed_call(sink_port, request)[1])
                reply, seconds = timed_call(server.port, request)
                matrix.check(reply, op, axis)
                ours.append(seconds)
            ratio = paired_ratio(ours, floor)
            durations = [f"{statistics.median(seconds):.2f}" for seconds in (ours, floor)]
            verdict = report.verdict(ratio <= TIME_GOAL)
            rows.append([name_of(op, axis), *durations, times(ratio), verdict])
        report.paragraph(f"Medians of {rounds} paired rounds.")
        report.table(["Reduction", "tensord s", "Discarding s", "Ratio", f"{TIME_GOAL}x"], rows)
        report_peak(report, server)


def stored_chunks(launcher: Launcher, report: Report, matrix: Matrix, rounds: int) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        launcher.serve(*FLAGS, "--store", folder) as server,
    ):
        chunks = []
        for index, slab in enumerate(matrix.slabs):
            put = Request(f"/tensors/slab{index}", npy(slab), method="PUT")
            timed_call(server.port, put)[0].succeeded(201)
            chunks.append({"start": [index * SLAB_ROWS, 0], "tensor": {"ref": f"slab{index}"}})
        source = {"chunked": {"shape": matrix.shape, "chunks": chunks}, "device": "cpu"}

        rows, size = [], sum(slab.nbytes for slab in matrix.slabs)
        for op, axis in REDUCTIONS:
            request = json_request("/reduce", {"op": op, "axis": axis, **source})
            calls = [timed_call(server.port, request) for _ in range(rounds)]
            for reply, _ in calls:
                matrix.check(reply, op, axis)
            seconds = statistics.median(seconds for _, seconds in calls)
            rows.append([name_of(op, axis), f"{seconds:.2f}", f"{size / seconds / 1e9:.1f}"])
        report.paragraph(
            f"{len(chunks)} chunks, just written, and so likely in the page cache. "
            f"Medians of {rounds} rounds."
        )
        report.table(["Reduction", "Seconds", "GB/s"], rows)
        report_peak(report, server)


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--rounds", type=positive, default=3, help="default: 3")
    parser.add_argument(
        "--gibibytes", type=positive, default=4, help="the input's size (default: 4)"
    )
    options = parser.parse_args()

    launcher, report, matrix = Launcher(options.binary), Report(), Matrix(options.gibibytes)
    report.paragraph(f"# {options.gibibytes} GiB of float32 under `--max-memory 256MiB`")
    with launcher.serve(*FLAGS) as server:
        report.setting(server.info(), {"NumPy": np.__version__})
    for title, measure in (("An upload", uploads), ("Stored chunks", stored_chunks)):
        with report.section(title):
            measure(launcher, report, matrix, options.rounds)
    return 1 if report.failures else 0


if __name__ == "__main__":
    sys.exit(main())
