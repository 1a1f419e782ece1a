"""Sparse arrays of many batches, which threads share, and faults that hide among their values."""

import functools
from itertools import product

import numpy as np
import pytest

from harness.backend import Backend
from harness.devices import ON_EACH_WIDTH
from harness.outputs import AllOutputs, assert_outputs, outputs_of
from harness.replies import assert_problem
from harness.tensors import assert_identical, f32
from oracle.assembled import expect_sparse
from sampling.reductions import reduction
from sampling.values import pick, seeded

FORMS = ["csr", "csr shuffled", "by rows", "by columns", "shuffled"]
OPS = ["sum", "nansum", "mean", "nanmean", "min", "nanmax", "all", "count_nonzero", "norm"]
SHAPE = (700, 1_000)


def places(rng, present, form):
    """The rows and columns of the true cells in that form's order, and its fields for them."""
    rows, columns = np.nonzero(present.T)[::-1] if form == "by columns" else np.nonzero(present)
    if "shuffled" in form:
        order = rng.permutation(len(rows))
        order = order[np.argsort(rows[order], kind="stable")] if "csr" in form else order
        rows, columns = rows[order], columns[order]
    fields = {"shape": list(present.shape), "indices": np.stack([rows, columns]).astype("int32")}
    if "csr" in form:
        fields |= {"indices": columns, "indptr": np.append(0, present.sum(1).cumsum())}
    return (rows, columns), fields


@functools.cache
def half_full(form):
    rng = seeded("half full")
    (rows, _), fields = places(rng, rng.random(SHAPE) < 0.5, form)
    return fields | {"values": rng.standard_normal(len(rows))}


def send(client, sparse, **fields):
    return client.send_fields("/reduce", {"op": "sum", "sparse": sparse} | fields)


@ON_EACH_WIDTH
@pytest.mark.parametrize("form", FORMS)
def test_rows_of_every_length(backend, form):
    """Some are empty, some are full and so take no zero, and some span several batches."""
    rng = seeded("lengths", form, backend.server.info()["simd"])
    shape = (70, 3_001)
    present = rng.random(shape) < rng.choice([0, 0.001, 0.01, 0.03, 0.9, 1], (shape[0], 1))
    cells, fields = places(rng, present, form)
    cases = []
    for op, axis in product(OPS, [0, 1, None]):
        dtype = pick(rng, ["bool", "int16", "uint64", "float16", "float32", "float32", "float64"])
        case = reduction(rng, op, dtype, shape, axis)
        case |= {"ord": pick(rng, [2, 1, "-Infinity"])} if op == "norm" else {}
        own = {"values": case.pop("input")[cells], "absent": pick(rng, ["zero", "masked"])}
        cases.append(case | {"sparse": fields | own})
    AllOutputs(backend).check(expect_sparse, cases)


@ON_EACH_WIDTH
@pytest.mark.parametrize("form", ["csr", "shuffled"])
def test_more_cells_than_the_cache_holds(backend, form):
    rng = seeded("many cells", form)
    present = rng.random((300_007, 2)) < 0.5
    cells, fields = places(rng, present, form)
    x = np.where(present, rng.integers(-9, 9, present.shape), 0).astype("float32")
    for op in ("sum", "max"):
        outputs = AllOutputs(backend).compute(op=op, axis=1, sparse=fields | {"values": x[cells]})
        assert_outputs(outputs, getattr(x, op)(1))


@pytest.mark.parametrize("form", ["by rows", "shuffled"])
def test_small_terms_between_large_ones_are_kept(client, form):
    rng = seeded("small terms")
    cells, fields = places(rng, np.ones((3, 100_000), bool), form)
    x = np.full((3, 100_000), 2.0**-60)
    x[:, [0, -1]] = 1.0, -1.0
    sums = outputs_of(send(client, fields | {"values": x[cells]}, axis=1))["result"]
    np.testing.assert_allclose(sums, 99_998 * 2.0**-60, rtol=1e-3)


@pytest.mark.parametrize("form", ["csr", "shuffled"])
def test_the_number_of_threads_changes_no_bit(shared, form):
    backends = [Backend(shared("--gpu", "off", "--threads", count)) for count in (1, 5)]
    for op, axis in product(["sum", "norm", "var"], [0, 1, None]):
        alone, together = (
            own.compute(op=op, axis=axis, sparse=half_full(form)) for own in backends
        )
        assert_identical(together, alone)


