"""Reductions of kinds that libraries have got wrong, and tensord's departures from NumPy."""

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_array_equal

from harness.files import npy
from harness.replies import result_of
from harness.tensors import FLOATS, assert_identical, f32
from oracle.reduce import expect_reduce

# op, input, other fields, and the exact result.
EXACT = {
    "float16 variance does not overflow inside": (
        ("var", np.array([-300, 300, 0, 0, 0, 0, 0, 0], "float16"), {}),
        np.float16(22500),
    ),
    "variance survives a large offset": (
        ("var", [4 * 10**12 + n for n in (2, 5, 8, 13)], {}),
        16.5,
    ),
    "logsumexp with infinities": (
        ("logsumexp", [[-inf, -inf], [-inf, 2.0], [inf, 3.0]], {"axis": 1}),
        [-inf, 2.0, inf],
    ),
    "int32 partial sums are widened": (("sum", np.full(6, 2 * 10**9, "int32"), {}), 12 * 10**9),
    "no axes still squares": (("sum_square", [-3, 0.5], {"axis": []}), [9, 0.25]),
    "squares are taken after widening": (("sum_square", np.array([-128, 100], "int8"), {}), 26384),
    "float16 sums do not stall": (("sum", np.ones(4096, "float16"), {}), np.float16(4096)),
    "int64 order is not judged in floats": (("argmax", [2**62, 2**62 + 1, 2**62], {}), 1),
    "the first NaN wins an arg op": (("argmin", [-inf, nan, nan], {}), 1),
    "signed zeros tie": (("argmax", [-0.0, 0.0], {}), 0),
    "nanargmax never gives a NaN's index": (("nanargmax", [nan, -inf], {}), 1),
    "nanargmin never gives a NaN's index": (("nanargmin", [nan, inf], {}), 1),
    "an index over several axes is row-major in any listed order": (
        ("argmax", [[[0, 0, 0], [9, 0, 0]]], {"axis": [2, 1]}),
        [3],
    ),
    "initial may be a tensor": (("max", [[1, 7], [2, 3]], {"axis": 0, "initial": [5, 5]}), [5, 7]),
    "initial gives an empty max a value": (("max", f32([]), {"initial": "-Infinity"}), f32(-inf)),
    "NaN is skipped before the cast": (("nansum", [nan, 2.5, 1.5], {"dtype": "int64"}), 3),
    "rank 64": (("sum", np.ones((2,) + (1,) * 62 + (3,)), {"axis": list(range(63))}), [2.0] * 3),
}

REFUSED = {
    "max of nothing": ("max", f32([]), {}),
    "nanargmax of a row of NaN": ("nanargmax", [[1.0, 2.0], [nan, nan]], {"axis": 1}),
    "ordering complex numbers": ("min", np.ones(2, "complex64"), {}),
    "initial that does not broadcast": ("sum", [[1, 2]], {"axis": 0, "initial": [1, 2, 3]}),
    "initial larger than the result": ("sum", [1, 2], {"initial": [1, 2]}),
    "initial out of range": ("max", np.ones(2, "int8"), {"initial": 300}),
}


@pytest.mark.parametrize("name", EXACT)
def test_exact_result(backend, name):
    (op, x, fields), expected = EXACT[name]
    assert_identical(backend.compute(op=op, input=x, **fields), expected)


@pytest.mark.parametrize("name", REFUSED)
def test_refusal(backend, name):
    op, x, fields = REFUSED[name]
    backend.assert_refuses(op=op, input=x, **fields)


def test_float32_mean_does_not_drift_along_an_outer_axis(backend):
    x = np.full((25_000 if backend.emulated else 3_000_000, 2), 0.7, "float32")
    assert_identical(backend.compute(op="mean", input=x, axis=0), f32([0.7, 0.7]))


@pytest.mark.parametrize("width", [1, 2, 40])
def test_float64_sums_do_not_drift(backend, width):
    rows = (40_000 if backend.emulated else 2_000_000) // width
    backend.check(expect_reduce, [{"op": "sum", "input": np.full((rows, width), 0.1), "axis": 0}])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("axis", [0, 1])
def test_nan_wins_in_any_simd_lane(backend, dtype, axis):
    for size in (17, 67):
        x = np.where(np.eye(size), nan, np.arange(size)).astype(dtype)
        for op in ("min", "max"):
            assert np.isnan(backend.compute(op=op, input=x, axis=axis)).tolist() == [True] * size
            assert_array_equal(backend.compute(op=f"arg{op}", input=x, axis=axis), range(size))


@pytest.mark.parametrize("special", [1.0, nan])
def test_the_first_tie_wins_across_blocks_and_threads(backend, special):
    size = 40_000 if backend.emulated else 2_000_000
    x = np.zeros(size, "float32")
    x[[size // 3, size // 3 + 5, size // 2, size - 1]] = special
    assert backend.compute(op="argmax", input=x) == size // 3


@pytest.mark.parametrize(
    ("dtype", "scale"),
    [
        ("float64", 1e180),
        ("float64", 1e-180),
        ("complex128", 1e180),
        ("float32", 1e30),
        ("float32", 1e-30),
        ("bfloat16", 1e30),
        ("float16", 1e3),
    ],
)
def test_norm_neither_overflows_nor_underflows(backend, dtype, scale):
    pair = np.array([5 * scale, 12 * scale]).astype(dtype)
    columns = (np.linspace(0.01, 1, 600).reshape(200, 3) * scale).astype(dtype)
    cases = [{"op": "norm", "input": x, "axis": 0} for x in (pair, columns)]
    backend.check(expect_reduce, cases + [case | {"ord": p} for case in cases for p in (3, -2)])


@pytest.mark.parametrize("dtype", FLOATS)
def test_logsumexp_neither_overflows_nor_underflows(backend, dtype):
    ramp = np.linspace(-3e4, 3e4, 301)
    x = np.stack([ramp, -ramp, np.full(301, -2e4), np.full(301, 2e4)]).astype(dtype)
    layouts = [(x, 1), (x.T.copy(), 0)]
    backend.check(expect_reduce, [{"op": "logsumexp", "input": x, "axis": a} for x, a in layouts])


def test_a_small_float16_survives_beside_large_ones_that_cancel(backend):
    x = np.zeros(128, "float16")
    x[[0, 8, 16]] = 32768, 0.0009, -32768
    assert_identical(backend.compute(op="sum", input=x), x[8])


@pytest.mark.parametrize("count", [2**32 // 255, 2**32 // 255 + 1])
def test_the_mean_of_bytes_whose_sum_nears_32_bits(client, count):
    x = np.full(count, 255, "uint8")
    reply = client.post("/reduce?device=cpu", files={"op": (None, "mean"), "input": npy(x)})
    assert_identical(result_of(reply), np.float64(255))


def test_logsumexp_of_short_rows_is_within_a_unit(client):
    x = np.random.default_rng(0).standard_normal((20_000, 9)).astype("float32")
    reply = client.post("/reduce?device=cpu&op=logsumexp&axis=1", data=npy(x))
    exact = np.log(np.exp(x.astype("float64")).sum(1))
    units = abs(result_of(reply) - exact) / np.spacing(np.maximum(exact, 1).astype("float32"))
    assert units.max() < 0.8
