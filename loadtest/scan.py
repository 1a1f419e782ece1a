"""Times two loops on /scan and on /onnx, beside ONNX Runtime in this process.

tensord's `compute` includes reading the model and planning. Its round trip goes from host arrays to
host arrays, as .npy parts and a safetensors reply. ONNX Runtime's session is made beforehand, on
the number of threads that suits it best. The exit status is 0 only if, by `compute`, both routes
are 5 times as fast on the moving average and 3 times on the RNN.
"""

import functools
import importlib
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.metadata import version

from bench.client import Client, Piece
from bench.race import quiet
from bench.recurrences import Recurrence, moving_average, tanh_rnn
from bench.report import ABSENT, Report, milliseconds, times
from bench.server import Launcher, Server, argument_parser, positive
from bench.timing import paired_ratio, repeat, sample
from bench.wire import form_request, npy, outputs_of

PEER = "ONNX Runtime"


@dataclass(frozen=True)
class Timing:
    compute: float
    round_trip: float


Contender = Callable[[], Timing]


def route(client: Client, path: str, loop: Recurrence) -> Contender:
    model: dict[str, list[Piece]] = {}
    if path == "/onnx":
        model, fields, arrays, last = {"model": [loop.model()]}, {}, loop.inputs, "last"
    else:
        fields, arrays, last = loop.scan_fields(), {**loop.inputs, **loop.weights}, "h"

    def run() -> Timing:
        start = time.perf_counter()
        files = model | {name: npy(array) for name, array in arrays.items()}
        request = form_request(path, fields | {"device": "cpu"}, files)
        reply = client.call(request).computed_on("cpu")
        outputs = outputs_of(reply)
        seconds = time.perf_counter() - start
        loop.check(outputs[last], outputs["ys"])
        return Timing(reply.seconds("compute"), seconds)

    return run


def onnx_runtime(loop: Recurrence, threads: int) -> Contender:
    library = importlib.import_module("onnxruntime")
    options = library.SessionOptions()
    options.intra_op_num_threads = threads
    session = library.InferenceSession(loop.model(), options, ["CPUExecutionProvider"])
    inputs = loop.inputs

    def run() -> Timing:
        start = time.perf_counter()
        outputs = session.run(None, inputs)
        seconds = time.perf_counter() - start
        loop.check(*outputs)
        return Timing(seconds, seconds)

    return run


def race(server: Server, loop: Recurrence, rounds: int) -> dict[str, list[Timing]]:
    sessions = [onnx_runtime(loop, threads) for threads in {1, server.info()["threads"]}]
    peer = min(sessions, key=lambda run: sample(lambda: run().compute, at_least=3))
    with server.client() as client:
        contenders = {path: route(client, path, loop) for path in ("/scan", "/onnx")} | {PEER: peer}
        timings: dict[str, list[Timing]] = {name: [] for name in contenders}
        for _ in range(rounds):
            for name, run in contenders.items():
                quiet(server)
                # Of two, the quicker: the first may have had to wake its threads.
                samples = sorted(repeat(run, at_least=2), key=lambda timing: timing.round_trip)
                timings[name].append(samples[(len(samples) - 1) // 2])
    return timings


def report_race(report: Report, timings: Mapping[str, list[Timing]], steps: int, goal: int) -> None:
    def ratio(name: str, clock: str) -> float:
        theirs = (timing.compute for timing in timings[PEER])
        return paired_ratio(theirs, (getattr(timing, clock) for timing in timings[name]))

    rows = []
    for name, rounds in timings.items():
        compute = statistics.median(timing.compute for timing in rounds)
        round_trip = statistics.median(timing.round_trip for timing in rounds)
        lead = functools.partial(ratio, name)
        row = [name, f"{compute / steps * 1e6:.3f}", milliseconds(compute), times(lead("compute"))]
        if name == PEER:
            row += [ABSENT] * 3
        else:
            row += [milliseconds(round_trip), times(lead("round_trip"))]
            row.append(report.verdict(lead("compute") >= goal))
        rows.append(row)
    columns = ["", "Microseconds a step", "Compute ms", "Ratio", "Round trip ms", "Ratio"]
    report.table([*columns, f"Compute at {goal}x"], rows)


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--rounds", type=positive, default=7, help="default: 7")
    options = parser.parse_args()

    report = Report()
    with Launcher(options.binary).serve("--gpu", "off") as server:
        report.paragraph("# Scan")
        report.setting(server.info(), {PEER: version("onnxruntime")})
        report.paragraph(
            f"Medians of {options.rounds} paired rounds. A ratio is {PEER}'s time over tensord's."
        )
        for loop, goal in (moving_average(50_000, 16), 5), (tanh_rnn(10_000, 128), 3):
            with report.section(loop.name):
                report_race(report, race(server, loop, options.rounds), len(loop.xs), goal)
    return 1 if report.failures else 0


if __name__ == "__main__":
    sys.exit(main())
