"""Kept-alive connections for the many small cases, where `requests` costs more than the oracle."""

import collections
import contextlib
import http.client
import select
import time
from datetime import timedelta
from urllib.parse import urlsplit

from harness.sockets import as_reply


class Connections:
    """Threads may share it: each request has a connection to itself."""

    def __init__(self, url, timeout):
        self._address, self._timeout = urlsplit(url).netloc, timeout
        self._idle = collections.deque()

    def post(self, path, body):
        connection, start = self._take(), time.perf_counter()
        try:
            connection.request("POST", path, body, {"Accept": "*/*"})
            raw = connection.getresponse()
            elapsed = timedelta(seconds=time.perf_counter() - start)
            reply = as_reply(raw)
            reply.elapsed = elapsed
        except BaseException:
            connection.close()
            raise
        if not raw.will_close:
            self._idle.append(connection)
        return reply

    def close(self):
        while self._idle:
            self._idle.pop().close()

    def _take(self):
        with contextlib.suppress(IndexError):
            while _was_dropped(connection := self._idle.pop()):
                connection.close()
            return connection
        return http.client.HTTPConnection(self._address, timeout=self._timeout)


def _was_dropped(connection):
    events = select.poll()
    events.register(connection.sock, select.POLLIN)
    return bool(events.poll(0))
