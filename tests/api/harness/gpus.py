"""A server on emulated GPUs whose faults and calls a test controls and sees."""

import numpy as np

from harness.programs import require
from harness.server import CUDA_DOUBLE, wait_until

GPU_WORKERS = 3

OUT_OF_MEMORY = 2
ILLEGAL_ADDRESS = 700

# Far slower on one thread without SIMD than on any GPU, so `auto` sends it to one.
MATRIX = (np.arange(192 * 192).reshape(192, 192) % 7).astype("float32")
SLOW_CPU = ("--threads", 1, "--simd", "baseline")


class Rig:
    """`settings` are the double's, without their prefix: `DEVICES=2`."""

    def __init__(self, launch, folder, *flags, **settings):
        require("g++")
        self._faults, self._trace = folder / "faults", folder / "trace"
        settings |= {"FAULTS": self._faults, "TRACE": self._trace}
        env = {f"CUDA_DOUBLE_{name}": str(value) for name, value in settings.items()}
        self.server = launch(*SLOW_CPU, *flags, env=env, wrapper=CUDA_DOUBLE)
        self.client = self.server.client
        self._calls_seen = 0

    def inject(self, *rules):
        pending = self._faults.with_suffix(".new")
        pending.write_text("".join(f"{rule}\n" for rule in rules))
        pending.replace(self._faults)

    def new_calls(self):
        """The calls since this was last asked, each a dict with its symbol under `call`."""
        lines = self._trace.read_text().splitlines()
        fresh, self._calls_seen = lines[self._calls_seen :], len(lines)
        return [
            {"call": symbol} | dict(field.split("=", 1) for field in fields if "=" in field)
            for symbol, *fields in map(str.split, fresh)
        ]

    def square(self, **fields):
        return self.client.einsum("ij,jk->ik", MATRIX, MATRIX, encoding="base64", **fields)

    def wait_for(self, device, running, queued=0):
        def reached():
            state = (self.server.device(device)["running"], self.server.info()["queued"])
            return state == (running, queued)

        wait_until(reached, 30, f"{running} running on {device} and {queued} queued")


def named(calls, prefix):
    return [call for call in calls if call["call"].startswith(prefix)]
