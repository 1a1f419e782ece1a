"""Reductions that the CPU takes from the elements' bits, or from plain sums of powers."""

from fractions import Fraction

import numpy as np
import pytest

from harness.files import npy
from harness.replies import result_of
from harness.tensors import DTYPES, FLOATS, HALVES, assert_identical
from oracle.reduce import expect_reduce
from sampling.values import seeded

by_axis = pytest.mark.parametrize("axis", [1, 0], ids=["rows", "columns"])


def along(rows, axis):
    return {"input": rows if axis else rows.T.copy(), "axis": axis}


@pytest.mark.parametrize("op", ["max", "min", "nanmax", "nanmin"])
@pytest.mark.parametrize("dtype", HALVES)
def test_every_half_float_meets_its_neighbour_and_a_stranger(backend, dtype, op):
    bits = np.arange(0, 1 << 16, 61 if backend.emulated else 1, dtype="uint16")
    strangers = seeded("halves").permutation(bits)
    for other in (bits + 1, strangers):
        x = np.stack([bits, other, bits]).view(dtype)
        with np.errstate(invalid="ignore"):
            wide = x.astype("float32")
        join = {"max": np.maximum, "min": np.minimum, "nanmax": np.fmax, "nanmin": np.fmin}[op]
        # NumPy's `fmax` lets a signalling NaN win.
        wide[np.isnan(wide)] = np.nan
        result = backend.compute(op=op, input=x, axis=0)
        assert result.dtype == x.dtype
        assert np.array_equal(result.astype("float32"), join.reduce(wide), equal_nan=True)


@pytest.mark.parametrize("dtype", HALVES)
def test_extremes_of_long_rows_of_half_floats(backend, dtype):
    fills = [-np.inf, -2.0, -(2.0**-24), 3.0, np.inf, np.nan]
    rows = np.repeat(fills, 3 * len(fills))[:, None] * np.ones(601)
    for row, odd_one in enumerate(np.tile(np.repeat(fills, 3), len(fills))):
        rows[row, [0, 300, 600][row % 3]] = odd_one
    ops = ["max"] if backend.emulated else ["max", "min", "nanmax", "nanmin"]
    backend.check(expect_reduce, [{"op": op} | along(rows.astype(dtype), 1) for op in ops])


@by_axis
@pytest.mark.parametrize("terms", [3, 67, 301])
@pytest.mark.parametrize("dtype", [own for own in DTYPES[1:] if "complex" not in own])
def test_any_bit_but_the_sign_of_a_float_is_true(backend, dtype, terms, axis):
    size = np.dtype(dtype).itemsize
    unsigned = np.dtype(f"u{size}").type
    single_bits = np.tile(unsigned(1) << np.arange(8 * size, dtype=unsigned), 40 // size)
    is_true = (single_bits != single_bits.max()) | (dtype not in FLOATS)
    rows = np.arange(len(single_bits))
    sparse, dense = (np.full((len(rows), terms), fill, unsigned) for fill in (0, ~unsigned(0)))
    sparse[rows, rows % terms] = dense[rows, rows % terms] = single_bits
    dense[::7, 0], is_whole = 0, is_true & (rows % 7 != 0)
    for op, x, expected in [
        ("count_nonzero", sparse, is_true.astype("int64")),
        ("any", sparse, is_true),
        ("all", dense, is_whole),
    ]:
        assert_identical(backend.compute(op=op, **along(x.view(dtype), axis)), expected)


@by_axis
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int32", "uint32"])
def test_means_and_sums_at_the_ends_of_a_range(backend, dtype, axis):
    info, terms = np.iinfo(dtype), 301 if backend.emulated else 9_001
    rows = np.array([[info.min], [info.max], [info.max - 1]] * 23, dtype).repeat(terms, 1)
    rows[::2, -1] = 1
    sums = rows.sum(1)
    assert_identical(backend.compute(op="sum", **along(rows, axis)), sums)
    assert_identical(backend.compute(op="mean", **along(rows, axis)), sums / terms)


@pytest.mark.parametrize("terms", [16_843_009, 16_843_010])
def test_the_longest_sum_of_bytes_that_fits_32_bits_and_the_next(client, terms):
    x = npy(np.full(terms, 255, "uint8"))
    reply = client.post("/reduce?device=cpu&op=sum", files={"input": x})
    assert_identical(result_of(reply), np.array(255 * terms, "uint64"))


def exact_variance(row):
    values, counts = np.unique(row.astype("float64"), return_counts=True)
    pairs = [(Fraction(value), int(count)) for value, count in zip(values, counts, strict=True)]
    mean = sum(value * count for value, count in pairs) / len(row)
    return float(sum((value - mean) ** 2 * count for value, count in pairs) / len(row))


@by_axis
@pytest.mark.parametrize("terms", [301, 16_383, 16_384, 70_001])
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int16", "uint16", "float32"])
def test_a_variance_whose_first_term_is_far_from_the_rest(backend, dtype, terms, axis):
    """Squares of the distances from that term then cancel as much as they can."""
    if dtype in ("bool", "float32"):
        low, high, nearly = {"bool": (0, 1, 1), "float32": (-0.3, 1e6 + 0.7, 1e6 + 0.1)}[dtype]
    else:
        low, high, nearly = np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).max - 1
    terms = terms // 50 if backend.emulated else terms
    kinds = np.array([[high] * terms] * 3 + [[low] * terms], dtype)
    kinds[0, 0], kinds[1, 5::3], kinds[3, 0] = low, nearly, high
    kinds[0, 1::2] = nearly
    result = backend.compute(op="var", **along(np.tile(kinds, (17, 1)), axis))
    expected = np.tile([exact_variance(row) for row in kinds], 17)
    # Past these lengths, and on a GPU, integers take Chan's update and its roundings.
    is_exact = not backend.emulated and (kinds.itemsize == 1 or terms <= 16_384)
    epsilons = 0.51 if dtype == "float32" else 2 if is_exact else 4
    assert (abs(result - expected) <= epsilons * np.finfo(result.dtype).eps * expected).all()


@by_axis
@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_a_mean_of_64_bits_comes_from_the_exact_sum(client, dtype, axis):
    """Sums pass both ends of the range, or cancel to less than a float of one term would lose."""
    info, rng = np.iinfo(dtype), seeded("long means", dtype)
    rows = rng.integers(info.min, info.max, (70, 1_002), dtype, endpoint=True)
    rows[0], rows[1], rows[2] = info.min, info.max, rows[2] % 7
    rows[3, ::2], rows[3, 1::2] = info.max, info.min
    result = result_of(
        client.reduce("mean", rows if axis else rows.T.copy(), axis=axis, device="cpu")
    )
    for row, mean in zip(rows.tolist(), result, strict=True):
        exact = Fraction(sum(row), len(row))
        assert abs(Fraction(mean) - exact) <= abs(exact) * Fraction(3, 2**53)
