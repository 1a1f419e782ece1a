"""The answer to a /cumulative request, which is held to the bounds of the matching reduction."""

import numpy as np

from harness.tensors import is_complex, is_inexact
from oracle.expected import Expected, accumulator_epsilon, quietly
from oracle.reduce import expect_reduce, identity

# Each op of /cumulative, and its name as a node.
NODE_OPS = {
    "sum": "cumsum",
    "prod": "cumprod",
    "min": "cummin",
    "max": "cummax",
    "logsumexp": "logcumsumexp",
}
_UFUNCS = {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum}


@quietly()
def expect_cumulative(case):
    """An `Expected`, or None for a request that must be refused."""
    op, x, axis = case["op"], np.asarray(case["input"]), case.get("axis")
    options = {"dtype": case["dtype"]} if "dtype" in case else {}
    reduction = expect_reduce({"op": op, "input": np.ones(1, x.dtype)} | options)
    misplaced = x.ndim > 1 if axis is None else not -x.ndim <= axis < x.ndim
    if reduction is None or misplaced:
        return None
    dtype, axis = reduction.dtype, axis or 0

    direction = -1 if case.get("reverse") else 1
    rows = np.moveaxis(np.atleast_1d(x).astype(dtype), axis, -1)[..., ::direction]
    if is_inexact(dtype):
        rows = rows.astype("clongdouble" if is_complex(dtype) else "longdouble")
    if case.get("exclusive"):
        first = np.full((*rows.shape[:-1], 1), identity(op, dtype), rows.dtype)
        rows = np.concatenate([first, rows], -1)[..., :-1]

    def shaped(prefixes):
        prefixes = np.broadcast_to(prefixes, rows.shape)
        return np.moveaxis(prefixes[..., ::direction], -1, axis).reshape(x.shape)

    if not is_inexact(dtype):
        return Expected(dtype, shaped(_UFUNCS[op].accumulate(rows, -1, dtype)))
    value, error = _float_prefixes(op, rows)
    return Expected(dtype, shaped(value), shaped(accumulator_epsilon(dtype) * error))


def _float_prefixes(op, rows):
    """The values, and their errors in epsilons."""
    length = rows.shape[-1]
    summing = np.log2(length + 1) + 4
    if op == "logsumexp" and is_complex(rows.dtype):
        terms = np.exp(rows)
        totals = terms.cumsum(-1)
        value = np.log(totals)
        return value, summing * abs(terms).cumsum(-1) / abs(totals) + 2 * abs(value)
    if op == "logsumexp":
        value = np.logaddexp.accumulate(rows, -1)
        return value, summing + 2 * abs(value)
    value = _UFUNCS[op].accumulate(rows, -1)
    if op == "sum":
        return value, summing * abs(rows).cumsum(-1)
    return value, 2 * np.arange(1, length + 1) * abs(value) if op == "prod" else 0
