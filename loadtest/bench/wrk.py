"""Load from wrk, which takes far less of the shared cores than a client in Python would."""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench import BenchmarkError
from bench.client import Request

SCRIPT = Path(__file__).with_suffix(".lua")


@dataclass(frozen=True)
class Load:
    """Requests a second, and latencies in seconds."""

    rate: float
    median: float
    p99: float


def require() -> None:
    if not shutil.which("wrk"):
        sys.exit("This benchmark needs wrk. On Debian or Ubuntu: apt-get install wrk")


def drive(
    port: int,
    requests: Sequence[Request],
    connections: int,
    seconds: int,
    meanwhile: Callable[[], None] | None = None,
) -> Load:
    """Sends requests in turn, and calls `meanwhile` over and over as it does.

    They may differ only in their bodies.
    """
    path, headers = requests[0].path, requests[0].headers
    with tempfile.TemporaryDirectory() as folder:
        bodies = [Path(folder, str(index)) for index in range(len(requests))]
        for body, request in zip(bodies, requests, strict=True):
            body.write_bytes(b"".join(request.body))
        command = [
            *("wrk", "--threads", "1", "--connections", str(connections)),
            *("--duration", f"{seconds}s", "--timeout", "30s", "--script", str(SCRIPT)),
            *(f"http://127.0.0.1:{port}{path}", "--", headers["Content-Type"], headers["Accept"]),
            *map(str, bodies),
        ]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            while meanwhile and process.poll() is None:
                meanwhile()
            output, _ = process.communicate()
    if process.returncode != 0:
        raise BenchmarkError(f"wrk exited with {process.returncode}:\n{output}")
    totals = json.loads(output.splitlines()[-1])
    if totals["errors"] or not totals["requests"]:
        raise BenchmarkError(f"requests failed:\n{output}")
    return Load(totals["requests"] / totals["seconds"], totals["median"], totals["p99"])
