"""A real operand times a complex one, which the CPU takes as a real product of twice the width."""

import pytest

from harness.devices import ON_EACH_WIDTH
from oracle.einsum import expect_einsum
from sampling.values import in_any_order, seeded, tensor

SIZES = {"b": 3, "i": 131, "j": 67, "k": 5, "l": 29, "n": 1_031}
# The first operand is the real one.
KINDS = ["ij,jl->il", "ij,lj->li", "nj,j->n", "nj,n->j", "bij,bjk->kib", "ijb,jkb->ikb", "n,l->ln"]
KINDS += ["ijk,jl->kli", "nl,l->nl", "ij,kjj->ik"]


@ON_EACH_WIDTH
@pytest.mark.parametrize("real", ["bool", "int8", "float16", "float32", "float64"])
@pytest.mark.parametrize("other", ["complex64", "complex128"])
def test_either_operand_is_real(backend, real, other):
    rng = seeded("real by complex", real, other)

    def case(subscripts, order):
        inputs, output = subscripts.split("->")
        terms = list(zip(inputs.split(","), (real, other), strict=True))[::order]
        operands = [tensor(rng, [SIZES[label] for label in term], dtype) for term, dtype in terms]
        return {
            "subscripts": ",".join(term for term, _ in terms) + "->" + output,
            "operands": [in_any_order(rng, own) for own in operands],
        }

    backend.check(expect_einsum, (case(own, order) for own in KINDS for order in (1, -1)))
