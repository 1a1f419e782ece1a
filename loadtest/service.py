"""Measures whole requests beside a FastAPI and NumPy service, and the memory that large ones hold.

The services take turns on the CPU, which wrk shares. tensord logs as it does by default, and
uvicorn's access log is off. Each service's answer is checked before and after each of its turns.
The exit status is 0 only if every request meets its goal.
"""

import sys

from bench import wrk
from bench.report import Report
from bench.server import Launcher, argument_parser, positive
from peers import uvicorn_server
from service_checks import memory, throughput


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument(
        "--only", default="", metavar="SUBSTRING", help="of a request's name, as 4x4 or Memory"
    )
    parser.add_argument("--rounds", type=positive, default=3, help="turns for each (default: 3)")
    parser.add_argument("--seconds", type=positive, default=4, help="length of a turn (default: 4)")
    options = parser.parse_args()

    timed = [case for case in throughput.CASES if options.only in case.name]
    weighed = {name: make for name, make in memory.CASES.items() if options.only in name}
    if not timed and not weighed:
        parser.error(f"no request has {options.only!r} in its name")
    if timed:
        wrk.require()

    report, launcher = Report(), Launcher(options.binary)
    report.paragraph("# Whole requests")
    with launcher.serve("--gpu", "off") as server:
        report.setting(server.info(), uvicorn_server.versions())
    if timed:
        with report.section("Requests a second"):
            throughput.run(launcher, report, timed, options.rounds, options.seconds)
    if weighed:
        with report.section("Memory"):
            memory.run(launcher, report, weighed)
    return 1 if report.failures else 0


if __name__ == "__main__":
    sys.exit(main())
