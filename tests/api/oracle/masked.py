"""The answer to a /reduce request with `where`: that of reducing the surviving elements."""

from dataclasses import dataclass

import numpy as np

from harness.tensors import is_complex, is_inexact
from oracle.expected import Expected
from oracle.reduce import as_rows, axis_of, expect_reduce


@dataclass
class ExpectedOutputs:
    result: Expected
    valid: np.ndarray | None = None

    def check(self, outputs):
        names = ["result"] if self.valid is None else ["result", "valid"]
        assert sorted(outputs) == names, f"the reply holds {sorted(outputs)}, not {names}"
        self.result.check(outputs["result"])
        if self.valid is not None:
            try:
                Expected(np.dtype(bool), self.valid).check(outputs["valid"])
            except AssertionError as error:
                raise AssertionError(f"in valid, {error}") from None


def expect_outputs(case):
    """For a request with `input`, and perhaps `where`. None is a request that must be refused."""
    if "where" in case:
        return _expect_masked(case)
    expected = expect_reduce(case)
    return expected and ExpectedOutputs(expected)


def _expect_masked(case):
    x, mask = np.asarray(case["input"]), np.asarray(case["where"])
    # With a mask no slice is too short, so one element tells which options and axes are refused.
    one = {"input": np.ones((1,) * x.ndim, x.dtype)} | ({"initial": 1} if "initial" in case else {})
    probe = expect_reduce(case | one)
    if probe is None or mask.dtype != bool:
        return None
    try:
        mask = np.broadcast_to(mask, x.shape)
        valid = np.asarray(mask.any(axis_of(case), keepdims=case.get("keepdims", False)))
        initials = np.broadcast_to(case.get("initial", 0), valid.shape).ravel()
    except ValueError:
        return None

    dtype = probe.dtype
    wide = "clongdouble" if is_complex(dtype) else "longdouble"
    value = np.full(valid.size, np.nan, wide) if is_inexact(dtype) else np.zeros(valid.size, dtype)
    slack = np.zeros(valid.size, "longdouble")
    rows, counted = as_rows(x, axis_of(case)), as_rows(mask, axis_of(case))
    counts = counted.sum(1)
    options = {name: case[name] for name in ("op", "dtype", "ddof", "ord") if name in case}

    # Slices with equally many survivors make one dense matrix.
    for count in np.unique(counts):
        alike = counts == count
        shape = (np.count_nonzero(alike), count)
        dense = options | {"input": rows[alike][counted[alike]].reshape(shape), "axis": 1}
        expected = expect_reduce(
            dense | ({"initial": initials[alike]} if "initial" in case else {})
        )
        if expected is None and count:
            return None
        if expected is None:  # The op has no value for no elements.
            continue
        value[alike], slack[alike] = expected.value, expected.slack
        if "arg" in case["op"]:
            positions = np.nonzero(counted[alike])[1].reshape(shape)
            value[alike] = positions[np.arange(len(positions)), expected.value]
    result = Expected(dtype, value.reshape(valid.shape), slack.reshape(valid.shape))
    return ExpectedOutputs(result, valid)