@pytest.mark.parametrize("threads", [1, 5])
@pytest.mark.parametrize("form", ["by rows", "by columns", "shuffled"])
def test_one_repeat_is_found_wherever_it_is(shared, form, threads):
    """Batches and tasks end beside the powers of two."""
    client, sparse = shared("--gpu", "off", "--threads", threads).client, half_full(form)
    last = len(sparse["values"]) - 1
    neighbours = [(at - 1, at) for at in (1, 1_023, 1_024, 2_046, 65_536, last)]
    for first, second in [*neighbours, (0, last), (70_000, 300_000)]:
        indices = sparse["indices"].copy()
        indices[:, second] = row, column = indices[:, first]
        reply = send(client, sparse | {"indices": indices})
        assert_problem(reply, 422, f"value {second} is at [{row},{column}]")


@pytest.mark.parametrize("form", ["csr", "csr shuffled"])
def test_a_repeat_is_within_one_row(client, form):
    sparse = half_full(form)
    start, columns = sparse["indptr"][400], sparse["indices"].copy()
    columns[start + 9] = columns[start]
    reply = send(client, sparse | {"indices": columns})
    assert_problem(reply, 422, f"value {start + 9} is at [400,{columns[start]}]")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("index", [-1, SHAPE[1]])
def test_the_last_index_is_checked_though_its_axis_is_reduced(client, form, index):
    sparse = half_full(form)
    indices = sparse["indices"].copy()
    indices.flat[-1] = index
    detail = f"value {len(sparse['values']) - 1} has the index {index} on axis 1"
    assert_problem(send(client, sparse | {"indices": indices}, axis=1), 422, detail)


def test_every_axis_of_a_vast_shape_is_checked(client):
    sparse = {"shape": [2, 2**32, 2**32], "values": [1.0], "indices": [[2], [0], [0]]}
    assert_problem(send(client, sparse), 422, "index 2 on axis 0")


@pytest.mark.parametrize("gap", [1_022, 1_023, 1_024, 50_000])
def test_long_stretches_of_empty_rows(client, gap):
    lengths = np.array([0] * gap + [2] + [0] * gap + [1] + [0] * gap + [3] + [0] * gap)
    sparse = {"shape": [len(lengths), 9], "values": np.ones(6), "indices": [1, 0, 1, 5, 3, 4]}
    reply = send(client, sparse | {"indptr": np.append(0, lengths.cumsum())}, axis=1)
    assert_outputs(outputs_of(reply), lengths.astype(float))


@pytest.mark.parametrize(
    ("rows", "columns", "count"), [(1, 1_350_000, 1_350_000), (3_300_000, 170_000, 1)]
)
def test_an_array_that_nearly_fills_the_memory(shared, rows, columns, count):
    client = shared("--gpu", "off", "--max-memory", "32MiB").client
    sparse = {
        "shape": [rows, columns],
        "values": np.ones(count, "int8"),
        "indices": np.arange(count, dtype="int32"),
        "indptr": np.append(0, np.full(rows, count)),
    }
    sums = outputs_of(send(client, sparse, axis=int(rows == 1)))["result"]
    assert sums[0] == count and not sums[1:].any()


@pytest.mark.parametrize("row", [1, 1_023, 1_024, 1_025, 2_999])
def test_a_long_indptr_that_falls_once(client, row):
    indptr = np.arange(3_001)
    indptr[row] -= 2
    sparse = {"shape": [3_000, 9], "values": np.ones(3_000), "indices": np.arange(3_000) % 9}
    reply = send(client, sparse | {"indptr": indptr})
    assert_problem(reply, 422, f"its element {row} is {row - 2}", pointer="/sparse/indptr")


def test_a_kept_plan_serves_only_its_own_shape_and_absence(client):
    sparse = {"values": f32([-2, -4]), "indices": np.array([[0, 1]])}
    for _ in range(2):
        for size, mean in [(2, -3), (4, -1.5)]:
            reply = send(client, sparse | {"shape": [size]}, op="mean")
            assert_outputs(outputs_of(reply), f32(mean))
        reply = send(client, sparse | {"shape": [4], "absent": "masked"}, op="mean")
        assert_outputs(outputs_of(reply), f32(-3), True)


def test_a_server_with_a_gpu_folds_on_its_cpu_unless_told_otherwise(rig):
    client, sparse = rig().client, half_full("csr")
    expected = expect_sparse({"op": "sum", "sparse": sparse, "axis": 0})
    expected.check(outputs_of(send(client, sparse, axis=0), "cpu"))
