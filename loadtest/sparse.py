"""Times reductions of sparse arrays on the CPU beside SciPy.

tensord's time is the `decode` and `compute` entries of Server-Timing, on stored tensors. The first
has the packing, which checks every index. SciPy builds its array from the same three, and reduces
it. The exit status is 0 only if every answer agrees with SciPy's in float64.
"""

import functools
import importlib
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench import BenchmarkError
from bench.arrays import Array
from bench.race import OURS, Contender, Race, race, race_each, report_races, server_and_peers
from bench.report import Report
from bench.server import Server, argument_parser, positive
from bench.timing import wall_seconds
from bench.wire import json_request, result_of, store_request

PEER = "SciPy"
FORMS = ("CSR", "COO in order", "COO shuffled")
SHAPES = [(4_001, 3_001), (100_003, 50_021), (2_000_003, 2_000_003)]
VALUES = 2_000_000


@dataclass(frozen=True)
class Case:
    form: str
    shape: tuple[int, int]
    op: str
    axis: int

    def __str__(self) -> str:
        return f"{self.op} {'x'.join(map(str, self.shape))} axis={self.axis}"

    def in_scipy(self, fields: dict[str, Array]) -> Array:
        sparse = importlib.import_module("scipy.sparse")
        if "indptr" in fields:
            array = sparse.csr_array(tuple(fields.values()), self.shape)
        else:
            array = sparse.coo_array(tuple(fields.values()), self.shape)
        result: Any = getattr(array, self.op)(self.axis)
        return np.asarray(result.toarray() if sparse.issparse(result) else result)


@functools.lru_cache(1)
def fields_of(form: str, shape: tuple[int, int]) -> dict[str, Array]:
    """Those of `sparse` that are tensors, in SciPy's order."""
    random = np.random.default_rng(0)
    cells = random.choice(shape[0] * shape[1], VALUES, replace=False)
    rows, columns = np.divmod(cells if form == "COO shuffled" else np.sort(cells), shape[1])
    values = random.uniform(0.1, 4, VALUES).astype(np.float32)
    if form != "CSR":
        return {"values": values, "indices": np.stack([rows, columns]).astype(np.int32)}
    indptr = np.searchsorted(rows, np.arange(shape[0] + 1)).astype(np.int32)
    return {"values": values, "indices": columns.astype(np.int32), "indptr": indptr}


def cases(form: str) -> Iterator[Case]:
    return (Case(form, own, op, axis) for own in SHAPES for op in ("sum", "max") for axis in (0, 1))


def race_one(server: Server, case: Case, rounds: int) -> Race:
    fields = fields_of(case.form, case.shape)
    expected = case.in_scipy(fields | {"values": fields["values"].astype(np.float64)})
    sparse = {"shape": case.shape} | {name: {"ref": name} for name in fields}
    options = {"op": case.op, "axis": case.axis, "device": "cpu"}
    request = json_request("/reduce", {"sparse": sparse, **options})
    with server.client() as client:
        for name, tensor in fields.items():
            client.call(store_request(name, tensor)).succeeded(200, 201)
        result = result_of(client.call(request).computed_on("cpu"))
        if not np.all(np.abs(result - expected) <= 1e-7 * expected):
            raise BenchmarkError("the result differs from SciPy's")

        def ours() -> float:
            reply = client.call(request).computed_on("cpu")
            return reply.seconds("decode") + reply.seconds("compute")

        theirs = functools.partial(wall_seconds, lambda: case.in_scipy(fields))
        contenders: dict[str, Contender] = {OURS: ours, PEER: theirs}
        return race(server, contenders, rounds)


def race_all(report: Report, server: Server, form: str, rounds: int) -> None:
    results = race_each(report, cases(form), lambda own: race_one(server, own, rounds))
    report_races(report, "Reduction", [PEER], results)


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--rounds", type=positive, default=3, help="default: 3")
    options = parser.parse_args()

    report, versions = Report(), {PEER: importlib.import_module("scipy").__version__}
    with server_and_peers(options.binary, report, "Sparse arrays", versions) as (server, _):
        report.paragraph(
            f"Each has {VALUES:,} float32 values. Medians of {options.rounds} paired rounds. "
            "The ratio is SciPy's time over tensord's."
        )
        for form in FORMS:
            with report.section(form):
                race_all(report, server, form, options.rounds)
    return 1 if report.failures else 0


if __name__ == "__main__":
    sys.exit(main())
