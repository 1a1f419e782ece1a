"""Contractions of half floats, truths and small integers, which are widened on their way."""

import numpy as np
import pytest

from harness.backend import Backend
from harness.devices import ON_EACH_WIDTH
from harness.tensors import HALVES, NARROW, assert_identical
from oracle.einsum import expect_einsum
from sampling.contractions import contraction
from sampling.values import in_any_order, pick, seeded


@pytest.mark.parametrize("subscripts", ["ij,jk->ik", "ji,kj->ki", "bij,bkj->bik"])
def test_bfloat16_products_of_odd_and_even_depths(backend, subscripts):
    """Some CPUs take the depth in pairs, and the columns in strips of 64."""
    rng = seeded("pairs", subscripts)

    def product(depth):
        sizes = {
            "b": 2,
            "i": pick(rng, [5, 23, 48, 59] if backend.emulated else [5, 23, 59, 64, 65, 71, 131]),
            "j": depth,
            "k": pick(rng, [7, 16, 17, 33, 48, 64, 65, 80, 97, 139]),
        }
        return contraction(rng, subscripts, sizes, "bfloat16")

    depths = [49] if backend.emulated else [4, 5, 16, 17, 33, 48, 63, 64, 127, 129, 385, 771] * 3
    backend.check(expect_einsum, map(product, depths))


@pytest.mark.parametrize("powers", [(-130, 100), (100, -130), (-63, -64), (-57, -57), (-56, -56)])
@pytest.mark.parametrize("rows", [50, 70])
def test_bfloat16_products_lose_no_subnormal(backend, powers, rows):
    """A factor is one, or else what is left when two products cancel."""
    lhs, rhs = np.zeros((rows, 52)), np.zeros((52, rows + 4))
    is_factor = min(powers) < -126
    lhs[49, 50:] = (1, 0) if is_factor else (1 + 2**-7, -1 - 2**-6)
    rhs[50:, 53] = (1, 0) if is_factor else (1 + 2**-7, 1)
    lhs, rhs = lhs * 2.0 ** powers[0], rhs * 2.0 ** powers[1]
    operands = [lhs.astype("bfloat16"), rhs.astype("bfloat16")]
    for dtype in (None, "float32"):
        result = backend.compute(subscripts="ij,jk->ik", operands=operands, dtype=dtype)
        assert_identical(result, (lhs @ rhs).astype(dtype or "bfloat16"))


@pytest.mark.parametrize("dtype", HALVES)
def test_every_half_float_is_rounded_once_when_scaled(backend, dtype):
    """The factors make ties, subnormals, overflows and NaN."""
    every = np.arange(0, 1 << 16, 61 if backend.emulated else 1).astype("uint16").view(dtype)
    factors = np.array([1, 1.5, -3, 2**-9, 1 + 2**-7, 0, np.inf, np.nan], dtype)
    with np.errstate(all="ignore"):
        expected = np.outer(factors.astype("float32"), every.astype("float32")).astype(dtype)
    result = backend.compute(subscripts="i,j->ij", operands=[factors, every])
    assert result.dtype == expected.dtype
    np.testing.assert_array_equal(result.astype("float32"), expected.astype("float32"))


@pytest.mark.parametrize("dtype", NARROW)
def test_narrow_operands_that_end_anywhere_in_a_register(backend, dtype):
    """They are widened as they are loaded, which must keep their signs if the result is wide."""
    rng = seeded("narrow", dtype)
    forms = ["ij,ij->ij", "ij,i->ij", "i,j->ij", "ij,i->j", "ij,ij->j", "ij,j->i", "ij,kj->ki"]
    wide = "float32" if dtype in NARROW[:3] else "int32"

    def product(form, width):
        sizes = {"i": pick(rng, [2, 9, 19]), "j": width, "k": 3}
        return contraction(rng, form, sizes, dtype) | pick(rng, [{}, {"dtype": wide}])

    widths = [21] if backend.emulated else [*range(8, 34), 131, 143, 2_049, 4_111]
    backend.check(expect_einsum, (product(form, width) for form in forms for width in widths))


@pytest.mark.parametrize("subscripts", ["nc,n->c", "nc,nc->c", "bnc,nc->bc"])
@pytest.mark.parametrize("width", [3, 40])
@pytest.mark.parametrize("dtype", HALVES)
def test_a_long_sum_of_half_floats_across_memory_rounds_once(server, subscripts, width, dtype):
    """Each partial sum needs more bits than a half float has, and all but one term cancel."""
    x = np.tile(np.resize([1, 2**-7, 3 * 2**-14], 3_001)[:, None], width)
    x = np.concatenate([x, -x[::-1], np.full((1, width), 2**-14)]).astype(dtype)
    terms = subscripts.split("->")[0].split(",")
    ones = np.ones(x.shape[: len(terms[1])], dtype)
    operands = [np.stack([x] * 9) if "b" in subscripts else x, ones]
    result = Backend(server).compute(subscripts=subscripts, operands=operands)
    assert result.size >= width and (result == 2**-14).all()


@pytest.mark.parametrize(
    "subscripts",
    ["nc,c->n", "nc,c->nc", "nc,dc->dn", "nc,nd->ndc", "ncd,ndc->nc", "nk,n->nk", "nk,n->k"],
)
def test_products_that_are_cast_in_slabs(shared, subscripts):
    """The last of several is short. They may be parts of the sum."""
    rng = seeded("cast in slabs", subscripts)
    sizes = {"n": 3_001 if "k" in subscripts else 50_021, "c": 3, "d": 2, "k": 67}
    pairs = [("uint8", "float32"), ("float64", "float32"), ("float32", "complex64")]
    pairs += [("bool", "int16"), ("int8", "uint8"), *[(own, own) for own in NARROW[:4]]]

    def product(dtypes):
        cases = [contraction(rng, subscripts, sizes, dtype) for dtype in dtypes]
        operands = [in_any_order(rng, case["operands"][own]) for own, case in enumerate(cases)]
        return cases[0] | {"operands": operands}

    backend = Backend(shared("--gpu", "off", "--max-memory", "64MiB"))
    backend.check(expect_einsum, map(product, pairs))


@ON_EACH_WIDTH
@pytest.mark.parametrize("dtype", NARROW)
def test_shallow_products_whose_sums_are_narrowed_as_they_are_stored(backend, dtype):
    rng = seeded("narrowed", dtype)
    kinds = ["ij,jk->ik", "ij,kj->ki", "bij,bjk->bik", "ij,bjk->ibk", "ij,jk,kl->il", "i,j,k->ijk"]

    def sizes():
        sides = {label: pick(rng, [64, 65, 79, 131, 200]) for label in "ikl"}
        return sides | {"b": 3, "j": pick(rng, [3, 4, 9, 33])}

    backend.check(expect_einsum, (contraction(rng, own, sizes(), dtype) for own in kinds * 2))
