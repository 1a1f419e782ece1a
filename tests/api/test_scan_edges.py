"""Scans of kinds that libraries have got wrong, and the dtypes of untyped states."""

import itertools

import numpy as np
import pytest

from harness.devices import ON_EACH_DEVICE
from harness.graphs import (
    along,
    assert_outputs,
    check_programs,
    node,
    run_graph,
    run_scan,
    send,
    state,
)
from harness.replies import assert_problem
from harness.tensors import DTYPES, f32
from oracle.expected import Expected
from oracle.programs import evaluate_scan
from sampling.values import seeded, tensor

RUNNING_SUM = {
    "states": [state("h", "h0", "total")],
    "sequences": [along("x", "xs")],
    "body": [node("total", "add", "h", "x")],
    "collect": [along("ys", "total")],
}


def assert_as_plain_loop(backend, scans):
    check_programs(backend, "/scan", [(s, evaluate_scan(s, s["inputs"])) for s in scans])


@ON_EACH_DEVICE
def test_two_states_one_sequence_and_a_scalar_collection(backend):
    results = run_scan(
        backend,
        inputs={"a0": 0, "b0": 1, "xs": [2, 3, 5]},
        states=[state("a", "a0", "a1"), state("b", "b0", "b1")],
        sequences=[along("x", "xs")],
        body=[
            node("a1", "add", "a", "x"),
            node("b1", "multiply", "b", "x"),
            node("d", "subtract", "b1", "a1"),
        ],
        collect=[along("ds", "d")],
    )
    assert_outputs(results, {"a": 10, "b": 30, "ds": [0, 1, 20]})


@ON_EACH_DEVICE
def test_zero_steps(backend):
    inputs = {"h0": [4, 9], "xs": {"dtype": "int64", "shape": [2, 0], "data": []}}
    fields = RUNNING_SUM | {"sequences": [along("x", "xs", axis=1)], "inputs": inputs}
    assert_outputs(run_scan(backend, **fields), {"h": [4, 9], "ys": np.zeros((0, 2), "int64")})


@ON_EACH_DEVICE
def test_every_dtype(backend):
    rng = seeded("scan dtypes")
    loop = {
        "states": [state("last", "first", "x")],
        "sequences": [along("x", "xs", axis=1)],
        "body": [],
        "collect": [along("delayed", "last", axis=1)],
    }
    programs = []
    for dtype in DTYPES:
        first, xs = tensor(rng, [3], dtype), tensor(rng, [3, 4], dtype)
        expected = {"last": xs[:, -1], "delayed": np.column_stack([first, xs[:, :-1]])}
        programs.append((loop | {"inputs": {"first": first, "xs": xs}}, expected))
    check_programs(backend, "/scan", programs)


@ON_EACH_DEVICE
def test_every_axis_and_direction_in_and_out(backend):
    xs = tensor(seeded("directions"), [2, 3, 4], "int64")
    placings = [{"axis": a, "reverse": r} for a in range(-3, 3) for r in (False, True)]
    collect = [along(f"ys{i}", "total", **placing) for i, placing in enumerate(placings)]
    scans = [
        RUNNING_SUM
        | {"inputs": {"h0": xs.sum(placing["axis"]), "xs": xs}, "collect": collect}
        | {"sequences": [along("x", "xs", **placing)]}
        for placing in placings
    ]
    assert_as_plain_loop(backend, scans)


# The body, and the `next` of the states a, b and c.
HAZARDS = {
    "a swap": ([], "b a c"),
    "a rotation": ([], "b c a"),
    "a delay line": ([], "x a b"),
    "Fibonacci": ([node("s", "add", "a", "b")], "b s a"),
    "one value for all": ([node("s", "subtract", "a", "b")], "s s s"),
    "an outer value": ([node("s", "add", "a", "b")], "s c0 a"),
    "each reads the other": (
        [node("s", "add", "a", "b"), node("d", "subtract", "a", "b")],
        "s d c",
    ),
    "views of themselves": (
        [node("t", "transpose", "a"), node("r", "slice", "b", step=-1)],
        "t r c",
    ),
    "views of each other": (
        [node("t", "transpose", "a"), node("r", "slice", "b", step=-1)],
        "r t t",
    ),
    "a map of its own view": (
        [node("t", "transpose", "a"), node("s", "subtract", "t", "x")],
        "s a b",
    ),
    "a product with itself": ([node("p", "matmul", "a", "a"), node("s", "add", "p", "x")], "s p c"),
    "a prefix of itself": ([node("p", "cumsum", "a", axis=0, reverse=True)], "p b c"),
    "a broadcast of its own row": (
        [node("row", "slice", "a", stop=1), node("s", "add", "a", "row")],
        "s b c",
    ),
    "a shift register": (
        [
            node("old", "slice", "a", stop=-1),
            node("new", "slice", "x", stop=1),
            node("s", "concatenate", "new", "old"),
        ],
        "s b c",
    ),
}


