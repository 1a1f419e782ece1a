"""Several rows times a large matrix, which the CPU reads a strip at a time without packing it."""

import numpy as np
import pytest

from harness.backend import Backend
from harness.devices import ON_EACH_WIDTH
from harness.tensors import DTYPES, assert_identical
from oracle.einsum import expect_einsum
from sampling.contractions import contraction
from sampling.values import pick, seeded

KINDS = ["ij,jk->ik", "jk,ji->ki", "hji,jk->ihk", "bij,bjk->bik", "bij,jbk->kbi", "bjk,ij->bik"]


def sizes_for(rng, subscripts, dtype):
    """With a matrix of just over a megabyte."""
    sizes = {"b": 3 if "b" in subscripts else 1, "h": 2, "k": pick(rng, [256, 321, 1_025, 2_111])}
    sizes["i"] = pick(rng, [5, 6, 7, 8, 9, 13, 14, 21, 24, 38])
    item = 2 if dtype == "bfloat16" else np.dtype(dtype).itemsize
    return sizes | {"j": max(33, 1_050_000 // (item * sizes["b"] * sizes["k"]))}


@ON_EACH_WIDTH
@pytest.mark.parametrize("dtype", DTYPES)
def test_any_heights_and_ragged_strips(backend, dtype):
    rng = seeded("passing", dtype)
    cases = (contraction(rng, own, sizes_for(rng, own, dtype), dtype) for own in KINDS)
    backend.check(expect_einsum, cases)


@ON_EACH_WIDTH
def test_every_count_of_rows(backend):
    rng = seeded("passing rows")
    matrix = rng.integers(-9, 9, (197, 700)).astype("float64")
    for count in range(4, 83):
        rows = rng.integers(-9, 9, (count, 197)).astype("float64")
        result = backend.compute(subscripts="ij,jk->ik", operands=[rows, matrix])
        np.testing.assert_array_equal(result, rows @ matrix, strict=True)


@ON_EACH_WIDTH
def test_many_batches_to_a_task(backend):
    sizes = {"b": 37, "i": 7, "j": 35, "k": 270}
    rng, kinds = seeded("passing batches"), ["bij,bjk->bik", "bij,bjk->bki"]
    backend.check(expect_einsum, (contraction(rng, own, sizes, "float32") for own in kinds))


@ON_EACH_WIDTH
@pytest.mark.parametrize("dtype", ["float32", "int64", "complex64"])
def test_a_stack_of_matrices_with_short_rows(backend, dtype):
    rng, kinds = seeded("stack", dtype), ["bjk,ij->bik", "ji,bjk->ibk", "bhjk,ij->hibk"]

    def sizes():
        return {"b": 131, "h": 2, "i": pick(rng, [3, 7, 16, 29]), "j": 43, "k": pick(rng, [49, 64])}

    backend.check(expect_einsum, (contraction(rng, own, sizes(), dtype) for own in kinds))


def test_the_number_of_threads_changes_no_bit(shared):
    sizes = {"i": 23, "j": 1_601, "k": 903}
    case = contraction(seeded("shared strips"), "ij,jk->ik", sizes, "float32")
    backends = [Backend(shared("--gpu", "off", "--threads", count)) for count in (1, 5)]
    backends[1].check(expect_einsum, [case])
    assert_identical(*(own.compute(**case) for own in backends))
