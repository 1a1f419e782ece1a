"""Large graphs that the CPU takes a slab of rows at a time give what their nodes give singly."""

import functools

import numpy as np
import pytest

from harness.backend import Backend
from harness.devices import ON_EACH_WIDTH, ON_THE_CPU
from harness.graphs import assert_outputs, call, check_judged, node, run_graph, send
from harness.replies import assert_problem
from harness.tensors import assert_identical
from oracle.nodes import expect_node
from oracle.programs import evaluate_all
from sampling.values import seeded, tensor

# Each is a little over the least that is cut, and leaves a short last slab.
SHAPES = [(1031, 257), (33_001, 9), (67, 61, 73), (523, 523)]

CENTRED = [node("peak", "max", "x", axis=-1, keepdims=True), node("a", "subtract", "x", "peak")]
# The nodes after those, and the outputs.
GRAPHS = {
    "private intermediates": ([node("y", "sum", "a", axis=-1)], ["y"]),
    "intermediates that are outputs": ([node("y", "sum", "a", axis=-1)], ["peak", "y", "a"]),
    "one that is read again later": (
        [
            node("total", "sum", "a", axis=-1, keepdims=True),
            node("running", "cumsum", "total", axis=0),
            node("y", "add", "a", "running"),
        ],
        ["y"],
    ),
    "rows that are joined": (
        [node("both", "concatenate", "a", "x", "peak", axis=-1), node("y", "sum", "both", axis=-1)],
        ["y"],
    ),
    "a reduction across rows": (
        [node("least", "min", "a", axis=0), node("y", "add", "a", "least")],
        ["y"],
    ),
    "a row that all read": (
        [node("last", "slice", "a", start=-1), node("y", "add", "a", "last")],
        ["y"],
    ),
    "rows in reverse": ([node("b", "slice", "a", step=-1), node("y", "add", "a", "b")], ["y"]),
    "neighbouring rows": (
        [
            node("early", "slice", "a", stop=-1),
            node("late", "slice", "a", start=1),
            node("y", "subtract", "late", "early"),
        ],
        ["y"],
    ),
    "columns in reverse": (
        [node("b", "slice", "a", axis=-1, step=-2), node("y", "sum", "b", axis=-1)],
        ["y"],
    ),
    "a transpose": ([node("b", "transpose", "a"), node("y", "sum", "b", axis=-1)], ["y"]),
}


@ON_THE_CPU
@pytest.mark.parametrize("name", GRAPHS)
def test_integer_graphs(backend, name):
    nodes, outputs = [*CENTRED, *GRAPHS[name][0]], GRAPHS[name][1]
    for shape in SHAPES:
        inputs = {"x": seeded("slabs").integers(-(2**40), 2**40, shape)}
        values = evaluate_all(nodes, inputs)
        assert_outputs(run_graph(backend, inputs, nodes, outputs), {n: values[n] for n in outputs})


@ON_THE_CPU
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_mask_and_positions(backend, shape):
    x = seeded("masked slabs").integers(-(2**40), 2**40, shape)
    nodes = [*CENTRED, node("high", "less", 0, "x")]
    nodes.append(node(["y", "valid"], "argmin", "a", axis=1, where="high"))
    masked = np.where(x > 0, x - x.max(-1, keepdims=True), 1)
    expected = {"y": masked.argmin(1), "valid": (x > 0).any(1)}
    assert_outputs(run_graph(backend, {"x": x}, nodes, list(expected)), expected)


# With the size of each label.
PRODUCTS = {
    "bi,bi,bi->b": {"b": 33_001, "i": 19},
    "bi,b,i->bi": {"b": 2063, "i": 257},
    "bi,ij,bj->b": {"b": 40_009, "i": 7, "j": 17},
    "bij,bjk,bkl->bil": {"b": 70_001, "i": 3, "j": 3, "k": 3, "l": 3},
    "abij,abjk,kl->abil": {"a": 3, "b": 41, "i": 70, "j": 9, "k": 65, "l": 11},
    "bij,bji,bi->b": {"b": 140_009, "i": 4, "j": 5},
    # The two products have other rows.
    "bi,bi,bj->ij": {"b": 33_001, "i": 19, "j": 3},
    "bi,bi,ib->ib": {"b": 751, "i": 751},
    "ij,ij,kj->ki": {"i": 2063, "j": 257, "k": 3},
    # These sum their rows.
    "n,n,n->": {"n": 600_011},
    "ni,ni,ni->i": {"n": 16_411, "i": 37},
    "ni,n,nj->ji": {"n": 40_009, "i": 17, "j": 5},
    "nib,ni,njb->bij": {"n": 30_011, "b": 3, "i": 7, "j": 2},
    "ni,ij,nj->": {"n": 40_009, "i": 7, "j": 17},
    "nij,nij,nji->": {"n": 30_011, "i": 4, "j": 5},
    "ni,ni,i->": {"n": 16_411, "i": 37},
}


