"""The edges of the CPU's hand-written loops over many terms."""

from fractions import Fraction

import numpy as np
import pytest

from harness.devices import ON_EACH_WIDTH
from harness.replies import result_of
from harness.tensors import assert_identical
from oracle.reduce import expect_reduce
from sampling.reductions import reduction
from sampling.values import seeded


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("op", ["argmax", "argmin"])
def test_the_first_extreme_of_a_row_is_found_in_any_lane_and_block(backend, op, dtype):
    """Row i has its first at i, and another in an earlier lane of a later block."""
    length, sign = 131 if backend.emulated else 587, 1 if op == "argmax" else -1
    at = np.arange(length)
    for rest, extreme in [(0, 1), (-np.inf, -1e30), (1, np.inf), (np.inf, np.nan)]:
        x = np.full((length, length), sign * rest, dtype)
        x[at, at] = x[at, np.minimum(at + 63, length - 1)] = sign * extreme
        assert_identical(backend.compute(op=op, input=x, axis=1), at)
    x = np.full((3, length), -sign * np.inf, dtype)
    assert_identical(backend.compute(op=op, input=x, axis=1), np.zeros(3, "int64"))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int32", "uint32"])
@pytest.mark.parametrize("width", [5, 70, 331])
def test_the_first_extreme_of_a_column_of_integers_is_found_in_any_row(backend, dtype, width):
    """Bytes number 128 rows at a time."""
    rng, info = seeded("leaders", dtype, width), np.iinfo(dtype)
    rows = 41 if backend.emulated else 40_009 // width * 3
    for op, rest, extreme in [("argmax", info.min, info.max), ("argmin", info.max, info.max - 1)]:
        x, first = np.full((rows, width), rest, dtype), rng.integers(0, rows, width)
        first[:3] = 0, rows - 1, min(127, rows - 1)
        x[first, np.arange(width)] = x[rng.integers(first, rows), np.arange(width)] = extreme
        x[:, 3], first[3] = rest, 0
        assert_identical(backend.compute(op=op, input=x, axis=0), first)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(2_051, 1_031), (3, 700_001)], ids=str)