@ON_EACH_DEVICE
@pytest.mark.parametrize("name", HAZARDS)
def test_states_change_together(backend, name):
    body, following = HAZARDS[name]
    rng, scans = seeded("hazards"), []
    # Odd and even lengths end in different halves of a double buffer.
    sizes = [(3, 3), (3, 4)] + ([] if backend.emulated else [(3, 1), (1, 5), (70, 3)])
    for (side, length), collected in itertools.product(sizes, ["", "abc"]):
        inputs = {f"{each}0": tensor(rng, [side, side], "int64") for each in "abc"}
        pairs = zip("abc", following.split(), strict=True)
        scans.append(
            {
                "inputs": inputs | {"xs": tensor(rng, [length, side, side], "int64")},
                "states": [state(each, f"{each}0", after) for each, after in pairs],
                "sequences": [along("x", "xs")],
                "body": body,
                "collect": [along(f"every {each}", each) for each in collected],
            }
        )
    assert_as_plain_loop(backend, scans)


@ON_EACH_DEVICE
def test_a_scan_leaves_its_initial_value_and_sequence_as_they_were(backend):
    nodes = [
        node("h0", "negative", "start"),
        node("xs", "square", "rows"),
        {"op": "scan"} | RUNNING_SUM,
        node("gain", "subtract", "h", "h0"),
        node("before", "subtract", "ys", "xs"),
    ]
    inputs = {"start": [1, 2], "rows": [[1, 2], [3, 4]]}
    expected = {"gain": [10, 20], "before": [[-1, -2], [0, 2]]}
    assert_outputs(run_graph(backend, inputs, nodes, list(expected)), expected)


# `h0`, `xs`, and the `ys` of RUNNING_SUM.
UNTYPED = {
    "integers beside float32": ([0, 0], f32([[1, 2]]), f32([[1, 2]])),
    "floats beside float32": (0.1, f32([0, 0]), f32([0.1, 0.1])),
    "integers beside untyped floats": (1, [0.5, 0.25], [1.5, 1.75]),
    "bools beside integers": (True, [2, 3], [3, 6]),
    "beside complex": (1, np.array([1j], "complex64"), np.array([1 + 1j], "complex64")),
    "items beside a typed state": (f32(1), [0.5, 2], f32([1.5, 3.5])),
}


@ON_EACH_DEVICE
@pytest.mark.parametrize("name", UNTYPED)
def test_untyped_states_and_items(backend, name):
    h0, xs, ys = UNTYPED[name]
    results = run_scan(backend, inputs={"h0": h0, "xs": xs}, **RUNNING_SUM)
    assert_outputs(results, {"h": np.asarray(ys)[-1], "ys": ys})


@ON_EACH_DEVICE
@pytest.mark.parametrize("length", [0, 3])
def test_a_number_as_initial_takes_the_dtype_of_next_through_other_states(backend, length):
    xs = f32([1, 2, 3][:length])
    states = [state("c", 7, "b"), state("b", 8, "a"), state("a", 9.5, "x"), state("n", 0, "more")]
    fields = {"states": states, "sequences": [along("x", "xs")], "collect": [along("cs", "c")]}
    results = run_scan(backend, inputs={"xs": xs}, body=[node("more", "add", "n", 1)], **fields)
    line = f32([7, 8, 9.5, *xs])
    expected = dict(zip("cba", line[-3:], strict=True)) | {"n": length, "cs": line[:length]}
    assert_outputs(results, expected)


@ON_EACH_DEVICE
def test_an_error_in_the_data_of_one_step(backend):
    body = [node("value", "take", "table", "x"), node("total", "add", "h", "value")]

    def look_up(*indices):
        inputs = {"table": [10, 20], "h0": 0, "xs": np.array(indices, "int64")}
        return RUNNING_SUM | {"inputs": inputs, "body": body}

    for indices in [(2, 0, 0), (0, -3, 0), (0, 0, 2**40)]:
        assert_problem(send(backend, "/scan", look_up(*indices)), 422, pointer="/body/0")
    assert_outputs(run_scan(backend, **look_up(1, -2)), {"h": 30, "ys": [20, 30]})

    # The same for every step, so it could be moved out of a loop that never reaches it.
    body[0] = node("value", "take", "table", "far")
    never = look_up()
    never["inputs"]["far"] = 5
    assert_outputs(run_scan(backend, **never), {"h": 0, "ys": np.zeros(0, "int64")})


