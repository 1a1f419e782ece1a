"""Times the CPU engine beside NumPy and PyTorch.

tensord's time is the `compute` entry of Server-Timing. The peers run in this process, on as many
threads, each in the fastest of the forms that a user might write. All give row-major results.

Large float sums, means, minima and maxima are also timed beside a plain read of as many bytes, and
large matrix products beside as many bare FMAs. The exit status is 0 only if the shapes that were
run meet every goal.
"""

import importlib
import statistics
import sys
import time
from argparse import Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench import BenchmarkError
from bench.chart import bar_chart
from bench.goals import GROUPS, Group, Outcome, ratios_of, report_verdicts
from bench.limits import limit_of, probe
from bench.peers import Peer
from bench.race import (
    OURS,
    Contender,
    Race,
    contenders_for,
    quiet,
    race,
    race_each,
    server_and_peers,
)
from bench.report import ABSENT, Report, milliseconds, percent, times
from bench.server import Server, argument_parser, positive
from bench.shapes import SETS
from bench.workload import Workload, rate

PROBE = "probe"


def race_one(server: Server, peers: Sequence[Peer], workload: Workload, options: Namespace) -> Race:
    with server.client() as client:
        contenders = contenders_for(workload, server, client, peers, options.stored)
        if limit_of(workload):
            quiet(server)
            # It runs just before tensord in each round, so that little drift comes between them.
            contenders = {PROBE: probe(workload, server.info()["threads"])} | contenders
        if options.pause:
            contenders = {name: after(options.pause, own) for name, own in contenders.items()}
        return race(server, contenders, options.rounds)


def after(pause_ms: int, contender: Contender) -> Contender:
    def paused() -> float:
        time.sleep(pause_ms / 1e3)
        return contender()

    return paused


def race_all(
    report: Report,
    server: Server,
    peers: Sequence[Peer],
    workloads: list[Workload],
    options: Namespace,
) -> list[Outcome]:
    rivals = [peer.name for peer in peers]
    names = [OURS, *rivals]
    rows, outcomes = [], []
    for workload, result in race_each(
        report, workloads, lambda own: race_one(server, peers, own, options)
    ):
        ratio, share, least = result.ratio(*rivals), result.ratio(PROBE), result.seconds(PROBE)
        outcomes.append(Outcome(workload, ratio, share))
        print(f"  {workload}: {times(ratio)}", file=sys.stderr)
        durations = [milliseconds(result.seconds(name)) for name in names]
        speed = rate(workload, statistics.median(result.rounds[OURS]))
        limit = f"{percent(share)} of {rate(workload, least)}" if least else ABSENT
        rows.append([f"`{workload}`", *durations, times(ratio), speed, limit])
    columns = ["Workload", *(f"{name} ms" for name in names), "Ratio", "Rate", "Share of limit"]
    report.table(columns, rows)
    return outcomes


def draw(file: Path, outcomes: Mapping[Group, list[Outcome]]) -> None:
    core = {g.kind: ratios_of(members) for g, members in outcomes.items() if g.shapes == "core"}
    if not any(core.values()):
        raise BenchmarkError("no core shape has a ratio to draw")
    file.write_text(bar_chart("tensord's speed over the faster of NumPy and PyTorch", core))


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--set", choices=[*SETS, "all"], default="core", help="default: core")
    parser.add_argument("--only", default="", metavar="SUBSTRING", help="of a workload's name")
    parser.add_argument("--rounds", type=positive, default=5, help="default: 5")
    parser.add_argument(
        "--stored", action="store_true", help="store operands once, as the peers keep theirs"
    )
    parser.add_argument(
        "--pause", type=positive, metavar="MS", help="idle before every call, the peers' too"
    )
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="draw the core shapes here")
    options = parser.parse_args()

    groups = {
        group: chosen
        for group in GROUPS
        if options.set in (group.shapes, "all")
        if (chosen := [w for w in SETS[group.shapes] if group.holds(w) and options.only in str(w)])
    }
    if not groups:
        parser.error(f"no workload of the set {options.set!r} has {options.only!r} in its name")
    if options.chart and not any(group.shapes == "core" for group in groups):
        parser.error("--chart draws the core shapes, and none is chosen")
    if options.chart and not options.chart.parent.is_dir():
        parser.error(f"--chart: there is no folder {options.chart.parent}")

    report = Report()
    outcomes: dict[Group, list[Outcome]] = {}
    versions = {"SciPy": importlib.import_module("scipy").__version__}
    with server_and_peers(options.binary, report, "The CPU engine", versions) as (server, peers):
        report.paragraph(
            f"Medians of {options.rounds} paired rounds. The ratio is the faster peer's time over "
            "tensord's, and the rate is tensord's. A dash means that the peer cannot compute it. "
            "The limit is the read bandwidth or the FMA peak, measured in the same rounds."
        )
        for group, workloads in groups.items():
            with report.section(str(group)):
                outcomes[group] = race_all(report, server, peers, workloads, options)
    with report.section("Goals"):
        report_verdicts(report, outcomes)
    if options.chart:
        draw(options.chart, outcomes)
    return 1 if report.failures else 0


if __name__ == "__main__":
    sys.exit(main())
