"""Markdown reports, printed as they grow, and the verdicts in them."""

import os
import platform
import re
import statistics
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

ABSENT = "-"


class Report:
    def __init__(self, file: Path | None = None) -> None:
        self.failures = 0
        self._file = file
        if file:
            file.write_text("")

    def paragraph(self, text: str) -> None:
        print(text, end="\n\n", flush=True)
        # Saved piece by piece, so that a run that is cut short leaves what it had.
        if self._file:
            with self._file.open("a") as file:
                file.write(text + "\n\n")

    def code(self, text: str) -> None:
        self.paragraph(f"```text\n{text.rstrip()}\n```")

    def table(self, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        cells = [[str(cell) for cell in row] for row in (columns, *rows)]
        widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])
        self.paragraph("\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells))

    def verdict(self, passed: bool) -> str:
        """The word for a table's cell. A failure also counts towards the exit status."""
        self.failures += not passed
        return "pass" if passed else "**FAIL**"

    @contextmanager
    def section(self, title: str) -> Iterator[None]:
        """An exception in a section is reported as its failure, and the next one still runs."""
        self.paragraph(f"## {title}")
        try:
            yield
        except Exception:
            self.paragraph(f"{self.verdict(False)}: this part did not finish.")
            self.code(traceback.format_exc(limit=-3))

    def setting(self, info: Any, versions: Mapping[str, str]) -> None:
        """The hardware and software, given the server's /info."""
        found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
        hardware = [
            found[1] if found else platform.machine(),
            f"{len(os.sched_getaffinity(0))} CPUs",
            f"{memory:.0f} GiB",
            *(device["model"] for device in info["devices"] if device["name"] != "cpu"),
        ]
        software = [
            f"tensord {info['version']} ({info['simd']}, {info['threads']} threads)",
            f"Python {platform.python_version()}",
            *(f"{name} {version}" for name, version in versions.items()),
        ]
        self.paragraph(f"- Hardware: {', '.join(hardware)}\n- Software: {', '.join(software)}")


def milliseconds(seconds: float | None) -> str:
    if seconds is None:
        return ABSENT
    decimals = 3 if seconds < 1e-3 else 2 if seconds < 1e-2 else 1
    return f"{seconds * 1e3:,.{decimals}f}"


def times(ratio: float | None) -> str:
    return ABSENT if ratio is None else f"{ratio:.2f}x"


def percent(share: float | None) -> str:
    return ABSENT if share is None else f"{share:.0%}"


def median_and_range(rates: Sequence[float]) -> str:
    median = statistics.median(rates)
    style = ",.1f" if median < 100 else ",.0f"
    return f"{median:{style}} ({min(rates):{style}} to {max(rates):{style}})"


def mebibytes(size: float) -> str:
    return f"{size / 2**20:,.1f}"


def mean_and_worst(ratios: Mapping[str, float]) -> str:
    """One sentence on the ratios of several workloads, given by name."""
    if not ratios:
        return "No peer ran any of these."
    worst = min(ratios, key=ratios.__getitem__)
    mean = statistics.geometric_mean(ratios.values())
    return (
        f"Geometric mean of {len(ratios)}: **{times(mean)}**. "
        f"Worst: **{times(ratios[worst])}**, `{worst}`."
    )
