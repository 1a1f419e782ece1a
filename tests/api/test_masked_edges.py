"""Masked reductions of kinds that libraries have got wrong, and masks that are refused."""

import numpy as np
import pytest
from numpy import inf, nan

from harness.devices import ON_EACH_DEVICE
from harness.outputs import AllOutputs, assert_outputs, outputs_of
from harness.replies import assert_problem
from harness.stored import counting
from harness.tensors import f32

T, F = True, False
LEAST = np.iinfo("int64").min


# op, input, where, other fields; then the exact result and `valid`.
EXACT = {
    "argmin never picks a masked element": (
        ("argmin", [-4.0, "Infinity", "Infinity"], [F, T, T], {}),
        (1, T),
    ),
    "argmax never picks a masked element": (
        ("argmax", f32([4, -inf, -inf]), [F, T, T], {}),
        (1, T),
    ),
    "nor one that ties with the least integer": (("argmax", [LEAST, LEAST], [F, T], {}), (1, T)),
    "nor a masked NaN": (("argmax", f32([nan, 1, nan, 2]), [F, T, T, T], {}), (2, T)),
    "nanargmax picks no masked element and no NaN": (
        ("nanargmax", f32([9, nan, -inf]), [F, T, T], {}),
        (2, T),
    ),
    "valid follows negative axes": (
        (
            "max",
            [[[1, 2, 3], [4, 5, 6]], [[7, 8, 9], [10, 11, 12]]],
            [[[T, T, T], [F, T, F]], [[F, F, F], [F, F, F]]],
            {"axis": [-1, -2]},
        ),
        ([5, 0], [T, F]),
    ),
    "valid has the result's shape, not the mask's": (
        ("sum", f32([[1, 2], [3, 4]]), [T, F], {"axis": 1, "keepdims": True}),
        (f32([[1], [3]]), [[T], [T]]),
    ),
    "a broadcast mask counts each element that it covers": (
        ("mean", f32([[1, 3], [nan, nan], [5, 7]]), [[T], [F], [T]], {}),
        (f32(4), T),
    ),
    "ddof comes off the count of survivors": (
        ("var", f32([1, nan, 3, inf]), [T, F, T, F], {"ddof": 1}),
        (f32(2), T),
    ),
    "variance is not shifted by a masked first element": (
        ("var", [1e300, *(4e12 + n for n in (2, 5, 8, 13))], [F, T, T, T, T], {}),
        (16.5, T),
    ),
    "logsumexp is not shifted by a masked peak": (
        ("logsumexp", f32([1e30, -2e4]), [F, T], {}),
        (f32(-2e4), T),
    ),
    "norm is not scaled by a masked peak": (
        ("norm", [1e300, 3 * 2.0**-600, 4 * 2.0**-600], [F, T, T], {}),
        (5 * 2.0**-600, T),
    ),
    "a counted NaN is valid": (("nanmax", f32([nan, 1]), [T, F], {}), (f32(nan), T)),
    "a counted NaN is valid in a sum too": (("nansum", f32([nan, 1]), [T, F], {}), (f32(0), T)),
    "an invalid cell is initial": (
        ("min", f32([[1, 2], [3, 4]]), [T, F], {"axis": 0, "initial": [7, 9]}),
        (f32([1, 9]), [T, F]),
    ),
    "an invalid integer cell is initial, not zero": (
        ("max", [[1, 2]], [T, F], {"axis": 0, "initial": -5}),
        ([1, -5], [T, F]),
    ),
    "no axes masks each element": (
        ("max", f32([1, 2]), [F, T], {"axis": []}),
        (f32([nan, 2]), [F, T]),
    ),
    "an empty axis is not an error": (
        ("max", f32([[], []]), T, {"axis": 1}),
        (f32([nan, nan]), [F, F]),
    ),
    "an empty list is a mask": (("sum", f32([]), [], {}), (f32(0), F)),
    "a scalar": (("argmax", f32(3), T, {}), (0, T)),
}

OF_NOTHING = {
    **dict.fromkeys(["sum", "nansum", "norm", "sum_square"], f32(0)),
    **dict.fromkeys(["prod", "nanprod"], f32(1)),
    **dict.fromkeys(["min", "max", "mean", "var", "std"], f32(nan)),
    **dict.fromkeys(["nanmin", "nanmax", "nanmean", "nanvar", "nanstd"], f32(nan)),
    **dict.fromkeys(["argmin", "argmax", "nanargmin", "nanargmax", "count_nonzero"], 0),
    **{"all": T, "any": F, "logsumexp": f32(-inf)},
}

REFUSED = {
    "integers": [1, 0],
    "floats": f32([1, 0]),
    "typed bytes": np.array([1, 0], "uint8"),
    "another length": [T, F, T],
    "more axes than the input": [[T, F]],
    "an empty list for a full input": [],
}


@ON_EACH_DEVICE
@pytest.mark.parametrize("name", EXACT)
def test_exact_result(backend, name):
    (op, x, mask, fields), expected = EXACT[name]
    assert_outputs(AllOutputs(backend).compute(op=op, input=x, where=mask, **fields), *expected)


@ON_EACH_DEVICE
def test_the_value_of_no_elements(backend):
    for op, expected in OF_NOTHING.items():
        outputs = AllOutputs(backend).compute(op=op, input=f32([5, nan]), where=[F, F])
        assert_outputs(outputs, expected, F)


@ON_EACH_DEVICE
@pytest.mark.parametrize("op", ["nanargmin", "nanargmax"])
def test_a_slice_whose_counted_elements_are_all_nan_has_no_index(backend, op):
    backend.assert_refuses(op=op, input=f32([[1, 2], [nan, 3]]), where=[T, F], axis=1)


def test_a_lone_survivor_is_found_across_blocks_and_threads(backend):
    size = 20_000 if backend.emulated else 600_000
    x, mask = np.full(size, -inf, "float32"), np.arange(size) == size - 77
    assert_outputs(AllOutputs(backend).compute(op="argmax", input=x, where=mask), size - 77, T)
    x = np.where(mask, 3, nan).astype("float32")
    assert_outputs(AllOutputs(backend).compute(op="var", input=x, where=mask), f32(0), T)


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_mask_is_refused(client, name):
    reply = client.reduce("sum", [1, 2], where=REFUSED[name])
    assert_problem(reply, 422, code="invalid", pointer="/where")


def test_a_mask_does_not_enlarge_the_input(client):
    assert_problem(client.reduce("sum", [1], where=[T, F]), 422, "[2]", "[1]", pointer="/where")


def test_a_mask_is_not_expanded(shared):
    """There is room for the input, but not for another byte beside each element."""
    client = shared("--gpu", "off", "--max-memory", "16MiB").client
    x, mask = counting(2_500, 4_096, dtype="uint8"), np.arange(4_096) % 3 > 0
    reply = client.reduce("sum", x, where=mask, axis=1)
    assert_outputs(outputs_of(reply), x.sum(1, where=mask), [T] * len(x))
