"""Times masked mean and variance on the CPU beside NumPy and torch.masked.

tensord's time is the `compute` entry of Server-Timing. NumPy runs the faster of `where=` and
numpy.ma. Each mask lets a random 70% through. The exit status is 0 only if every answer agrees with
torch.masked, and tensord is at least 10 times as fast as the faster peer on every workload.
"""

import dataclasses
import functools
import importlib
import io
import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from bench import BenchmarkError
from bench.arrays import Array
from bench.client import Client, Reply, Request
from bench.operands import operands_for
from bench.oracle import check_all_right, check_shape
from bench.race import OURS, Contender, Race, quiet, race, race_each
from bench.report import Report, mean_and_worst, milliseconds, times
from bench.server import Launcher, Server, argument_parser, positive
from bench.timing import wall_seconds
from bench.wire import NPZ
from bench.workload import Reduction, Shape

GOAL = 10
PEERS = ("NumPy", "torch.masked")

# The dtype, shape and axes of the input, and the shape of the mask.
LAYOUTS: list[tuple[str, Shape, int | tuple[int, ...] | None, Shape]] = [
    ("float32", (4096, 4096), 0, (4096, 4096)),
    ("float32", (4096, 4096), 1, (4096, 4096)),
    ("float32", (4096, 4096), None, (4096, 4096)),
    ("float32", (500_000, 16), 1, (500_000, 16)),
    ("float32", (2_000_000, 4), 0, (2_000_000, 4)),
    ("float32", (64, 96, 2000), (0, 2), (64, 96, 2000)),
    ("float64", (3000, 3000), 0, (3000, 3000)),
    ("float32", (365, 180, 360), 0, (180, 360)),
    ("float32", (365, 180, 360), (1, 2), (180, 360)),
    ("float32", (64, 512, 384), 1, (64, 512, 1)),
]
SHARED_OPS = (
    *("sum", "prod", "min", "max", "argmin", "argmax"),
    *("mean", "var", "std", "norm", "logsumexp"),
)

# As a share of a value's size plus 0.001. A peer may drift, but not compute something else.
TOLERANCE = {"float32": 1e-5, "float64": 1e-11, "int64": 0.0}
PEER_TOLERANCE = 0.1


class Case:
    """A masked reduction, and its answer from torch.masked in double precision."""

    def __init__(self, workload: Reduction, mask_shape: Shape) -> None:
        self.workload = workload
        self.name = f"{workload} mask={'x'.join(map(str, mask_shape))}"
        (self.values,) = operands_for(workload)
        self.mask = np.random.default_rng(1).random(mask_shape, dtype=np.float32) < 0.7
        self._valid = np.broadcast_to(self.mask, workload.shape).any(workload.axes)
        self._expected = np.asarray(self._torch_form(self.values.astype(np.float64))())

    def __str__(self) -> str:
        return self.name

    def request(self) -> Request:
        request = self.workload.request(
            [self.values, self.mask], where={"part": "x1"}, device="cpu"
        )
        return dataclasses.replace(request, headers={**request.headers, "Accept": NPZ})

    def forms(self, peer: str) -> list[Callable[[], Any]]:
        if peer != "NumPy":
            return [self._torch_form(self.values)]
        op, axis = self.workload.op, self.workload.axis
        hidden = np.broadcast_to(~self.mask, self.values.shape).copy()
        return [
            functools.partial(getattr(np, op), self.values, axis, where=self.mask),
            functools.partial(getattr(np.ma.array(self.values, mask=hidden), op), axis),
        ]

    def _torch_form(self, values: Array) -> Callable[[], Any]:
        torch, op = importlib.import_module("torch"), self.workload.op
        options: dict[str, object] = {
            "dim": self.workload.axis,
            "mask": torch.from_numpy(self.mask),
        }
        if op in ("var", "std"):
            options["correction"] = 0
        if op == "norm":
            options["ord"] = 2
        function = getattr(torch.masked, {"min": "amin", "max": "amax"}.get(op, op))
        return functools.partial(function, torch.from_numpy(values), **options)

    def call(self, client: Client, request: Request) -> Reply:
        """A right reply from the CPU."""
        reply = client.call(request).computed_on("cpu")
        outputs = np.load(io.BytesIO(reply.body))
        result = outputs["result"]
        dtype = "int64" if "arg" in self.workload.op else self.workload.dtype
        if result.dtype != dtype or not np.array_equal(outputs["valid"], self._valid):
            raise BenchmarkError(f"`valid` is wrong, or {result.dtype} is not {dtype}")
        self.check(result, TOLERANCE[dtype])
        if self.workload.op in ("mean", "var") and not np.isnan(result[~self._valid]).all():
            raise BenchmarkError("a cell that is not valid is not NaN")
        return reply

    def check(self, result: Array, tolerance: float) -> None:
        """Judges the valid cells. The test says what is right, so NaN does not pass it."""
        expected = self._expected
        check_shape(result, expected)
        right = np.abs(result - expected) <= tolerance * (np.abs(expected) + 1e-3)
        check_all_right(right | ~self._valid, "torch.masked")