@ON_EACH_WIDTH
@pytest.mark.parametrize("subscripts", PRODUCTS)
def test_products_of_several_operands(backend, subscripts):
    rng, terms = seeded("slab products", subscripts), subscripts.partition("->")[0].split(",")
    # So small that every order of additions is exact.
    x = [rng.integers(-2, 3, [PRODUCTS[subscripts][label] for label in term]) for term in terms]
    expected = np.einsum(subscripts, *x, optimize=True)
    for dtype in ["float32", "int64", "complex64"]:
        operands = [own.astype(dtype) for own in x]
        result = backend.compute(subscripts=subscripts, operands=operands, optimize=False)
        assert np.array_equal(result, expected)
        assert result.dtype == dtype


def test_a_product_that_is_only_reduced_is_never_held_whole(shared):
    small = Backend(shared("--gpu", "off", "--max-memory", "64MiB"))
    rng = seeded("nearest")
    points, centres = (
        rng.integers(99, size=(count, 3)).astype("float32") for count in (30_011, 999)
    )
    nodes = [node("scores", "einsum", "points", "centres", subscripts="nd,kd->nk")]
    nodes.append(node("y", "argmax", "scores", axis=1))
    outputs = run_graph(small, {"points": points, "centres": centres}, nodes, ["y"])
    assert_outputs(outputs, {"y": (points @ centres.T).argmax(1)})


@functools.cache
def softmaxes():
    rng = seeded("large softmax")
    layouts = [((2063, 257), -1), ((60_001, 9), -1), ((67, 61, 137), 1), ((33, 17_001), -1)]
    calls = [
        call(op, (rng.standard_normal(shape) * 4).astype(dtype), axis=axis)
        for op, dtype in [("softmax", "float32"), ("log_softmax", "float16")]
        for shape, axis in layouts
    ]
    return [(each, expect_node(each)) for each in calls]


@ON_EACH_WIDTH
def test_softmaxes(backend):
    for judged in softmaxes():
        check_judged(backend, [judged])


@ON_THE_CPU
def test_a_fault_in_one_slab_is_refused(backend):
    x = np.ones(SHAPES[0], "int64")
    x[517, 3] = -1
    nodes = [node("a", "power", 2, "x"), node("y", "sum", "a", axis=1)]
    reply = send(backend, "/graph", {"inputs": {"x": x}, "nodes": nodes, "outputs": ["y"]})
    assert_problem(reply, 422, "negative", pointer="/nodes/0")


def test_the_number_of_threads_changes_no_bit(shared):
    backends = [Backend(shared("--gpu", "off", "--threads", count)) for count in (1, 3)]
    inputs = {"x": tensor(seeded("slab threads"), SHAPES[0], "float64")}
    nodes = [node("y", "softmax", "x")]
    assert_identical(*(run_graph(backend, inputs, nodes, ["y"])["y"] for backend in backends))


def test_nor_does_the_memory_that_more_threads_take(shared):
    backends = [Backend(shared("--gpu", "off", "--threads", count)) for count in (1, 3)]
    rng = seeded("slab memory")
    inputs = {"w": tensor(rng, [16, 60_000], "int64"), "x": tensor(rng, [4100, 65], "complex128")}
    nodes = [
        node(["top", "index"], "topk", "w", k=30_000),
        node("last", "max", "index"),
        node("running", "cumsum", "x", axis=1),
        node("size", "abs", "running"),
        node("spread", "var", "size", axis=1, keepdims=True),
        node("above", "add", "size", "spread"),
        node("below", "subtract", "size", "spread"),
    ]
    outputs = ["last", "spread", "above", "below"]
    assert_outputs(*(run_graph(backend, inputs, nodes, outputs) for backend in backends))


def test_an_intermediate_of_rows_is_never_held_whole(shared):
    backend = Backend(shared("--gpu", "off", "--max-memory", "64MiB"))
    rows, columns = np.arange(5000), np.arange(3000)
    nodes = [node("gap", "subtract", "rows", "columns"), node("size", "abs", "gap")]
    nodes.append(node("y", "sum", "size", axis=1))
    inputs = {"rows": rows[:, None], "columns": columns}
    expected = np.array([abs(row - columns).sum() for row in rows])
    assert_outputs(run_graph(backend, inputs, nodes, ["y"]), {"y": expected})
