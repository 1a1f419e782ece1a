"""Starts a tensord on loopback, and reads what the operating system knows of it (Linux only)."""

import argparse
import ctypes
import json
import os
import re
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench import BenchmarkError
from bench.client import TRANSPORT_ERRORS, Client, Request

ROOT = Path(__file__).resolve().parents[2]


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    """A parser with the options that every benchmark takes."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--binary",
        type=Path,
        default=ROOT / "target/release/tensord",
        help="the server to measure (default: target/release/tensord)",
    )
    return parser


def positive(text: str) -> int:
    """The type of an option that counts rounds, seconds or the like."""
    if (count := int(text)) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return count


@dataclass(frozen=True)
class Server:
    pid: int
    port: int

    def client(self, timeout: float = 120) -> Client:
        return Client(self.port, timeout)

    def info(self) -> Any:
        with self.client() as client:
            return json.loads(client.call(Request("/info", method="GET")).body)

    def cpu_seconds(self) -> float:
        """CPU time of all its threads. /proc/PID/stat would round it to 10 ms."""
        clock = ctypes.c_int()
        if ctypes.CDLL(None).clock_getcpuclockid(self.pid, ctypes.byref(clock)) != 0:
            raise BenchmarkError("the server has exited")
        return time.clock_gettime(clock.value)

    def peak_bytes(self) -> int:
        """The most memory that has been resident at once since it started."""
        found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{self.pid}/status").read_text())
        if not found:
            raise BenchmarkError("the server has exited")
        return int(found[1]) * 1024


@dataclass(frozen=True)
class Launcher:
    """How to run the binary: perhaps under a wrapper that execs it, or with more variables."""

    binary: Path
    wrapper: Sequence[str] = ()
    variables: Mapping[str, str] = field(default_factory=dict)

    def command(self, *arguments: str) -> list[str]:
        return [*self.wrapper, str(self.binary.absolute()), *arguments]

    def environment(self) -> dict[str, str]:
        return {**os.environ, **self.variables}

    @contextmanager
    def serve(self, *flags: str, patience: float = 60) -> Iterator[Server]:
        """A server that is ready. An exception in the block gains the end of its log as a note."""
        with tempfile.TemporaryFile() as log:
            process = subprocess.Popen(
                self.command("--host", "127.0.0.1", "--port", "0", *flags),
                stdout=subprocess.PIPE,
                stderr=log,
                env=self.environment(),
            )
            try:
                deadline = time.monotonic() + patience
                server = Server(process.pid, _read_port(process, patience))
                _wait_until_ready(server, process, deadline)
                yield server
            except Exception as error:
                start = max(0, os.fstat(log.fileno()).st_size - 2000)
                if tail := os.pread(log.fileno(), 2000, start).decode(errors="replace"):
                    error.add_note(f"The server's log ends:\n{tail}")
                raise
            finally:
                _stop(process)


def _read_port(process: subprocess.Popen[bytes], patience: float) -> int:
    assert process.stdout is not None
    readable, _, _ = select.select([process.stdout], [], [], patience)
    line = process.stdout.readline().decode() if readable else ""
    found = re.match(r"tensord listening on http://127\.0\.0\.1:(\d+)", line)
    if not found:
        raise BenchmarkError(f"the server did not start; it printed {line!r}")
    return int(found[1])


def _wait_until_ready(server: Server, process: subprocess.Popen[bytes], deadline: float) -> None:
    while time.monotonic() < deadline and process.poll() is None:
        with suppress(*TRANSPORT_ERRORS), server.client(timeout=2) as client:
            if client.call(Request("/readyz", method="GET")).status == 200:
                return
        time.sleep(0.02)
    raise BenchmarkError("the server never became ready")


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.send_signal(signal.SIGINT)
    try:
        process.communicate(timeout=3)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
