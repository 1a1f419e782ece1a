"""Larger reductions, which reach each kind of loop with its SIMD tails, blocks and threads."""

from itertools import product

import numpy as np
import pytest

from harness.outputs import AllOutputs
from harness.replies import result_of
from harness.tensors import DTYPES, assert_identical
from oracle.masked import expect_outputs
from oracle.reduce import OPS, expect_reduce
from sampling.reductions import reduction
from sampling.values import pick, seeded

# Each kind has a shape for the CPU, a smaller one for the emulated GPU, and the axes to reduce.
KINDS = {
    "one long row": ((300_007,), (40_009,), [0]),
    "a few long rows": ((3, 70_001), (3, 9_001), [1]),
    "rows of a few thousand": ((61, 2_053), (9, 2_053), [1]),
    "many short rows": ((30_011, 5), (3_001, 5), [1]),
    "two columns": ((70_001, 2), (9_001, 2), [0]),
    "narrow columns": ((20_011, 7), (3_001, 7), [0]),
    "square columns": ((397, 401), (131, 137), [0]),
    "wide columns": ((11, 17_003), (11, 2_503), [0]),
    "a middle axis": ((13, 331, 37), (5, 131, 37), [1]),
    "a middle axis over a narrow one": ((257, 131, 3), (57, 67, 3), [1]),
    "short slabs of two columns": ((67, 401, 2), (7, 401, 2), [1]),
    "short slabs of three columns": ((41, 263, 3), (5, 263, 3), [1]),
    "slabs too short for phases": ((131, 29, 43), (7, 29, 43), [1]),
    "separated axes": ((37, 29, 131), (17, 13, 67), [0, 2]),
    "separated axes with a short inner one": ((1_021, 41, 3), (211, 19, 3), [0, 2]),
    "alternating axes under many rows": ((131, 7, 9, 11), (67, 3, 5, 7), [0, 2]),
    "separated axes with a longer inner one": ((5, 67, 3, 69), (2, 33, 3, 37), [1, 3]),
    "separated axes with rows of a few vectors": ((521, 3, 101), (67, 2, 101), [0, 2]),
    "separated axes around two short rows": ((67, 5, 2, 23), (9, 3, 2, 23), [1, 3]),
    "separated axes around two long rows": ((19, 3, 2, 1_031), (3, 3, 2, 131), [1, 3]),
    "alternating axes": ((11, 19, 23, 29), (7, 9, 11, 13), [0, 2]),
    "many tiny axes, the last reduced": ((2, 3) * 6 + (2,), (2, 3) * 4 + (2,), [0, 2, 5, 6, -1]),
    "many tiny axes, the last kept": ((2,) * 16, (2,) * 12, [0, 3, 4, 6, 8, 10]),
    "no axes": ((70_001,), (5_003,), []),
}


def any_dtype(rng):
    """Half of the draws are the two dtypes with the most specialised code."""
    return pick(rng, pick(rng, [DTYPES, ["float32", "float64"]]))


@pytest.mark.parametrize("kind", KINDS)
def test_kind_of_shape(backend, kind):
    rng = seeded(kind)
    large, small, axes = KINDS[kind]
    shape = small if backend.emulated else large
    ops = ["sum", "argmax", "var", *rng.permutation(OPS)[:3].tolist()] if backend.emulated else OPS
    backend.check(expect_reduce, (reduction(rng, op, any_dtype(rng), shape, axes) for op in ops))


@pytest.mark.parametrize("axis", [1, 0], ids=["rows", "columns"])
def test_every_width_up_to_300(backend, axis):
    rng = seeded("widths", axis)
    widths = range(2, 301, 7 if backend.emulated else 1)
    cases = (
        reduction(rng, op, any_dtype(rng), (pick(rng, [9, 19, 35]), width), axis)
        for width in widths
        for op in (pick(rng, ["sum", "max", "argmin", "var"]), pick(rng, OPS))
    )
    backend.check(expect_reduce, cases)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64"])
