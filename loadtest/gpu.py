"""Checks and times the whole CUDA path in one visit to a GPU, in under 8 minutes.

Needs only the release binary, NumPy and PyTorch, and no network: `python3 loadtest/gpu.py`. CuPy
and compute-sanitizer are used if they are there. A failed stage does not stop the later ones, and
the exit status is 0 only if none failed.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

from bench.report import Report
from bench.server import ROOT, Launcher, argument_parser
from gpu_stages import benchmark, comparison, selftests
from gpu_stages.libraries import library_path
from gpu_stages.visit import NotRun, Visit

# The rest of the 8 minutes is for the work in hand when time runs out, and for shutting down.
TOTAL_SECONDS = 450
# An emulated GPU's speed says nothing, so a rehearsal's limit is only there to end a hang.
REHEARSAL_STAGE_SECONDS = 600

# Each with the most seconds that it may take. The benchmark gets all that the others leave.
STAGES: list[tuple[str, Callable[[Visit], None], float]] = [
    ("Selftest", selftests.plain, 180),
    ("compute-sanitizer memcheck", selftests.memcheck, 45),
    ("compute-sanitizer racecheck", selftests.racecheck, 45),
    ("Comparison with NumPy", comparison.run, 50),
    ("Benchmark", benchmark.run, TOTAL_SECONDS),
]


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--out", type=Path, metavar="FILE", help="also save the report here")
    parser.add_argument("--seed", type=int, default=0, help="of the comparison (default: 0)")
    parser.add_argument(
        "--rehearse", action="store_true", help="try this script with tiny sizes on the CUDA double"
    )
    options = parser.parse_args()
    end = time.monotonic() + TOTAL_SECONDS

    report = Report(options.out)
    report.paragraph("# The CUDA path")
    if options.rehearse:
        launcher = Launcher(options.binary, wrapper=[str(ROOT / "tests/with-cuda-double")])
        report.paragraph("**A rehearsal on an emulated GPU: every figure below is meaningless.**")
    else:
        libraries = library_path()
        launcher = Launcher(options.binary, variables={"LD_LIBRARY_PATH": libraries})
        report.paragraph(f"The server's `LD_LIBRARY_PATH` is `{libraries}`.")

    summary = []
    for title, stage, budget in STAGES:
        start, failures = time.monotonic(), report.failures
        deadline = start + REHEARSAL_STAGE_SECONDS if options.rehearse else min(start + budget, end)
        outcome = "pass"
        with report.section(title):
            try:
                stage(Visit(launcher, report, deadline, options.seed, options.rehearse))
            except NotRun as reason:
                outcome = f"**NOT RUN**: {reason}"
                report.paragraph(outcome)
        if report.failures > failures:
            outcome = "**FAIL**"
        summary.append([title, f"{time.monotonic() - start:.0f}", outcome])

    report.paragraph("## Summary of the rehearsal" if options.rehearse else "## Summary")
    report.table(["Stage", "Seconds", "Outcome"], summary)
    return 1 if report.failures else 0


if __name__ == "__main__":
    sys.exit(main())
