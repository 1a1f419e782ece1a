"""Many results of a few terms each, which the CPU takes four terms of each at a time."""

import itertools

import numpy as np
import pytest
from numpy import inf, nan

from harness.replies import result_of
from harness.tensors import FLOATS, assert_identical
from oracle.reduce import expect_reduce
from sampling.reductions import reduction
from sampling.values import pick, seeded

OPS = [
    *("sum", "mean", "prod", "min", "max", "argmin", "argmax", "var", "std", "norm", "sum_square"),
    *("logsumexp", "nansum", "nanmean", "nanmin", "nanmax", "any", "all", "count_nonzero"),
    *("nanvar", "nanstd"),
]
LAYOUTS = ["rows", "columns", "slabs"]


def laid_out(rows, layout):
    """Fields that reduce each of `rows`, whose number is a multiple of five."""
    if layout == "rows":
        return {"input": rows, "axis": 1}
    if layout == "columns":
        return {"input": rows.T.copy(), "axis": 0}
    return {"input": rows.reshape(-1, 5, rows.shape[1]).transpose(0, 2, 1).copy(), "axis": 1}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int8", "uint16", "int32"])
def test_each_length_with_a_ragged_end(backend, layout, dtype):
    rng = seeded("few terms", layout, dtype)

    def case(op, terms):
        results, width = pick(rng, [32, 33, 47, 1_031]), pick(rng, [2, 7, 8, 9, 17, 65])
        shapes = {"rows": (results, terms, 1), "columns": (1, terms, results)}
        return reduction(rng, op, dtype, shapes.get(layout, (17, terms, width)), 1)

    pairs = itertools.product(OPS, [2, 3, 4, 5, 6, 7, 8, 15, 16])
    pairs = [("sum", 3)] if backend.emulated else pairs
    backend.check(expect_reduce, (case(op, terms) for op, terms in pairs))


@pytest.mark.parametrize("shape", [(90_001, 3, 1), (1, 5, 70_003), (2_003, 10, 13), (3, 3, 30_011)])
def test_many_tiles_on_several_threads(backend, shape):
    rng = seeded("tiles", shape)
    shape = [min(size, 67) for size in shape] if backend.emulated else shape
    dtypes = ["float32", "float64", "bfloat16", "uint8"]
    cases = (reduction(rng, pick(rng, OPS), dtype, shape, 1) for dtype in dtypes * 2)
    backend.check(expect_reduce, cases)


@pytest.mark.parametrize("width", [2, 3, 4])
@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "uint8", "int32"])
def test_slabs_too_narrow_to_fill_a_vector(backend, dtype, width):
    """From a few KiB of them, a tile is transposed into one wide slab."""
    rng = seeded("narrow slabs", dtype, width)

    def case(op):
        slabs = 19 if backend.emulated else pick(rng, [16, 17, 47, 1_031, 9_001])
        return reduction(rng, op, dtype, (slabs, pick(rng, [2, 3, 5, 8, 13]), width), 1)

    backend.check(expect_reduce, map(case, ["var"] if backend.emulated else OPS))


# A shape and its reduced axes. The lanes take the innermost kept axis that is long enough.
SEPARATED = {
    "a short run of each kind": ((1_031, 3, 7, 2), (1, 3)),
    "a kept axis innermost": ((403, 5, 3, 4, 2), (1, 3)),
    "distant layers of short rows": ((3, 2_003, 5), (0, 2)),
    "distant layers of slabs": ((2, 1_009, 3, 6), (0, 2)),
    "kept axes outside the lanes": ((3, 4, 2, 301, 3), (1, 4)),
    "layers of single elements": ((3, 2, 2, 601), (0, 2)),
    "a thousand terms": ((37, 3, 2, 341), (1, 3)),
    "one tile of the fewest lanes": ((2, 16, 65, 2), (0, 2)),
}


@pytest.mark.parametrize("layout", SEPARATED)
@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16", "int16", "complex64"])
def test_separated_axes(backend, dtype, layout):
    rng, (shape, axes) = seeded("separated", dtype, layout), SEPARATED[layout]
    ops = ["sum", "mean", "var"] if dtype == "complex64" else OPS
    if backend.emulated:
        ops, shape = ["sum"], [min(size, 5) for size in shape]
    backend.check(expect_reduce, (reduction(rng, op, dtype, shape, list(axes)) for op in ops))


SMALL_INTEGERS = ["bool", "int8", "uint8", "int16", "uint16"]
INTEGER_OPS = [
    *("sum", "mean", "min", "max", "argmin", "argmax", "var", "std", "any", "all", "count_nonzero")
]


@pytest.mark.parametrize("width", [1, 2, 3, 4, 5, 8, 9, 16, 17, 63, 257])
@pytest.mark.parametrize("dtype", SMALL_INTEGERS)
def test_several_rows_of_small_integers_to_a_register(backend, dtype, width):
    rng = seeded("small integers", dtype, width)
    lengths = [20, 40, 47, 64, 129, 256, 301, 512, 1_024] if width == 1 else [4, 5, 7, 16, 23]
    lengths += [255, 399] if width < 20 else []

    def case(op):
        slabs = 1 if backend.emulated else pick(rng, [33, 300]) // min(width, 11) + 1
        return reduction(rng, op, dtype, (slabs, pick(rng, lengths), width), 1)

    backend.check(expect_reduce, map(case, ["max"] if backend.emulated else INTEGER_OPS))


