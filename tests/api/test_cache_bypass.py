"""Results that are stored round the caches are whole, wherever their rows meet a cache line."""

import numpy as np
import pytest

from harness.backend import Backend
from harness.graphs import assert_outputs, node, run_graph
from harness.tensors import assert_identical
from sampling.values import seeded

DTYPES = ["float32", "float64", "complex64", "complex128", "int32", "int64", "float16", "uint8"]
DTYPES += ["int16", "bool"]
# Whole lines, ragged ends, and rows that are too short to gain.
WIDTHS = [5, 16, 48, 67, 100, 128, 301]
# With the size of each label but `w`.
PRODUCTS = {
    "i,w->iw": {"i": 701},
    "iw,iw->iw": {"i": 211},
    "iw,i->iw": {"i": 211},
    "wi,iw->iw": {"i": 131},
    "wi,w->iw": {"i": 131},
    "jiw,ji->iw": {"i": 37, "j": 3},
    "ij,jw->iw": {"i": 203, "j": 7},
    "ij,wj->iw": {"i": 59, "j": 80},
    "bij,bjw->biw": {"b": 41, "i": 11, "j": 9},
    "ibj,jw->biw": {"b": 5, "i": 31, "j": 4},
    "iw->wi": {"i": 523},
    "biw->ibw": {"b": 7, "i": 53},
}


@pytest.fixture(params=["avx512", "avx2", "baseline"])
def bypassing(request, shared, server):
    if request.param not in server.info()["simd_available"]:
        pytest.skip(f"this CPU has no {request.param}")
    return Backend(shared("--gpu", "off", "--simd", request.param, "--bypass-cache", "1"))


def whole_numbers(rng, shape, dtype):
    """So small that every order of additions is exact."""
    real, imaginary = rng.integers(1, 5, (2, *shape))
    return (real + 1j * imaginary if "complex" in dtype else real).astype(dtype)


@pytest.mark.parametrize("subscripts", PRODUCTS)
def test_products(bypassing, subscripts):
    rng, terms = seeded(subscripts), subscripts.partition("->")[0].split(",")
    for dtype in DTYPES:
        for width in WIDTHS:
            sizes = PRODUCTS[subscripts] | {"w": width}
            operands = [whole_numbers(rng, [sizes[c] for c in term], dtype) for term in terms]
            result = bypassing.compute(subscripts=subscripts, operands=operands)
            # By value, since terms that cancel may leave a zero of either sign.
            np.testing.assert_array_equal(result, np.einsum(subscripts, *operands), strict=True)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_reductions_of_few_terms(bypassing, dtype):
    rng = seeded("few terms", dtype)
    for shape, axis in [((3, 70_001), 0), ((50_003, 2), 1), ((1_009, 3, 19), 1)]:
        x = whole_numbers(rng, shape, dtype)
        for op in ("sum", "max", "argmax"):
            assert_identical(bypassing.compute(op=op, input=x, axis=axis), getattr(np, op)(x, axis))


@pytest.mark.parametrize("dtype", ["int8", "float32", "float64"])
def test_maps_and_the_steps_that_read_them(bypassing, dtype):
    nodes = [
        node("sum", "add", "x", "row"),
        node("wide", "astype", "x", dtype="int64"),
        node("joined", "concatenate", "sum", "x", axis=1),
        node("reversed", "slice", "joined", axis=1, step=-1),
        node("total", "sum", "joined", axis=0),
    ]
    for width in WIDTHS:
        rng = seeded("maps", dtype, width)
        x, row = (whole_numbers(rng, shape, dtype) for shape in [(409, width), (width,)])
        joined = np.concatenate([x + row, x], 1)
        expected = {"sum": x + row, "wide": x.astype("int64"), "joined": joined}
        expected |= {"reversed": joined[:, ::-1], "total": joined.sum(0)}
        assert_outputs(run_graph(bypassing, {"x": x, "row": row}, nodes, [*expected]), expected)


@pytest.mark.parametrize("dtype", ["uint8", "int32", "float16", "float32", "complex128"])
def test_cumulative_ops(bypassing, dtype):
    shapes = [(rows, width) for rows in (7, 531) for width in WIDTHS] + [(67, 1201), (83, 59, 3)]
    for shape in shapes:
        x = whole_numbers(seeded("cumulative", dtype, *shape), shape, dtype)
        nodes, expected = [], {}
        for axis in range(2):
            # NumPy would round a sum of half floats at every step.
            wide = x.astype("float32") if dtype == "float16" else x
            sums = [wide.cumsum(axis), np.flip(np.flip(wide, axis).cumsum(axis), axis)]
            for reverse, result in zip([False, True], sums, strict=True):
                name = f"{axis} {reverse}"
                nodes.append(node([name], "cumsum", "x", axis=axis, reverse=reverse))
                expected[name] = result.astype(dtype) if dtype == "float16" else result
        assert_outputs(run_graph(bypassing, {"x": x}, nodes, [*expected]), expected)


def test_a_large_result_by_default(server):
    a, b = np.arange(1_201, dtype="float32"), np.arange(2_003, dtype="float32")
    result = Backend(server).compute(subscripts="i,j->ij", operands=[a, b])
    assert_identical(result, np.outer(a, b))


@pytest.mark.parametrize("dtype", ["uint8", "float32", "complex128"])
def test_slices_of_long_rows(bypassing, dtype):
    x = whole_numbers(seeded("long rows", dtype), (37, 2_051), dtype)
    nodes = [node("late", "slice", "x", axis=1, start=1), node("odd", "slice", "x", step=-2)]
    nodes.append(node("mirrored", "slice", "x", axis=1, step=-1))
    expected = {"late": x[:, 1:], "odd": x[::-2], "mirrored": x[:, ::-1]}
    assert_outputs(run_graph(bypassing, {"x": x}, nodes, list(expected)), expected)
