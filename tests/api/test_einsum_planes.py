"""Products with a few cells beside one long axis, which the CPU transposes into planes."""

import numpy as np
import pytest

from harness.backend import Backend
from harness.devices import ON_EACH_WIDTH
from harness.tensors import DTYPES, assert_identical
from oracle.einsum import expect_einsum
from sampling.contractions import contraction
from sampling.values import pick, seeded, tensor

# The shortest, ragged vectors, several tiles, and several tasks.
LENGTHS = [128, 259, 515, 1_031, 12_007]
CHANNELS = ["nc,cd->dn", "cn,cd->nd", "cd,nc->nd", "nc,n->cn", "bcn,cd->bdn", "bnc,bcd->bdn"]


def random_case(rng, dtype):
    labels = "nabcd"[: rng.integers(2, 6)]
    sizes = {label: pick(rng, [2, 2, 3, 3, 4, 5, 7]) for label in labels}
    sizes["n"] = pick(rng, LENGTHS[: 4 if len(labels) > 3 else 5])
    kept = [(0, 2), (1, 2), (0, 1, 2)]
    holders = {label: pick(rng, kept if label == "n" else [*kept, (0, 1)]) for label in labels}
    terms = [[label for label in labels if own in holders[label]] for own in range(3)]
    return contraction(
        rng, "{},{}->{}".format(*map("".join, map(rng.permutation, terms))), sizes, dtype
    )


@ON_EACH_WIDTH
@pytest.mark.parametrize("dtype", DTYPES)
def test_any_axes(backend, dtype):
    rng = seeded("planes", dtype)
    backend.check(expect_einsum, (random_case(rng, dtype) for _ in range(25)))


@ON_EACH_WIDTH
@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "int64", "complex128"])
def test_each_number_of_channels_in_each_size_of_element(backend, dtype):
    rng = seeded("channels", dtype)
    sizes = [{"b": 2, "n": 557, "c": count, "d": 7 - count} for count in (2, 3, 4, 5)]
    cases = (contraction(rng, subscripts, own, dtype) for subscripts in CHANNELS for own in sizes)
    backend.check(expect_einsum, cases)


@ON_EACH_WIDTH
@pytest.mark.parametrize(("long", "small"), [("uint8", "float32"), ("float64", "float16")])
@pytest.mark.parametrize("subscripts", ["bnc,bcd->bdn", "bcn,bcd->bnd"])
def test_operands_of_two_dtypes(backend, subscripts, long, small):
    rng = seeded("mixed planes", long)
    x = tensor(rng, (3, 2_503, 4) if subscripts[1] == "n" else (3, 4, 2_503), long)
    operands = [x, tensor(rng, (3, 4, 3), small)]
    backend.check(expect_einsum, [{"subscripts": subscripts, "operands": operands}])


@ON_EACH_WIDTH
def test_half_floats_are_rounded_once(backend):
    points = np.tile(np.array([2048, 1, 1, 1, 1, 1, 1], "float16"), (300, 1))
    result = backend.compute(subscripts="nc,cd->dn", operands=[points, np.ones((7, 2), "float16")])
    assert_identical(result, np.full((2, 300), 2054, "float16"))


def test_the_number_of_threads_changes_no_bit(shared):
    sizes = {"n": 50_021, "i": 3, "j": 4, "k": 2}
    case = contraction(seeded("shared planes"), "nij,njk->ikn", sizes, "complex64")
    backends = [Backend(shared("--gpu", "off", "--threads", count)) for count in (1, 5)]
    backends[1].check(expect_einsum, [case])
    assert_identical(*(own.compute(**case) for own in backends))
