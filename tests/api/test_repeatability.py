"""The same request gives the same bits, whatever the load and the number of threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness.backend import Backend
from harness.tensors import assert_identical
from sampling.contractions import contraction
from sampling.reductions import reduction
from sampling.values import seeded, tensor

REDUCTIONS = [
    ((1_500_007,), None),
    ((3, 400_009), 1),
    ((300_007, 3), 0),
    ((1_009, 1_013), 0),
    ((211, 7, 601), [0, 2]),
]
CONTRACTIONS = [
    ("ij,jk->ik", {"i": 301, "j": 523, "k": 277}),
    ("ij,jk->ik", {"i": 5, "j": 200_003, "k": 3}),
    ("ij,jk->ik", {"i": 404, "j": 11, "k": 3_001}),
    ("adc,bcd->ba", {"a": 21, "b": 45, "c": 67, "d": 211}),
    ("i,i->", {"i": 1_500_007}),
    ("i,ij->j", {"i": 3_001, "j": 401}),
    ("ij,j->i", {"i": 3, "j": 400_009}),
    ("bij,bjk->bik", {"b": 3, "i": 101, "j": 307, "k": 103}),
]


@pytest.fixture
def assert_repeatable(shared):
    backends = [Backend(shared("--gpu", "off", "--threads", n)) for n in (1, 2, 5)]

    def check(case):
        alone = backends[0].compute(**case)
        with ThreadPoolExecutor(4) as pool:
            for loaded in pool.map(lambda backend: backend.compute(**case), backends[1:] * 2):
                assert_identical(loaded, alone)

    return check


# In float64 a different order of summation shows; narrower dtypes would round it away.
@pytest.mark.parametrize(("shape", "axis"), REDUCTIONS, ids=str)
def test_reductions(assert_repeatable, shape, axis):
    rng = seeded(shape)
    x = tensor(rng, shape, "float64")
    for op in ("sum", "var", "norm", "logsumexp"):
        assert_repeatable({"op": op, "input": x, "axis": axis})
    assert_repeatable(reduction(rng, "nanprod", "float64", shape, axis))


@pytest.mark.parametrize("rows", [40_000, 140_000])
def test_a_complex_variance_is_the_same_under_a_small_budget(server, launch, rows):
    x = tensor(seeded(rows), (rows, 16), "complex128")
    small = launch("--gpu", "off", "--max-memory", "64MiB")
    case = {"op": "var", "input": x, "axis": 1}
    assert_identical(Backend(small).compute(**case), Backend(server).compute(**case))


@pytest.mark.parametrize("op", ["var", "logsumexp", "argmax"])
def test_a_fortran_array_gives_the_same_under_a_small_budget(server, launch, op):
    x = np.asfortranarray(seeded("small budget").standard_normal((300, 5, 300)))
    case, small = {"op": op, "input": x, "axis": 1}, launch("--gpu", "off", "--max-memory", "64MiB")
    assert_identical(Backend(small).compute(**case), Backend(server).compute(**case))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("subscripts", "sizes"), CONTRACTIONS, ids=str)
def test_contractions(assert_repeatable, subscripts, sizes, dtype):
    assert_repeatable(contraction(seeded(subscripts), subscripts, sizes, dtype))


@pytest.mark.parametrize(("subscripts", "sizes"), CONTRACTIONS, ids=str)
def test_contractions_that_cast_an_operand(assert_repeatable, subscripts, sizes):
    case = contraction(seeded(subscripts), subscripts, sizes, "float64")
    case["operands"][0] = case["operands"][0].astype("float32")
    assert_repeatable(case)


def test_a_bfloat16_product_of_which_one_tile_has_a_subnormal(assert_repeatable):
    """That tile may take another kernel, and tiles follow the number of threads."""
    rng = seeded("one subnormal")
    lhs, rhs = rng.standard_normal((301, 262)), rng.standard_normal((262, 277))
    # Huge terms that cancel make the order of the additions show.
    lhs[:, 100], lhs[:, 201], rhs[201] = 2.0**20, -(2.0**20), rhs[100]
    lhs[7, 7] = 2.0**-130
    operands = [lhs.astype("bfloat16"), rhs.astype("bfloat16")]
    assert_repeatable({"subscripts": "ij,jk->ik", "operands": operands})


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_row_sums_are_the_same_at_every_simd_width(shared, server, dtype):
    """Huge terms that cancel make the order of the additions show, even after rounding."""
    rng = seeded("row sums", dtype)
    widths = server.info()["simd_available"]
    backends = [Backend(shared("--gpu", "off", "--simd", simd)) for simd in widths]
    for length in (9, 21, 64, 1_003):
        x = rng.standard_normal((67, length))
        x[:, :2] = 2.0**50, -(2.0**50)
        x = rng.permuted(x, axis=1).astype(dtype)
        first, *others = (backend.compute(op="sum", input=x, axis=1) for backend in backends)
        for other in others:
            assert_identical(other, first)


@pytest.mark.parametrize("rows", [3, 70])
def test_equal_rows_have_equal_sums(server, rows):
    x = np.ones((rows, 100), "float32")
    x[:, 0], x[:, 40] = 2.0**60, -(2.0**60)
    assert len(set(Backend(server).compute(op="sum", input=x, axis=1))) == 1
