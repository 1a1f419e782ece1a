"""Times the other ops of /graph on the CPU beside NumPy and PyTorch.

They are elementwise ops, casts, chains of them, softmax, cumulative ops, norms of other orders than
2, topk and take. tensord's time is the `compute` entry of Server-Timing, on stored operands. The
exit status is 0 only if every answer agrees with NumPy's in a higher precision.
"""

import functools
import importlib
import sys
from collections.abc import Sequence

import numpy as np

from bench import BenchmarkError
from bench.arrays import Array, widen
from bench.graph_cases import GROUPS, Graph
from bench.oracle import check_all_right, check_shape
from bench.peers import Peer
from bench.race import (
    OURS,
    Contender,
    Race,
    chosen,
    race,
    race_each,
    report_races,
    server_and_peers,
)
from bench.report import Report
from bench.server import Server, argument_parser, positive
from bench.timing import wall_seconds
from bench.wire import json_request, result_of, store_request

# In units of the dtype's epsilon, as a share of a value's size plus the mean size.
TOLERANCE = 32
PEER_TOLERANCE = 10_000


def extended(array: Array) -> Array:
    """With more digits, if it is inexact. A long running sum needs them even for float64."""
    if array.dtype == np.float64:
        return array.astype(np.longdouble)
    return widen(array) if array.dtype.kind in "fc" else array


def check(result: Array, expected: Array, tolerance: int) -> None:
    """The test says what is right, so NaN does not pass it."""
    check_shape(result, expected)
    if result.dtype.kind in "fc":
        share = min(tolerance * float(np.finfo(result.dtype).eps), 0.1)
        right = np.abs(result - expected) <= share * (np.abs(expected) + np.abs(expected).mean())
    else:
        right = result == expected
    check_all_right(right, "NumPy")


def race_one(server: Server, peers: Sequence[Peer], graph: Graph, rounds: int) -> Race:
    operands, in_numpy = graph.operands(), graph.form(np)
    expected = in_numpy(*map(extended, operands))
    dtype = in_numpy(*operands).dtype
    read = {name for node in graph.nodes for name in "xy" if name in node["inputs"]}
    inputs = {name: {"ref": name} for name in read}
    fields = {"inputs": inputs, "nodes": graph.nodes, "outputs": ["z"], "device": "cpu"}
    request = json_request("/graph", fields)
    with server.client() as client:
        for name, operand in zip("xy", operands, strict=True):
            client.call(store_request(name, operand)).succeeded(200, 201)
        first = client.call(request).computed_on("cpu")
        if result_of(first).dtype != dtype:
            raise BenchmarkError(f"the dtype is {result_of(first).dtype}, not {dtype}")
        check(result_of(first), expected, TOLERANCE)

        def ours() -> float:
            return client.call(request).computed_on("cpu").seconds("compute")

        contenders: dict[str, Contender] = {OURS: ours}
        for peer, library in zip(peers, (np, importlib.import_module("torch")), strict=True):
            run = functools.partial(graph.form(library), *map(peer.load, operands))
            check(peer.fetch(run()), expected, PEER_TOLERANCE)
            contenders[peer.name] = functools.partial(wall_seconds, run)
        return race(server, contenders, rounds)


def race_all(
    report: Report, server: Server, peers: Sequence[Peer], graphs: Sequence[Graph], rounds: int
) -> None:
    results = race_each(report, graphs, lambda own: race_one(server, peers, own, rounds))
    report_races(report, "Graph", [peer.name for peer in peers], results)


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--rounds", type=positive, default=3, help="default: 3")
    parser.add_argument("--only", default="", metavar="SUBSTRING", help="of a graph's name or kind")
    options = parser.parse_args()

    groups = chosen(parser, GROUPS, options.only)

    report = Report()
    with server_and_peers(options.binary, report, "Graphs") as (server, peers):
        report.paragraph(
            f"Medians of {options.rounds} paired rounds. "
            "The ratio is the faster peer's time over tensord's."
        )
        for title, graphs in groups.items():
            with report.section(title):
                race_all(report, server, peers, graphs, options.rounds)
    return 1 if report.failures else 0


if __name__ == "__main__":
    sys.exit(main())
