"""Nodes that cast, rearrange and index agree with NumPy."""

import itertools

import numpy as np

from harness.devices import ON_EACH_DEVICE, ON_THE_CPU
from harness.graphs import call, check_calls, check_judged, node, run_graph, send
from harness.replies import assert_problem
from harness.tensors import DTYPES, FLOATS, INTEGERS, is_complex, is_inexact
from oracle.expected import Expected
from oracle.nodes import expect_node
from sampling.nodes import any_axis, random_indices, random_shape, random_view
from sampling.ranges import extremes
from sampling.values import in_any_order, pick, seeded, tensor

X = np.arange(24, dtype="int16").reshape(2, 3, 4)


def ints(*values):
    return np.array(values, "int64")


def test_every_cast(backend):
    rng = seeded("casts")
    calls = []
    for source, target in itertools.product(DTYPES, DTYPES):
        x = tensor(rng, [9 if backend.emulated else 70], source)
        if is_inexact(source) and target in INTEGERS:  # Out of range, a cast is undefined.
            x = np.asarray(x * 20 if target[0] == "i" else abs(x) * 20, source)
        elif source != "bool" and not is_complex(source):
            x = np.concatenate([x, extremes(source)])
        calls.append(call("astype", x, dtype=target))
    calls += [
        call("astype", np.array([0, 1j, 1], "complex64"), dtype="bool"),
        call("astype", np.array([2.0**63, 2.0**64 - 2048]), dtype="uint64"),
        call("astype", np.array([-(2.0**63), 2.0**63 - 1024]), dtype="int64"),
        # Either side of what 32 bits hold, among values that are well within them.
        *(
            call("astype", np.array([-0.9, 7.5, 2.0**31 - 128, large] * 9, source), dtype="uint32")
            for source in ("float32", "float64")
            for large in (2.0**31, 2.0**32 - 256)
        ),
        # By way of a float between the two dtypes, each of these would round the wrong way.
        call("astype", np.array([1 + 2**-11 + 2**-40]), dtype="float16"),
        call("astype", ints(2**60 + 2**36 + 1), dtype="float32"),
    ]
    check_calls(backend, expect_node, calls)


@ON_EACH_DEVICE
def test_views_of_every_dtype(backend):
    rng = seeded("views")
    calls = []
    for dtype in DTYPES * (4 if backend.emulated else 30):
        x = in_any_order(rng, tensor(rng, random_shape(rng), dtype))
        calls.append({"inputs": [x]} | random_view(rng, x.shape))
    check_calls(backend, expect_node, calls)


@ON_THE_CPU
def test_slices_follow_pythons_rules(backend):
    bounds = [None, -(2**63), -6, -5, -1, 0, 2, 5, 6, 2**63 - 1]
    steps = [None, 2, 7, -1, -2, 2**63 - 1, -(2**63)]
    x = np.arange(10, dtype="int8").reshape(5, 2)
    calls = [
        call("slice", x, start=start, stop=stop, step=step)
        for start, stop, step in itertools.product(bounds, bounds, steps)
    ]
    check_calls(backend, expect_node, calls)


@ON_EACH_DEVICE
def test_concatenate(backend):
    rng = seeded("concatenate")
    calls = [call("concatenate", X, X), call("concatenate", *[X[:1, 0] + n for n in range(70)])]
    for dtype in DTYPES * (1 if backend.emulated else 8):
        shape = random_shape(rng, ranks=[1, 2, 3])
        axis, parts = any_axis(rng, len(shape)), []
        for each in [dtype, dtype, pick(rng, DTYPES)][: rng.integers(1, 4)]:
            shape[axis] = pick(rng, [0, 1, 2, 5])
            parts.append(in_any_order(rng, tensor(rng, shape, each)))
        calls.append(call("concatenate", *parts, axis=axis))
    check_calls(backend, expect_node, calls)


@ON_EACH_DEVICE
def test_take_and_take_along_axis(backend):
    rng = seeded("take")
    calls = [
        call("take", X, -1, axis=1),
        call("take", X, 23),
        call("take", X, ints(), axis=2),
        call("take", X[:, :0], ints(), axis=1),
        call("take_along_axis", X, ints(3, -4).reshape(2, 1, 1)),
        call("take_along_axis", X[:1], np.ones((5, 3, 2), "uint8")),
    ]
    for dtype in DTYPES * (1 if backend.emulated else 8):
        shape = [size or 1 for size in random_shape(rng, ranks=[1, 2, 3])]
        x, axis = in_any_order(rng, tensor(rng, shape, dtype)), any_axis(rng, len(shape))
        any_shape = random_shape(rng, ranks=[0, 1, 2])
        calls.append(call("take", x, random_indices(rng, x.size, any_shape)))
        calls.append(call("take", x, random_indices(rng, shape[axis], any_shape), axis=axis))
        shape = [pick(rng, [size, size, 1]) for size in shape]
        shape[axis] = pick(rng, [1, 2, 7])
        indices = in_any_order(rng, random_indices(rng, x.shape[axis], shape))
        calls.append(call("take_along_axis", x, indices, axis=axis))
    if not backend.emulated:
        table = tensor(rng, [3000, 40], "float32")
        long_rows = table.reshape(24, 5000)
        calls.append(call("take", table, rng.integers(-table.size, table.size, 9001)))
        calls.append(call("take", long_rows, rng.integers(-24, 24, 9), axis=0))
        calls.append(call("take_along_axis", long_rows, rng.integers(5000, size=(24, 4500))))
        calls += [call("take", table, rng.integers(-40, 40, 70), axis=1)]
        calls += [call("take", table, rng.integers(-3000, 3000, 5000), axis=0)]
    check_calls(backend, expect_node, calls)


