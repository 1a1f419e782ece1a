"""Plans and contracts networks of 600 complex128 tensors, beside opt_einsum over NumPy.

Both times go from host arrays to the value, and include the search for an order: tensord gets one
request on a new server, whose cache of plans is empty. The exit status is 0 only if the values
agree and tensord is at least twice as fast on every network.
"""

import importlib
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import version

from bench import BenchmarkError
from bench.arrays import Array
from bench.networks import Network, circuit, lattice
from bench.planners import our_plan, peer_plan
from bench.race import quiet
from bench.report import Report, milliseconds, times
from bench.server import Launcher, argument_parser, positive
from bench.wire import multipart_request, result_of

GOAL = 2
TOLERANCE = 1e-9

# Wider ones take opt_einsum minutes, or more memory than there is.
NETWORKS: dict[str, Callable[[], tuple[Network, list[Array]]]] = {
    "small-circuit": lambda: circuit(4, 4, 600),
    "circuit": lambda: circuit(4, 5, 600),
    "lattice": lambda: lattice(10, 60, 3),
}


@dataclass(frozen=True)
class Run:
    value: complex
    seconds: float
    flops: int


def ours(launcher: Launcher, network: Network, arrays: Sequence[Array]) -> Run:
    with launcher.serve("--gpu", "off", "--timeout", "10m") as server, server.client(600) as client:
        quiet(server)
        start = time.perf_counter()
        request = multipart_request("/einsum", {"sublists": network.sublists}, arrays)
        value = complex(result_of(client.call(request).computed_on("cpu")))
        seconds = time.perf_counter() - start
        return Run(value, seconds, network.flops(our_plan(client, network).order))


def theirs(optimize: str, network: Network, arrays: Sequence[Array]) -> Run:
    contract, subscripts = importlib.import_module("opt_einsum").contract, network.subscripts
    start = time.perf_counter()
    value = complex(contract(subscripts, *arrays, optimize=optimize))
    seconds = time.perf_counter() - start
    return Run(value, seconds, network.flops(peer_plan(optimize, network, fresh=False).order))


def comparison(report: Report, pairs: Sequence[tuple[Run, Run]]) -> list[str]:
    errors = [abs(our.value - their.value) / abs(their.value) for our, their in pairs]
    if not all(error <= TOLERANCE for error in errors):
        raise BenchmarkError(f"the values differ: {pairs}")
    ratio = statistics.median(their.seconds / our.seconds for our, their in pairs)
    sides = list(zip(*pairs, strict=True))
    return [
        *(f"{side[0].flops:.2e}" for side in sides),
        *(milliseconds(statistics.median(run.seconds for run in side)) for side in sides),
        f"{max(errors):.0e}",
        times(ratio),
        report.verdict(ratio >= GOAL),
    ]


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--rounds", type=positive, default=3, help="default: 3")
    parser.add_argument(
        "--peer", choices=["auto", "auto-hq"], default="auto", help="opt_einsum's `optimize`"
    )
    options = parser.parse_args()

    report, launcher = Report(), Launcher(options.binary)
    with launcher.serve("--gpu", "off") as server:
        info = server.info()
    importlib.import_module("threadpoolctl").threadpool_limits(info["threads"])
    report.paragraph("# Tensor networks, end to end")
    report.setting(info, {name: version(name) for name in ("NumPy", "opt_einsum")})

    with report.section(f"Against opt_einsum's `{options.peer}`"):
        report.paragraph(
            f"Medians of {options.rounds} paired rounds. The ratio is opt_einsum's time over "
            "tensord's, and the difference is that of the values, relative to opt_einsum's."
        )
        rows = []
        for name in options.only:
            network, arrays = NETWORKS[name]()
            pairs = [
                (ours(launcher, network, arrays), theirs(options.peer, network, arrays))
                for _ in range(options.rounds)
            ]
            rows.append([network.name, *comparison(report, pairs)])
        sides = [f"{side} {unit}" for unit in ("flops", "ms") for side in ("tensord", "opt_einsum")]
        report.table(["Network", *sides, "Difference", "Ratio", f"At {GOAL}x"], rows)
    return 1 if report.failures else 0


if __name__ == "__main__":
    sys.exit(main())
