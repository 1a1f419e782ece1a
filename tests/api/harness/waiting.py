"""Keeps a device's workers busy, so that requests wait together until the test lets them go."""

import contextlib
import functools
import json
from urllib.parse import urlencode

import numpy as np

from harness import sockets
from harness.files import NPY, npz
from harness.gpus import GPU_WORKERS, MATRIX
from harness.server import wait_until
from harness.tensors import as_base64


class Line(contextlib.ExitStack):
    """The queue of one device. A subclass says how to `hold` and `release` its workers."""

    def __init__(self, server, device):
        super().__init__()
        self.server, self.client, self.device = server, server.client, device

    def join(self, subscripts, *operands, accept=NPY, **fields):
        """Adds an einsum to the end of the queue, and returns the socket of its reply."""
        fields |= {"subscripts": subscripts, "operands": operands}
        return self.join_with("/einsum", fields, accept)

    def join_with(self, path, fields, accept):
        queued = self.server.info()["queued"]
        peer = self._start(path, fields, accept)
        self.wait_for_queued(queued + 1)
        return peer

    def wait_for_queued(self, count):
        wait_until(lambda: self.server.info()["queued"] == count, 30, f"{count} queued")

    def _start(self, path, fields, accept):
        body = json.dumps({"device": self.device} | fields, default=as_base64).encode()
        peer = sockets.start_post(self.server, path, body, {"Accept": accept})
        return self.enter_context(peer)

    def _wait_for_running(self, count):
        def running():
            return self.server.device(self.device)["running"] == count

        wait_until(running, 30, f"{count} running on {self.device}")


@functools.cache
def _ones():
    return npz(a=np.ones((4096, 4096), "int8"), b=np.ones((4096, 4096), "int8"))


def start_product(server, dtype="complex128", **fields):
    """One matrix product that takes a core many seconds. Small integers keep the upload short."""
    fields |= {"subscripts": "ij,jk->ik", "operands": ["a", "b"], "dtype": dtype}
    path = f"/einsum?{urlencode(fields, doseq=True)}"
    return sockets.start_post(server, path, _ones(), {"Accept": NPY})


class CpuLine(Line):
    """For a server with one thread. Only jobs on more than about 50 MB wait here."""

    def __init__(self, server):
        super().__init__(server, "cpu")

    def hold(self):
        self._long_job = self.enter_context(start_product(self.server))
        self._wait_for_running(1)

    def release(self):
        self._long_job.close()


class GpuLine(Line):
    def __init__(self, rig):
        super().__init__(rig.server, "cuda:0")
        self._rig = rig
        self.callback(self.release)

    def hold(self):
        self._rig.inject("stall 0")
        for _ in range(GPU_WORKERS):
            self._start("/einsum", {"subscripts": "ij,jk->ik", "operands": [MATRIX] * 2}, NPY)
        self._wait_for_running(GPU_WORKERS)

    def release(self):
        self._rig.inject()