def test_a_long_moving_average(backend):
    xs = tensor(seeded("average"), [40 if backend.emulated else 5000, 16], "float32")
    body = [
        node("kept", "multiply", "h", 0.875),
        node("fresh", "multiply", "x", 0.125),
        node("total", "add", "kept", "fresh"),
    ]
    fields = RUNNING_SUM | {"inputs": {"h0": f32([0] * 16), "xs": xs}, "body": body}
    steps = itertools.accumulate(xs.astype("float64"), lambda h, x: h * 0.875 + x / 8, initial=0)
    ys = np.array(list(steps)[1:])
    # Each step rounds by an epsilon of the largest value, and an eighth of the error fades.
    slack = 8 * np.finfo("float32").eps * abs(ys).max()
    results = run_scan(backend, **fields)
    Expected(xs.dtype, ys, slack).check(results["ys"])
    assert_outputs({"h": results["h"]}, {"h": results["ys"][-1]})


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_recurrent_network(backend, dtype):
    rng = seeded("network", dtype)
    body = [
        node("mixed", "matmul", "h", "w"),
        node("driven", "add", "mixed", "x"),
        node("total", "tanh", "driven"),
    ]
    for shape in [(9,), (2, 5)] if backend.emulated else [(128,), (37,), (3, 70), (64, 64)]:
        w = rng.standard_normal((shape[-1], shape[-1]))
        w = (w / abs(w).sum(0) / 2).astype(dtype)  # So an error at least halves in each step.
        h0, *xs = tensor(rng, [12, *shape], dtype)
        inputs = {"h0": h0, "xs": np.array(xs), "w": w}
        steps = itertools.accumulate(
            xs, lambda h, x, w=w: np.tanh(h @ w + x), initial=h0.astype("longdouble")
        )
        slack = 2 * np.finfo(dtype).eps * (np.sqrt(shape[-1]) + 5)
        results = run_scan(backend, **RUNNING_SUM | {"inputs": inputs, "body": body})
        Expected(np.dtype(dtype), np.array(list(steps)[1:]), slack).check(results["ys"])


@ON_EACH_DEVICE
@pytest.mark.parametrize("initial", [300, -129, 2.5, "-Infinity"])
def test_an_untyped_initial_is_never_wrapped_or_truncated(backend, initial):
    fields = {"states": [state("h", "h0", "x")], "sequences": [along("x", "xs")]}
    inputs = {"h0": initial, "xs": np.array([1, 2], "int8")}
    assert_problem(send(backend, "/scan", fields | {"inputs": inputs}), 422, "int8")
    fitting = run_scan(
        backend, inputs=inputs | {"h0": -128.0}, collect=[along("hs", "h")], **fields
    )
    assert_outputs(fitting, {"h": np.int8(2), "hs": np.array([-128, 1], "int8")})


@ON_EACH_DEVICE
def test_a_fraction_as_next_is_never_truncated(backend):
    fields = {"states": [state("h", "h0", 0.5)], "length": 1}
    assert_outputs(run_scan(backend, inputs={"h0": 0}, **fields), {"h": 0.5})
    reply = send(backend, "/scan", fields | {"inputs": {"h0": np.array(0, "int64")}})
    assert_problem(reply, 422, "dtype", pointer="/states/0/next")


@ON_EACH_DEVICE
def test_a_moving_average_from_plain_zeros_keeps_its_sequence_s_dtype(backend):
    body = [node("kept", "multiply", "h", 0.5), node("total", "add", "kept", "x")]
    inputs = {"h0": [0, 0], "xs": f32([[1, 2], [3, 4]])}
    results = run_scan(backend, inputs=inputs, **RUNNING_SUM | {"body": body})
    assert_outputs(results, {"h": f32([3.5, 5]), "ys": f32([[1, 2], [3.5, 5]])})


@ON_EACH_DEVICE
@pytest.mark.parametrize("dtype", ["float32", "int16", "complex128"])
def test_products_of_items_and_states_with_fixed_matrices(backend, dtype):
    """Those of items leave the loop, and those of a vector state have a kernel of their own."""
    rng = seeded("recurrent products")
    for width, axis, reverse in itertools.product([9, 150], [0, 1], [False, True]):
        w, xs = (rng.integers(-1, 2, shape).astype(dtype) for shape in [(5, width), (6, 5)])
        u = np.eye(width, dtype=dtype)[rng.permutation(width)]
        body = [
            node("right", "matmul", "x", "w"),
            node("left", "einsum", "w", "x", subscripts="ij,i->j"),
            node("turned", "matmul", "h", "u"),
            node("total", "add", "right", "turned"),
        ]
        results = run_scan(
            backend,
            inputs={"w": w, "u": u, "h0": w[0], "xs": np.ascontiguousarray(xs.T) if axis else xs},
            states=[state("h", "h0", "total")],
            sequences=[along("x", "xs", axis=axis, reverse=reverse)],
            body=body,
            collect=[along("lefts", "left")],
        )
        h, items = w[0], xs[::-1] if reverse else xs
        for x in items:
            h = x @ w + h @ u
        assert_outputs(results, {"h": h, "lefts": items @ w})
