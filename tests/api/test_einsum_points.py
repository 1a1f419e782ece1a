"""Sets of short rows, of which the CPU takes several to a register."""

import numpy as np
import pytest

from harness.backend import Backend
from harness.devices import ON_EACH_WIDTH
from harness.tensors import assert_identical
from oracle.einsum import expect_einsum
from sampling.contractions import contraction
from sampling.values import pick, seeded, tensor

WIDE_DTYPES = ["float32", "float64", "int32", "uint64", "complex64", "complex128"]
# Each point has results of its own.
MAPPED = [
    "bni,bij->bnj",
    "bji,bni->bnj",
    "bni,ijb->bnj",
    "bni,bi->bn",
    "bn,bj->bnj",
    "n,bj->bnj",
    "bni,bi->bni",
    "bni,bj->bnji",
    "bnij,bi->bnj",
    "bcni,bi->cbn",
    "bcni,cij->bcnj",
]
SUMMED = [
    "bni,bn->bi",
    "n,bni->bi",
    "bni,bni->bi",
    "bni,bnj->bij",
    "bni,bnj->jib",
    "bnij,bnj->bji",
    "bcni,bn->cbi",
]


def random_sizes(rng):
    widths = [2, 2, 3, 3, 4, 5, 7, 8, 9, 16]
    sizes = {"i": pick(rng, widths), "j": pick(rng, widths[:6]), "c": 3}
    return sizes | {"b": pick(rng, [1, 2, 19]), "n": int(rng.integers(12, pick(rng, [90, 700])))}


@ON_EACH_WIDTH
@pytest.mark.parametrize("dtype", WIDE_DTYPES)
def test_any_widths_and_lengths(backend, dtype):
    rng = seeded("points", dtype)
    cases = (contraction(rng, own, random_sizes(rng), dtype) for own in (MAPPED + SUMMED) * 3)
    backend.check(expect_einsum, cases)


@ON_EACH_WIDTH
@pytest.mark.parametrize(("sets", "points"), [(1, 100_003), (3, 20_011), (2_003, 67)])
def test_several_tasks_and_parts(backend, sets, points):
    rng = seeded("many points", sets)
    sizes = {"b": sets, "n": points, "i": 3, "j": 2}
    kinds = ["bni,bji->bnj", "bn,bj->bnj", "bni,bnj->jbi", "bni,n->bi"]
    backend.check(expect_einsum, (contraction(rng, own, sizes, "float32") for own in kinds))


@ON_EACH_WIDTH
@pytest.mark.parametrize("width", [2, 3, 4, 5, 7])
@pytest.mark.parametrize("at", [0, 1, 2, 3, 4, 99, 100])
def test_an_infinity_reaches_only_its_own_results(backend, width, at):
    points, weights = np.ones((2, 101, width), "float32"), np.ones((2, 101, 2), "float32")
    weights[0, at, 1] = np.inf
    sums = np.full((2, width, 2), 101, "float32")
    sums[0, :, 1] = np.inf
    assert_identical(backend.compute(subscripts="bni,bnj->bij", operands=[points, weights]), sums)

    mapped = np.full((2, 101, width), 2, "float32")
    mapped[0, at] = np.inf
    operands = [weights, np.ones((2, 2, width), "float32")]
    assert_identical(backend.compute(subscripts="bnj,bji->bni", operands=operands), mapped)


@ON_EACH_WIDTH
def test_a_matrix_of_another_dtype(backend):
    rng = seeded("mixed points")
    operands = [tensor(rng, (5, 211, 3), "float32"), tensor(rng, (5, 3, 2), "int8")]
    backend.check(expect_einsum, [{"subscripts": "bni,bij->bnj", "operands": operands}])


@ON_EACH_WIDTH
def test_a_long_sum_keeps_its_digits(backend):
    points, weights = np.full((2_000_003, 3), 0.1, "float32"), np.ones(2_000_003, "float32")
    result = backend.compute(subscripts="ni,n->i", operands=[points, weights])
    np.testing.assert_allclose(result, 2_000_003 * float(points[0, 0]), rtol=1e-6, equal_nan=False)


def test_the_number_of_threads_changes_no_bit(shared):
    sizes = {"b": 3, "n": 90_001, "i": 3, "j": 3}
    case = contraction(seeded("shared points"), "bni,bnj->bij", sizes, "float32")
    backends = [Backend(shared("--gpu", "off", "--threads", count)) for count in (1, 5)]
    backends[1].check(expect_einsum, [case])
    assert_identical(*(own.compute(**case) for own in backends))
