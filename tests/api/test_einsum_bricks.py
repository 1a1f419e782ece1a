"""Large products in awkward orders, which the CPU takes a piece of every axis at a time."""

import numpy as np
import pytest

from harness.backend import Backend
from harness.devices import ON_EACH_WIDTH
from harness.tensors import assert_identical
from oracle.einsum import expect_einsum
from sampling.contractions import contraction
from sampling.values import seeded, tensor

# By the axis that the lanes share out. The estimates that send them there have a unit test.
KINDS = {
    "batches": ("acd,bcd->dab", {"a": 13, "b": 2, "c": 3, "d": 2_311}),
    "columns": ("dca,cbde->dbae", {"a": 3, "b": 131, "c": 9, "d": 37, "e": 2}),
    "rows": ("cdaef,bce->afbd", {"a": 3, "b": 11, "c": 3, "d": 2, "e": 2, "f": 2_203}),
    "the depth": ("abc,cba->", {"a": 2, "b": 12_347, "c": 7}),
    "the depth, with a few results": ("dca,cbd->dab", {"a": 2, "b": 5, "c": 9_001, "d": 3}),
}


@ON_EACH_WIDTH
@pytest.mark.parametrize(
    "dtype", ["float32", "float64", "complex64", "complex128", "uint32", "int64"]
)
def test_each_kind(backend, dtype):
    rng = seeded("bricks", dtype)
    backend.check(expect_einsum, (contraction(rng, *own, dtype) for own in KINDS.values()))


@ON_EACH_WIDTH
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "int8", "uint16", "bool"])
def test_each_kind_that_is_cast(backend, dtype):
    rng = seeded("cast bricks", dtype)
    plain = [
        ("bij,bjk->bik", {"b": 601, "i": 13, "j": 27, "k": 9}),
        ("ni,nj->ij", {"n": 30_011, "i": 13, "j": 19}),
    ]
    kinds = [*KINDS.values(), *plain]
    backend.check(expect_einsum, (contraction(rng, *own, dtype) for own in kinds))


@ON_EACH_WIDTH
@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("narrower", ["float32", "int8"])
def test_one_operand_is_cast(backend, side, narrower):
    rng = seeded("mixed bricks", side, narrower)
    for kind in KINDS.values():
        case = contraction(rng, *kind, "float64")
        case["operands"][side] = tensor(rng, case["operands"][side].shape, narrower)
        backend.check(expect_einsum, [case])


@ON_EACH_WIDTH
@pytest.mark.parametrize("side", [0, 1])
def test_an_infinity_in_a_term_that_two_lanes_read(backend, side):
    """One lane drops it, and must not be left with infinity times zero."""
    operands = [np.ones((2, 12_347, 7), "float32"), np.ones((7, 12_347, 2), "float32")]
    operands[side][:] = np.inf
    result = backend.compute(subscripts="abc,cba->", operands=operands)
    assert_identical(result, np.array(np.inf, "float32"))


@pytest.mark.parametrize("kind", KINDS)
def test_the_number_of_threads_changes_no_bit(shared, kind):
    subscripts, sizes = KINDS[kind]
    longest = max(sizes, key=sizes.get)
    sizes = sizes | {longest: 11 * sizes[longest]}
    case = contraction(seeded("shared bricks"), subscripts, sizes, "float32")
    backends = [Backend(shared("--gpu", "off", "--threads", count)) for count in (1, 5)]
    backends[1].check(expect_einsum, [case])
    assert_identical(*(own.compute(**case) for own in backends))
