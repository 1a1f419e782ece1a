"""Chunked reductions of kinds that libraries have got wrong, dtypes, vast gaps, and refusals."""

import json

import numpy as np
import pytest
from numpy import inf, nan

from harness.chunks import chunk, chunked, in_slabs, send_chunked
from harness.devices import ON_EACH_DEVICE
from harness.files import npy, npz
from harness.outputs import AllOutputs, assert_outputs, outputs_of
from harness.replies import assert_problem
from harness.stored import counting, put, ref
from harness.tensors import BFLOAT16, f32

T, F = True, False
BILLION = 10**9
SIDE = 10**7


def stacked(overlap, *tensors):
    """Chunks that all start at the first of a vector's cells."""
    size = max(map(len, tensors))
    return chunked([size], *(chunk([0], tensor) for tensor in tensors), overlap=overlap)


def vast(overlap, side=SIDE):
    corners = chunk([0, 0], f32([[-4]])), chunk([side - 1, 7], f32([[3]]))
    return chunked([side, side], *corners, overlap=overlap)


NO_INTEGERS = {"dtype": "int64", "shape": [0], "data": []}

# op, chunked, other fields; then the exact result, and `valid` if there is one.
EXACT = {
    "an empty chunk is harmless": (
        ("var", chunked([3], chunk([0], [6, 9]), chunk([2], NO_INTEGERS), chunk([2], [3])), {}),
        [6.0],
    ),
    "summed overlaps combine before max": (
        ("max", chunked([4], chunk([0], [1, 5, 2]), chunk([2], [4, 3]), overlap="sum"), {}),
        [6],
    ),
    "replicated cells count once": (
        ("sum", chunked([4], chunk([0], [1, 5, 2]), chunk([2], [2, 3])), {}),
        [11],
    ),
    "a replica comes from the first chunk listed": (
        ("sum", chunked([3], chunk([1], f32([1, 2])), chunk([0], f32([4, nan]))), {}),
        [f32(7)],
    ),
    "interleaved chunks do not overlap": (
        ("argmax", chunked([4], chunk([1], f32([5, 5]), [2]), chunk([0], f32([1, 5]), [2])), {}),
        [1],
    ),
    "strides meet only at their common multiples": (
        (
            "count_nonzero",
            chunked([13], chunk([0], f32([1] * 7), [2]), chunk([0], f32([-1] * 5), [3]))
            | {"overlap": "sum"},
            {},
        ),
        [6],
    ),
    "overlaps wrap in the array's dtype": (
        ("sum", stacked("sum", np.array([100], "int8"), np.array([100], "int8")), {}),
        [-56],
    ),
    "overlaps round in the listed order": (
        ("sum", stacked("sum", f32([2**24]), f32([1]), f32([-(2**24)])), {"dtype": "float64"}),
        [0.0],
    ),
    "summed bools are one bool": (("sum", stacked("sum", [T, F], [T, F]), {}), [1]),
    "NaN joins an overlap before it is skipped": (
        ("nansum", stacked("max", f32([5, 1]), f32([nan, 2])), {}),
        [f32(2)],
    ),
    "initial joins once": (("sum", in_slabs(f32([1, 2, 3]), 3), {"initial": 10}), [f32(16)]),
    "a chunk of NaN does not make its slice all NaN": (
        ("nanargmax", in_slabs(f32([nan, nan, -inf]), 3), {}),
        [2],
    ),
    "variance survives a large offset": (
        ("var", in_slabs(4e12 + np.array([2, 5, 8, 13]), 2), {}),
        [16.5],
    ),
    "partial results are not rounded": (
        ("sum", in_slabs(np.array([6e4, 6e4, -6e4, -6e4, 1], "float16"), 3), {}),
        [np.float16(1)],
    ),
    "a mask spans the chunks": (
        ("argmin", in_slabs(f32([nan, inf, inf, 0]), 4), {"where": [F, F, T, F]}),
        [2, T],
    ),
    "a gap is valid": (
        ("sum", chunked([2], chunk([0], f32([5])), overlap="prod"), {"where": [F, T]}),
        [f32(1), T],
    ),
    "a gap in integer minima": (
        ("max", chunked([2], chunk([0], np.array([5], "uint8")), overlap="min"), {}),
        [np.uint8(255)],
    ),
    "a vast gap in a sum": (("norm", vast("sum"), {}), [f32(5)]),
    "a vast gap is counted": (("count_nonzero", vast("prod"), {}), [SIDE**2]),
    "a vast gap has a first cell": (("argmax", vast("min"), {}), [1]),
    "an index beyond a vast gap": (("argmax", vast("max"), {}), [(SIDE - 1) * SIDE + 7]),
    "vast strides": (
        (
            "max",
            chunked([6 * BILLION + 1], overlap="sum")
            | {"chunks": [chunk([0], f32([1, 2, 3]), [n * BILLION]) for n in (2, 3)]},
            {},
        ),
        [f32(3)],
    ),
}

