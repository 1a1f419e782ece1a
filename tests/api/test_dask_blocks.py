"""Reductions and einsum over Dask arrays give NumPy's answers, however the arrays are cut."""

import typing
import warnings

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.special

import tensord
import tensord.dask
from harness.sdk import assert_matches
from tensord._options import ReduceOp

pytestmark = pytest.mark.usefixtures("without_proxies")

OPS = typing.get_args(ReduceOp)
CHUNKS = (2, 0, 3), (4,), (1, 5)
rng = np.random.default_rng(0)
# Few distinct values, so that ties cross blocks.
X = rng.integers(-2, 3, (5, 4, 6)) * 0.75


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def function_of(op):
    others = {
        "norm": np.linalg.vector_norm,
        "sum_square": lambda x: np.sum(np.real(x * np.conj(x))),
        "logsumexp": scipy.special.logsumexp,
    }
    return others.get(op) or getattr(np, op)


def by_slices(op, x, axes, **options):
    """NumPy's function on the unmasked elements of each slice, masked where there are none."""
    moved = np.moveaxis(np.ma.asarray(x), axes, range(-len(axes), 0))
    shape = moved.shape[: x.ndim - len(axes)]
    result = np.ma.masked_all(shape, np.asarray(function_of(op)(np.ones(1, x.dtype))).dtype)
    for index in np.ndindex(shape):
        row = moved[(*index, ...)].ravel()
        if row.count():
            with warnings.catch_warnings(action="ignore"):
                value = function_of(op)(row.compressed(), **options)
            result[index] = (
                np.flatnonzero(~np.ma.getmaskarray(row))[value] if "arg" in op else value
            )
    return result if np.ma.isMaskedArray(x) else result.data


def check(sdk, op, x, axes, chunks=CHUNKS, rtol=1e-12, **options):
    lazy = tensord.dask.reduce(sdk, op, da.from_array(x, chunks), axes, split_every=2, **options)
    expected = by_slices(op, x, axes, **options)
    assert (lazy.dtype, lazy.shape) == (expected.dtype, expected.shape)
    assert_matches(lazy.compute(), expected, rtol, atol=1e-15)


@pytest.mark.parametrize("op", OPS)
def test_every_op_with_nan_and_with_masks(sdk, op):
    x = X.copy()
    x[3, 0, 0] = x[2, 0, 4] = x[:2, 1] = np.nan
    check(sdk, op, x, (0, 2))
    mask = rng.random(x.shape) < 0.4
    mask[:, 0] = mask[:2, 1] = mask[2:, 2] = True
    check(sdk, op, np.ma.array(x, mask=mask), (0, 2))


@pytest.mark.parametrize("axes", [(), (1,), (2,), (0, 1, 2)])
@pytest.mark.parametrize("op", ["mean", "var", "argmax"])
def test_any_axes(sdk, op, axes):
    check(sdk, op, X, axes)


@pytest.mark.parametrize(
    ("dtype", "op"),
    [
        *(("int8", op) for op in ("sum", "mean", "var", "min", "argmin")),
        *(("bool", op) for op in ("sum", "max", "argmax")),
        *(("complex128", op) for op in ("prod", "mean", "std", "norm", "sum_square")),
    ],
)
def test_other_dtypes(sdk, dtype, op):
    x = X + 1j * X[::-1] if dtype == "complex128" else (X * 80).astype(dtype)
    check(sdk, op, x, (0,), chunks=(3, 4, 6))


def test_integers_beyond_a_float_stay_exact(sdk):
    x = np.iinfo("uint64").max - np.array([3, 1, 2, 0, 1], "uint64")
    for op in ("argmax", "min", "sum"):
        check(sdk, op, x, (0,), chunks=2)


@pytest.mark.parametrize("ord", [0, 1, 3, -2, np.inf, -np.inf])
def test_norms(sdk, ord):
    check(sdk, "norm", X, (0,), chunks=((2, 0, 3), 4, 6), ord=ord)


def test_variance_far_from_zero_keeps_its_digits(sdk):
    x = 1e12 + rng.random(300)
    result = tensord.dask.reduce(sdk, "var", da.from_array(x, 70), ddof=1).compute()
    assert_matches(result, np.var(x - 1e12, ddof=1))


@pytest.mark.parametrize("op", ["var", "nanvar"])
def test_variance_without_degrees_of_freedom(sdk, op):
    check(sdk, op, np.array([1.0, 2.0, 4.0]), (0,), chunks=2, ddof=3)


