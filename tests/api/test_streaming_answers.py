"""An array larger than memory gives the right answer, both as an upload and from the store."""

import json

import numpy as np
import pytest

from harness.files import npy
from harness.outputs import outputs_of
from harness.replies import result_of
from harness.stored import put, ref
from oracle.masked import expect_outputs
from oracle.reduce import OPS
from sampling.masks import masked
from sampling.values import seeded, tensor

BUDGET = 16 << 20

# Shapes of just over `BUDGET` in 8-byte elements, and the axes to reduce.
LAYOUTS = {
    "everything": ((2_100_001,), None),
    "rows longer than a block": ((2, 1_050_001), [1]),
    "short rows": ((16_411, 129), [1]),
    "narrow columns": ((700_001, 3), [0]),
    "a middle axis": ((3, 7_001, 101), [1]),
    "separated axes": ((131, 7, 2_297), [0, 2]),
    "every axis of three": ((3, 701, 1_009), None),
}


@pytest.fixture
def client(shared):
    return shared("--gpu", "off", "--max-memory", BUDGET).client


def check_both_ways(client, case, send_as=np.asarray):
    x, expected = case["input"], expect_outputs(case)
    assert x.nbytes > BUDGET
    fields = {name: value for name, value in case.items() if name != "input"}
    if "where" in case:
        put(client, "mask", case["where"])
        fields["where"] = ref("mask")
    fields["encoding"] = "base64"
    body = npy(send_as(x))
    expected.check(
        outputs_of(client.post("/reduce", params={"request": json.dumps(fields)}, data=body))
    )
    assert client.put("/tensors/x", data=npy(x)).ok
    expected.check(outputs_of(client.post("/reduce", json=fields | {"input": ref("x")})))


@pytest.mark.parametrize("skip_nan", [False, True], ids=["plain", "nan"])
def test_every_op(client, skip_nan):
    x = tensor(seeded("streamed columns"), (700_001, 3), "float64", "unit")
    if skip_nan:  # Whole blocks give a column nothing.
        x[5_000:, 0] = x[:-5, 1] = x[3_000:-3_000, 2] = np.nan
    body = npy(x)
    assert x.nbytes > BUDGET and client.put("/tensors/x", data=body).ok
    for op in (op for op in OPS if op.startswith("nan") == skip_nan):
        # Extended precision is very slow on NaN, so the oracle is told to leave those out.
        numbers = {"where": ~np.isnan(x)} if skip_nan else {}
        expected = expect_outputs({"op": op, "input": x, "axis": 0} | numbers).result
        expected.check(result_of(client.post(f"/reduce?op={op}&axis=0", data=body)))
        expected.check(result_of(client.reduce(op, ref("x"), axis=0)))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout(client, layout):
    """Each slice has a few greatest elements, which a Fortran-order file lists in another order."""
    shape, axis = LAYOUTS[layout]
    rng = seeded("streamed", layout)
    terms = np.prod(shape if axis is None else np.take(shape, axis))
    x = rng.integers(0, max(terms // 8, 2), shape)
    assert x.nbytes > BUDGET and client.put("/tensors/x", data=npy(x)).ok
    bodies = [npy(x), npy(x.astype(">i8", order="F"))]
    for op in ("sum", "argmax"):
        fields = {"op": op, "axis": axis, "encoding": "base64"}
        expected = expect_outputs(fields | {"input": x})
        expected.check(outputs_of(client.post("/reduce", json=fields | {"input": ref("x")})))
        for body in bodies:
            reply = client.post("/reduce", params={"request": json.dumps(fields)}, data=body)
            expected.check(outputs_of(reply))


@pytest.mark.parametrize(
    ("op", "axis", "mask_shape", "order"),
    [
        ("mean", 0, (33, 64), "C"),
        ("argmin", [0, 2], (1_001, 1, 1), "C"),
        ("max", [1, 2], (1_001, 33, 64), "F"),
    ],
)
def test_a_stored_mask(client, op, axis, mask_shape, order):
    rng = seeded("streamed mask", op)
    case = {"op": op, "input": tensor(rng, (1_001, 33, 64), "float64"), "axis": axis}
    case = masked(rng, case, rng.random(mask_shape) < 0.7)
    check_both_ways(client, case, lambda x: np.asarray(x, order=order))


@pytest.mark.parametrize(
    ("dtype", "fields"),
    [
        ("int16", {"op": "sum", "dtype": "int8", "initial": [[1], [2], [3]], "keepdims": True}),
        ("uint8", {"op": "min"}),
        ("complex128", {"op": "var", "ddof": 1}),
    ],
)
def test_options_and_swapped_bytes(client, dtype, fields):
    rows = BUDGET // np.dtype(dtype).itemsize // 3 + 1
    x = tensor(seeded("streamed", dtype), (3, rows), dtype, "offset")
    case = fields | {"input": x, "axis": 1}
    check_both_ways(client, case, lambda x: x.astype(x.dtype.newbyteorder(">")))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "uint32", "float16", "float32"])
@pytest.mark.parametrize("axis", [0, None])
def test_sums_and_means_of_whole_numbers(client, dtype, axis):
    """A block of integers has its state made from an exact sum, and the last block is shorter."""
    rows = BUDGET // np.dtype(dtype).itemsize // 67 + 5
    x = seeded("plain blocks", dtype).integers(-100, 100, (rows, 67)).astype(dtype)
    for op in ("sum", "mean"):
        reply = client.post("/reduce", params={"op": op, "axis": axis}, data=npy(x))
        exact = x.sum(axis, "float64") / (x.size // (67 if axis == 0 else 1) if op == "mean" else 1)
        result = result_of(reply)
        assert result.dtype == getattr(x[:1], op)(axis).dtype
        if result.dtype.kind != "f":
            exact = x.sum(axis)
        with np.errstate(over="ignore"):
            np.testing.assert_array_equal(result, exact.astype(result.dtype))


@pytest.mark.parametrize(
    ("dtype", "flavour", "ops"),
    [
        ("bool", "spread", "any all count_nonzero max var"),
        ("int8", "offset", "var min"),
        ("uint8", "offset", "std max"),
        ("uint64", "spread", "min max all"),
        ("float16", "negative", "mean norm max"),
        ("float16", "nan", "nansum"),
        ("float32", "spread", "norm sum_square argmin"),
        ("float32", "nan", "max count_nonzero"),
        ("float32", "unit", "prod"),
        ("complex64", "spread", "norm any"),
    ],
)
@pytest.mark.parametrize(("columns", "axis"), [((2_051,), [0]), ((97, 11), [0, 2])])
def test_states_from_the_quicker_folds(client, dtype, flavour, ops, columns, axis):
    """A block's states come from a finished result, from moments, or from a narrower fold."""
    rows = (9 << 20) // np.dtype(dtype).itemsize // np.prod(columns)
    x = tensor(seeded("quicker folds", dtype, flavour), (rows, *columns), dtype, flavour)
    for op in ops.split():
        fields = {"op": op, "axis": axis, "encoding": "base64"}
        reply = client.post("/reduce", params={"request": json.dumps(fields)}, data=npy(x))
        expect_outputs(fields | {"input": x}).check(outputs_of(reply))


@pytest.mark.parametrize("gap", [2_000, 100_000, 2_000_000])
def test_a_streamed_sum_is_compensated_within_blocks_and_between_them(client, gap):
    x = np.zeros(BUDGET // 4 + 1, "float32")
    x[: 3 * gap : gap] = 2.0**60, 1, -(2.0**60)
    assert result_of(client.post("/reduce?op=sum", data=npy(x))) == 1