def test_floats_that_are_read_along_several_streams(backend, shape, dtype):
    """From 8 MiB some CPUs take distant rows in turn, or one's quarters."""
    rng = seeded("strands", shape, dtype)
    shape = (shape[0] // 100 + 1, shape[1] // 100) if backend.emulated else shape
    x = rng.choice([-1.0, 1.0], shape).astype(dtype)
    rows = np.arange(len(x))
    x[rows, rng.integers(0, shape[1] - 1, len(x))], x[:, -1] = 3, rows % 2 + 2.5
    assert_identical(backend.compute(op="prod", input=x, axis=1), x.prod(1))
    assert_identical(backend.compute(op="argmax", input=x, axis=1), x.argmax(1))
    backend.check(expect_reduce, [{"op": op, "input": x, "axis": 1} for op in ("var", "norm")])


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
@pytest.mark.parametrize(("bands", "width"), [(1, 1_031), (67, 301)])
def test_wide_columns_that_are_read_row_by_row(backend, bands, width, dtype):
    """From 30 MiB some CPUs take whole rows singly."""
    shape = (bands, (30 << 20) // (bands * width * np.dtype(dtype).itemsize) + 3, width)
    rng = seeded("single rows", shape, dtype)
    shape = [min(size, 19) for size in shape] if backend.emulated else shape
    x = rng.integers(-10_000, 10_000, shape).astype(dtype)
    for op in ("min", "max", "argmin", "argmax"):
        assert_identical(backend.compute(op=op, input=x, axis=1), getattr(x, op)(1))
    backend.check(expect_reduce, [{"op": op, "input": x, "axis": 1} for op in ("sum", "norm")])


def test_a_float64_variance_is_accurate_wherever_a_row_starts(client):
    """A run's first block gives its centre, which may be far from its mean."""
    noise = seeded("centres").standard_normal(1_301)
    starts = np.arange(len(noise)) % 512 < 32
    x = np.stack([noise, noise + 1e9, noise + 1e9 * starts, noise + starts, np.sort(noise)])
    result = result_of(client.reduce("var", x, axis=1, device="cpu"))
    for row, own in zip(x, result, strict=True):
        terms = [Fraction(term) for term in row]
        mean = sum(terms) / len(terms)
        exact = sum((term - mean) ** 2 for term in terms) / len(terms)
        assert abs(Fraction(own) / exact - 1) < 2 * np.finfo("float64").eps


@pytest.mark.parametrize("axis", [1, 0], ids=["rows", "columns"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_variances_at_the_ends_of_the_range(backend, axis, dtype):
    huge = np.finfo(dtype).max / 2**20
    x = np.ones((7, 601), dtype)
    x[0], x[1, ::2], x[2, 0], x[3, 300], x[4, -1], x[5, 40] = (
        huge,
        huge,
        np.inf,
        np.inf,
        -np.inf,
        np.nan,
    )
    x = np.tile(x, (10, 1))
    result = backend.compute(op="var", input=x if axis else x.T.copy(), axis=axis)
    assert np.array_equal(result, [0, np.inf, *[np.nan] * 4, 0] * 10, equal_nan=True)


def test_rows_of_float16_are_summed_exactly(backend):
    """Sixteen steps go in `float32`, as a sum and its error. These take both to their limits."""
    rng = seeded("float16 rows")
    length = 128 if backend.emulated else 1_024
    patterns = [[65_504], [-65_504], [65_504, 2**-4 - 2**-15], [-65_504, 2**-24], [2**-4 + 2**-14]]
    rows = [np.resize(np.repeat(own, 8), length) for own in patterns]
    finite = np.arange(0x7C00, dtype="uint16").view("float16")
    rows += [rng.choice(finite, length) * rng.choice([-1, 1], length) for _ in range(14)]
    terms, rests = np.array(rows), np.arange(1, 20)[:, None] * 2.0**-24
    x = np.hstack([terms, -rng.permuted(terms, axis=1), rests]).astype("float16")
    assert_identical(backend.compute(op="sum", input=x, axis=1), x[:, -1])


@pytest.mark.parametrize("terms", [5, 6, 7, 9, 13])
def test_a_product_of_a_few_extreme_float32(backend, terms):
    """Taken plainly, the first two would leave even float64's range, and end as NaN."""
    x = np.array([[2.0**-149] * terms, [2.0**127] * terms, [-1.5] * terms] * 11, "float32")
    x[::3, -1], x[1::3, -1] = np.inf, 0
    expected = np.array([np.inf, 0, (-1.5) ** terms] * 11, "float32")
    assert_identical(backend.compute(op="prod", input=x, axis=1), expected)


@pytest.mark.parametrize(
    "inner", [(2,), (7,), (8,), (33,), (79,), (255,), (9, 3), (85, 3)], ids=str
)
def test_short_runs_under_a_few_rows(backend, inner):
    """Their lanes are merged within each tile, which must hold whole runs."""
    rng = seeded("pieces", inner)
    ops = ["sum", "mean", "max", "var", "nanmean", "prod", "logsumexp", "norm", "count_nonzero"]
    dtypes = ["uint8", "float16", "float32", "float64", "complex64"]
    outer = [(9, 5)] if backend.emulated else [(9, 2_999 // inner[0]), (37, 41), (531, 9)]
    cases = (
        reduction(rng, op, dtypes[rng.integers(len(dtypes))], (*own, *inner), [0, 2])
        for own in outer
        for op in ops
    )
    backend.check(expect_reduce, cases)


def test_the_longest_run_of_bytes_under_many_rows(backend):
    x = seeded("byte pieces").integers(0, 256, (67, 3 if backend.emulated else 41, 255), "uint8")
    for op in ["sum", "min"]:
        assert_identical(backend.compute(op=op, input=x, axis=[0, 2]), getattr(x, op)((0, 2)))


@pytest.mark.parametrize("shape", [(301, 67), (45, 1_037)], ids=str)
def test_nan_is_skipped_and_counted_down_columns(backend, shape):
    rng = seeded("nan tallies", shape)
    x = rng.integers(-9, 10, shape).astype("float32")
    x[rng.random(shape) < 0.3] = np.nan
    x[:, 1], x[:-1, -2], x[-1, -2], x[7, 2], x[[3, -1], -1] = (
        np.nan,
        np.nan,
        5,
        np.inf,
        (np.inf, -np.inf),
    )
    cases = [{"op": op, "input": x, "axis": 0} for op in ("nansum", "nanmean")]
    backend.check(expect_reduce, cases)


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_the_variance_of_bytes_at_both_ends_of_their_range(backend, dtype):
    """Four products of such a byte only just fit 16 bits."""
    info = np.iinfo(dtype)
    x = np.repeat(np.array([[info.min, info.max]] * 70, dtype), 512, axis=1)
    for own, axis in [(x, 1), (x.T.copy(), 0)]:
        assert_identical(backend.compute(op="var", input=own, axis=axis), np.full(70, 127.5**2))


@pytest.mark.parametrize("op", ["sum", "var", "prod", "norm"])
def test_equal_long_rows_have_equal_results(client, op):
    """The last is alone in its tile."""
    row = np.exp(seeded("equal rows").standard_normal(8_192) / 64)
    result = result_of(client.reduce(op, np.tile(row, (129, 1)), axis=1, device="cpu"))
    assert_identical(result, np.full(129, result[0]))
    assert np.isfinite(result[0])


@ON_EACH_WIDTH
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("op", ["sum", "mean", "nansum", "nanmean"])
def test_rows_of_half_floats_into_float32(backend, dtype, op):
    rng = seeded("halves into float32", dtype, op)
    shapes = [(70, 9), (70, 33), (67, 131), (5, 4_111), (1, 70_001)]
    cases = (reduction(rng, op, dtype, shape, 1, "float32") for shape in shapes)
    backend.check(expect_reduce, cases)
