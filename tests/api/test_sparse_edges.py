"""Sparse reductions of kinds that libraries have got wrong, vast shapes, and refusals."""

import json

import numpy as np
import pytest
from numpy import inf, nan

from harness.devices import ON_EACH_DEVICE
from harness.files import npy, npz
from harness.outputs import AllOutputs, assert_outputs, outputs_of
from harness.replies import assert_problem
from harness.stored import put, ref
from harness.tensors import f32
from oracle.expected import Expected

T, F = True, False
BILLION = 10**9


def coo(shape, values, indices, **fields):
    return {"shape": shape, "values": values, "indices": indices} | fields


def csr(shape, values, indices, indptr, **fields):
    return coo(shape, values, indices, indptr=indptr, **fields)


VAST = coo([BILLION, BILLION], f32([3, -4]), [[BILLION - 1, 0], [7, 0]])
BEYOND_64_BITS = coo([2**40] * 3, f32([3, 4]), [[2**40 - 1, 2**24 - 1], [0, 0], [5, 5]])

# op, sparse, other fields; then the exact result, and `valid` if there is one.
EXACT = {
    "a stored zero wins its tie": (("argmax", coo([4], [-3, 0, -8], [[0, 1, 3]]), {}), [1]),
    "an absent zero wins its tie": (("argmax", coo([4], [-3, 0, -8], [[0, 2, 3]]), {}), [1]),
    "an absent zero after every value": (("argmin", coo([4], f32([2, 1]), [[1, 0]]), {}), [2]),
    "CSR argmax gives the dense index": (
        ("argmax", csr([2, 3], [-4, -6, -1], [0, 1, 2], [0, 1, 3], absent="masked"), {}),
        [5, T],
    ),
    "a tie goes to the lowest index, not the first listed": (
        ("argmax", csr([1, 5], f32([7, 7, 7]), [4, 1, 3], [0, 3]), {"axis": 1}),
        [[1]],
    ),
    "so does a NaN": (("argmin", coo([5], f32([nan, nan]), [[3, 2]]), {}), [2]),
    "a full slice has no zero": (
        ("max", coo([2, 2], f32([-1, -2, -3]), [[0, 0, 1], [0, 1, 0]]), {"axis": 1}),
        [f32([-1, 0])],
    ),
    "infinity times an absent zero": (("prod", coo([2], f32([inf]), [[0]]), {}), [f32(nan)]),
    "an absent zero is a number": (("nanargmax", coo([2], f32([nan]), [[0]]), {}), [1]),
    "a stored zero is valid": (
        ("sum", coo([2, 2], f32([0]), [[1], [1]], absent="masked"), {"axis": 0}),
        [f32([0, 0]), [F, T]],
    ),
    "where masks absent zeros too": (
        ("argmax", coo([4], f32([-1]), [[1]]), {"where": [F, T, F, T]}),
        [3, T],
    ),
    "no values, as untyped lists": (("max", coo([2, 3], [], [[], []]), {"axis": 1}), [[0.0, 0.0]]),
    "no values in CSR": (("sum", csr([2, 3], [], [], [0, 0, 0], absent="masked"), {}), [0.0, F]),
    "vast sum": (("sum", VAST, {}), [f32(-1)]),
    "vast norm": (("norm", VAST, {}), [f32(5)]),
    "vast argmax": (("argmax", VAST, {}), [(BILLION - 1) * BILLION + 7]),
    "vast argmax of an absent zero": (("argmax", VAST | {"values": f32([-3, -4])}, {}), [1]),
    "vast all": (("all", VAST, {}), [F]),
    "vast masked mean": (("mean", VAST | {"absent": "masked"}, {}), [f32(-0.5), T]),
    "vast rows": (
        ("argmax", csr([3, 2**62], f32([1, -1]), [2**62 - 1, 0], [0, 1, 1, 2]), {"axis": 1}),
        [[2**62 - 1, 0, 1]],
    ),
    "cells that are 2^64 apart are distinct": (("sum", BEYOND_64_BITS, {}), [f32(7)]),
    "a count beyond 64 bits": (("mean", BEYOND_64_BITS, {}), [f32(7 * 2.0**-120)]),
    "2^64 cells are not none": (("min", coo([2**32] * 2, f32([1]), [[0], [0]]), {}), [f32(0)]),
}

