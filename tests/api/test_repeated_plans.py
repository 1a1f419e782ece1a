"""A plan is kept for the next request like it, and never serves one that differs."""

import numpy as np

from harness.devices import ON_EACH_DEVICE
from harness.graphs import call, check_calls, node, outputs_of, run_graph
from harness.replies import assert_problem
from harness.tensors import assert_identical
from oracle.einsum import expect_einsum
from oracle.nodes import expect_node
from oracle.reduce import expect_reduce
from sampling.values import seeded, tensor


def twice_with_new_data(usual, changes):
    """Each argument gives some fields, from a maker of tensors."""
    rng = seeded("plans")

    def make(shape=(4, 4), dtype="float32"):
        return tensor(rng, shape, dtype)

    return [usual(make) | change(make) for change in changes * 2]


def test_reductions_that_differ_in_one_respect(backend):
    changes = [
        lambda make: {},
        lambda make: {"op": "std"},
        lambda make: {"op": "nanvar"},
        lambda make: {"axis": 1},
        lambda make: {"axis": [0, 1]},
        lambda make: {"axis": None},
        lambda make: {"keepdims": True},
        lambda make: {"ddof": 1},
        lambda make: {"ddof": 0.5},
        lambda make: {"dtype": "float64"},
        lambda make: {"input": make((2, 8))},
        lambda make: {"input": make(dtype="int32")},
        lambda make: {"input": np.asfortranarray(make())},
        lambda make: {"op": "norm", "ord": 1},
        lambda make: {"op": "norm", "ord": 2},
        lambda make: {"op": "sum"},
        lambda make: {"op": "sum", "initial": make((4,))},
    ]
    cases = twice_with_new_data(lambda make: {"op": "var", "input": make(), "axis": 0}, changes)
    backend.check(expect_reduce, cases)


def test_einsums_that_differ_in_one_respect(backend):
    changes = [
        lambda make: {},
        lambda make: {"subscripts": "ij,jk->ki"},
        lambda make: {"subscripts": "ij,kj->ik"},
        lambda make: {"subscripts": "ij,jk->"},
        lambda make: {"subscripts": "ij,jk"},
        lambda make: {"dtype": "float64"},
        lambda make: {"operands": [make((2, 8)), make((8, 2))]},
        lambda make: {"operands": [make(), make(dtype="int32")]},
        lambda make: {"operands": [make(), np.asfortranarray(make())]},
    ]
    cases = twice_with_new_data(
        lambda make: {"subscripts": "ij,jk->ik", "operands": [make(), make()]}, changes
    )
    backend.check(expect_einsum, cases)


@ON_EACH_DEVICE
def test_nodes_that_differ_in_one_respect(backend):
    rng = seeded("node plans")
    # Each op, its further inputs, and its attributes.
    variants = [
        *((op, [number], {}) for op in ("add", "multiply") for number in (2, 3, 2.5, True)),
        *((op, [], {"axis": axis}) for op in ("cumsum", "cummax", "softmax") for axis in (0, 1)),
        *(("cumsum", [], {"axis": 0, option: True}) for option in ("exclusive", "reverse")),
        ("cumsum", [], {"axis": 0, "dtype": "float64"}),
        ("log_softmax", [], {"axis": 0}),
        *(("topk", [], {"k": k, "largest": largest}) for k in (1, 2) for largest in (True, False)),
        *(("slice", [], {bound: 2}) for bound in ("start", "stop", "step")),
        *(("astype", [], {"dtype": dtype}) for dtype in ("float16", "float64")),
    ]
    for op, others, attributes in variants * 2:
        x = tensor(rng, (4, 4), "float32")
        check_calls(backend, expect_node, [call(op, x, *others, **attributes)])


@ON_EACH_DEVICE
def test_graphs_that_differ_in_a_zero_in_typing_or_in_names(backend):
    x, y = np.ones(2, "float32"), np.array([1.0, 2.0])
    for zero in [0.0, -0.0] * 2:
        result = run_graph(backend, {"x": x}, [node("z", "divide", "x", zero)], ["z"])["z"]
        assert_identical(result, np.full(2, np.copysign(np.inf, zero), "float32"))
    nodes = [node("z", "subtract", "x", "y")]
    for inputs, expected in [
        ({"x": x, "y": y}, x - y),
        ({"x": x, "y": y.tolist()}, (x - y).astype("float32")),
        ({"y": x, "x": y}, y - x),
    ] * 2:
        assert_identical(run_graph(backend, inputs, nodes, ["z"])["z"], expected)


def test_a_kept_plan_refuses_only_faulty_data(client):
    nodes = [node(f"x{turn + 1}", "add", f"x{turn}", 1) for turn in range(20)]
    nodes.append(node("y", "take", "x20", "at"))
    for at in [1, 2, 0, 5]:
        fields = {"inputs": {"x0": [10, 20], "at": at}, "nodes": nodes, "outputs": ["y"]}
        reply = client.send_fields("/graph", fields)
        if at < 2:
            assert outputs_of(reply)["y"] == [30, 40][at]
        else:
            assert_problem(reply, 422, "out of range", pointer="/nodes/20")
