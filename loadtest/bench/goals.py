"""The CPU engine's goals, and a table of how a run stands against them."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from bench.limits import Limit, limit_of
from bench.report import Report, percent, times
from bench.workload import Reduction, Workload


@dataclass(frozen=True)
class Group:
    """Workloads of one kind from one set of shapes, and the ratios that they should reach."""

    kind: str
    shapes: str
    mean: float
    worst: float

    def __str__(self) -> str:
        return f"{self.kind}, {self.shapes} shapes"

    def holds(self, workload: Workload) -> bool:
        return isinstance(workload, Reduction) == (self.kind == "Reductions")


@dataclass(frozen=True)
class Outcome:
    """tensord's speed over the faster peer's, and as a share of the machine's limit."""

    workload: Workload
    ratio: float | None
    share: float | None


GROUPS = [
    Group("Reductions", "core", mean=4, worst=1),
    Group("Einsum", "core", mean=1.6, worst=0.75),
    Group("Reductions", "other", mean=3, worst=1),
    Group("Einsum", "other", mean=1.6, worst=0.75),
    Group("Reductions", "random", mean=3, worst=1),
    Group("Einsum", "random", mean=1.6, worst=0.75),
]
_SHARES = {Limit.READ: 0.8, Limit.FMA: 0.7}


def ratios_of(outcomes: Sequence[Outcome]) -> dict[str, float]:
    """By name, for the workloads that a peer could compute."""
    return {str(each.workload): each.ratio for each in outcomes if each.ratio}


def report_verdicts(report: Report, outcomes: Mapping[Group, Sequence[Outcome]]) -> None:
    rows = []

    def judge(name: str, value: float, goal: float, show: Callable[[float], str], of: str) -> None:
        rows.append([name, show(value), show(goal), report.verdict(value >= goal), of])

    def judge_worst(
        name: str, values: Mapping[str, float], goal: float, show: Callable[[float], str]
    ) -> None:
        worst = min(values, key=values.__getitem__)
        reached = f"{sum(value >= goal for value in values.values())} of {len(values)} reach it"
        judge(name, values[worst], goal, show, f"{reached}; the worst is `{worst}`")

    for group, members in outcomes.items():
        if ratios := ratios_of(members):
            mean = statistics.geometric_mean(ratios.values())
            judge(f"{group}: geometric mean", mean, group.mean, times, f"{len(ratios)} in all")
            judge_worst(f"{group}: worst", ratios, group.worst, times)
    for limit, goal in _SHARES.items():
        if shares := {
            str(each.workload): each.share
            for members in outcomes.values()
            for each in members
            if each.share and limit_of(each.workload) is limit
        }:
            judge_worst(f"Share of {limit.value}: worst", shares, goal, percent)
    report.table(["Measure", "Result", "Goal", "Verdict", "Shapes"], rows)
