"""A large result may take the memory of an operand, but never of one that is still needed."""

import json
import math

import numpy as np
import pytest

from harness.devices import ON_EACH_WIDTH, ON_THE_CPU
from harness.files import load, npy
from harness.graphs import along, assert_outputs, node, outputs_of, run_graph, state
from harness.onnx_models import model_of, run_model
from harness.replies import result_of
from harness.tensors import assert_identical
from sampling.values import seeded

# A square of `float32` is then large enough to be overwritten.
SIDE = 751
LEAST_BYTES = 2 << 20
# With the size of each label but `i`.
PRODUCTS = {
    "ij,ij->ij": {"j": 1_021},
    "ij,j->ij": {"j": 37},
    "i,ij->ij": {"j": 301},
    "ij,i->ij": {"j": 3},
    "ij,ji->ij": {"j": SIDE},
    "ij,ij->ji": {"j": SIDE},
    "ichw,c->ichw": {"c": 43, "h": 7, "w": 7},
    "ij,ij,ij->ij": {"j": 301},
    "i,ij,j->ij": {"j": 301},
}


def numbers(seed, shape, dtype="float32"):
    """So small that every order of operations is exact."""
    return seeded("overwriting", seed).integers(1, 6, shape).astype(dtype)


@ON_EACH_WIDTH
@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64", "complex128"])
def test_products(backend, dtype):
    for subscripts, others in PRODUCTS.items():
        rows = LEAST_BYTES // np.dtype(dtype).itemsize // math.prod(others.values())
        sizes = others | {"i": rows + rows // 9 + 1}
        terms = enumerate(subscripts.partition("->")[0].split(","))
        operands = [numbers(index, [sizes[c] for c in term], dtype) for index, term in terms]
        result = backend.compute(subscripts=subscripts, operands=operands)
        np.testing.assert_array_equal(result, np.einsum(subscripts, *operands), strict=True)


@ON_THE_CPU
@pytest.mark.parametrize("shape", [(400_009,), (263_185,), (SIDE, 401), (3, 100_003), (83, 59, 67)])
def test_running_sums(backend, shape):
    x = numbers("cumulative", shape, "int64")
    for axis in range(x.ndim):
        forward, backward = x.cumsum(axis), np.flip(np.flip(x, axis).cumsum(axis), axis)
        for options, wanted in [
            ({}, forward),
            ({"reverse": True}, backward),
            ({"exclusive": True}, forward - x),
        ]:
            nodes = [node("y", "cumsum", "x", axis=axis, **options)]
            assert_outputs(run_graph(backend, {"x": x}, nodes, ["y"]), {"y": wanted})


def graphs(x):
    """Nodes, and the outputs that they give."""
    double, peak = node("d", "add", "x", "x"), node("m", "max", "x", axis=1, keepdims=True)
    flipped = node("f", "slice", "x", axis=0, step=-1)
    halves = [node("a", "slice", "x", axis=0, stop=9), node("b", "slice", "x", axis=0, start=9)]
    scaled = [node("n", "min", "e", axis=1, keepdims=True), node("y", "multiply", "e", "n")]
    rows = {
        "op": "scan",
        "states": [state("total", "zeros", "next")],
        "sequences": [along("row", "x")],
        "body": [node("next", "add", "total", "row")],
    }
    centred = x - x.max(1, keepdims=True)
    return [
        ([double], {"d": 2 * x}),
        ([double], {"d": 2 * x, "x": x}),
        ([double, node("s", "square", "x")], {"d": 2 * x, "s": x * x}),
        ([double, node("t", "sum", "x", axis=0)], {"d": 2 * x, "t": x.sum(0)}),
        ([double, node("c", "cumsum", "d", axis=1)], {"c": 2 * x.cumsum(1)}),
        ([double, node("c", "cumsum", "d", axis=1)], {"c": 2 * x.cumsum(1), "d": 2 * x}),
        ([node("t", "transpose", "x"), node("y", "add", "x", "t")], {"y": x + x.T}),
        ([flipped, node("y", "subtract", "x", "f")], {"y": x - x[::-1]}),
        ([flipped, node("y", "negative", "f")], {"y": -x[::-1]}),
        ([node("r", "slice", "x", axis=0, stop=1), node("y", "add", "x", "r")], {"y": x + x[:1]}),
        ([*halves, node("y", "concatenate", "b", "a", axis=0)], {"y": np.roll(x, -9, 0)}),
        ([peak, node("y", "subtract", "x", "m")], {"y": centred}),
        ([peak, node("y", "subtract", "x", "m"), double], {"y": centred, "d": 2 * x}),
        ([peak, flipped, node("y", "subtract", "f", "m")], {"y": x[::-1] - x + centred}),
        (
            [peak, node("e", "subtract", "x", "m"), *scaled],
            {"y": centred * centred.min(1)[:, None]},
        ),
        ([double, rows], {"d": 2 * x, "total": x.sum(0)}),
        ([double, node("i", "astype", "d", dtype="int32")], {"i": (2 * x).astype("int32")}),
    ]


@ON_EACH_WIDTH
@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_graphs_that_read_an_operand_again_or_in_another_order(backend, dtype):
    x = numbers("graphs", (SIDE, SIDE), dtype)
    for nodes, expected in graphs(x):
        inputs = {"x": x} | ({"zeros": 0 * x[0]} if "total" in expected else {})
        assert_outputs(run_graph(backend, inputs, nodes, [*expected]), expected)


@ON_THE_CPU
def test_one_part_as_two_inputs(backend):
    x = numbers("part", (SIDE, SIDE))
    raw = {"part": "x", "dtype": "float32", "shape": x.shape}
    nodes = [node("d", "add", "a", "a"), node("c", "cumsum", "b", axis=0)]
    for first, second, content in [(raw, raw, x.tobytes()), ({"part": "x"}, {"part": "x"}, npy(x))]:
        fields = {"inputs": {"a": first, "b": second}, "nodes": nodes, "outputs": ["d", "c"]}
        request = json.dumps(fields | backend.options)
        reply = backend.server.client.post("/graph", {"request": request}, files={"x": content})
        assert_outputs(outputs_of(reply), {"d": 2 * x, "c": x.cumsum(0)})


@ON_THE_CPU
def test_a_models_weights_wherever_they_lie_in_a_cache_line(backend):
    weights, inputs = numbers("weights", (SIDE, SIDE)), {"row": numbers("row", SIDE)}
    nodes = "y = Mul(w, row)  z = Add(w, row)"
    model = model_of(nodes, inputs, "y z", initializers={"w": weights})
    expected = {"y": weights * inputs["row"], "z": weights + inputs["row"]}
    for padding in range(1, 65):
        model.producer_name = "p" * padding
        assert_outputs(run_model(backend, model, inputs), expected)


def test_a_stored_operand_stays_as_it_was(launch, tmp_path):
    client, x = launch("--gpu", "off", "--store", tmp_path).client, numbers("stored", (SIDE, SIDE))
    assert client.put("/tensors/x", npy(x)).status_code == 201
    for _ in range(3):
        assert_identical(result_of(client.einsum("ij,j->ij", {"ref": "x"}, x[0])), x * x[0])


@ON_EACH_WIDTH
def test_a_chain_that_ends_in_a_product(backend):
    x, turn = numbers("points", (40_009, 16)), numbers("turn", (16, 16))
    nodes = [node("s", "square", "x"), node("y", "matmul", "s", "turn")]
    assert_outputs(run_graph(backend, {"x": x, "turn": turn}, nodes, ["y"]), {"y": (x * x) @ turn})


SPENDING = {
    "product": [node("y", "einsum", "x", "row", subscripts="ij,j->ij")],
    "map": [node("y", "add", "x", "row")],
    "running sum": [node("y", "cumsum", "x", axis=1)],
    "chain": [node("m", "max", "x", axis=1, keepdims=True), node("y", "subtract", "x", "m")],
}


@pytest.mark.parametrize("kind", SPENDING)
def test_a_result_takes_no_memory_of_its_own(launch, kind):
    server, x = launch("--gpu", "off"), numbers("memory", (4_096, 2_048), "int64")
    server.client.assert_serving()
    before, inputs = server.peak_resident_bytes(), {"x": x, "row": x[0]}
    fields = {"inputs": inputs, "nodes": SPENDING[kind], "outputs": ["y"]}
    reply = server.client.send_fields("/graph", fields, headers={"Accept": "application/x-npy"})
    assert load(reply.content).shape == x.shape
    assert server.peak_resident_bytes() - before < 1.5 * x.nbytes