def test_many_short_rows_of_each_length(backend, dtype):
    rng = seeded("short rows", dtype)
    lengths = [3] if backend.emulated else [*range(2, 10), 16, 17, 31, 131]
    ops = ["sum", "argmax"] + ([] if backend.emulated else ["min", "max", "argmin", "norm", "prod"])
    # Of 1,029 rows, the last tile can have fewer than a vector takes.
    shapes = [(pick(rng, [67, 1_029, 1_109]), n) for n in lengths]
    cases = (reduction(rng, op, dtype, shape, 1) for shape in shapes for op in ops)
    backend.check(expect_reduce, cases)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "complex64"])
def test_sums_of_many_rows_of_each_length(backend, dtype):
    """These go four rows and eight items at a time, with some of each left over."""
    rng = seeded("row sums", dtype)
    lengths = [13] if backend.emulated else [*range(7, 42), 79, 80, *range(127, 162, 3)]
    shapes = [(int(rng.integers(64, 72)), n) for n in lengths]
    shapes += [(67, n) for n in (257, 263, 264, 279, 300)]
    ops = ["sum", "mean", "nansum", "nanmean", "norm", "sum_square"]
    cases = (reduction(rng, op, dtype, shape, 1) for shape in shapes for op in ops)
    backend.check(expect_reduce, cases)


@pytest.mark.parametrize("shape", [(100_003, 3), (4_099, 70), (531, 4_201)], ids=str)
def test_columns_that_are_read_along_several_streams(backend, shape):
    """Past a megabyte a group's rows lie far apart, which must move no position and lose no row."""
    rng = seeded("streams", shape)
    shape = (shape[0] // 50, shape[1] // 2 + 1) if backend.emulated else shape
    ops = ["sum"] if backend.emulated else ["sum", "var", "max", "argmin", "nanmean"]
    backend.check(expect_reduce, (reduction(rng, op, "float32", shape, 0) for op in ops))


@pytest.mark.parametrize("shape", [(4_099, 515), (103, 20_483), (2, 1_100_003)], ids=str)
def test_rows_that_are_read_along_several_streams(backend, shape):
    """From 8 MiB some CPUs take distant rows in turn, or one's quarters. Ties show the order."""
    rng = seeded("row streams", shape)
    shape = (shape[0] // 50 + 1, shape[1] // 100) if backend.emulated else shape
    x = rng.integers(-50, 50, shape, "int32")
    for op in ["sum", "max", "argmin"]:
        assert_identical(backend.compute(op=op, input=x, axis=1), getattr(x, op)(1))


def test_nansum_down_columns_keeps_a_term_between_two_that_cancel(client):
    x = np.zeros((4_096, 65), "float32")
    x[0], x[1_000], x[2_000], x[4_000] = 1e30, 1, np.nan, -1e30
    result = result_of(client.reduce("nansum", x, axis=0, device="cpu"))
    assert_identical(result, np.ones(65, "float32"))


@pytest.mark.parametrize("axis", [1, 0], ids=["rows", "columns"])
def test_a_float32_product_of_extreme_factors(backend, axis):
    """Eight of either factor would leave even float64's range."""
    huge, tiny = [2.0**127] * 149, [2.0**-149] * 127
    x = np.array([huge + tiny + [3.0], tiny + [-5.0] + huge] * 40, "float32")
    result = backend.compute(op="prod", input=x if axis else x.T.copy(), axis=axis)
    assert_identical(result, np.array([3.0, -5.0] * 40, "float32"))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "int16", "complex64"])
def test_rows_that_end_just_past_a_run(backend, dtype):
    """A long row is folded in runs of 4 KiB, and in parts whose last may be a few elements."""
    rng = seeded("runs", dtype)
    widths = [1_025] if backend.emulated else [513, 1_025, 2_050, 4_097, 4_160, 131_075]
    cases = (
        reduction(rng, op, dtype, (3, width), 1)
        for width in widths
        for op in ("sum", "mean", pick(rng, ["argmax", "nanargmin"]), pick(rng, OPS))
    )
    backend.check(expect_reduce, cases)


@pytest.mark.parametrize("op", ["max", "min", "logsumexp"])
def test_nan_comes_out_as_the_usual_one(client, op):
    x = np.arange(300, dtype="float32")
    x[117] = np.nan
    result = result_of(client.reduce(op, x, encoding="base64"))
    assert result.tobytes() == np.float32("nan").tobytes()


