"""Thin products of narrow or mixed dtypes, which the CPU casts a slab at a time."""

import math

import numpy as np
import pytest

from harness.backend import Backend
from harness.devices import ON_EACH_WIDTH
from harness.tensors import HALVES, assert_identical
from oracle.einsum import expect_einsum
from sampling.values import in_any_order, pick, seeded, tensor

PAIRS = [
    *((dtype, dtype) for dtype in ("float16", "bfloat16", "uint8", "int16", "bool")),
    ("float16", "float32"),
    ("float64", "float32"),
    ("int8", "float32"),
    ("uint32", "int64"),
    ("float32", "complex64"),
    ("complex64", "float64"),
]
# Each has several slabs, and a shorter one at the end of every axis that is cut.
THIN = {
    "batches": ("bcn,bdn->bcd", {"b": 503, "c": 11, "d": 3, "n": 39}),
    "the depth": ("ji,jk->ik", {"j": 20_011, "i": 7, "k": 5}),
    "a depth of two axes": ("ikj,jli->kl", {"i": 173, "j": 167, "k": 3, "l": 6}),
    "batches and the depth": ("bij,bjk->kbi", {"b": 3, "i": 4, "j": 16_411, "k": 7}),
    "rows": ("ij,kj->ik", {"i": 9_001, "j": 21, "k": 5}),
    "rows and the depth": ("ji,jk->ki", {"i": 1_009, "j": 331, "k": 3}),
    "crossed dots": ("bij,bji->b", {"b": 2, "i": 251, "j": 331}),
    "short dots": ("nd,d->n", {"n": 10_007, "d": 23}),
    "interleaved dots": ("bn,bnc->bc", {"b": 601, "n": 71, "c": 5}),
    "interleaved operands": ("bnc,bnc->bc", {"b": 151, "n": 211, "c": 3}),
    "an outer product": ("bi,bj->jbi", {"b": 3_001, "i": 13, "j": 5}),
    "an elementwise product": ("ij,ji->ij", {"i": 379, "j": 353}),
    "a diagonal": ("bii,bij->bj", {"b": 3_001, "i": 7, "j": 9}),
}


def product(rng, subscripts, sizes, dtypes):
    terms = subscripts.partition("->")[0].split(",")
    shapes = [[sizes[label] for label in term] for term in terms]
    operands = [tensor(rng, shape, dtype) for shape, dtype in zip(shapes, dtypes, strict=True)]
    return {"subscripts": subscripts, "operands": operands}


@ON_EACH_WIDTH
@pytest.mark.parametrize("cut", THIN)
def test_each_way_of_cutting(backend, cut):
    rng = seeded("widened", cut)
    backend.check(expect_einsum, (product(rng, *THIN[cut], dtypes) for dtypes in PAIRS))


@ON_EACH_WIDTH
@pytest.mark.parametrize("seed", range(4))
def test_any_order_of_axes(backend, seed):
    rng = seeded("widened orders", seed)

    def case():
        roles = ["lo", "ro", "lr", *rng.choice(["lo", "lr", "lro"], rng.integers(3))]
        sizes = {}
        while not 4e5 < math.prod(sizes.values()) < 2e6:
            sizes = {label: int(2 ** rng.uniform(1, 12)) for label in "abcde"[: len(roles)]}
            sizes["b"] = int(rng.integers(1, 9))
        terms = [[a for a, role in zip(sizes, roles, strict=True) if own in role] for own in "lro"]
        lhs, rhs, out = ("".join(rng.permutation(term)) for term in terms)
        request = product(rng, f"{lhs},{rhs}->{out}", sizes, pick(rng, PAIRS))
        return request | {"operands": [in_any_order(rng, own) for own in request["operands"]]}

    backend.check(expect_einsum, (case() for _ in range(12)))


@pytest.mark.parametrize("dtype", HALVES)
def test_a_sum_over_many_slabs_rounds_once(server, dtype):
    """Each slab's sum needs more bits than a half float has, and all but one term cancel."""
    x = np.resize([1, 2**-7, 0.75], 60_001)
    x = np.concatenate([x, -x[::-1], [2**-7]])
    operands = [np.tile(x[:, None], 5).astype(dtype), np.ones((len(x), 4), dtype)]
    result = Backend(server).compute(subscripts="ji,jk->ik", operands=operands)
    assert_identical(result, np.full((5, 4), 2**-7, dtype))


def test_a_budget_that_leaves_no_room_for_partial_sums(launch):
    backend = Backend(launch("--gpu", "off", "--max-memory", "16MiB"))
    sizes = {"j": 907, "i": 8, "k": 4_111}
    case = product(seeded("small budget"), "ji,jk->ik", sizes, ["bfloat16"] * 2)
    backend.check(expect_einsum, [case])
