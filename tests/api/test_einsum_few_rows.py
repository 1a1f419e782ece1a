"""A few rows times a few vectors, which the CPU takes as dot products without packing either."""

import numpy as np
import pytest

from harness.backend import Backend
from harness.devices import ON_EACH_WIDTH
from harness.tensors import DTYPES, assert_identical
from oracle.einsum import expect_einsum
from sampling.contractions import contraction
from sampling.values import pick, seeded

KINDS = ["bin,bjn->bij", "bin,bjn->jib", "bihn,bjhn->bhij", "ibn,jn->bji", "bin,bjn->ij"]


@ON_EACH_WIDTH
@pytest.mark.parametrize("dtype", DTYPES)
def test_any_counts(backend, dtype):
    rng = seeded("few rows", dtype)

    def sizes():
        counts = {
            "i": pick(rng, [2, 3, 4, 5, 7, 13, 70]),
            "j": pick(rng, [2, 3, 4, 5, 6, 7, 9, 23]),
        }
        return counts | {
            "n": pick(rng, [32, 47, 128, 203, 1_100]),
            "b": pick(rng, [1, 2, 11]),
            "h": 3,
        }

    backend.check(expect_einsum, (contraction(rng, own, sizes(), dtype) for own in KINDS * 4))


@ON_EACH_WIDTH
@pytest.mark.parametrize("dtype", ["float16", "float32", "int64", "complex64"])
@pytest.mark.parametrize(
    "sizes",
    [(1, 5, 3, 90_001), (2, 71, 7, 10_007), (1_009, 3, 2, 131)],
    ids=["parts of the sum", "tasks of rows", "tasks of batches"],
)
def test_several_tasks(backend, sizes, dtype):
    rng, sizes = seeded("few rows in tasks", dtype), dict(zip("bijn", sizes, strict=True))
    kinds = ["bin,bjn->bji", "bin,bjn->ij"]
    backend.check(expect_einsum, (contraction(rng, own, sizes, dtype) for own in kinds))


@ON_EACH_WIDTH
def test_a_long_sum_keeps_its_digits(backend):
    rows, vectors = np.full((3, 1_000_003), 0.1, "float32"), np.ones((2, 1_000_003), "float32")
    result = backend.compute(subscripts="in,jn->ij", operands=[rows, vectors])
    error = abs(result / (1_000_003 * np.float64(rows[0, 0])) - 1)
    assert (error < 17 * np.finfo("float32").eps).all()


def test_the_number_of_threads_changes_no_bit(shared):
    sizes = {"i": 7, "j": 5, "n": 200_003}
    case = contraction(seeded("shared rows"), "in,jn->ij", sizes, "float32")
    backends = [Backend(shared("--gpu", "off", "--threads", count)) for count in (1, 5)]
    backends[1].check(expect_einsum, [case])
    assert_identical(*(own.compute(**case) for own in backends))


@ON_EACH_WIDTH
@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "complex64"])
@pytest.mark.parametrize("rows", [1, 2])
def test_one_or_two_rows_times_matrices_of_short_rows(backend, dtype, rows):
    rng = seeded("short rows", dtype, rows)

    def case(width):
        subscripts = pick(rng, ["bij,bjk->bik", "bji,bjk->ibk", "bihj,bjhk->bihk", "ij,jk->ik"])
        sizes = {"b": 5, "h": 3, "i": rows, "j": pick(rng, [8, 67, 401]), "k": width}
        return contraction(rng, subscripts, sizes, dtype)

    backend.check(expect_einsum, map(case, range(7, 67)))


@ON_EACH_WIDTH
@pytest.mark.parametrize(("i", "j", "k"), [(7, 3, 160_001), (20, 4, 66_000), (17_001, 3, 64)])
def test_a_shallow_product_with_a_large_result(backend, i, j, k):
    case = contraction(seeded(i, j, k), "ij,jk->ik", {"i": i, "j": j, "k": k}, "float64")
    backend.check(expect_einsum, [case])
