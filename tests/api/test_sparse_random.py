"""Random sparse reductions agree with their dense equivalents, and with SciPy."""

from itertools import product

import numpy as np
import pytest
import scipy.sparse

from harness.devices import ON_EACH_DEVICE
from harness.outputs import AllOutputs, assert_outputs
from oracle.assembled import expect_sparse
from oracle.reduce import OPS
from sampling.coverage import ops_and_dtypes
from sampling.masks import random_mask
from sampling.reductions import ORDERS, random_reduction, reduction
from sampling.sparse import sparse_form
from sampling.values import pick, seeded

pytestmark = ON_EACH_DEVICE
either_absent = pytest.mark.parametrize("absent", ["zero", "masked"])


@either_absent
def test_every_op_and_dtype_with_any_options(backend, absent):
    rng = seeded("sparse", absent)
    pairs = ops_and_dtypes(backend)
    cases = (sparse_form(rng, random_reduction(rng, *pair), absent) for pair in pairs)
    AllOutputs(backend).check(expect_sparse, cases)


@either_absent
def test_slices_from_empty_to_full(backend, absent):
    """A full slice has no zero to add, and the longest are cut into parts."""
    rng = seeded("sparse slices", absent)
    shape = (5, 700 if backend.emulated else 1_500)
    present = rng.random(shape) < [[0], [0.002], [0.3], [0.999], [1]]
    ops = ["sum", "argmax", "var", "min"] if backend.emulated else OPS
    dense = (reduction(rng, op, "float32", shape, pick(rng, [1, 1, 1, 0, None])) for op in ops)
    cases = (sparse_form(rng, case, absent, present) for case in dense)
    AllOutputs(backend).check(expect_sparse, cases)


@either_absent
def test_every_order_of_norm(backend, absent):
    rng = seeded("sparse norm", absent)
    present = rng.random((3, 9)) < [[0], [0.5], [1]]
    dense = (reduction(rng, "norm", "float32", present.shape, 1) | {"ord": p} for p in ORDERS)
    cases = (sparse_form(rng, case, absent, present) for case in dense)
    AllOutputs(backend).check(expect_sparse, cases)


@either_absent
@pytest.mark.parametrize("form", ["csr", "by rows", "by columns"])
def test_values_that_come_in_order(backend, absent, form):
    """They are not sorted again. Some rows are empty, and some start with a stretch of values."""
    rng = seeded("ordered", absent, form)
    shape = (7, 40) if backend.emulated else (37, 1_200)
    present = rng.random(shape) < rng.choice([0, 0.01, 0.5, 0.99, 1], (shape[0], 1))
    rows, columns = np.nonzero(present.T)[::-1] if form == "by columns" else np.nonzero(present)
    places = {"indices": np.stack([rows, columns])}
    if form == "csr":
        places = {"indices": columns, "indptr": np.append(0, present.sum(1).cumsum())}
    cases = []
    for op, axis in product(["sum", "argmin", "argmax", "var"], [0, 1, None]):
        dtype = pick(rng, ["int8", "float16", "float32", "int64"])
        case = reduction(rng, op, dtype, shape, axis)
        values = case.pop("input")[rows, columns]
        case["sparse"] = places | {"shape": list(shape), "values": values, "absent": absent}
        cases += [case, case | {"where": random_mask(rng, shape)}]
    AllOutputs(backend).check(expect_sparse, cases[::5] if backend.emulated else cases)


@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize("repeated", [1, 39, 41, 79])
def test_a_repeated_column_in_long_rows_that_otherwise_rise(backend, repeated, axis):
    columns = np.tile(np.arange(40), 2)
    columns[repeated] -= 1
    sparse = {"shape": [3, 40], "values": np.ones(80), "indices": columns}
    backend.assert_refuses(op="sum", axis=axis, sparse=sparse | {"indptr": [0, 40, 40, 80]})


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_scipy_arrays_as_they_are(backend, axis):
    rng = seeded("scipy", axis)
    shape = (40, 30) if backend.emulated else (900, 700)
    signs = (-1) ** np.arange(shape[1])
    dense = rng.integers(1, 9, shape) * signs * (rng.random(shape) < 0.1)
    csr = scipy.sparse.csr_array(dense.astype("float32"))
    coo = csr.tocoo()
    forms = [
        {"values": csr.data, "indices": csr.indices, "indptr": csr.indptr},
        {"values": coo.data, "indices": np.stack(coo.coords)},
    ]
    for op in ("sum", "min", "max", "argmin", "argmax", "count_nonzero"):
        expected = getattr(csr, op)(axis=axis)
        expected = np.asarray(expected.toarray() if scipy.sparse.issparse(expected) else expected)
        expected = expected.astype("int64") if expected.dtype.kind == "i" else expected
        sparse = pick(rng, forms) | {"shape": shape}
        assert_outputs(AllOutputs(backend).compute(op=op, sparse=sparse, axis=axis), expected)