# Each has the field under /sparse that is at fault, where only one can be.
REFUSED = {
    "a repeat": (coo([3, 3], [1, 2, 3], [[2, 0, 2], [1, 1, 1]]), "/indices"),
    "a repeat in a row": (csr([2, 3], [1, 2, 3], [1, 0, 1], [0, 3, 3]), "/indices"),
    "a repeat in a vast shape": (coo([2**40] * 3, [1, 2, 3], [[7, 2**30, 7]] * 3), "/indices"),
    "a repeat at rank 0": (coo([], [1, 2], np.zeros((0, 2), int)), "/indices"),
    "a negative index": (coo([3], [1], [[-1]]), "/indices"),
    "an index at the end": (coo([3, 9], [1], [[3], [0]]), "/indices"),
    "an index beyond int64": (coo([3], [1], np.array([[2**64 - 1]], "uint64")), "/indices"),
    "an index into an empty axis": (coo([0], [1], [[0]]), "/indices"),
    "a column at the end": (csr([1, 3], [1], [3], [0, 1]), "/indices"),
    "a negative column": (csr([1, 3], [1], np.array([-1], "int8"), [0, 1]), "/indices"),
    "fractional indices": (coo([3], [1], [[0.5]]), "/indices"),
    "bool indices": (coo([3], [1], np.array([[True]])), "/indices"),
    "indices of another rank": (coo([3, 3], [1], [[0]]), ""),
    "transposed indices": (coo([3, 3], [1, 2, 3], [[0, 0], [1, 1], [2, 2]]), ""),
    "more values than indices": (coo([3], [1, 2], [[0]]), ""),
    "a matrix of values": (coo([3], [[1, 2]], [[0, 1]]), ""),
    "a short indptr": (csr([2, 3], [1], [0], [0, 1]), "/indptr"),
    "an indptr that starts late": (csr([2, 3], [1, 2], [0, 1], [1, 1, 2]), "/indptr"),
    "an indptr that ends early": (csr([2, 3], [1, 2], [0, 1], [0, 1, 1]), "/indptr"),
    "an indptr that ends late": (csr([2, 3], [1, 2], [0, 1], [0, 1, 3]), "/indptr"),
    "an indptr that falls": (csr([3, 3], [1, 2], [0, 1], [0, 2, 1, 2]), "/indptr"),
    "a negative indptr": (csr([2, 3], [1, 2], [0, 1], [0, -1, 2]), "/indptr"),
    "CSR of rank 3": (csr([1, 3, 1], [1], [0], [0, 1]), ""),
    "a negative size": (coo([-3], [1], [[0]]), "/shape"),
    "an unknown absent": (coo([3], [1], [[0]], absent="nan"), "/absent"),
    "an unknown field": (coo([3], [1], [[0]], indexes=[[0]]), ""),
    "no values": ({"shape": [3], "indices": [[0]]}, ""),
    "not an object": ([1, 2], ""),
}


def send(client, **fields):
    return client.send_fields("/reduce", {"op": "sum"} | fields)


@ON_EACH_DEVICE
@pytest.mark.parametrize("name", EXACT)
def test_exact_result(backend, name):
    (op, sparse, fields), expected = EXACT[name]
    assert_outputs(AllOutputs(backend).compute(op=op, sparse=sparse, **fields), *expected)


@ON_EACH_DEVICE
def test_absent_zeros_of_a_vast_array_count(backend):
    cells = float(BILLION**2)
    for op, value in {"mean": -1 / cells, "var": 25 / cells, "logsumexp": np.log(cells)}.items():
        expected = Expected(np.dtype("float32"), np.array(value), 1e-7 * abs(value))
        expected.check(backend.compute(op=op, sparse=VAST))


@pytest.mark.parametrize("name", REFUSED)
def test_refusal(client, name):
    sparse, field = REFUSED[name]
    assert_problem(send(client, sparse=sparse), 422, code="invalid", pointer=f"/sparse{field}")


@pytest.mark.parametrize("op", ["min", "max"])
def test_an_absent_zero_comes_before_a_stored_minus_zero(client, op):
    result = outputs_of(send(client, op=op, sparse=coo([2], f32([-0.0]), [[1]])))["result"]
    assert result == 0 and not np.signbit(result)


def test_an_index_must_fit_int64(client):
    assert_problem(send(client, op="argmax", sparse=BEYOND_64_BITS), 422, "int64")


def test_a_vast_result_is_refused(client):
    assert_problem(send(client, sparse=VAST, axis=[]), 413, "--max-memory")


@pytest.mark.parametrize(("source", "dtype"), [("int64", "int64"), ("complex64", "float32")])
def test_a_variance_in_a_dtype_that_loses_the_input_is_unsupported(client, source, dtype):
    reply = send(client, op="var", sparse=coo([3], np.ones(1, source), [[0]]), dtype=dtype)
    assert_problem(reply, 422, code="unsupported", pointer="/dtype")


def test_exactly_one_source_is_given(client):
    sources = {
        "input": [1],
        "sparse": coo([1], [1], [[0]]),
        "chunked": {"shape": [1], "chunks": [{"start": [0], "tensor": [1]}]},
    }
    assert_problem(send(client), 422, "input", code="invalid")
    for left_out in sources:
        two = {name: source for name, source in sources.items() if name != left_out}
        assert_problem(send(client, **two), 422, *two, code="invalid")


def test_its_tensors_take_any_form(client):
    arrays = {
        "values": f32([1, 2, 4]),
        "indices": np.array([2, 0, 2]),
        "indptr": np.array([0, 1, 3]),
    }
    for name, array in arrays.items():
        put(client, f"sparse-{name}", array)
    refs = {"shape": [2, 3]} | {name: ref(f"sparse-{name}") for name in arrays}
    parts = json.dumps({"shape": [2, 3]} | {name: {"part": name} for name in arrays})
    fields = {"op": "sum", "axis": 0, "sparse": parts}
    replies = [
        send(client, sparse=refs, axis=0),
        client.post("/reduce", data=fields, files={name: npy(x) for name, x in arrays.items()}),
        client.post("/reduce", params=fields, data=npz(**arrays)),
    ]
    for reply in replies:
        assert_outputs(outputs_of(reply), f32([2, 0, 5]))


def test_a_false_mask_is_not_searched_once_for_each_axis_that_repeats_it(client):
    sparse = coo([2] * 45, [-1.0], [[1]] * 45)
    where = {"data": [F, T], "dtype": "bool", "shape": [2] + [1] * 44}
    reply = client.post("/reduce", json={"op": "argmax", "sparse": sparse, "where": where})
    assert reply.json()["result"]["data"] == 2**44
