"""Elementwise nodes agree with NumPy in dtype, refusal and special values, and are accurate."""

import functools
import itertools

import numpy as np
import pytest

from harness.devices import ON_EACH_DEVICE, ON_EACH_WIDTH, ON_THE_CPU
from harness.graphs import assert_outputs, call, check_calls, check_judged, node, run_graph
from harness.tensors import COMPLEXES, DTYPES, FLOATS, INTEGERS, is_complex, is_inexact
from oracle.elementwise import APPROXIMATE, BINARY, COMPARISONS, UNARY
from oracle.expected import Expected, quietly
from oracle.nodes import expect_node
from sampling.nodes import broadcastable, random_shape
from sampling.ranges import extremes, hard_operands
from sampling.values import in_any_order, pick, seeded, tensor

ROUNDED_ONCE = ["add", "subtract", "multiply", "divide", "sqrt", "square", "reciprocal"]


def binary_call(op, a, b):
    """Keeps clear of negative integer powers, and of complex poles, which formulas disagree on."""
    dtypes = [np.asarray(x).dtype for x in (a, b)]
    if op == "power" and not any(map(is_inexact, dtypes)) and isinstance(b, np.ndarray):
        b = np.where(b < 0, ~b, b)
    if op in ("divide", "power") and any(map(is_complex, dtypes)):
        a, b = (tame(x) if isinstance(x, np.ndarray) else x or 1 for x in (a, b))
    return call(op, a, b)


def tame(x):
    return x if is_inexact(x.dtype) else (x % 5 + 1).astype(x.dtype)


def judged(calls):
    return [(each, expect_node(each)) for each in calls]


@functools.cache
def every_op_on_every_dtype(count):
    calls = []
    for dtype in DTYPES:
        rng = seeded("elementwise", dtype)
        a, b, condition = (tensor(rng, [count], dtype) for _ in range(3))
        b[::3], condition[::2] = a[::3], 0
        calls += [call(op, a) for op in UNARY]
        calls += [binary_call(op, a, b) for op in BINARY]
        calls.append(call("where", condition, a, b))
    return judged(calls)


def test_every_op_on_every_dtype(backend):
    check_judged(backend, every_op_on_every_dtype(11 if backend.emulated else 131))


@ON_THE_CPU
def test_every_pair_of_dtypes(backend):
    rng = seeded("pairs")
    left, right = ({dtype: tensor(rng, [5], dtype) for dtype in DTYPES} for _ in range(2))
    condition = np.arange(5) % 2 == 0
    calls = []
    for a, b in itertools.product(left.values(), right.values()):
        if a.dtype != b.dtype:
            ops = [op for op in BINARY if op not in COMPARISONS[1:]] + [pick(rng, COMPARISONS[1:])]
            calls += [binary_call(op, a, b) for op in ops] + [call("where", condition, a, b)]
    check_calls(backend, expect_node, calls)


@ON_EACH_DEVICE
def test_integers_of_mixed_sign_compare_exactly(backend):
    signed, unsigned = extremes("int64")[:, None], extremes("uint64")
    pairs = [(signed, unsigned), (unsigned, signed), (extremes("int8")[:, None], unsigned)]
    check_calls(backend, expect_node, [call(op, *pair) for op in COMPARISONS for pair in pairs])


@ON_THE_CPU
def test_numbers_behave_as_python_scalars(backend):
    rng = seeded("numbers")
    numbers = [True, 3, -2, 300, 2**40, 2**63, 2.0, 0.1]
    calls = [call(op, number) for op in ["negative", "exp", "abs"] for number in (2, 0.5)]
    calls += [call("add", a, b) for a, b in itertools.product([True, 3, 0.1], repeat=2)]
    for dtype in DTYPES:
        x = tensor(rng, [4], dtype)
        x[0] = np.asarray(0.1).astype(dtype)
        for number in numbers:
            calls += [call("add", x, number), call("multiply", number, x)]
            calls += [binary_call("divide", x, number), call("equal", x, number)]
            calls += [] if is_complex(dtype) else [call("less", number, x)]
        calls += [call("where", x, x, number) for number in (True, 3, 0.1)]
        calls += [binary_call("power", x, number) for number in (0, 2, 3, -1, 0.5)]
        calls += [call("where", x, 1, 0.5), call("maximum", x, 0)]
    check_calls(backend, expect_node, calls)


@pytest.mark.parametrize("dtype", FLOATS)
def test_powers_with_formulas_of_their_own(backend, dtype):
    x = np.concatenate([extremes(dtype), tensor(seeded("powers"), [50], dtype)])
    # With a scalar 0.5, NumPy takes a root, which differs from `pow` at -0 and -infinity.
    expected = {n: expect_node(call("power", x, np.full_like(x, n))) for n in (-1, 0.5, 3)}
    check_judged(backend, [(call("power", x, n), wanted) for n, wanted in expected.items()])


@ON_EACH_DEVICE
def test_numbers_keep_every_bit(backend):
    calls = [
        call("add", np.array([0, 1], "int64"), 2**63 - 2),
        call("add", np.array([0, 1], "int64"), -(2**63)),
        call("subtract", 2**64 - 1, np.array([0, 1], "uint64")),
        call("multiply", np.array([1.0, 3.0]), 0.1),
        call("multiply", np.array([1.0, 3.0]), -0.0),
        call("add", np.ones(2, "float16"), 1e6),
        call("where", np.array([True, False]), np.ones(2, "float32"), -np.inf),
    ]
    check_calls(backend, expect_node, calls)


