"""A server that does no work, which shows what the client and the operating system allow."""

import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_SOURCE = Path(__file__).with_suffix(".c")


@contextmanager
def sink(reply_bytes: int = 0) -> Iterator[int]:
    """The loopback port of a process that discards each body, and replies with so many spaces."""
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        program = Path(folder, "sink")
        subprocess.run(["cc", "-O2", "-o", program, _SOURCE], check=True)
        command = [str(program), str(listener.fileno()), str(reply_bytes)]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as process:
            try:
                yield listener.getsockname()[1]
            finally:
                process.kill()