@pytest.mark.parametrize("op", ["logsumexp", "prod", "norm"])
@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16"])
def test_many_terms_with_every_ragged_end(backend, op, dtype):
    """Rows end anywhere in a block of four registers, and columns anywhere in a band of rows."""
    rng = seeded("ragged ends", op, dtype)
    lengths = [259] if backend.emulated else [*range(257, 322, 3), 2_048, 2_049, 2_063, 4_111]
    shapes = [own for n in lengths for own in (((3, n), 1), ((n, int(rng.integers(64, 81))), 0))]
    backend.check(expect_reduce, (reduction(rng, op, dtype, *own) for own in shapes))


@pytest.mark.parametrize("axis", [1, 0], ids=["rows", "columns"])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_special_values_among_many_terms(backend, axis, dtype):
    """Each pair of them, at the start, in the middle and in the ragged end, and then each alone."""
    special = [np.nan, np.inf, -np.inf, 0.0, 2.0**-24, -1.0]
    places = [(0, 150), (150, 298), (298, 0)]
    rows = np.ones((len(places) * len(special) ** 2 + len(special), 299))
    for row, (own, values) in zip(rows, product(places, product(special, repeat=2)), strict=False):
        row[list(own)] = values
    rows[-len(special) :] = np.array(special)[:, None]
    x = (rows if axis else rows.T).astype(dtype, order="C")
    ops = ["logsumexp"] if backend.emulated else ["logsumexp", "prod", "sum", "mean", "norm"]
    backend.check(expect_reduce, [{"op": op, "input": x, "axis": axis} for op in ops])


def test_every_float16_is_summed_exactly_down_columns(backend):
    x = np.zeros((17, 1 << 16), "float16")
    x[11] = np.arange(1 << 16, dtype="uint16").view("float16")
    result = backend.compute(op="sum", input=x, axis=0)
    assert np.array_equal(result, x[11], equal_nan=True)


def test_a_float64_product_of_a_long_row_leaves_the_range_and_returns(backend):
    factors = [2.0**1000] * 537 + [2.0**-1074] * 500 + [-3.0]
    x = np.array([factors, factors[::-1]])
    assert_identical(backend.compute(op="prod", input=x, axis=1), np.full(2, -3.0))


@pytest.mark.parametrize("axis", [1, 0], ids=["rows", "columns"])
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_a_complex_product_leaves_the_range_and_returns(backend, axis, dtype):
    """Each lane has two columns, and those past the last whole register go singly."""
    info = np.finfo(dtype)
    high, low = info.maxexp - 1, info.minexp - info.nmant
    powers = np.array([high] * -low + [low] * high, "float64")
    turns = seeded("turns", dtype).integers(0, 4, (75, len(powers)))
    units = np.array([1, 1j, -1, -1j])
    x = units[turns] * 2.0 ** np.stack([np.roll(powers, 3 * row) for row in range(75)])
    marks = np.arange(1, 76) * (1 + 2j)
    x = np.column_stack([x, marks]).astype(dtype)
    result = backend.compute(op="prod", input=x if axis else x.T.copy(), axis=axis)
    assert result.dtype == dtype
    assert np.array_equal(result, units[turns.sum(1) % 4] * marks)


@pytest.mark.parametrize("axis", [1, 0], ids=["rows", "columns"])
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize("op", ["var", "std"])
def test_a_complex_variance_joins_those_of_its_parts(backend, op, dtype, axis):
    swing = np.resize([1.0, -1.0], 64)
    x = np.stack([swing * (3 + 4j) + 1e6, swing * 2 + 7j, swing * 2j, swing, swing]).astype(dtype)
    x[3, 5], x[4, 9] = complex(1, np.nan), complex(np.inf, 1)
    x = x if axis else x.T.copy()
    variances = np.array([25, 4, 4, np.nan, np.nan], x.real.dtype)
    # With no degree of freedom NumPy divides by zero, also where one part is constant.
    for ddof, scale in [(0, 1), (48, 4), (64, np.inf)]:
        expected = variances * scale if op == "var" else np.sqrt(variances * scale)
        result = backend.compute(op=op, input=x, axis=axis, ddof=ddof)
        assert result.dtype == expected.dtype
        assert np.array_equal(result, expected, equal_nan=True), (ddof, result)


