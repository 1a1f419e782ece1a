"""Larger reductions, which reach each kind of loop with its SIMD tails, blocks and threads."""

import pytest

from harness.tensors import DTYPES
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
    "separated axes": ((37, 29, 131), (17, 13, 67), [0, 2]),
    "separated axes with a short inner one": ((1_021, 41, 3), (211, 19, 3), [0, 2]),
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


@pytest.mark.parametrize("dtype", ["uint8", "float32", "float64"])
def test_many_short_rows_of_each_length(backend, dtype):
    rng = seeded("short rows", dtype)
    lengths = [3] if backend.emulated else [*range(2, 10), 16]
    cases = (reduction(rng, op, dtype, (1_109, n), 1) for n in lengths for op in ("sum", "argmax"))
    backend.check(expect_reduce, cases)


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
