"""The answer to a /reduce request."""

import math

import numpy as np
import scipy.special

from harness.tensors import BFLOAT16, is_complex, is_inexact
from oracle import folds
from oracle.expected import NUMPY_REFUSALS, Expected, accumulator_epsilon, quietly

WITH_NAN_FORM = ["sum", "prod", "min", "max", "mean", "var", "std", "argmin", "argmax"]
OPS = [
    *WITH_NAN_FORM,
    *("all", "any", "count_nonzero", "norm", "sum_square", "logsumexp"),
    *(f"nan{op}" for op in WITH_NAN_FORM),
]
ORDERING = ("min", "max", "argmin", "argmax")

# Which ops take each option; a nan form takes what its plain form does.
OPTIONS = {
    "dtype": ("sum", "prod", "mean", "var", "std", "sum_square"),
    "ddof": ("var", "std"),
    "ord": ("norm",),
    "initial": ("sum", "prod", "min", "max"),
}


def plain(op):
    return op.removeprefix("nan")


def identity(op, dtype):
    """Of sum, prod, min, max or logsumexp."""
    if op in ("sum", "prod"):
        return int(op == "prod")
    if is_inexact(dtype):
        return np.inf if op == "min" else -np.inf
    if dtype == "bool":
        return op == "min"
    return np.iinfo(dtype).max if op == "min" else np.iinfo(dtype).min


@quietly()
def expect_reduce(case):
    """An `Expected`, or None for a request that must be refused."""
    op, x = case["op"], np.asarray(case["input"])
    if any(name in case and plain(op) not in ops for name, ops in OPTIONS.items()):
        return None
    if plain(op) in ORDERING and is_complex(x.dtype):
        return None
    # NumPy has no bfloat16 arithmetic of its own; float32 holds each value and follows its rules.
    gives_bfloat16 = case.get("dtype", x.dtype.name) == "bfloat16"
    x = x.astype("float32") if x.dtype == BFLOAT16 else x
    try:
        rows = as_rows(x, axis_of(case))
        answer = numpy_answer(case, x, rows)
    except NUMPY_REFUSALS:
        return None
    dtype = BFLOAT16 if gives_bfloat16 and answer.dtype == "float32" else answer.dtype

    def with_initial(rows):
        if "initial" not in case:
            return rows
        initial = np.broadcast_to(np.asarray(case["initial"]).astype(dtype), answer.shape)
        return np.hstack([rows, initial.reshape(-1, 1).astype(rows.dtype)])

    if not is_inexact(dtype):
        if np.ndim(case.get("initial", 0)):
            cast = with_initial(rows.astype(dtype))
            answer = getattr(np, op)(cast, axis=1).astype(dtype).reshape(answer.shape)
        return Expected(dtype, answer)

    # Variance takes deviations from the input itself, so `dtype` only blurs it; the rest cast.
    blur = 0.0
    if "dtype" in case and plain(op) in ("var", "std"):
        blur = folds.cast_error(rows, dtype)
    elif "dtype" in case:
        rows = rows.astype(dtype)
    wide = "clongdouble" if is_complex(rows.dtype) else "longdouble"
    fold = folds.Fold(
        rows=with_initial(rows.astype(wide)),
        epsilon=accumulator_epsilon(dtype),
        skip_nan=op.startswith("nan") and is_inexact(x.dtype),
        ddof=case.get("ddof", 0),
        order=float(case.get("ord", 2)),
        blur=blur,
    )
    value, slack = getattr(fold, plain(op))()
    return Expected(dtype, value.reshape(answer.shape), slack.reshape(answer.shape))


def axis_of(case):
    axis = case.get("axis")
    return tuple(axis) if isinstance(axis, list) else axis


def as_rows(x, axis):
    """One row for each element of the result, holding its inputs in row-major order."""
    every = range(x.ndim)
    reduced = every if axis is None else np.lib.array_utils.normalize_axis_tuple(axis, x.ndim)
    kept = [a for a in every if a not in reduced]
    sizes = [math.prod(x.shape[a] for a in axes) for axes in (kept, reduced)]
    return np.ascontiguousarray(x.transpose(*kept, *sorted(reduced))).reshape(sizes)


def numpy_answer(case, x, rows):
    """NumPy's or SciPy's own result, reached by way of `rows` where they lack the form."""
    op = case["op"]
    over = {"axis": axis_of(case), "keepdims": case.get("keepdims", False)}
    options = {name: case[name] for name in ("dtype", "ddof", "initial") if name in case}
    if options.get("dtype") == "bfloat16":
        options["dtype"] = "float32"
    if np.ndim(options.get("initial", 0)):
        options["initial"] = 1  # NumPy takes only a scalar; the caller folds in the real one.
    elif "initial" in options:
        options["initial"] = np.asarray(options["initial"]).item()

    def shaped(per_row):
        return per_row.reshape(np.shape(np.any(x, **over)))

    if op in ("argmin", "argmax"):
        return shaped(getattr(np, op)(rows, axis=1))
    if op in ("nanargmin", "nanargmax"):
        getattr(np, op)(rows, axis=1)  # For its refusals only: it may give a NaN's index.
        best = getattr(np, op.replace("arg", ""))(rows, axis=1, keepdims=True)
        return shaped(np.argmax(rows == best, axis=1))
    if op == "logsumexp":  # SciPy fails on an empty input with several axes.
        return shaped(scipy.special.logsumexp(rows, axis=1))
    if op == "norm":
        return np.asarray(np.linalg.vector_norm(x, ord=float(case.get("ord", 2)), **over))
    if op == "sum_square":
        widened = x.astype(np.sum(x, **options).dtype)
        squares = (widened * widened.conj()).real.astype(widened.real.dtype)
        return np.asarray(np.sum(squares, dtype=squares.dtype, **over))
    return np.asarray(getattr(np, op)(x, **over, **options))
