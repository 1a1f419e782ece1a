"""/cumulative and its nodes: NumPy's dtypes, and the accuracy of the reductions."""

import functools
import itertools

import numpy as np
import pytest
from numpy import inf, nan

from harness.backend import Backend
from harness.devices import ON_EACH_DEVICE, ON_EACH_WIDTH, ON_THE_CPU
from harness.files import NPY, load, npy
from harness.graphs import call, check_calls, check_judged, node, run_graph, send
from harness.replies import assert_computed, assert_problem, result_of
from harness.tensors import DTYPES, assert_identical
from oracle.cumulative import NODE_OPS, expect_cumulative
from oracle.expected import Expected
from oracle.nodes import expect_node
from sampling.nodes import any_axis, random_shape
from sampling.reductions import reduction
from sampling.values import in_any_order, pick, seeded, tensor

DIRECTIONS = [{"exclusive": e, "reverse": r} for e in (False, True) for r in (False, True)]


def cumulative(backend, **fields):
    return result_of(send(backend, "/cumulative", fields), backend.device)


def random_case(rng, op, dtype, shape, axis, target=None):
    case = reduction(rng, op, dtype, shape, axis, target) | pick(rng, [{}, *DIRECTIONS[1:]])
    return case | {"input": in_any_order(rng, case["input"])}


def judged_nodes(cases):
    calls = [call(NODE_OPS[case.pop("op")], case.pop("input"), **case) for case in cases]
    return [(each, expect_node(each)) for each in calls]


@functools.cache
def small_cases(rounds):
    rng, cases = seeded("cumulative"), []
    for op, dtype, _ in itertools.product(NODE_OPS, DTYPES, range(rounds)):
        shape = random_shape(rng, sizes=[1, 2, 3, 5, 9, 17], ranks=[0, 1, 1, 2, 2, 3])
        axis = any_axis(rng, len(shape)) if len(shape) > pick(rng, [0, 1]) else None
        target = pick(rng, DTYPES) if op == "sum" and rng.random() < 0.4 else None
        cases.append(random_case(rng, op, dtype, shape, axis, target))
    return judged_nodes(cases)


def test_every_op_on_every_dtype(backend):
    check_judged(backend, small_cases(1 if backend.emulated else 6))