# The chunks, and the dtype of the array that they make.
PROMOTED = [
    ([np.ones(1, "int8"), np.ones(1, "uint8")], "int16"),
    ([np.ones(1, "int64"), np.ones(1, "uint64")], "float64"),
    ([np.ones(1, "int32"), f32([1])], "float64"),
    ([np.ones(1, "float16"), np.ones(1, BFLOAT16)], "float32"),
    ([np.ones(1, "bool"), np.ones(1, "float16"), np.ones(0, "float32")], "float32"),
    ([[1.0], f32([1]), [1]], "float32"),
    ([[1], np.ones(1, "int8")], "int64"),
    ([[T], [1], [1.0]], "float64"),
    ([[], np.ones(1, "int8")], "int8"),
    ([[1], []], "int64"),
]

# Each has the field under /chunked that is at fault.
REFUSED = {
    "a gap among replicas": (chunked([3], chunk([0], [1]), chunk([2], [1])), ""),
    "a gap with as many values as cells": (chunked([3], *[chunk([0], [1])] * 3), ""),
    "a gap between strides": (chunked([3], chunk([0], [1, 2], [2])), ""),
    "a vast gap among replicas": (vast("replica"), ""),
    "a chunk past the end": (chunked([3], chunk([0], [1] * 3), chunk([2], [1, 2])), "/chunks/1"),
    "a stride past the end": (chunked([4], chunk([0], [1, 2, 3], [2])), "/chunks/0"),
    "a stride past 64 bits": (chunked([4], chunk([0], [1] * 5, [2**62])), "/chunks/0"),
    "a negative start": (chunked([1], chunk([-1], [1])), "/chunks/0"),
    "a step of zero": (chunked([1], chunk([0], [1], [0])), "/chunks/0"),
    "a negative step": (chunked([2], chunk([1], [1, 2], [-1])), "/chunks/0"),
    "a tensor of another rank": (chunked([1, 2], chunk([0, 0], [1, 2])), "/chunks/0"),
    "a start of another rank": (chunked([1, 2], chunk([0], [[1, 2]])), "/chunks/0"),
    "a step of another rank": (chunked([1, 2], chunk([0, 0], [[1, 2]], [1])), "/chunks/0"),
    "no tensor": (chunked([1], {"start": [0]}), "/chunks/0"),
    "an unknown field": (chunked([1], chunk([0], [1]) | {"stop": [1]}), "/chunks/0"),
    "an unknown overlap": (stacked("mean", [1]), "/overlap"),
    "the least of complex numbers": (stacked("min", np.ones(1, "complex64")), ""),
    "a negative size": (chunked([-1], chunk([0], [1])), "/shape"),
    "no shape": ({"chunks": [chunk([0], [1])]}, ""),
}


@ON_EACH_DEVICE
@pytest.mark.parametrize("name", EXACT)
def test_exact_result(backend, name):
    (op, source, fields), expected = EXACT[name]
    assert_outputs(AllOutputs(backend).compute(op=op, chunked=source, **fields), *expected)


