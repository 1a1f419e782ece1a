"""Random masked reductions agree with reducing the surviving elements."""

import pytest

from harness.devices import ON_EACH_DEVICE
from harness.outputs import AllOutputs
from oracle.masked import expect_outputs
from oracle.reduce import OPS
from sampling.coverage import ops_and_dtypes
from sampling.masks import masked, selection
from sampling.reductions import ORDERS, random_reduction, reduction
from sampling.values import pick, seeded, tensor

# Each kind has a shape for the CPU, a smaller one for the emulated GPU, and the axes to reduce.
KINDS = {
    "one long row": ((150_001,), (20_011,), [0]),
    "a few long rows": ((3, 30_011), (3, 3_001), [1]),
    "many short rows": ((10_007, 5), (1_009, 5), [1]),
    "narrow columns": ((20_011, 3), (2_003, 3), [0]),
    "square columns": ((197, 263), (61, 68), [0]),
    "wide columns": ((11, 5_003), (7, 1_031), [0]),
    "a middle axis": ((7, 131, 37), (3, 43, 37), [1]),
    "separated axes": ((19, 13, 131), (7, 5, 68), [0, 2]),
    "the last two axes": ((7, 67, 129), (3, 17, 65), [1, 2]),
}


def test_every_op_and_dtype_with_any_options(backend):
    rng = seeded("masked options")
    cases = (masked(rng, random_reduction(rng, *pair)) for pair in ops_and_dtypes(backend))
    AllOutputs(backend).check(expect_outputs, cases)


@pytest.mark.parametrize("kind", KINDS)
def test_kind_of_shape(backend, kind):
    rng = seeded("masked", kind)
    large, small, axes = KINDS[kind]
    shape = small if backend.emulated else large
    # Whole, shared by the outermost slices, and constant along memory.
    mask_shapes = [shape, shape[1:], (*shape[:-1], 1)]
    ops = [pick(rng, ["mean", "var"]), pick(rng, ["argmax", "min"]), pick(rng, OPS)]
    dtypes = ["float32"] if backend.emulated else ["float32", "float64", "float16", "int16"]
    cases = (
        masked(rng, reduction(rng, op, pick(rng, dtypes), shape, axes), rng.random(size) < 0.7)
        for op, size in zip(rng.permutation(ops).tolist(), mask_shapes, strict=True)
    )
    AllOutputs(backend).check(expect_outputs, cases)


@pytest.mark.parametrize("axis", [1, 0], ids=["rows", "columns"])
def test_widths_around_the_vectors(backend, axis):
    rng = seeded("masked widths", axis)
    ops = ["mean", "var", "max", "argmin", "sum"]
    cases = (
        masked(rng, reduction(rng, pick(rng, ops), "float32", (9, w), axis), selection(rng, (9, w)))
        for w in range(2, 70, 11 if backend.emulated else 1)
    )
    AllOutputs(backend).check(expect_outputs, cases)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_sums_of_many_rows_of_each_length(backend, dtype):
    rng = seeded("masked row sums", dtype)
    shapes = [(67, n) for n in ([13] if backend.emulated else [*range(8, 26), 131])]
    cases = (
        masked(
            rng,
            reduction(rng, pick(rng, ["sum", "mean"]), dtype, shape, 1),
            rng.random(shape) < 0.7,
        )
        for shape in shapes
    )
    AllOutputs(backend).check(expect_outputs, cases)


@ON_EACH_DEVICE
def test_every_order_of_norm(backend):
    rng = seeded("masked norm")
    mask = rng.random((4, 37)) < [[0.5], [0], [1], [0.1]]
    cases = (
        masked(rng, reduction(rng, "norm", "float32", mask.shape, 1), mask) | {"ord": order}
        for order in ORDERS
    )
    AllOutputs(backend).check(expect_outputs, cases)


@ON_EACH_DEVICE
def test_an_integer_dtype_truncates_as_numpy_does(backend):
    rng = seeded("masked integer dtype")
    mask = rng.random((5, 9)) < 0.6
    mask[0] = mask[:, 0] = True  # NumPy has no integer for the mean of nothing.
    cases = (
        masked(rng, {"op": op, "input": tensor(rng, mask.shape, source, "small")}, mask)
        | {"axis": axis, "dtype": "int64"}
        for op in ("mean", "var")
        for source, axis in [("int8", 0), ("int64", 1), ("float32", None)]
    )
    AllOutputs(backend).check(expect_outputs, cases)


@pytest.mark.parametrize("axis", [1, 2], ids=["down rows", "along rows"])
def test_a_mask_of_whole_rows(backend, axis):
    rng = seeded("masked rows", axis)
    shape = (3, 19, 97) if backend.emulated else (5, 301, 211)
    mask = rng.random((*shape[:2], 1)) < 0.7
    mask[1], mask[2, 1:] = False, False
    ops = ["var"] if backend.emulated else ["mean", "nanvar", "argmax", "min", "logsumexp", "all"]
    dtypes = ["float32", "float64", "float16", "int16"]
    cases = (masked(rng, reduction(rng, op, pick(rng, dtypes), shape, axis), mask) for op in ops)
    AllOutputs(backend).check(expect_outputs, cases)


@pytest.mark.parametrize("axis", [1, 0], ids=["rows", "columns"])
def test_nan_is_skipped_under_a_mask(backend, axis):
    rng = seeded("masked NaN", axis)
    shapes = [(19, 97)] if backend.emulated else [(61, 1_031), (1_031, 3)]
    dtypes = ["float32"] if backend.emulated else ["float16", "float32", "float64", "complex64"]
    cases = (
        masked(rng, reduction(rng, op, dtype, shape, axis), rng.random(shape) < 0.7)
        for shape in shapes
        for dtype in dtypes
        for op in ("nanmean", "nanvar")
    )
    AllOutputs(backend).check(expect_outputs, cases)
