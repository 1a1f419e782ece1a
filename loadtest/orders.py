"""Compares the orders of /einsum/path with opt_einsum's and cotengra's, and times long chains.

Every order's flops are counted again here, by one function. The peers' orders and times are kept
in target/loadtest-cache: the first run takes minutes, and later ones seconds. The exit status is 0
only if tensord's orders cost no more than opt_einsum's `auto` in the geometric mean and never twice
as much, and if a chain of 10,000 matrices takes about a second and grows about linearly.
"""

import itertools
import math
import statistics
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version

from bench.client import Client
from bench.networks import Network, chain, random_equation
from bench.planners import COTENGRA_TRIALS, PEERS, our_plan, peer_plan
from bench.report import Report, milliseconds
from bench.server import Launcher, argument_parser, positive

OURS = "tensord"

COUNTS = (4, 5, 6, 8, 10, 12, 16, 20, 25, 30, 40, 50, 60, 80)
# Labels per operand, labels in the output, and whether one more label is in every operand.
KINDS = ((3, 0, False), (3, 2, True), (4, 2, False), (5, 1, False))

CHAIN = 10_000
CHAINS = (1_250, 2_500, 5_000, CHAIN, 20_000, 40_000)
CHAIN_SECONDS = 1.5
CHAIN_EXPONENT = 1.25


@dataclass(frozen=True)
class Contest:
    """One network, with each contender's flops and planning time."""

    network: Network
    flops: dict[str, int]
    seconds: dict[str, float]

    def ratio(self, peer: str) -> float:
        return self.flops[OURS] / self.flops[peer]


def equations(seeds: int) -> Iterator[Network]:
    for count, seed, (number, kind) in itertools.product(COUNTS, range(seeds), enumerate(KINDS)):
        yield random_equation(count, *kind, seed=seed * len(KINDS) + number)


def contest(client: Client, network: Network, peers: Sequence[str], fresh: bool) -> Contest:
    plans = {OURS: our_plan(client, network)}
    plans |= {peer: peer_plan(peer, network, fresh) for peer in peers}
    flops = {name: network.flops(plan.order) for name, plan in plans.items()}
    return Contest(network, flops, {name: plan.seconds for name, plan in plans.items()})


def mean_ratio(contests: Sequence[Contest], peer: str) -> float:
    return statistics.geometric_mean(each.ratio(peer) for each in contests)


def report_orders(report: Report, contests: Sequence[Contest], peers: Sequence[str]) -> None:
    names = [OURS, *peers]

    def row(title: object, group: Sequence[Contest]) -> list[object]:
        ratios = [f"{mean_ratio(group, peer):.3g}" for peer in peers]
        means = [statistics.mean(each.seconds[name] for each in group) for name in names]
        return [title, *ratios, *map(milliseconds, means)]

    report.paragraph(
        f"{len(contests)} equations. A ratio is tensord's flops over the peer's, in the geometric "
        "mean, so under 1 is better. Planning times are means: tensord's whole HTTP round trip, "
        f"and the peers' CPU time. cotengra has {COTENGRA_TRIALS} trials of greedy search and "
        "KaHyPar, with subtree reconfiguration."
    )
    groups = itertools.groupby(contests, lambda each: len(each.network.inputs))
    report.table(
        ["Operands", *(f"Ratio to {peer}" for peer in peers), *(f"{name} ms" for name in names)],
        [*(row(count, list(group)) for count, group in groups), row("All", contests)],
    )

    rows = []
    for peer in peers:
        ratios = {each.network.name: each.ratio(peer) for each in contests}
        worst = max(ratios, key=ratios.__getitem__)
        better = sum(ratio < 1 for ratio in ratios.values())
        worse = sum(ratio > 1 for ratio in ratios.values())
        rows.append([peer, better, len(ratios) - better - worse, worse, f"{ratios[worst]:.3g}"])
        rows[-1].append(f"`{worst}`")
    report.table(["Peer", "Cheaper", "Equal", "Dearer", "Worst ratio", "Worst equation"], rows)

    no_dearer = report.verdict(mean_ratio(contests, "auto") <= 1)
    never_twice = report.verdict(all(each.ratio("auto") < 2 for each in contests))
    report.paragraph(f"No dearer than `auto` in the mean: {no_dearer}. Never twice: {never_twice}.")


def report_chains(report: Report, client: Client) -> None:
    seconds, rows = {}, []
    for count in CHAINS:
        networks = [chain(count, seed) for seed in range(3)]
        plans = [our_plan(client, network) for network in networks]
        seconds[count] = statistics.median(plan.seconds for plan in plans)
        in_turn = [(0, 1), *((0, last) for last in range(count - 2, 0, -1))]
        ratio = networks[0].flops(plans[0].order) / networks[0].flops(in_turn)
        each = f"{seconds[count] / count * 1e6:.1f}"
        rows.append([f"{count:,}", milliseconds(seconds[count]), each, f"{ratio:.3g}"])
    report.paragraph("Sizes from 2 to 32. Times are medians of three chains' whole round trips.")
    report.table(["Matrices", "ms", "Microseconds each", "Flops over left to right"], rows)

    exponent, _ = statistics.linear_regression(
        [math.log(count) for count in CHAINS], [math.log(seconds[count]) for count in CHAINS]
    )
    quick = report.verdict(seconds[CHAIN] <= CHAIN_SECONDS)
    linear = report.verdict(exponent <= CHAIN_EXPONENT)
    report.paragraph(
        f"{CHAIN:,} matrices within {CHAIN_SECONDS} s: {quick}. "
        f"Time grows as n^{exponent:.2f}, against a limit of n^{CHAIN_EXPONENT}: {linear}."
    )


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--only", choices=["random", "chains"], help="default: both parts")
    parser.add_argument(
        "--seeds", type=positive, default=1, help="equations of each kind (default: 1)"
    )
    parser.add_argument("--without", nargs="+", choices=["auto-hq", "cotengra"], default=[])
    parser.add_argument("--fresh", action="store_true", help="do not read the peers' cache")
    options = parser.parse_args()
    peers = [peer for peer in PEERS if peer not in options.without]

    report = Report()
    with Launcher(options.binary).serve("--gpu", "off") as server, server.client() as client:
        report.paragraph("# Contraction orders")
        report.setting(server.info(), {name: version(name) for name in ("opt_einsum", "cotengra")})
        if options.only != "chains":
            with report.section("Random equations"):
                networks = equations(options.seeds)
                contests = [contest(client, each, peers, options.fresh) for each in networks]
                report_orders(report, contests, peers)
        if options.only != "random":
            with report.section("Chains of matrices"):
                report_chains(report, client)
    return 1 if report.failures else 0


if __name__ == "__main__":
    sys.exit(main())