@pytest.mark.parametrize("dtype", SMALL_INTEGERS[1:])
@pytest.mark.parametrize(("terms", "width"), [(255, 1), (1_023, 3)])
def test_slabs_of_one_end_of_an_integer_range(backend, dtype, terms, width):
    """Those are the values that lanes left out of a ragged end could be taken for."""
    ends = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max] * 17, dtype)
    fields = {"input": np.tile(ends[:, None, None], (1, terms, width)), "axis": 1}
    ops = ["min"] if backend.emulated else INTEGER_OPS
    backend.check(expect_reduce, [fields | {"op": op} for op in ops])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", FLOATS)
def test_every_arrangement_of_special_values(backend, layout, dtype):
    """Three terms and five both end within a block, whose padding must leave no trace."""
    triples = np.array(list(itertools.product([nan, inf, -inf, 0.0, -2.0], repeat=3)))
    ops = ["max"] if backend.emulated else OPS
    for columns in ([0, 1, 2], [0, 0, 0, 1, 2]):
        fields = laid_out(triples[:, columns].astype(dtype), layout)
        backend.check(expect_reduce, [fields | {"op": op} for op in ops])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("ddof", [-1, 0, 1, 2, 2.5])
def test_nanvar_counts_the_freedom_of_each_result(backend, dtype, ddof):
    kept = np.array(list(itertools.product([False, True], repeat=6)) * 5)
    rows = np.where(kept, 1e6 + np.array([2, 5, 8, 13, 1, 7]), nan).astype(dtype)
    cases = [laid_out(rows, layout) | {"op": "nanvar", "ddof": ddof} for layout in LAYOUTS]
    backend.check(expect_reduce, cases)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", FLOATS)
def test_nanarg_gives_an_infinity_before_a_nan(backend, layout, dtype):
    fives = np.array(list(itertools.product([nan, inf, -inf, 0.0], repeat=5)), dtype)
    ops = [{"op": op} for op in ("nanargmax", "nanargmin")]
    backend.check(expect_reduce, [laid_out(fives[4:], layout) | op for op in ops])
    # The first of these has only NaN, and is refused.
    backend.check(expect_reduce, [laid_out(fives[:40], layout) | op for op in ops])


BIG, SMALL = 2.0**1000, 2.0**-1000
# op, one result's terms, and that result.
EXACT = {
    "a variance survives an offset": ("var", [4e12 + n for n in (2, 5, 8, 13)], 16.5),
    "equal huge terms do not vary": ("var", [1.5e308] * 5, 0),
    "a variance overflows": ("var", [0, 1e308, 1e308], inf),
    "a norm does not overflow": ("norm", [3 * BIG, 4 * BIG], 5 * BIG),
    "a norm does not underflow": ("norm", [3 * 2.0**-1074, 4 * 2.0**-1074], 5 * 2.0**-1074),
    "a product leaves the range and returns": ("prod", [BIG] * 5 + [SMALL] * 5 + [-3], -3),
    "a product has a subnormal factor": ("prod", [2.0**-1074, BIG, 3], 3 * 2.0**-74),
    "a product ends subnormal": ("prod", [SMALL, 2.0**-74, 3], 3 * 2.0**-1074),
    "a product overflows": ("prod", [BIG, BIG, BIG, -1], -inf),
    "a product underflows": ("prod", [SMALL] * 3, 0),
}


@pytest.mark.parametrize("name", EXACT)
def test_exact_result(backend, name):
    op, terms, expected = EXACT[name]
    for layout in LAYOUTS:
        result = backend.compute(op=op, **laid_out(np.array([terms] * 40, "float64"), layout))
        assert_identical(result.ravel(), np.full(40, expected, "float64"))


def test_a_float64_sum_keeps_what_rounding_took_between_blocks(client):
    rows = np.array([[BIG, 0, 0, 0, 1, 0, 0, 0, -BIG]] * 40)
    assert_identical(result_of(client.reduce("sum", rows, axis=1, device="cpu")), np.ones(40))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_logsumexp_keeps_a_tiny_remainder(backend, dtype):
    rows = np.array([[0, -50, -1e4]] * 40, dtype)
    result = backend.compute(op="logsumexp", input=rows, axis=1)
    assert (abs(result / np.exp(-50.0) - 1) < 4 * np.finfo(dtype).eps).all()


@pytest.mark.parametrize(("dtype", "gap"), [("float32", 90), ("float64", 720)])
@pytest.mark.parametrize("results", [1, 40])
def test_logsumexp_keeps_a_subnormal_remainder(backend, dtype, gap, results):
    result = backend.compute(op="logsumexp", input=np.array([[0, -gap]] * results, dtype), axis=1)
    assert (abs(result - np.exp(np.longdouble(-gap))) <= np.finfo(dtype).smallest_subnormal).all()


@pytest.mark.parametrize("dtype", ["int32", "uint32"])
def test_integers_at_the_ends_of_their_range(backend, dtype):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    rows = np.array([[most - 1, most, most - 1], [least + 1, least, least]] * 20, dtype)
    cases = [{"op": op} for op in ("sum", "min", "max", "argmin", "argmax", "mean")]
    cases += [{"op": "sum", "dtype": dtype}, {"op": "sum", "dtype": "int8"}]
    backend.check(expect_reduce, [case | laid_out(rows, "rows") for case in cases])
