"""Queries against a matrix of embeddings, under load, with their answers checked."""

from dataclasses import dataclass, field

import numpy as np

from bench import BenchmarkError, wire, wrk
from bench.arrays import Array
from bench.client import Client, Reply, Request

ROWS, WIDTH = 100_000, 384
NAME = "embeddings"
CONNECTIONS = 32
BEST = 10
QUERIES = 128  # More than there are connections, so that requests that wait together differ.
# Scores are about 20, so another query's answer is far outside this and float32's error far inside.
TOLERANCE = 1e-3


@dataclass
class Contender:
    """A service and what has been measured of it. Only tensord has a `device`."""

    name: str
    port: int
    device: str | None = None
    fields: dict[str, object] = field(default_factory=dict)
    loads: list[wrk.Load] = field(default_factory=list)
    batch_sizes: list[int] = field(default_factory=list)  # One for each answer that was checked.


class Search:
    title = "Every score, from /einsum"

    def __init__(self) -> None:
        random = np.random.default_rng(0)
        self.matrix = random.standard_normal((ROWS, WIDTH), np.float32)
        self._queries = random.standard_normal((QUERIES, WIDTH), np.float32)
        self._answers = self._queries.astype(np.float64) @ self.matrix.T.astype(np.float64)

    def upload(self, port: int) -> None:
        with Client(port, timeout=120) as client:
            reply = client.call(Request(f"/tensors/{NAME}", wire.npy(self.matrix), method="PUT"))
        reply.succeeded(200, 201)

    def measure(self, contender: Contender, seconds: int) -> wrk.Load:
        """One more connection, which is not counted, checks answers for as long as wrk runs."""
        requests = [self.request(query.tolist(), contender.fields) for query in self._queries]
        with Client(contender.port, timeout=30) as client:

            def check() -> None:
                index = len(contender.batch_sizes) % QUERIES
                reply = client.call(requests[index])
                self._verify(reply, index, contender)
                contender.batch_sizes.append(int(reply.headers.get("Tensord-Batch", 1)))

            check()  # This also has tensord load the matrix before the clock starts.
            load = wrk.drive(contender.port, requests, CONNECTIONS, seconds, check)
        contender.loads.append(load)
        return load

    def _verify(self, reply: Reply, index: int, contender: Contender) -> None:
        if contender.device:
            reply.computed_on(contender.device)
        if not self.is_right(wire.result_of(reply.succeeded()), self._answers[index]):
            raise BenchmarkError(f"{contender.name} gave a wrong answer")

    def request(self, query: list[float], fields: dict[str, object]) -> Request:
        operands = [{"ref": NAME}, query]
        return wire.json_request(
            "/einsum", {"subscripts": "nd,d->n", "operands": operands} | fields
        )

    def is_right(self, result: Array, scores: Array) -> bool:
        well_formed = result.dtype == np.float32 and result.shape == (ROWS,)
        return bool(well_formed and np.abs(result - scores).max() < TOLERANCE)


class BestRows(Search):
    title = f"The {BEST} best rows, from /graph"

    def request(self, query: list[float], fields: dict[str, object]) -> Request:
        nodes = [
            {"op": "matmul", "inputs": ["rows", "query"], "outputs": ["scores"]},
            {"op": "topk", "k": BEST, "inputs": ["scores"], "outputs": ["best", "index"]},
        ]
        graph = {"inputs": {"rows": {"ref": NAME}, "query": query}, "nodes": nodes}
        return wire.json_request("/graph", graph | {"outputs": ["index"]} | fields)

    def is_right(self, result: Array, scores: Array) -> bool:
        best = -np.sort(np.partition(-scores, BEST)[:BEST])
        well_formed = result.dtype == np.int64 and len(set(result.tolist())) == BEST
        return bool(well_formed and np.abs(scores[result] - best).max() < TOLERANCE)
