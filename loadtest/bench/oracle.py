"""The right answer to a workload, from NumPy in double precision, and how near is near enough."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from bench import BenchmarkError
from bench.arrays import BFLOAT16, Array, is_inexact, name_of, widen
from bench.workload import Einsum, Reduction, Workload

# As a share of an element's size plus its typical size. float32's is too tight for TF32.
_TOLERANCE = {
    "float16": 4e-3,
    "bfloat16": 3e-2,
    "float32": 2e-4,
    "complex64": 2e-4,
    "float64": 1e-11,
    "complex128": 1e-11,
}
# A peer may be inaccurate, as NumPy is down long columns. It may not compute something else.
_PEER_TOLERANCE = 0.1
# Elements compared at once. Temporaries that stay in cache make that several times as fast.
_BLOCK = 2**14


class Oracle:
    def __init__(self, workload: Workload, operands: Sequence[Array]) -> None:
        self._dtype = _result_dtype(workload)
        self._typical = _typical_size(workload)
        self._exact = not is_inexact(self._dtype) or (
            isinstance(workload, Reduction) and workload.selects
        )
        self._accepted: Array | None = None
        if isinstance(workload, Einsum):
            expected = _contract(workload, operands)
        else:
            expected = _reduce_accurately(workload, operands[0], self._exact)
        self._expected = np.asarray(expected, order="C")

    def check(self, result: Array) -> None:
        """Raises unless this is the right dtype, shape and values."""
        if name_of(result.dtype) != self._dtype:
            raise BenchmarkError(f"the dtype is {name_of(result.dtype)}, not {self._dtype}")
        # Repeats usually give the same bits, which is much quicker to confirm.
        if self._accepted is None or not np.array_equal(result, self._accepted):
            self._compare(result, 0 if self._exact else _TOLERANCE[self._dtype])
            self._accepted = result

    def check_peer(self, result: Array) -> None:
        self._compare(result, 0 if self._exact else _PEER_TOLERANCE)

    def _compare(self, result: Array, tolerance: float) -> None:
        expected = self._expected
        check_shape(result, expected)
        if result.dtype == BFLOAT16:
            result = widen(result)
        ours, theirs, right = result.ravel(), expected.ravel(), np.zeros(result.size, bool)
        for start in range(0, result.size, _BLOCK):
            block = slice(start, start + _BLOCK)
            right[block] = self._agree(ours[block], theirs[block], tolerance)
        if not np.all(right):
            at = tuple(int(index) for index in np.unravel_index(np.argmin(right), result.shape))
            raise BenchmarkError(
                f"{np.count_nonzero(~right)} of {result.size} elements are wrong; "
                f"at {list(at)} is {result[at]}, not {expected[at]}"
            )

    def _agree(self, result: Array, expected: Array, tolerance: float) -> Array:
        # Each test says what is right, not what is wrong, so NaN passes none of them.
        if tolerance == 0:
            return np.asarray(result == expected)
        with np.errstate(over="ignore", invalid="ignore"):
            near = np.abs(result - expected) <= tolerance * (np.abs(expected) + self._typical)
            return np.asarray(near | (result == expected.astype(result.dtype)))  # float16 overflows


def check_shape(result: Array, expected: Array) -> None:
    if result.shape != expected.shape:
        raise BenchmarkError(f"the shape is {result.shape}, not {expected.shape}")


def check_all_right(right: Array, reference: str) -> None:
    """`right` says of each value whether it agrees with the library named `reference`."""
    if wrong := np.count_nonzero(~right):
        raise BenchmarkError(f"{wrong} of {right.size} values differ from {reference}'s")


def _typical_size(workload: Workload) -> float:
    """Rounding error goes with this, even in an element whose terms happen to cancel."""
    if isinstance(workload, Einsum) or workload.op in ("sum", "nansum"):
        return math.sqrt(workload.terms)
    return 1 / math.sqrt(workload.terms) if workload.op.endswith("mean") else 1


def _result_dtype(workload: Workload) -> str:
    if isinstance(workload, Einsum):
        return workload.dtype
    stand_in = "float16" if workload.dtype == "bfloat16" else workload.dtype
    name = _reduce(workload, np.ones((1,) * len(workload.shape), stand_in)).dtype.name
    return workload.dtype if name == stand_in else name


def _contract(workload: Einsum, operands: Sequence[Array]) -> Array:
    result = np.asarray(np.einsum(workload.subscripts, *map(widen, operands), optimize=True))
    return result if is_inexact(workload.dtype) else result.astype(np.int64).astype(workload.dtype)


def _reduce_accurately(workload: Reduction, values: Array, exact: bool) -> Array:
    if workload.op in ("sum", "mean") and workload.dtype == "float32":
        return _reduce(workload, values, dtype=np.float64)  # spares a copy of the largest inputs
    return _reduce(workload, values if exact and values.dtype != BFLOAT16 else widen(values))


def _reduce(workload: Reduction, values: Array, **options: Any) -> Array:
    axes = workload.axes
    if "arg" in workload.op:
        # NumPy takes one axis, so make the reduced axes one.
        kept = values.ndim - len(axes)
        values = np.moveaxis(values, axes, range(kept, values.ndim))
        result = getattr(np, workload.op)(values.reshape(*values.shape[:kept], -1), axis=-1)
    elif workload.op == "norm":
        result = np.linalg.vector_norm(values, axis=axes)
    elif workload.op == "sum_square":
        result = np.sum(np.abs(values) * np.abs(values), axis=axes)
    elif workload.op == "logsumexp":
        # The inputs are small, so there is no need to subtract the maximum, nor for SciPy.
        result = np.log(np.sum(np.exp(values * 1.0), axis=axes))
    else:
        result = getattr(np, workload.op)(values, axis=axes, **options)
    return np.asarray(result)