@functools.cache
def extreme_values():
    calls = []
    for dtype in INTEGERS + FLOATS:
        x = extremes(dtype)
        calls += [call(op, x) for op in UNARY] + [binary_call(op, x[:, None], x) for op in BINARY]
        calls.append(call("where", x, 1, 0))
    for dtype in COMPLEXES:
        parts = [0, 1, np.inf, np.nan]
        x = np.array([complex(*pair) for pair in itertools.product(parts, parts)], dtype)
        calls += [call(op, x) for op in ["isnan", "isinf", "logical_not", "real", "imag"]]
        calls += [call(op, x[:, None], x) for op in ["equal", "not_equal", "logical_and"]]
    return judged(calls)


def test_extreme_values(backend):
    check_judged(backend, extreme_values())


@ON_EACH_DEVICE
def test_complex_maths_does_not_overflow_inside(backend):
    calls = []
    for dtype, scale in [("complex64", 1e30), ("complex128", 1e200)]:
        x = np.outer([scale, 1 / scale], [3 + 4j, -5 + 12j, 1 - 1j]).astype(dtype)
        calls += [call(op, x) for op in ["abs", "sqrt", "log", "reciprocal"]]
        calls.append(call("divide", x, x[:, ::-1].copy()))
        calls.append(call("tanh", np.array([800 + 1j, -800 + 1j], dtype)))
        # The sign of a zero picks the side of the cut.
        on_cut = np.array([complex(-4, 0.0), complex(-4, -0.0)], dtype)
        calls += [call("sqrt", on_cut), call("log", on_cut)]
    check_calls(backend, expect_node, calls)


@pytest.mark.parametrize("dtype", COMPLEXES)
def test_a_modulus_is_within_a_unit_in_the_last_place(backend, dtype):
    rng, info = seeded("modulus", dtype), np.finfo(dtype)
    count = 100 if backend.emulated else 20_000
    exponents = rng.integers(info.minexp - info.nmant, info.maxexp - 1, count)
    parts = np.ldexp(rng.uniform(-1, 1, (count, 2)), exponents[:, None]).astype(info.dtype)
    special = [0, 3, 4, info.smallest_subnormal, np.inf, np.nan]
    parts = np.concatenate([parts, np.array(list(itertools.product(special, special)), info.dtype)])
    exact = np.hypot(*parts.astype("longdouble").T)
    with quietly():
        slack = np.nan_to_num(np.spacing(exact.astype(info.dtype)).astype("longdouble") / 2)
    check_judged(
        backend, [(call("abs", parts.view(dtype)[:, 0]), [Expected(info.dtype, exact, slack)])]
    )


@functools.cache
@quietly()
def hard_values(dtype, count):
    ops = APPROXIMATE + ROUNDED_ONCE
    return judged(call(op, *hard_operands(seeded(op, dtype), op, dtype, count)) for op in ops)


@pytest.mark.parametrize("dtype", FLOATS)
def test_accuracy_over_the_whole_range(backend, dtype):
    check_judged(backend, hard_values(dtype, 100 if backend.emulated else 4000))


@ON_EACH_DEVICE
def test_a_negative_integer_exponent_is_refused_wherever_it_is(backend):
    exponents = np.ones(3000, "int32")
    exponents[-1] = -1
    calls = [call("power", base, exponents) for base in (2, np.ones(3000, "int8"))]
    check_judged(backend, [(each, None) for each in calls])


def test_broadcasting_and_lengths_around_the_vector_width(backend):
    rng = seeded("broadcasting")
    shapes = [random_shape(rng, sizes=[1, 2, 3, 5, 17], ranks=range(4)) for _ in range(40)]
    shapes += [[n] for n in (0, 1, 7, 8, 9, 15, 16, 17, 63, 64, 65, 255, 257, 1023, 1025)]
    shapes += [] if backend.emulated else [[70_001], [3, 20_001], [20_001, 3], [131, 257]]
    calls = [call("add", np.ones(a), np.ones(b)) for a, b in [(2, 3), ((2, 3), 2), (0, 2)]]
    for shape in shapes:
        dtype = pick(rng, ["uint8", "int64", "float16", "float32", "float64"])
        a, b, c = (
            in_any_order(rng, tensor(rng, each, dtype))
            for each in (shape, broadcastable(rng, shape), broadcastable(rng, shape))
        )
        calls += [call("subtract", b, a), call("where", np.asarray(c > 0), b, a)]
    check_calls(backend, expect_node, calls)


@ON_EACH_WIDTH
@pytest.mark.parametrize("dtype", ["uint8", "float16", "int32", "complex64", "complex128"])
def test_operands_that_repeat_run_backwards_or_run_across(backend, dtype):
    rng = seeded("layouts", dtype)
    for rows, columns in [(30_001, 3), (700, 130), (9, 9001)]:
        x = rng.integers(9, size=(rows, columns)).astype(dtype)
        inputs = {"x": x, "row": x[0], "column": x[:, :1], "turned": x.T.copy()}
        nodes = [
            node("across", "transpose", "turned"),
            node("backwards", "slice", "x", axis=1, step=-1),
            node("scaled", "multiply", "row", "x"),
            node("by rows", "add", "scaled", "column"),
            node("crossed", "add", "by rows", "across"),
            node("both ways", "subtract", "backwards", "row"),
        ]
        expected = {"by rows": x[0] * x + x[:, :1], "backwards": x[:, ::-1]}
        expected |= {"crossed": expected["by rows"] + x, "both ways": x[:, ::-1] - x[0]}
        assert_outputs(run_graph(backend, inputs, nodes, list(expected)), expected)
