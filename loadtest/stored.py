"""Measures queries against a stored matrix, beside a FastAPI and NumPy service that holds it.

32 connections from wrk send differing JSON queries, for all their scores or for the best rows, and
take .npy replies. The services take turns on the CPU, which wrk shares. The exit status is 0 only
if tensord serves at least 5 times as many requests a second as the FastAPI service does in its best
set-up.
"""

import statistics
import sys
import tempfile
from argparse import Namespace
from pathlib import Path

import numpy as np

from bench import wrk
from bench.report import Report, median_and_range, milliseconds, times
from bench.search import CONNECTIONS, ROWS, WIDTH, BestRows, Contender, Search
from bench.server import Launcher, argument_parser, positive
from bench.timing import paired_ratio
from peers import uvicorn_server
from peers.uvicorn_server import Setup

GOAL = 5
PEER = uvicorn_server.NAME


def best_setup(search: Search, matrix: Path, seconds: int, report: Report) -> Setup:
    rates: dict[Setup, float] = {}
    for setup in uvicorn_server.setups():
        with uvicorn_server.serve("stored_matrix", setup, PEER_MATRIX=str(matrix)) as port:
            rates[setup] = search.measure(Contender(PEER, port), seconds).rate
    report.paragraph(f"### Set-ups of {PEER}")
    report.table(["Set-up", "Requests/s"], ([s, f"{rate:.0f}"] for s, rate in rates.items()))
    return max(rates, key=rates.__getitem__)


def ratio(contender: Contender, peer: Contender) -> float:
    return paired_ratio((load.rate for load in contender.loads), (load.rate for load in peer.loads))


def row(contender: Contender, peer: Contender) -> list[object]:
    loads = contender.loads
    return [
        contender.name,
        median_and_range([load.rate for load in loads]),
        times(ratio(contender, peer)),
        milliseconds(statistics.median(load.median for load in loads)),
        milliseconds(statistics.median(load.p99 for load in loads)),
        f"{statistics.mean(contender.batch_sizes):.1f}",
        len(contender.batch_sizes),
    ]


def compare(search: Search, port: int, matrix: Path, options: Namespace, report: Report) -> None:
    report.paragraph(f"## {search.title}")
    search.upload(port)
    np.save(matrix, search.matrix)
    setup = best_setup(search, matrix, options.seconds, report)
    with uvicorn_server.serve("stored_matrix", setup, PEER_MATRIX=str(matrix)) as peer_port:
        ours = Contender("tensord, `batch: true`", port, "cpu", {"batch": True})
        unbatched = Contender("tensord, `batch: false`", port, "cpu", {"batch": False})
        peer = Contender(PEER, peer_port)
        for _ in range(options.rounds):
            for contender in (ours, unbatched, peer):
                search.measure(contender, options.seconds)

    report.paragraph(f"### {CONNECTIONS} connections")
    report.paragraph(f"Medians of {options.rounds} rounds of {options.seconds} s.")
    report.table(
        ["Service", "Requests/s", "Ratio", "p50 ms", "p99 ms", "Mean batch", "Answers checked"],
        (row(contender, peer) for contender in (ours, unbatched, peer)),
    )
    achieved = ratio(ours, peer)
    verdict = report.verdict(achieved >= GOAL)
    report.paragraph(f"**{times(achieved)}** against a goal of {GOAL}x: {verdict}.")


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--rounds", type=positive, default=3, help="turns for each (default: 3)")
    parser.add_argument("--seconds", type=positive, default=4, help="length of a turn (default: 4)")
    options = parser.parse_args()
    wrk.require()

    report = Report()
    report.paragraph(f"# Queries against a stored {ROWS:,} x {WIDTH} float32 matrix")
    with (
        tempfile.TemporaryDirectory() as folder,
        Launcher(options.binary).serve("--gpu", "off", "--store", f"{folder}/store") as server,
    ):
        report.setting(server.info(), uvicorn_server.versions())
        for kind in (Search, BestRows):
            compare(kind(), server.port, Path(folder, "matrix.npy"), options, report)
    return 1 if report.failures else 0


if __name__ == "__main__":
    sys.exit(main())