@functools.cache
def long_cases(size):
    rng = seeded("long cumulative")
    layouts = [([size], 0), ([3, size // 3], 1), ([size // 3, 3], 0), ([size // 70, 70], 0)]
    layouts += [([size // 5, 5], 1), ([2, size // 20, 10], 1)]
    cases = [
        random_case(rng, op, pick(rng, ["float32", "float64", "int64"]), shape, axis)
        for op in NODE_OPS
        for shape, axis in layouts
    ]
    return judged_nodes(cases)


def test_long_axes_in_every_layout(backend):
    check_judged(backend, long_cases(2503 if backend.emulated else 40_003))


@functools.cache
def contiguous_rows():
    rng, calls = seeded("rows"), []
    shapes = [[37, 3], [150, 9], [133, 517], [3, 2, 1103], [130, 4101]]
    dtypes = ["bool", "int8", "uint32", "int64", "float16", "float32", "float64"]
    for shape, dtype in itertools.product(shapes, dtypes):
        x = tensor(rng, shape, dtype)
        options = pick(rng, [*DIRECTIONS, {"dtype": "float64"}])
        calls.append(call("cumsum", x, axis=-1, **options))
        if x.dtype.kind in "iu":
            calls.append(call("cumprod", x | 1, axis=-1, dtype=pick(rng, ["int16", "uint64"])))
    return [(each, expect_node(each)) for each in calls]


@ON_EACH_WIDTH
def test_sums_and_products_along_contiguous_rows(backend):
    check_judged(backend, contiguous_rows())


# Each shape is taken along its middle axis. Lanes come before it, after it or both, and are too
# few, enough, or more than a tile. Long axes are cut into segments, with and without a remainder.
LAYOUTS = [(1, 65_536, 1), (1, 70_001, 1), (7, 9001, 1), (45, 6007, 1), (1, 9001, 3), (3, 5003, 5)]
LAYOUTS += [(1, 7001, 41), (2, 4099, 33), (301, 9, 2), (37, 411, 7), (19, 35, 31), (5, 11, 1100)]


@functools.cache
def layouts(op):
    rng = seeded("layouts", op)
    real = ["bool", "int8", "uint16", "int32", "uint64", "bfloat16", "float32", "float64"]
    dtypes = real if op in ("min", "max") else [*real, "complex64", "complex128"]
    cases = [random_case(rng, op, pick(rng, dtypes), list(shape), 1) for shape in LAYOUTS * 2]
    return judged_nodes(cases)


@ON_EACH_WIDTH
@pytest.mark.parametrize("op", NODE_OPS)
def test_lanes_on_either_side_of_the_axis(backend, op):
    check_judged(backend, layouts(op))


@ON_EACH_WIDTH
@pytest.mark.parametrize("dtype", ["int32", "float32", "complex64"])
def test_long_axes_of_views(backend, dtype):
    x = seeded("views").integers(9, size=(3, 5001, 4)).astype(dtype)
    views = [
        ({"op": "slice", "axis": 1, "step": -1}, x[:, ::-1]),
        ({"op": "slice", "axis": 1, "step": 2}, x[:, ::2]),
        ({"op": "slice", "axis": 2, "step": -1}, x[:, :, ::-1]),
        ({"op": "slice", "axis": 2, "start": 1}, x[:, :, 1:]),
        ({"op": "transpose"}, x.T),
        ({"op": "broadcast_to", "shape": [2, *x.shape]}, np.broadcast_to(x, (2, *x.shape))),
    ]
    for attributes, view in views:
        nodes = [attributes | {"inputs": ["x"], "outputs": ["view"]}]
        nodes.append(node("y", "cumsum", "view", axis=-2))
        assert_identical(run_graph(backend, {"x": x}, nodes, ["y"])["y"], view.cumsum(-2))


@ON_EACH_WIDTH
def test_a_half_float_is_rounded_once(backend):
    # The last sum is just above the tie to which `float32` would round it.
    x = np.tile(np.array([2048, 1, 2.0**-20], "float16"), (40, 1))
    result = cumulative(backend, op="sum", input=x, axis=1)
    assert_identical(result, np.tile(np.array([2048, 2048, 2050], "float16"), (40, 1)))


@ON_EACH_WIDTH
@pytest.mark.parametrize("dtype", ["int64", "float32", "float64"])
def test_rows_that_come_in_reverse(backend, dtype):
    x = seeded("reversed rows").integers(99, size=(37, 67)).astype(dtype)
    nodes = [node("rows", "slice", "x", step=-1), node("y", "cumsum", "rows", axis=1)]
    assert_identical(run_graph(backend, {"x": x}, nodes, ["y"])["y"], x[::-1].cumsum(1))


@ON_EACH_WIDTH
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_running_sum_keeps_what_a_large_term_hid(backend, dtype):
    x = np.tile(np.array([2.0**80, 1, -(2.0**80)], dtype), (21, 3))
    result = cumulative(backend, op="sum", input=x, axis=1)
    assert_identical(result[:, 2::3], np.tile(np.array([1, 2, 3], dtype), (21, 1)))


@ON_EACH_DEVICE
def test_carries_cross_blocks_and_threads_in_each_direction(backend):
    size = 9001 if backend.emulated else 300_001
    x = tensor(seeded("carries"), [size], "int64")
    rising = np.arange(size, dtype="float32") % 1009 + np.arange(size, dtype="float32") / 16
    rising[size // 2] = nan
    calls = [call("cumsum", x, **direction) for direction in DIRECTIONS]
    calls += [call("cummax", rising), call("cummin", rising, reverse=True, exclusive=True)]
    check_calls(backend, expect_node, calls)


@ON_EACH_DEVICE
def test_identities_and_special_values(backend):
    calls = [
        call(op, np.ones(shape, dtype), axis=axis, exclusive=True)
        for op in NODE_OPS.values()
        for dtype in ["bool", "int8", "uint64", "float16", "float64"]
        for shape, axis in [((), None), (2, 0), ((0, 2), 0), ((0, 2), 1)]
    ]
    rows = np.array(list(itertools.product([-inf, inf, nan, 0, -2], repeat=3)))
    for op, dtype in itertools.product(NODE_OPS.values(), ["float32", "float64"]):
        calls += [
            call(op, rows.astype(dtype), axis=1, **direction) for direction in DIRECTIONS[::3]
        ]
    calls += [call("cumprod", np.full(9, 3, "int64"), dtype=d) for d in ("int8", "float32", "bool")]
    check_calls(backend, expect_node, calls)


@ON_EACH_DEVICE
def test_running_logsumexp_after_a_prefix_of_minus_infinity(backend):
    result = cumulative(backend, op="logsumexp", input=["-Infinity", "-Infinity", 0.0, 0.0])
    assert_identical(result, [-inf, -inf, 0.0, 0.6931471805599453])


def test_nothing_overflows_on_the_way_to_a_prefix_that_fits(backend):
    size = 1200 if backend.emulated else 40_000
    ramp = np.linspace(-3e4, 3e4, size)
    calls = [call("logcumsumexp", x) for x in (ramp, -ramp, ramp.astype("float32"))]
    for dtype, large in [("float16", 2.0**14), ("float32", 2.0**100), ("float64", 2.0**1000)]:
        # Up past the dtype's range and back, then down past it and back.
        swing = np.array([large, 1 / large], dtype).repeat(3)
        there_and_back = np.concatenate([swing, swing[::-1]])
        calls.append(call("cumprod", there_and_back))
        calls.append(call("cumprod", np.tile(there_and_back, size // 12)))
        calls.append(call("cumprod", np.tile(there_and_back, (20, 1)).T.copy(), axis=0))
    calls.append(call("cumsum", np.array([6e4, 6e4, -6e4], "float16")))
    calls.append(call("cumsum", np.full(6, 2 * 10**9, "int32")))
    check_calls(backend, expect_node, calls)


@pytest.mark.parametrize("width", [1, 2, 40])
def test_sums_do_not_drift(backend, width):
    rows = (6000 if backend.emulated else 120_000) // width
    counts = np.arange(1, rows + 1, dtype="longdouble")[:, None].repeat(width, 1)
    judged = []
    for dtype, epsilon in [("float16", 2.0**-23), ("float32", 2.0**-23), ("float64", 2.0**-52)]:
        x = np.full((rows, width), 0.1, dtype)
        exact = counts * x[0, 0]
        slack = epsilon * (np.log2(rows) + 4) * exact
        judged.append((call("cumsum", x, axis=0), [Expected(x.dtype, exact, slack)]))
    check_judged(backend, judged)


@ON_EACH_WIDTH
@pytest.mark.parametrize("slope", [0, 1e-7, 1e-3, 0.3, -1e-5])
def test_a_running_logsumexp_does_not_drift(backend, slope):
    """Each step rounds the same way, whether a term recurs or the peak rises steadily."""
    row = slope * np.arange(3000)
    row[0] += slope == 0
    exact = np.log(np.exp(row.astype("longdouble")).cumsum())
    result = cumulative(backend, op="logsumexp", input=np.tile(row, (130, 1)), axis=1)
    assert (abs(result - exact) <= 2.0**-51 * exact).all()


def test_the_number_of_threads_changes_no_bit(shared):
    backends = [Backend(shared("--gpu", "off", "--threads", count)) for count in (1, 3)]
    shapes = [[1, 300_001], [2, 150_001], [1, 7001, 41], [1, 300, 1100]]
    for op, shape in itertools.product(["sum", "prod", "logsumexp"], shapes):
        x = np.exp(seeded("threads").normal(0, 0.01, shape))
        assert_identical(*(cumulative(backend, op=op, input=x, axis=1) for backend in backends))


@ON_THE_CPU
def test_the_route_takes_what_the_nodes_take(backend):
    x = tensor(seeded("route"), [3, 4], "int8", "small")
    options = [{"axis": -1} | direction for direction in DIRECTIONS]
    cases = [{"op": op, "input": x} | each for op in NODE_OPS for each in options]
    cases += [{"op": "sum", "input": value} for value in (5, [], [True, True], [1.5, 2])]
    cases += [{"op": op, "input": x, "axis": 0, "dtype": "float32"} for op in ("sum", "prod")]
    for case in cases:
        expect_cumulative(case).check(cumulative(backend, **case))


def test_a_file_as_the_body(client):
    x = np.arange(6, dtype="float32").reshape(2, 3)
    path = "/cumulative?op=sum&axis=1&reverse=true"
    reply = client.post(path, data=npy(x), headers={"Accept": NPY})
    assert_computed(reply)
    assert_identical(load(reply.content), x[:, ::-1].cumsum(1)[:, ::-1])


@pytest.mark.parametrize(
    ("fields", "pointer", "word"),
    [
        ({"axis": None}, None, "axis"),
        ({"axis": 2}, "/axis", "2"),
        ({"axis": [0, 1]}, "/axis", ""),
        ({"op": "mean"}, "/op", "mean"),
        ({"op": None}, None, "op"),
        ({"input": None}, None, "input"),
        ({"op": "max", "dtype": "float32"}, "/dtype", "max"),
        ({"op": "logsumexp", "dtype": "float32"}, "/dtype", "logsumexp"),
        ({"op": "min", "input": np.ones(2, "complex64")}, None, "complex"),
        ({"exclusive": "maybe"}, "/exclusive", ""),
        ({"reversed": True}, "/reversed", "reverse"),
    ],
    ids=str,
)
def test_refusals(client, fields, pointer, word):
    reply = client.send_fields("/cumulative", {"op": "sum", "input": [[1, 2]], "axis": 0} | fields)
    assert_problem(reply, 422, word, pointer=pointer)
