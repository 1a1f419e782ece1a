"""Long lists of numbers, which are read many at a time, give what short ones do."""

import json

import numpy as np
import pytest

from harness.replies import assert_problem, result_of
from harness.tensors import assert_identical
from sampling.values import seeded

LAYOUTS = {"tight": {"separators": (",", ":")}, "spaced": {}, "indented": {"indent": 2}}


def echo(client, data, dtype=None):
    operand = data if dtype is None else f'{{"dtype": "{dtype}", "data": {data}}}'
    return client.post("/einsum", data=f'{{"subscripts": "...", "operands": [{operand}]}}')


def among_others(token, others="1.5"):
    return f"[{','.join([others] * 100 + [token] + [others] * 100)}]"


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "uint64"])
def test_every_magnitude_reads_back(client, dtype, layout):
    rng = seeded("long lists", dtype)
    if dtype.startswith("float"):
        x = (rng.standard_normal((40, 50)) * 10.0 ** rng.integers(-8, 20, (40, 50))).astype(dtype)
    else:
        limits = np.iinfo(dtype)
        x = rng.integers(limits.min, limits.max, (40, 50), dtype)
        x >>= rng.integers(0, 64, x.shape, dtype)
    assert_identical(result_of(echo(client, json.dumps(x.tolist(), **LAYOUTS[layout]), dtype)), x)


@pytest.mark.parametrize(
    ("token", "value"),
    [
        ("-0", -0.0),
        ("-0.0", -0.0),
        ("1E2", 100),
        ("NaN", np.nan),
        ("true", 1),
        # Each is a hair from halfway between two float32, and in float64 is halfway.
        ("16777217.0000000001", 16777218),
        ("16777218.9999999999", 16777218),
        ("1.67772170000000001e7", 16777218),
        ("3.503246160812042678e-45", 3 * 2.0**-149),
        ("16777217", 16777216),
        ("-0e-7", -0.0),
        ("25e-0001", 2.5),
        ("1e+39", np.inf),
        ("1e-999", 0),
    ],
)
def test_an_unusual_number_among_plain_ones(client, token, value):
    expected = np.float32([1.5] * 100 + [value] + [1.5] * 100)
    assert_identical(result_of(echo(client, among_others(token), "float32")), expected)


@pytest.mark.parametrize("token", ["01", "1.", ".5", "-", "+1", "1e", "1.2.3", "1 2", "", "1e5.5"])
def test_a_bad_number_among_plain_ones(client, token):
    assert_problem(echo(client, among_others(token)), 400, "not valid JSON")


@pytest.mark.parametrize(
    ("token", "dtype"),
    [("7", "int64"), (str(2**63 - 1), "int64"), (str(2**63), "float64"), ("2.0", "float64")],
)
def test_one_number_decides_the_dtype(client, token, dtype):
    data = among_others(token, "12")
    assert_identical(result_of(echo(client, data)), np.array(json.loads(data), dtype))


@pytest.mark.parametrize("dtype", [None, "bool", "int8", "float32"])
@pytest.mark.parametrize("last", [True, 1])
def test_a_long_mask(client, dtype, last):
    truths = [*(seeded("mask").random(3_000) < 0.5).tolist(), last]
    assert_identical(result_of(echo(client, json.dumps(truths), dtype)), np.array(truths, dtype))


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize("token", ['"a, true"', '"1e5, 2e5"', '"1, 2"', '"a]b[ c"', '"1\\", 2"'])
def test_a_string_that_looks_like_several_elements_is_named_whole(client, token, dtype):
    assert_problem(echo(client, among_others(token, "1"), dtype), 422, f"element [100], {token},")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_numbers_of_every_length(client, dtype):
    """The first 15 bytes, the next 8 and any more are each read in a way of their own."""
    digits = "7301948562" * 300
    tokens = [
        f"{sign}{digits[:whole] or 0}.{digits[whole : whole + decimals]}".rstrip(".")
        for sign in ("", "-")
        for whole in range(21)
        for decimals in (*range(26), 2_000)
    ]
    result = result_of(echo(client, f"[{','.join(tokens)}]", dtype))
    assert_identical(result, np.array(tokens, "longdouble").astype(dtype))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["bool", "int8", "int64", "float16", "float32", "complex64"])
def test_rows_of_any_length_read_back(client, dtype, layout):
    """Numbers are checked and printed in batches, within which rows end."""
    rng = seeded("rows", dtype)
    for shape in [(700, 1), (301, 2), (97, 3, 1, 2), (5, 7, 11), (9, 31), (9, 32), (3, 1, 65)]:
        x = rng.integers(-(10**10), 10**10, shape) // 10 ** rng.integers(11, size=shape)
        if dtype.startswith(("float", "complex")):
            x = rng.normal(size=shape) * rng.choice([1, 1, 1, 0, 1e-9, np.inf, np.nan], shape)
        x = x.astype(dtype)
        lists = x.view("float32").reshape(*shape, 2) if dtype == "complex64" else x
        reply = echo(client, json.dumps(lists.tolist(), **LAYOUTS[layout]), dtype)
        assert np.shape(reply.json()["result"]["data"]) == lists.shape
        assert_identical(result_of(reply), x)


@pytest.mark.parametrize("fault", ["][", "],,[", "]],[", "],[,", ",],[", "],[tru,", "] 1,["])
def test_a_bad_break_among_short_rows(client, fault):
    rows = "],[".join(["1,2"] * 500)
    assert_problem(echo(client, f"[[{rows}{fault}{rows}]]"), 400)
