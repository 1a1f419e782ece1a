"""Large graphs that add their rows together, to which the CPU's slabs each give a part."""

import functools
import math

import numpy as np
import pytest

from harness.backend import Backend
from harness.devices import ON_EACH_WIDTH, ON_THE_CPU
from harness.graphs import assert_outputs, node, run_graph
from harness.tensors import DTYPES, assert_identical
from oracle.masked import expect_outputs
from oracle.programs import evaluate_all
from oracle.reduce import OPS
from sampling.reductions import reduction
from sampling.values import pick, seeded, tensor

# The shape of a row, and the axes.
LAYOUTS = [((), None), ((257,), None), ((3,), 0), ((101,), 0), ((7, 33), (0, 2)), ((5, 19), (0, 1))]
# A little over the least that is cut.
BYTES = 2_400_000


@functools.cache
def totals(op):
    rng, judged = seeded("totals", op), []
    for dtype in ["float32", *rng.choice(DTYPES, 3).tolist()]:
        row, axis = pick(rng, LAYOUTS)
        shape = (BYTES // np.dtype(dtype).itemsize // math.prod(row), *row)
        case = reduction(rng, op, dtype, shape, axis)
        if rng.random() < 0.3:
            # Whole slabs then have nothing that counts.
            case["where"] = rng.random(shape) < np.linspace(-1, 1, math.prod(shape)).reshape(shape)
        judged.append((case, expect_outputs(case)))
    return [pair for pair in judged if pair[1] is not None]


@ON_EACH_WIDTH
@pytest.mark.parametrize("op", [op for op in OPS if "arg" not in op])
def test_reductions_of_a_map(backend, op):
    assert totals(op)
    for case, expected in totals(op):
        inputs = {"x": case["input"], "yes": np.array(True)}
        mask = {"where": "mask"} if "where" in case else {}
        inputs |= {"mask": case["where"]} if mask else {}
        nodes = [node("a", "where", "yes", "x", "x"), node("y", op, "a", axis=case["axis"], **mask)]
        expected.result.check(run_graph(backend, inputs, nodes, ["y"])["y"])


# The nodes after `a`, and the outputs.
GRAPHS = {
    "several totals": (
        [node("y", "sum", "a"), node("low", "min", "a", axis=0), node("all", "sum", "x", axis=0)],
        ["y", "low", "all"],
    ),
    "a total and its terms": ([node("y", "sum", "a", axis=0)], ["y", "a"]),
    "a total that every row reads": (
        [node("total", "sum", "a"), node("y", "subtract", "a", "total")],
        ["y"],
    ),
    "rows after a total": (
        [node("total", "sum", "a", axis=0), node("y", "max", "a", axis=-1)],
        ["total", "y"],
    ),
    "a total of rows' results": ([node("b", "max", "a", axis=-1), node("y", "sum", "b")], ["y"]),
    "a total of some columns": (
        [node("b", "slice", "a", axis=-1, step=-2), node("y", "sum", "b", axis=0)],
        ["y"],
    ),
    "a total of some rows": ([node("b", "slice", "a", step=2), node("y", "sum", "b")], ["y"]),
    "a total in another order": (
        [node("b", "transpose", "a"), node("y", "sum", "b", axis=-1)],
        ["y"],
    ),
    "positions": ([node("y", "argmax", "a", axis=0), node("at", "argmin", "a")], ["y", "at"]),
}


@ON_THE_CPU
@pytest.mark.parametrize("name", GRAPHS)
def test_integer_graphs(backend, name):
    nodes, outputs = [node("a", "multiply", "x", "x"), *GRAPHS[name][0]], GRAPHS[name][1]
    for shape in [(2063, 257), (33_001, 9), (4099, 7, 11)]:
        inputs = {"x": seeded("integer totals").integers(-(2**20), 2**20, shape)}
        values = evaluate_all(nodes, inputs)
        assert_outputs(run_graph(backend, inputs, nodes, outputs), {n: values[n] for n in outputs})


@ON_THE_CPU
def test_what_a_slab_rounds_away_is_kept(backend):
    x = np.ones(400_000)
    x[0], x[-1] = 2.0**80, -(2.0**80)
    # A large term may swallow the few that it is first added to.
    x[1:5000] = x[-5000:-1] = 0
    nodes = [node("a", "negative", "x"), node("y", "sum", "a")]
    assert_outputs(run_graph(backend, {"x": x}, nodes, ["y"]), {"y": np.float64(-390_000)})


def test_the_number_of_threads_changes_no_bit(shared):
    backends = [Backend(shared("--gpu", "off", "--threads", count)) for count in (1, 3)]
    inputs = {"x": tensor(seeded("total threads"), (33_001, 9), "float64")}
    nodes = [node("a", "square", "x"), node("y", "var", "a", axis=0)]
    assert_identical(*(run_graph(backend, inputs, nodes, ["y"])["y"] for backend in backends))


def test_the_terms_of_a_total_are_never_held_whole(shared):
    backend = Backend(shared("--gpu", "off", "--max-memory", "64MiB"))
    rows, columns = np.arange(5000), np.arange(3000)
    nodes = [node("gap", "subtract", "rows", "columns"), node("size", "abs", "gap")]
    nodes.append(node("y", "sum", "size"))
    inputs = {"rows": rows[:, None], "columns": columns}
    expected = sum(abs(row - columns).sum() for row in rows)
    assert_outputs(run_graph(backend, inputs, nodes, ["y"]), {"y": expected})