def race_one(server: Server, case: Case, rounds: int) -> Race:
    request = case.request()
    with server.client() as client:

        def ours() -> float:
            return case.call(client, request).seconds("compute")

        ours()  # The peers warm up too, while their forms are checked.
        contenders: dict[str, Contender] = {OURS: ours}
        for peer in PEERS:
            forms = case.forms(peer)
            for form in forms:
                case.check(np.asarray(form()), PEER_TOLERANCE)
            quiet(server)
            contenders[peer] = functools.partial(wall_seconds, min(forms, key=wall_seconds))
        return race(server, contenders, rounds)


def race_all(report: Report, server: Server, op: str, rounds: int) -> None:
    names = [OURS, *PEERS]
    rows, ratios = [], {}
    cases = (Case(Reduction(op, dtype, shape, axis), mask) for dtype, shape, axis, mask in LAYOUTS)
    for case, result in race_each(report, cases, lambda own: race_one(server, own, rounds)):
        ratio = ratios[case.name] = result.ratio(*PEERS) or 0
        print(f"  {case.name}: {times(ratio)}", file=sys.stderr)
        durations = [milliseconds(result.seconds(name)) for name in names]
        rows.append([f"`{case.name}`", *durations, times(ratio), report.verdict(ratio >= GOAL)])
    report.table(["Workload", *(f"{name} ms" for name in names), "Ratio", f"{GOAL}x"], rows)
    report.paragraph(mean_and_worst(ratios))


def compare_ops(report: Report, server: Server) -> None:
    """On finite values, where torch.masked is right."""
    shape = (13, 5, 67)
    cases = [
        Case(Reduction(op, dtype, shape, axis), mask_shape)
        for op in SHARED_OPS
        for dtype in ("float32", "float64")
        for axis in range(len(shape))
        for mask_shape in (shape, (5, 67), (13, 1, 1))
    ]
    with server.client() as client:
        for case in cases:
            try:
                case.call(client, case.request())
            except BenchmarkError as error:
                raise BenchmarkError(f"{case.name}: {error}") from None
    report.paragraph(f"All {len(cases)} cases of {', '.join(SHARED_OPS)} agree.")


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--rounds", type=positive, default=5, help="default: 5")
    options = parser.parse_args()
    warnings.simplefilter("ignore", RuntimeWarning)  # NumPy warns of each wholly masked slice.

    report = Report()
    with Launcher(options.binary).serve("--gpu", "off") as server:
        info, torch = server.info(), importlib.import_module("torch")
        torch.set_num_threads(info["threads"])
        report.paragraph("# Masked reductions")
        report.setting(info, {"NumPy": np.__version__, "PyTorch": torch.__version__})
        with report.section("Values against torch.masked"):
            compare_ops(report, server)
        report.paragraph(
            f"Medians of {options.rounds} paired rounds. "
            "The ratio is the faster peer's time over tensord's."
        )
        for op in ("mean", "var"):
            with report.section(f"Masked `{op}`"):
                race_all(report, server, op, options.rounds)
    return 1 if report.failures else 0


if __name__ == "__main__":
    sys.exit(main())