def test_partial_results_neither_round_nor_overflow(sdk):
    def reduced(op, x):
        return tensord.dask.reduce(sdk, op, da.from_array(x, 2)).compute()

    halves = np.array([60000, 60000, -60000, -60000, 1], "float16")
    assert_matches(reduced("sum", halves), np.float16(1))
    assert_matches(reduced("norm", np.full(4, 1e300)), 2e300)
    assert_matches(reduced("logsumexp", np.full(4, 1e3)), 1e3 + np.log(4))
    assert_matches(reduced("nansum", np.array([np.inf, -np.inf, 1])), np.nan)
    assert_matches(reduced("nanargmax", np.array([np.nan, np.nan, -np.inf])), 2)


def test_where_keepdims_and_dtype(sdk):
    x, where = da.from_array(X, CHUNKS), X[0] > 0
    for mask in (where, da.from_array(where, 3)):
        result = tensord.dask.reduce(sdk, "sum", x, -3, where=mask, keepdims=True, dtype="float32")
        assert_matches(result.compute(), X.sum(0, "float32", keepdims=True, where=where))


def test_empty_and_scalar_arrays(sdk):
    empty = da.zeros((0, 3), chunks=2)
    for op, value in {"sum": 0.0, "prod": 1.0, "var": np.nan, "all": True}.items():
        assert_matches(tensord.dask.reduce(sdk, op, empty, 0).compute(), np.full(3, value))
    for op, value in {"max": 2.0, "var": 0.0, "argmin": 0}.items():
        assert_matches(tensord.dask.reduce(sdk, op, da.from_array(np.array(2.0))).compute(), value)


def test_refusals(sdk):
    x = da.from_array(X, 3)
    for op, array, options, error in [
        ("median", x, {}, tensord.InvalidError),
        ("sum", x, {"axis": 3}, tensord.InvalidError),
        ("sum", x, {"ddof": 1}, tensord.InvalidError),
        ("max", x[:0], {}, tensord.InvalidError),
        ("mean", x, {"dtype": int}, TypeError),
        ("sum", x, {"where": X}, TypeError),
        ("sum", x[x > 0], {}, ValueError),
    ]:
        with pytest.raises(error):
            tensord.dask.reduce(sdk, op, array, **options)
    with pytest.raises(tensord.InvalidError, match="NaN"):
        tensord.dask.reduce(sdk, "nanargmin", da.full(4, np.nan, chunks=2)).compute()
    with pytest.raises(tensord.InvalidError, match="label 'j'"):
        tensord.dask.einsum(sdk, "ij,jk", x[0], x[0])


@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("ij,jk->ki", [(4, 5), (5, 3)]),
        ("ij, jk, kl", [(3, 4), (4, 5), (5, 2)]),
        ("bA,bz", [(4, 3), (4, 2)]),
        ("iij->j", [(4, 4, 3)]),
        ("i,i,->", [(5,), (5,), ()]),
        ("...ij,...j", [(3, 1, 2, 4), (3, 4)]),
        ("ij,ij->i", [(3, 1), (1, 5)]),
        ("ij,jk", [(3, 0), (1, 2)]),
    ],
)
def test_einsum(sdk, subscripts, shapes):
    arrays = [rng.random(shape) for shape in shapes]
    blocked = [da.from_array(x, 2 + i) for i, x in enumerate(arrays)]
    expected = np.einsum(subscripts, *arrays)
    assert_matches(tensord.dask.einsum(sdk, subscripts, *blocked).compute(), expected)
    stored = sdk.put("dask-operand", arrays[-1])
    assert_matches(tensord.dask.einsum(sdk, subscripts, *blocked[:-1], stored).compute(), expected)


def test_einsum_dtypes(sdk):
    def dot(x, y, **options):
        return tensord.dask.einsum(sdk, "i,i", da.from_array(x, 2), y, **options).compute()

    for x in (np.array([100, 90, 80, 7], "int8"), np.array([True, False, True, True])):
        assert_matches(dot(x, x), np.einsum("i,i", x, x))
        assert_matches(dot(x, x, dtype="int64"), np.einsum("i,i", x, x, dtype="int64"))
    halves = np.array([60000, 60000, -60000, -60000, 1], "float16")
    assert_matches(dot(halves, np.ones(5, "float16")), np.float16(1))
