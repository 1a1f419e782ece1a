"""Requests that keep the server busy for many seconds."""

import numpy as np

from bench import BenchmarkError
from bench.arrays import Array
from bench.client import Request
from bench.wire import json_request
from bench.workload import einsum


class HugeProduct:
    """The square of a float32 matrix: some four seconds' work for each of the server's threads."""

    def __init__(self, threads: int) -> None:
        side = min(round(6400 * threads ** (1 / 3)), 16_384)
        self.workload = einsum("ij,jk->ik", "float32", side)
        self._matrix = np.random.default_rng(0).random((side, side), dtype=np.float32) - 0.5

    def request(self, **fields: object) -> Request:
        return self.workload.request([self._matrix, self._matrix], (), **fields)

    def check(self, result: Array) -> None:
        """Freivalds' test, since computing the product again would take as long as the job."""
        probe = np.random.default_rng(1).standard_normal(len(self._matrix), dtype=np.float32)
        expected = self._matrix @ (self._matrix @ probe)
        if not np.abs(result @ probe - expected).max() <= 1e-4 * np.abs(expected).max():
            raise BenchmarkError(f"the answer to {self.workload} is wrong")


def long_search(**fields: object) -> Request:
    """The most operands that "optimal" takes, all joined and all alike, so little can be pruned."""
    count, shared = 20, 0
    inputs = [[shared] for _ in range(count)]
    bonds = [(i, (i + step) % count) for i in range(count) for step in (1, 4)]
    for label, ends in enumerate(bonds, start=1):
        for end in ends:
            inputs[end].append(label)
    return json_request(
        "/einsum",
        {
            "sublists": {"inputs": inputs, "output": [shared]},
            "operands": [np.ones([2] * len(labels)).tolist() for labels in inputs],
            "optimize": "optimal",
            **fields,
        },
    )
