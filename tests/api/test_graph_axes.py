"""Nodes that work along axes: products, reductions, the softmaxes and topk."""

import functools
import itertools

import numpy as np
import pytest
from numpy import inf, nan

from harness.devices import ON_EACH_DEVICE, ON_EACH_WIDTH
from harness.graphs import assert_outputs, call, check_calls, check_judged, node, run_graph
from harness.replies import assert_problem
from harness.tensors import DTYPES, FLOATS, INTEGERS
from oracle.nodes import expect_node
from oracle.reduce import OPS
from sampling.contractions import random_contraction
from sampling.nodes import any_axis, random_shape
from sampling.ranges import extremes
from sampling.reductions import random_reduction
from sampling.values import in_any_order, pick, seeded, sprinkle, tensor


@ON_EACH_DEVICE
def test_reductions_take_the_fields_of_their_route(backend):
    rng = seeded("reduce nodes")
    dtypes = ["float32"] if backend.emulated else DTYPES
    cases = [random_reduction(rng, op, d, not backend.emulated) for op in OPS for d in dtypes]
    check_calls(backend, expect_node, [{"inputs": [case.pop("input")]} | case for case in cases])


@ON_EACH_DEVICE
def test_a_masked_reduction_and_its_second_output(backend):
    inputs = {
        "x": np.array([[1, nan, 3], [4, 5, 6], [7, 8, 2]], "float32"),
        "limit": np.array([[9], [0], [7]], "float32"),
    }
    nodes = [
        node("mask", "less_equal", "x", "limit"),
        node(["total", "valid"], "sum", "x", axis=1, where="mask"),
        node("peak", "max", "x", axis=1, where="mask", initial=-1),
        node("least", "argmin", "x", axis=1, where="mask"),
    ]
    expected = {
        "total": np.array([4, 0, 9], "float32"),
        "valid": [True, False, True],
        "peak": np.array([3, -1, 7], "float32"),
        "least": [0, 0, 2],
    }
    assert_outputs(run_graph(backend, inputs, nodes, list(expected)), expected)


@pytest.mark.parametrize(
    ("dtype", "initial"),
    [("int8", 2.5), ("int8", -128.9), ("uint8", -0.5), ("int64", -(2.0**63)), ("uint64", 2.0**63)],
)
def test_a_float_initial_loses_its_fraction(backend, dtype, initial):
    x = np.array([1], dtype)
    outputs = run_graph(
        backend, {"x": x}, [node("y", "sum", "x", dtype=dtype, initial=initial)], ["y"]
    )
    assert_outputs(outputs, {"y": x.sum(dtype=dtype, initial=initial)})


@pytest.mark.parametrize(
    ("dtype", "initial"),
    [
        ("int8", 300.0),
        ("uint8", -1.0),
        ("int64", 2.0**63),
        ("uint64", 1e30),
        ("int32", inf),
        ("int64", nan),
    ],
)
def test_a_float_initial_is_never_wrapped(client, dtype, initial):
    nodes = [node("y", "min", "x", initial=initial)]
    fields = {"inputs": {"x": np.array([1], dtype)}, "nodes": nodes, "outputs": ["y"]}
    reply = client.send_fields("/graph", fields)
    assert_problem(reply, 422, "out of range", dtype, pointer="/nodes/0/initial")


@ON_EACH_DEVICE
def test_einsum_takes_the_fields_of_its_route(backend):
    rng = seeded("einsum nodes")
    dtypes = ["float32", "int64"] * 8 if backend.emulated else DTYPES * 5
    cases = [random_contraction(rng, dtype) for dtype in dtypes]
    calls = [call("einsum", *case.pop("operands"), **case) for case in cases]
    check_calls(backend, expect_node, calls)


@ON_EACH_DEVICE
def test_matmul(backend):
    rng = seeded("matmul")
    left = [(), (3,), (4, 3), (4, 1), (0, 3), (4, 0), (2, 4, 3), (5, 1, 4, 3)]
    right = [(), (3,), (1,), (3, 2), (0, 2), (2, 3, 5), (1, 3, 2), (3, 3, 2)]
    cases = [(a, b, "float32", "float32") for a, b in itertools.product(left, right)]
    if not backend.emulated:
        cases += [((4, 3), (3, 2), d, other) for d in DTYPES for other in (d, pick(rng, DTYPES))]
    calls = [call("matmul", tensor(rng, a, x), tensor(rng, b, y)) for a, b, x, y in cases]
    calls.append(call("matmul", *[np.full((2, 2), 100, "int8")] * 2, dtype="int64"))
    check_calls(backend, expect_node, calls)