@pytest.mark.parametrize(("tensors", "dtype"), PROMOTED)
def test_chunks_promote(client, tensors, dtype):
    assert_outputs(
        outputs_of(send_chunked(client, stacked("max", *tensors), "max")), np.ones((), dtype)
    )


def test_chunks_promote_before_they_combine(client):
    source = stacked("sum", *(np.array([100], dtype) for dtype in ("int8", "int8", "int16")))
    assert_outputs(outputs_of(send_chunked(client, source, "max")), np.int16(300))


@pytest.mark.parametrize("name", REFUSED)
def test_refusal(client, name):
    source, field = REFUSED[name]
    assert_problem(send_chunked(client, source), 422, code="invalid", pointer=f"/chunked{field}")


@pytest.mark.parametrize(("source", "dtype"), [("int64", "int64"), ("complex64", "float32")])
def test_a_variance_in_a_dtype_that_loses_the_input_is_unsupported(client, source, dtype):
    reply = send_chunked(client, in_slabs(np.ones(2, source), 2), "var", dtype=dtype)
    assert_problem(reply, 422, code="unsupported", pointer="/dtype")


def test_a_shape_is_limited_by_its_indices_and_not_by_memory(client):
    reply = send_chunked(client, vast("max", BILLION), "argmax")
    assert_outputs(outputs_of(reply), (BILLION - 1) * BILLION + 7)


def test_a_vast_result_is_refused(client):
    assert_problem(send_chunked(client, vast("sum"), axis=[]), 413, "--max-memory")


def test_thousands_of_chunks_with_halos(client):
    x = counting(5_002, dtype="int64")
    chunks = [chunk([start], x[start : start + 3].tolist()) for start in range(5_000)]
    assert_outputs(outputs_of(send_chunked(client, chunked(x.shape, *reversed(chunks)))), x.sum())


def test_the_number_of_chunks_is_limited(client):
    assert_problem(send_chunked(client, stacked("sum", *[[1]] * 65_537)), 413, "chunks")


def test_chunks_take_any_form(client):
    x = counting(6, 4)
    put(client, "chunked-middle", x[2:4])
    tensors = [{"part": "top"}, ref("chunked-middle"), x[4:].tolist()]
    source = in_slabs(x, 3, lambda index, _: tensors[index])
    fields = {"op": "sum", "axis": 0, "chunked": json.dumps(source)}
    for reply in (
        client.post("/reduce", data=fields, files={"top": npy(x[:2])}),
        client.post("/reduce", params=fields, data=npz(top=x[:2])),
    ):
        assert_outputs(outputs_of(reply), x.sum(0))


def test_a_missing_or_stale_chunk_is_named(client):
    put(client, "chunked-present", f32([1]))
    for status, tensor in [
        (404, ref("chunked-absent")),
        (412, ref("chunked-present", etag="0" * 64)),
    ]:
        reply = send_chunked(client, stacked("sum", f32([1]), tensor))
        assert_problem(reply, status, tensor["ref"], pointer="/chunked/chunks/1")


@pytest.mark.parametrize(
    ("dtype", "rows", "large", "small"),
    [("float32", 16, 2.0**60, 1), ("float16", 24_000, 65_504, 2.0**-24)],
)
def test_a_chunk_is_compensated_down_its_columns(client, dtype, rows, large, small):
    x = np.zeros((3 * rows, 64), dtype)
    x[:rows], x[rows + 8], x[-rows:] = large, small, -large
    array = chunked((len(x) + 1, 64), chunk([0, 0], x), chunk([len(x), 0], np.zeros_like(x[:1])))
    reply = client.send_fields(
        "/reduce", {"op": "sum", "axis": 0, "chunked": array, "device": "cpu"}
    )
    assert_outputs(outputs_of(reply), np.full(64, small, dtype))
