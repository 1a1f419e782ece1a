"""An HTTP client that does not copy large bodies, so that timings are the server's."""

import http.client
import re
import select
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from bench import BenchmarkError

TRANSPORT_ERRORS = (OSError, http.client.HTTPException)

Piece = bytes | memoryview


@dataclass(frozen=True)
class Request:
    path: str
    body: Sequence[Piece] = ()
    headers: Mapping[str, str] = field(default_factory=dict)
    method: str = "POST"

    @property
    def size(self) -> int:
        return sum(len(piece) for piece in self.body)


@dataclass(frozen=True)
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def succeeded(self, *statuses: int) -> Self:
        """This reply, provided that it has one of these statuses, or 200 if none is given."""
        if self.status not in (statuses or (200,)):
            raise BenchmarkError(f"status {self.status}: {self.body[:400]!r}")
        return self

    def computed_on(self, device: str) -> Self:
        """This reply, provided that it is a success from that device."""
        if self.succeeded().headers["Tensord-Device"] != device:
            raise BenchmarkError(f"ran on {self.headers['Tensord-Device']}, not {device}")
        return self

    def seconds(self, entry: str) -> float:
        """One entry of Server-Timing."""
        timing = self.headers.get("Server-Timing", "")
        found = re.search(rf"\b{entry};dur=([\d.]+)", timing)
        if not found:
            raise BenchmarkError(f"no {entry} in Server-Timing: {timing!r}")
        # A duration that was rounded to zero would make a ratio infinite.
        return max(float(found[1]) / 1e3, 1e-6)


class Client:
    """One connection. It takes no host, so traffic cannot leave this machine."""

    def __init__(self, port: int, timeout: float) -> None:
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def call(self, request: Request) -> Reply:
        self.send(request)
        return self.receive()

    def send(self, request: Request) -> None:
        """Sends the body as it is. A request may frame it itself, truthfully or not."""
        headers = dict(request.headers)
        if request.body and "Transfer-Encoding" not in headers:
            headers.setdefault("Content-Length", str(request.size))
        self._connection.request(request.method, request.path, request.body or None, headers)

    def answered(self, within: float) -> bool:
        """Whether the server begins a reply, or hangs up, within so many seconds."""
        readable, _, _ = select.select([self._connection.sock], [], [], within)
        return bool(readable)

    def receive(self) -> Reply:
        response = self._connection.getresponse()
        return Reply(response.status, response.headers, response.read())
