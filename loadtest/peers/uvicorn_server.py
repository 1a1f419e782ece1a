"""Runs a FastAPI service on loopback, in each of the ways that can use every core."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from bench import BenchmarkError

NAME = "FastAPI + NumPy"


@dataclass(frozen=True)
class Setup:
    workers: int
    blas_threads: int
    thread_pool: bool = False

    def __str__(self) -> str:
        pool = ", thread pool" if self.thread_pool else ""
        return f"workers={self.workers}, BLAS threads={self.blas_threads}{pool}"


def versions() -> dict[str, str]:
    return {name: version(name) for name in ("NumPy", "FastAPI", "uvicorn", "uvloop", "orjson")}


def setups() -> list[Setup]:
    cores = len(os.sched_getaffinity(0))
    # NumPy releases the GIL in BLAS, so a thread pool also runs in parallel, on one shared matrix.
    return list(dict.fromkeys([Setup(cores, 1), Setup(1, cores), Setup(1, 1, thread_pool=True)]))


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def serve(module: str, setup: Setup, **settings: str) -> Iterator[int]:
    """The port of the app in peers/`module`.py, once it is ready. `settings` are its variables."""
    port = _free_port()
    command = [
        *(sys.executable, "-m", "uvicorn", f"peers.{module}:app"),
        *("--app-dir", str(Path(__file__).resolve().parents[1])),
        *("--host", "127.0.0.1", "--port", str(port), "--workers", str(setup.workers)),
        *("--loop", "uvloop", "--http", "httptools", "--no-access-log", "--no-proxy-headers"),
    ]
    variables = os.environ | {
        **settings,
        "PEER_THREAD_POOL": str(int(setup.thread_pool)),
        "OPENBLAS_NUM_THREADS": str(setup.blas_threads),
    }
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(command, env=variables, stdout=log, stderr=log, process_group=0)
        try:
            _wait_for_workers(process, Path(log.name), setup.workers, port)
            yield port
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _wait_for_workers(process: subprocess.Popen[bytes], log: Path, count: int, port: int) -> None:
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline and process.poll() is None:
        if log.read_text().count("Application startup complete") >= count:
            with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                return
        time.sleep(0.05)
    raise BenchmarkError(f"uvicorn did not start:\n{log.read_text()[-2000:]}")