@ON_EACH_DEVICE
def test_an_index_out_of_range_is_refused_and_the_device_serves_on(backend):
    row = X[0, 0]
    wild = [ints(4), ints(0, -5), ints(2**63 - 1), ints(-(2**63)), ints(2**32)]
    wild += [np.array([2**64 - 1], "uint64"), np.array([255], "uint8"), ints(*[0] * 2000, 4)]
    calls = [call(op, row, indices) for op in ("take", "take_along_axis") for indices in wild]
    calls += [call("take", X, 3, axis=1), call("take", X, 24), call("take", row[:0], ints(0))]
    check_judged(backend, [(each, None) for each in calls])

    nodes = [
        node("fine", "take", "x", "i"),
        node("beyond", "add", "i", 1),
        node("wild", "take", "x", "beyond"),
        node("y", "take", "wild", 0),
    ]
    graph = {"inputs": {"x": row, "i": ints(0, 3)}, "nodes": nodes, "outputs": ["fine", "y"]}
    assert_problem(send(backend, "/graph", graph), 422, code="invalid", pointer="/nodes/2")
    assert run_graph(backend, graph["inputs"], nodes, ["fine"])["fine"].tolist() == [0, 3]


@ON_EACH_DEVICE
def test_arange(backend):
    ranges = [(0, 5, 1), (2, 11, 3), (5, -4, -2), (3, 3, 1), (5, 0, 1), (0, 2.5, 1), (1, 3, 0.25)]
    ranges += [(0.5, -2, -0.5), (2**62 + 1, 2**62 + 4, 1), (-(2**62), 2**62, 2**61), (0, 3000, 1)]
    calls = [call("arange", start=start, stop=stop, step=step) for start, stop, step in ranges]
    calls += [call("arange", stop=4), call("arange", stop=4.0)]
    calls += [call("arange", start=1, stop=100, step=7, dtype=dtype) for dtype in INTEGERS + FLOATS]
    check_calls(backend, expect_node, calls)

    # Adding the step again and again would drift.
    tenths = np.arange(3000) * np.longdouble(0.1)
    judged = [
        (call("arange", stop=300, step=0.1, dtype=dtype.name), [Expected(dtype, tenths, slack)])
        for dtype in map(np.dtype, ["float32", "float64"])
        for slack in [np.finfo(dtype).eps * tenths]
    ]
    check_judged(backend, judged)


@ON_THE_CPU
def test_what_numpy_refuses(backend):
    calls = [
        *(call("reshape", X, shape=s) for s in ([5, 5], [-1, -1], [5, -1], [0, -1], [])),
        call("reshape", X[:0], shape=[0, -1]),
        *(call("broadcast_to", X, shape=s) for s in ([3, 4], [2, 3, 1], [2, 3, 8], [-1, 3, 4])),
        *(call("transpose", X, axes=a) for a in ([0, 1], [0, 1, 1], [0, 1, 3], [0, 1, -2])),
        *(call("expand_dims", X, axis=axis) for axis in (4, -5, [0, 0], [0, -5])),
        *(call("squeeze", X[:1], axis=axis) for axis in (1, 3, [0, 0], [0, 1])),
        call("slice", X, step=0),
        call("slice", X, axis=3),
        call("slice", X, start=0.5),
        call("slice", np.ones(())),
        call("concatenate"),
        call("concatenate", X, X[0]),
        call("concatenate", X, X[:, :1]),
        call("concatenate", X, X, axis=3),
        call("concatenate", np.ones(()), np.ones(())),
        call("take", X, np.zeros(1)),
        call("take", X, ints(0), axis=3),
        call("take_along_axis", X, ints(0)),
        call("take_along_axis", X, np.zeros((2, 2, 1), "int64")),
        call("take_along_axis", X, np.zeros((2, 3, 1))),
        call("arange", start=1),
        call("arange", stop=3, step=0),
        call("arange", X, stop=3),
        call("astype", X, dtype="float8"),
        *(call(op, X) for op in ["astype", "reshape", "broadcast_to", "expand_dims", "take"]),
    ]
    assert [each for each in calls if expect_node(each)] == []
    check_judged(backend, [(each, None) for each in calls])