def test_float64_norms_of_long_rows_at_every_scale(backend):
    """Squares are first added as they are, and scaled only if that sum is near the range's end."""
    powers = [-1074, -1000, -540, -511, -406, -405, -400, -399, 0, 394, 395, 400, 512, 1015]
    # A row is taken in runs of 2,048.
    dense, sparse = np.ones(4_160), np.zeros(4_160)
    dense[:64], sparse[-2:] = 0, (3, -4)
    scales = 2.0 ** np.array(powers, "float64")
    x = np.concatenate([np.outer(scales, dense), np.outer(scales, sparse), [0 * dense]])
    expected = np.concatenate([64 * scales, 5 * scales, [0]])
    assert_identical(backend.compute(op="norm", input=x, axis=1), expected)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "float64"])
@pytest.mark.parametrize(
    "shape", [(1_031, 43, 2), (2_053, 2, 3), (263, 5, 2, 23), (67, 3, 300, 5)], ids=str
)
def test_the_first_of_tied_extremes_over_separated_axes(backend, shape, dtype):
    """The last axis is kept at first, so a tie may be in an earlier lane and a later row."""
    rng = seeded("separated ties", shape)
    shape = [min(size, 9) for size in shape] if backend.emulated else shape
    axes = [0, 2] if len(shape) == 3 else [1, 3] if shape[0] > shape[2] else [0, 2]
    x = (rng.random(shape) < 4 / np.prod([shape[axis] for axis in axes])).astype(dtype)
    cases = [{"op": "argmax", "input": x}, {"op": "argmin", "input": 1 - x}]
    if dtype != "uint8":
        gaps = np.where(x == 1, x, np.nan)
        gaps[tuple(-1 if axis in axes else slice(None) for axis in range(x.ndim))] = 0
        cases += [{"op": "nanargmax", "input": gaps}, {"op": "argmax", "input": 1 - gaps}]
    backend.check(expect_reduce, (case | {"axis": axes} for case in cases))
    masked = {"op": "argmin", "input": 0 * x, "where": x == 1, "axis": axes}
    AllOutputs(backend).check(expect_outputs, [masked])


@pytest.mark.parametrize(("shape", "axis"), [((131, 5, 67), 1), ((3, 37, 19, 23), 0)], ids=str)
def test_many_results_across_the_order_of_the_input(backend, shape, axis):
    rng = seeded("reordered", shape)
    shape = [min(size, 7) for size in shape] if backend.emulated else shape
    cases = [reduction(rng, op, any_dtype(rng), shape, axis) for op in OPS]
    cases = [case | {"input": np.asfortranarray(case["input"])} for case in cases]
    masked = [case | {"where": rng.random(shape) < 0.7} for case in cases[:4]]
    backend.check(expect_reduce, cases)
    AllOutputs(backend).check(expect_outputs, masked)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [((67, 5, 3, 71), (1, 3)), ((3, 7, 1_601, 2), (0, 2)), ((131, 2, 3, 2, 67), (0, 2, 4))],
    ids=str,
)
def test_separated_axes_that_are_taken_one_after_another(backend, shape, axes):
    """Folds that are exact take the longest axis first, in a step of its own."""
    rng = seeded("passes", shape)
    shape = [min(size, 5) for size in shape] if backend.emulated else shape
    x = rng.integers(-30_000, 30_000, shape)
    rare = rng.random(shape) < 1 / np.prod([shape[axis] for axis in axes])
    gaps = np.where(rare, np.nan, x)
    cases = [
        *((op, x.astype(dtype)) for op in ("min", "max") for dtype in ("int16", "float32")),
        *(("sum", x.astype(dtype)) for dtype in ("int8", "uint16", "int32")),
        ("sum", x << 48),
        ("max", gaps),
        ("nanmin", gaps),
        ("any", rare * 0.5),
        ("all", ~rare),
        *(("count_nonzero", own) for own in (x > 0, (x % 3).astype("uint16"), gaps)),
    ]
    for op, own in cases:
        result = backend.compute(op=op, input=own, axis=list(axes))
        assert_identical(result, getattr(np, op)(own, axes))
