"""Norms of other orders than 2, in each kind of loop and over the whole range of the floats."""

from itertools import product

import numpy as np
import pytest
from numpy import inf, nan

from harness.devices import ON_EACH_WIDTH
from harness.tensors import assert_identical
from oracle.reduce import expect_reduce
from sampling.reductions import reduction
from sampling.values import pick, seeded

pytestmark = ON_EACH_WIDTH

# Whole and half orders below 8 are worked by multiplying, and the others by a series.
ORDERS = [3, 4, 0.5, 1.5, 7.5, -1, -6.5, 8, 2.3, 0.3, -0.7, 200]
SHAPES = [((3, 4501), 1), ((70, 131), 1), ((517, 5), 1), ((301, 77), 0), ((9001, 3), 0)]
# How often each of three terms is repeated, and the axis: long rows, short rows and columns.
PLACINGS = [(100, 1), (1, 1), (5, 0)]


@pytest.mark.parametrize("order", [1, "Infinity", "-Infinity", *ORDERS])
def test_every_kind_of_shape(backend, order):
    rng = seeded("norms", order)
    dtypes = ["int8", "int64", "float16", "float32", "float64", "complex64", "complex128"]
    pairs = product(SHAPES, dtypes) if order == 1 else [(s, pick(rng, dtypes)) for s in SHAPES * 2]
    cases = (reduction(rng, "norm", dtype, *shape) | {"ord": order} for shape, dtype in pairs)
    backend.check(expect_reduce, cases)


def norms(backend, rows, order, axis, **options):
    x = np.ascontiguousarray(rows if axis else rows.T)
    return backend.compute(op="norm", input=x, axis=axis, ord=order, **options)


@pytest.mark.parametrize("order", ORDERS)
def test_zeros_infinities_and_nan(backend, order):
    triples = np.array(list(product([0, -2, inf, nan], repeat=3)))
    for repeats, axis in PLACINGS:
        rows = triples.repeat(repeats, 1)
        with np.errstate(all="ignore"):
            expected = (abs(rows).astype("longdouble") ** order).sum(1) ** (1 / order)
        result = norms(backend, rows, order, axis)
        np.testing.assert_allclose(result, expected.astype("float64"), rtol=1e-14, equal_nan=True)


@pytest.mark.parametrize("order", [*ORDERS, 0.05, -0.05, 1000, 1e300])
def test_magnitudes_whose_ratios_leave_the_range(backend, order):
    rng = seeded("ranges", order)
    for repeats, axis in PLACINGS:
        exponents = rng.uniform(-1070, 1020, (80, 3 * repeats))
        rows = np.exp2(exponents / rng.choice([1, 10, 1000], (80, 1)))
        lead = (rows.max(1) if order > 0 else rows.min(1)).astype("longdouble")
        with np.errstate(under="ignore", over="ignore"):
            total = ((rows / lead[:, None]) ** order).sum(1)
            expected = lead * total ** (1 / np.longdouble(order))
        fits = (expected > 2.0**-1022) & (expected < 2.0**1023)
        # A root multiplies the error of the sum, and its exponent is rounded too.
        slack = 2.0**-52 * (2 + (2 + np.log(total)) / abs(order))
        errors = abs(norms(backend, rows, order, axis) / expected - 1)
        assert fits.sum() > 40
        assert (errors <= slack)[fits].all()


@pytest.mark.parametrize("order", [1, 3, -1, 2.3, -0.7])
def test_what_a_mask_hides_leaves_no_trace(backend, order):
    rng = seeded("masked norms", order)
    for repeats, axis in PLACINGS:
        rows = rng.choice([0, 1e300, 1e-300, inf, nan], (80, 3 * repeats))
        shown = np.arange(3 * repeats) == rng.integers(3 * repeats, size=(80, 1))
        rows[shown] = values = rng.normal(size=80)
        mask = shown if axis else shown.T
        assert_identical(norms(backend, rows, order, axis, where=mask), abs(values))