@functools.cache
def softmaxes(small):
    rng = seeded("softmax")
    cases = [(tensor(rng, [2, 3], dtype, "small"), {}) for dtype in DTYPES]
    cases += [(np.ones((2, 3)), {"axis": axis}) for axis in (2, -3)] + [(np.ones((0, 3)), {})]
    cases.append((np.array([-128, 127, 126], "int8"), {}))
    cases.append((np.array([[inf, 1], [-inf, -inf]]), {}))
    cases.append((np.array([0, 255, 254], "uint8"), {}))
    shapes = [(3, 1), (5, 7), (2, 3, 33)] + ([] if small else [(2, 3001), (700, 3), (40, 130)])
    for dtype, shape in itertools.product(FLOATS, shapes):
        normal = rng.standard_normal(shape)
        masked = sprinkle(rng, normal.copy(), [-inf])
        for x in (normal * 40, normal - 2e4, masked, sprinkle(rng, normal, [nan])):
            cases.append((x.astype(dtype), {"axis": any_axis(rng, len(shape))}))
    calls = [call(op, x, **over) for x, over in cases for op in ("softmax", "log_softmax")]
    return [(each, expect_node(each)) for each in calls]


def test_softmax_and_log_softmax(backend):
    check_judged(backend, softmaxes(backend.emulated))


@ON_EACH_DEVICE
def test_topk_of_every_dtype(backend):
    rng = seeded("topk")
    calls = [call("topk", np.ones((2, 3)), k=k) for k in (-1, 0, 3, 4)]
    calls += [call("topk", np.ones(shape), k=0) for shape in [(), (0,), (0, 3)]]
    calls += [call("topk", np.ones(3)), call("topk", np.ones(3), k=1, axis=1)]
    for dtype, largest in itertools.product(INTEGERS + FLOATS, [True, False]):
        x = rng.permutation(np.tile(extremes(dtype), 2))
        calls += [call("topk", x, k=k, largest=largest) for k in (3, x.size)]
    for dtype in DTYPES * (1 if backend.emulated else 10):
        shape = random_shape(rng, sizes=[1, 2, 3, 7, 17], ranks=[1, 2, 2, 3])
        x = tensor(rng, shape, dtype, pick(rng, ["spread", "ties", "special", "nan"]))
        axis = any_axis(rng, len(shape))
        options = {"k": int(rng.integers(shape[axis] + 1)), "largest": pick(rng, [True, False])}
        calls.append(call("topk", in_any_order(rng, x), axis=axis, **options))
    check_calls(backend, expect_node, calls)


@functools.cache
def long_selections(length):
    rng = seeded("long topk")
    rising = np.arange(length, dtype="float32")
    rows = [rising, -rising, np.zeros(length, "float32"), np.full(length, nan, "float32")]
    rows += [tensor(rng, [length], "float32", flavour) for flavour in ("spread", "ties", "nan")]
    calls = [call("topk", row, k=10, largest=index % 3 > 0) for index, row in enumerate(rows * 2)]
    calls += [call("topk", rows[-3], k=1), call("topk", rows[-1], k=length)]
    calls.append(call("topk", rows[-2], k=length // 3, largest=False))
    calls.append(call("topk", tensor(rng, [length // 3, 3], "int64"), k=70, axis=0))
    calls.append(call("topk", tensor(rng, [length // 30, 10], "float64"), k=2))
    return [(each, expect_node(each)) for each in calls]


@functools.cache
def medium_selections():
    rng, calls = seeded("medium topk"), []
    layouts = [([300, 40], 1), ([40, 300], 0), ([19, 700], 1), ([4200, 19], 0), ([3, 8200, 7], 1)]
    for (shape, axis), k in itertools.product(layouts, [1, 3, 8, 9, 17, 40]):
        dtype = pick(rng, INTEGERS + FLOATS)
        x = tensor(rng, shape, dtype, pick(rng, ["spread", "ties", "special", "nan"]))
        x = pick(rng, [x, x, np.sort(x, axis)])
        calls.append(call("topk", x, axis=axis, k=k, largest=pick(rng, [True, False])))
    return [(each, expect_node(each)) for each in calls]


@ON_EACH_WIDTH
def test_topk_of_many_rows_along_memory_and_across_it(backend):
    check_judged(backend, medium_selections())


@functools.cache
def short_selections():
    rng, calls = seeded("short topk"), []
    for length, dtype in itertools.product([1, 2, 5, 10, 33, 79, 130], INTEGERS + FLOATS):
        shape = rng.permutation([length, pick(rng, [16, 37, 531]), pick(rng, [1, 1, 3])]).tolist()
        x = tensor(rng, shape, dtype, pick(rng, ["spread", "ties", "special", "nan"]))
        options = {"axis": shape.index(length), "largest": pick(rng, [True, False])}
        k = pick(rng, [1, length, int(rng.integers(length)) + 1])
        calls.append(call("topk", in_any_order(rng, x), k=k, **options))
    return [(each, expect_node(each)) for each in calls]


@ON_EACH_WIDTH
def test_topk_of_short_rows(backend):
    check_judged(backend, short_selections())


def test_topk_across_blocks_and_threads(backend):
    check_judged(backend, long_selections(1100 if backend.emulated else 140_001))
