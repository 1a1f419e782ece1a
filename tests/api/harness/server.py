"""Runs the tensord binary as a child process on a port of its own."""

import os
import re
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from harness.client import Client

ROOT = Path(__file__).resolve().parents[3]
BINARY = Path(os.environ.get("TENSORD_BINARY", ROOT / "target/release/tensord")).resolve()
CUDA_DOUBLE = [ROOT / "tests/with-cuda-double"]

# The CUDA double may have to build itself and compile kernels before the server is ready.
START_SECONDS = 300


def wait_until(condition, seconds, what):
    """Polls `condition` and returns its first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {seconds} s for {what}")
        time.sleep(0.01)
    return value


def _environment(extra, data_home):
    """In `extra`, None removes a variable."""
    # A developer's own settings would change what is under test, and lead it to their own stores.
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("TENSORD_", "AWS_"))}
    variables = inherited | {"XDG_DATA_HOME": data_home} | (extra or {})
    return {name: str(value) for name, value in variables.items() if value is not None}


def run_tensord(*arguments, env=None, wrapper=(), timeout=60):
    """Runs a command that should end by itself, such as `tensord openapi`."""
    command = [str(word) for word in (*wrapper, BINARY, *arguments)]
    with tempfile.TemporaryDirectory(prefix="tensord-test-") as data_home:
        variables = _environment(env, data_home)
        return subprocess.run(
            command, env=variables, capture_output=True, text=True, timeout=timeout
        )


class Server:
    """A tensord process. `wrapper` is a command that execs it, such as `CUDA_DOUBLE`.

    With `wait=False` the constructor returns at once, for a server that may never be ready.
    """

    def __init__(self, *flags, env=None, wrapper=(), wait=True):
        if not BINARY.exists():
            raise FileNotFoundError(f"{BINARY}: run `cargo build --release` or set TENSORD_BINARY")
        # Files, not pipes: a pipe that nobody reads would block the server's logging.
        self._folder = tempfile.TemporaryDirectory(prefix="tensord-test-")
        self._stdout = Path(self._folder.name, "stdout")
        self._stderr = Path(self._folder.name, "stderr")
        self.data_home = Path(self._folder.name, "data")
        self._lines_checked = 0
        self.client = None
        command = [str(word) for word in (*wrapper, BINARY, "--port", 0, *flags)]
        with self._stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
            self._process = subprocess.Popen(
                command,
                env=_environment(env, self.data_home),
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
            )
        self.pid = self._process.pid
        if wait:
            try:
                self.wait_until_ready()
            except BaseException:
                self.stop()
                raise

    @property
    def stdout(self):
        return self._stdout.read_text(errors="replace")

    @property
    def stderr(self):
        return self._stderr.read_text(errors="replace")

    @property
    def exit_code(self):
        """None while the process runs."""
        return self._process.poll()

    def wait_until_listening(self):
        announcement = re.compile(r"^tensord listening on http://\S+:(\d+)\n", re.MULTILINE)
        match = self._wait_while_alive(lambda: announcement.search(self.stdout), "its address")
        self.port = int(match[1])
        self.url = f"http://127.0.0.1:{self.port}"
        self.client = Client(self.url)

    def wait_until_ready(self):
        self.wait_until_listening()
        self._wait_while_alive(lambda: self.client.get("/readyz").ok, "/readyz")

    def _wait_while_alive(self, condition, what):
        def poll():
            assert self.exit_code is None, f"tensord exited early:\n{self.stderr}"
            return condition()

        return wait_until(poll, START_SECONDS, what)

    def wait_for_exit(self, seconds=30):
        return self._process.wait(seconds)

    def info(self):
        return self.client.get("/info").json()

    def device(self, name="cpu"):
        """That device's entry in /info."""
        (entry,) = (device for device in self.info()["devices"] if device["name"] == name)
        return entry

    def wait_until_idle(self, seconds=5):
        """Waits until nothing is queued or running and the host's budget is back to zero."""

        def idle():
            cpu = self.device()
            return not (self.info()["queued"] or cpu["running"] or cpu["memory"]["used"])

        wait_until(idle, seconds, "the server to fall idle and free its memory")

    def assert_cpu_idle(self, seconds):
        """Watches for so long. The counters could be back to zero while a thread still runs."""
        before = self.cpu_seconds()
        time.sleep(seconds)
        assert self.cpu_seconds() - before < 0.1

    def cpu_seconds(self):
        after_name = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        user, system = after_name[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def peak_resident_bytes(self):
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024

    def take_faults(self):
        """The panics and the CUDA double's complaints that were logged since the last call."""
        lines = self.stderr.splitlines()
        fresh, self._lines_checked = lines[self._lines_checked :], len(lines)
        return [line for line in fresh if line.startswith("cuda-double:") or "panicked" in line]

    def stop(self, seconds=10):
        """Interrupts the process, kills it if it lingers, and returns its exit code."""
        self._process.send_signal(signal.SIGINT)
        try:
            return self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            self._process.kill()
            return self._process.wait()

    def kill(self):
        """As `kill -9`."""
        self._process.kill()
        self._process.wait()

    def close(self):
        """Stops the process and fails on any fault that `take_faults` has not yet given out."""
        if self.client:
            self.client.close()
        self.stop()
        faults = self.take_faults()
        self._folder.cleanup()
        assert not faults, "\n".join(faults)
