"""The answer to a request with `sparse` or `chunked`: that of building the array, then reducing."""

import numpy as np

from harness.tensors import is_complex
from oracle.expected import quietly
from oracle.masked import expect_outputs
from oracle.reduce import identity

COMBINE = {
    "replica": lambda first, _: first,
    "sum": np.add,
    "prod": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
}


def expect_sparse(case):
    """For a `sparse` whose indices are sound."""
    sparse = case["sparse"]
    values, shape = np.asarray(sparse["values"]), sparse["shape"]
    coordinates = np.asarray(sparse["indices"]).astype("int64")
    if "indptr" in sparse:
        lengths = np.diff(np.asarray(sparse["indptr"]).astype("int64"))
        coordinates = np.stack([np.repeat(np.arange(shape[0]), lengths), coordinates])
    x, present = np.zeros(shape, values.dtype), np.zeros(shape, bool)
    if len(values):
        cells = np.ravel_multi_index(tuple(coordinates), shape) if shape else [0]
        x.flat[cells], present.flat[cells] = values, True
    if sparse.get("absent") == "masked":
        return expect_outputs(case | {"input": x, "where": present & case.get("where", True)})
    return expect_outputs(case | {"input": x})


def expect_chunked(case):
    """For a `chunked` whose chunks are typed and lie within its shape."""
    x = assemble(case["chunked"])
    return None if x is None else expect_outputs(case | {"input": x})


@quietly()
def assemble(chunked):
    """The array, or None if there is none."""
    shape, overlap = chunked["shape"], chunked.get("overlap", "replica")
    dtype = np.result_type(*(chunk["tensor"].dtype for chunk in chunked["chunks"]))
    if overlap in ("min", "max") and is_complex(dtype):
        return None
    gap = 0 if overlap == "replica" else identity(overlap, dtype)
    x, covered = np.full(shape, gap, dtype), np.zeros(shape, bool)
    for chunk in chunked["chunks"]:
        values = chunk["tensor"].astype(dtype)
        spans = zip(chunk["start"], chunk.get("step", [1] * len(shape)), values.shape, strict=True)
        cells = tuple(slice(start, start + step * size, step) for start, step, size in spans)
        x[cells] = np.where(covered[cells], COMBINE[overlap](x[cells], values), values)
        covered[cells] = True
    return x if overlap != "replica" or covered.all() else None
