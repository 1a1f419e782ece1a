"""tensord's engine and its peers on the CPU, taking turns in paired rounds."""

import functools
import importlib
import statistics
import time
from argparse import ArgumentParser
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from bench import BenchmarkError
from bench.client import Client
from bench.contenders import checked_call, fastest_run
from bench.operands import operands_for
from bench.oracle import Oracle
from bench.peers import NumPyLike, Peer, PyTorch
from bench.report import Report, mean_and_worst, milliseconds, times
from bench.server import Launcher, Server
from bench.timing import paired_ratio, sample, settle, wall_seconds
from bench.wire import store_request
from bench.workload import Workload

OURS = "tensord"

T = TypeVar("T")

# Runs once, and gives its seconds.
Contender = Callable[[], float]


@dataclass(frozen=True)
class Race:
    """Each contender's seconds in each round."""

    rounds: Mapping[str, list[float]]

    def seconds(self, name: str) -> float | None:
        return statistics.median(self.rounds[name]) if name in self.rounds else None

    def ratio(self, *rivals: str) -> float | None:
        """The time of the fastest of these over ours, if any of them ran."""
        ran = [self.rounds[name] for name in rivals if name in self.rounds]
        return paired_ratio(min(ran, key=statistics.median), self.rounds[OURS]) if ran else None


def load_peers(threads: int) -> list[Peer]:
    torch = PyTorch("cpu")
    torch.library.set_num_threads(threads)
    importlib.import_module("threadpoolctl").threadpool_limits(threads)
    return [NumPyLike("NumPy", "scipy.special"), torch]


@contextmanager
def server_and_peers(
    binary: Path, report: Report, title: str, versions: Mapping[str, str] | None = None
) -> Iterator[tuple[Server, list[Peer]]]:
    """They have as many threads as each other. The report begins with the title and the setting."""
    with (
        TemporaryDirectory() as store,
        Launcher(binary).serve("--gpu", "off", "--store", store) as server,
    ):
        info = server.info()
        peers = load_peers(info["threads"])
        report.paragraph(f"# {title}")
        report.setting(info, {**{peer.name: peer.version for peer in peers}, **(versions or {})})
        yield server, peers


def chosen(
    parser: ArgumentParser, kinds: Mapping[str, Sequence[T]], only: str
) -> dict[str, list[T]]:
    """The cases that have `only` in their name or kind. If none has, that is a usage error."""
    found = {
        kind: [own for own in cases if only in f"{kind} {own}"] for kind, cases in kinds.items()
    }
    if not any(found.values()):
        parser.error(f"no case or kind has {only!r} in its name")
    return {kind: cases for kind, cases in found.items() if cases}


def contenders_for(
    workload: Workload, server: Server, client: Client, peers: Sequence[Peer], stored: bool = False
) -> dict[str, Contender]:
    """tensord and each peer that can compute the workload, all warmed up."""
    operands = operands_for(workload)
    oracle = Oracle(workload, operands)
    names = [f"operand{index}" for index in range(len(operands))] if stored else []
    for name, operand in zip(names, operands, strict=False):
        client.call(store_request(name, operand)).succeeded(200, 201)
    request = workload.request(operands, names, device="cpu")

    def ours() -> float:
        reply, _ = checked_call(client, request, oracle, "cpu")
        return reply.seconds("compute")

    ours()  # The peers warm up too, while their forms are checked.
    contenders: dict[str, Contender] = {OURS: ours}
    for peer in peers:
        quiet(server)
        if run := fastest_run(peer, workload, operands, oracle, wall_seconds):
            contenders[peer.name] = functools.partial(wall_seconds, run.compute)
    return contenders


def race(server: Server, contenders: Mapping[str, Contender], rounds: int) -> Race:
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, measure in contenders.items():
            quiet(server)
            seconds[name].append(sample(measure))
    return Race(seconds)


def race_each(
    report: Report, cases: Iterable[T], run: Callable[[T], Race]
) -> Iterator[tuple[T, Race]]:
    """A case that goes wrong is reported as a failure, and the rest still run."""
    for case in cases:
        try:
            result = run(case)
        except BenchmarkError as error:
            report.paragraph(f"{report.verdict(False)}: `{case}`: {error}")
            continue
        yield case, result


def report_races(
    report: Report, heading: str, rivals: Sequence[str], results: Iterable[tuple[object, Race]]
) -> None:
    """A table of everyone's times and the ratio to the fastest rival, and then the mean ratio."""
    names = [OURS, *rivals]
    rows, ratios = [], {}
    for case, result in results:
        ratio = ratios[str(case)] = result.ratio(*rivals) or 0
        durations = [milliseconds(result.seconds(name)) for name in names]
        rows.append([f"`{case}`", *durations, times(ratio)])
    report.table([heading, *(f"{name} ms" for name in names), "Ratio"], rows)
    report.paragraph(mean_and_worst(ratios))


def quiet(server: Server) -> None:
    """Waits until neither the server nor the peers' threads use the CPU."""
    settle(lambda: time.process_time() + server.cpu_seconds())
