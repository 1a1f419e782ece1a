"""Whole requests a second under wrk, from tensord and from each set-up of the FastAPI service."""

import statistics
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import orjson

from bench import wrk
from bench.arrays import Array
from bench.client import Client, Request
from bench.operands import operands_for
from bench.oracle import Oracle
from bench.report import Report, median_and_range, times
from bench.server import Launcher
from bench.sink import sink
from bench.timing import paired_ratio
from bench.wire import JSON, npy_request, result_of
from bench.workload import Reduction, Workload, einsum
from peers import uvicorn_server

_OURS, _SINK = "tensord", "sink"
_PRODUCT = "ij,jk->ik"


@dataclass(frozen=True)
class Case:
    name: str
    connections: int
    goal: float
    workload: Workload
    encode: Callable[[Sequence[Array]], Request]


def _json_product(arrays: Sequence[Array]) -> Request:
    operands = [{"dtype": array.dtype.name, "data": array} for array in arrays]
    # orjson gives a float32 its own few digits, where `tolist` would give it float64's 17.
    fields = {"subscripts": _PRODUCT, "operands": operands}
    body = orjson.dumps(fields, option=orjson.OPT_SERIALIZE_NUMPY)
    return Request("/einsum", [body], {"Content-Type": JSON, "Accept": JSON})


def _column_sums(arrays: Sequence[Array]) -> Request:
    return npy_request("/reduce?op=sum&axis=0", arrays[0])


_TINY = einsum(_PRODUCT, "float64", 4)
_SMALL = einsum(_PRODUCT, "float32", 256)
_MEDIUM = einsum(_PRODUCT, "float32", 512)
_LARGE = Reduction("sum", "float32", (4096, 4096), 0)

CASES = [
    Case("4x4 product, JSON", 32, 8, _TINY, _json_product),
    Case("256x256 float32 product, JSON both ways", 4, 4, _SMALL, _json_product),
    Case("512x512 float32 product, multipart in, .npy out", 4, 3.5, _MEDIUM, _MEDIUM.request),
    Case("Column sums of a 64 MiB .npy body", 2, 5, _LARGE, _column_sums),
]


def run(
    launcher: Launcher, report: Report, cases: Sequence[Case], rounds: int, seconds: int
) -> None:
    report.paragraph(
        f"Medians of {rounds} paired rounds of {seconds} s, with their ranges. The peer is "
        f"{uvicorn_server.NAME}, in whichever set-up was fastest for that request. The "
        "ceiling is the ratio of a server that only discards the body and sends as long a reply."
    )
    with ExitStack() as stack:
        ports = {_OURS: stack.enter_context(launcher.serve("--gpu", "off")).port}
        # Each set-up runs in every round, since one trial could be spoilt by how a few
        # connections happen to fall among the workers.
        for setup in uvicorn_server.setups():
            ports[str(setup)] = stack.enter_context(uvicorn_server.serve("fastapi_numpy", setup))
        rows = [_row(report, case, _race(case, ports, rounds, seconds)) for case in cases]
    rates = ["tensord, requests/s", "Peer, requests/s", "Peer's set-up"]
    report.table(["Request", "Connections", *rates, "Ratio", "Ceiling", "Goal", "Verdict"], rows)


def _race(
    case: Case, ports: Mapping[str, int], rounds: int, seconds: int
) -> dict[str, list[float]]:
    """Each service's requests a second in each round."""
    operands = operands_for(case.workload)
    request, oracle = case.encode(operands), Oracle(case.workload, operands)

    def check(port: int) -> int:
        """Gives the length of the reply."""
        with Client(port, timeout=30) as client:
            reply = client.call(request).succeeded()
        oracle.check(result_of(reply))
        return len(reply.body)

    lengths = {name: check(port) for name, port in ports.items()}
    rates: dict[str, list[float]] = {name: [] for name in [*ports, _SINK]}
    with sink(lengths[_OURS]) as sink_port:
        for _ in range(rounds):
            for name, port in {**ports, _SINK: sink_port}.items():
                rates[name].append(wrk.drive(port, [request], case.connections, seconds).rate)
                if name != _SINK:
                    check(port)  # This also waits out the requests that wrk abandoned.
                print(f"  {case.name}: {name}: {rates[name][-1]:,.1f}/s", file=sys.stderr)
    return rates


def _row(report: Report, case: Case, rates: Mapping[str, list[float]]) -> list[object]:
    best = max(rates.keys() - {_OURS, _SINK}, key=lambda name: statistics.median(rates[name]))
    ratio, ceiling = (paired_ratio(rates[name], rates[best]) for name in (_OURS, _SINK))
    return [
        *(case.name, case.connections),
        *(median_and_range(rates[_OURS]), median_and_range(rates[best]), best),
        *(times(ratio), times(ceiling), f"{case.goal:g}x", report.verdict(ratio >= case.goal)),
    ]
