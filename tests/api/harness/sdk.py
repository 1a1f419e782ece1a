"""Compares the Python package's results with NumPy's."""

import numpy as np

from harness.tensors import is_inexact


def assert_matches(actual, expected, rtol=1e-12, atol=0):
    """The same type, dtype, shape and mask. NaN matches only NaN, and integers are exact."""
    assert np.ma.isMaskedArray(actual) == np.ma.isMaskedArray(expected)
    actual, expected = np.asanyarray(actual), np.asanyarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_array_equal(np.ma.getmaskarray(actual), np.ma.getmaskarray(expected))
    actual, expected = np.ma.filled(actual, 0), np.ma.filled(expected, 0)
    if is_inexact(actual.dtype):
        np.testing.assert_allclose(actual.astype(complex), expected.astype(complex), rtol, atol)
    else:
        np.testing.assert_array_equal(actual, expected)
