"""Einsums that only permute axes, in shapes that reach each way of transposing."""

import numpy as np
import pytest

from harness.backend import Backend
from harness.tensors import assert_identical
from oracle.einsum import expect_einsum
from sampling.contractions import contraction
from sampling.values import seeded


@pytest.mark.parametrize(
    ("subscripts", "shape"),
    [
        ("ij->ji", (1_021, 3_083)),
        ("ij->ji", (261, 12_101)),
        ("ij->ji", (45_007, 71)),
        ("abc->cba", (131, 149, 163)),
        ("abc->acb", (47, 257, 263)),
        ("abcd->dbca", (41, 43, 47, 39)),
    ],
)
def test_transposes_past_the_cache(server, subscripts, shape):
    """These are stored in whole lines, between ragged ends that neighbouring tiles share."""
    rng = seeded("large transposes", shape)
    for dtype in ("uint8", "int16", "float32", "float64", "complex128"):
        x = rng.integers(0, 251, shape).astype(dtype)
        result = Backend(server).compute(subscripts=subscripts, operands=[x])
        assert_identical(result, np.einsum(subscripts, x))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64"])
def test_transposes_with_a_short_side(backend, dtype):
    rng = seeded("short sides", dtype)
    shorts = [3] if backend.emulated else [*range(2, 10), 15, 16, 17, 33]
    shapes = [shape for n in shorts for shape in ((n, 149), (149, n))]
    sizes = (dict(zip("ij", shape, strict=True)) for shape in shapes)
    backend.check(expect_einsum, (contraction(rng, "ij->ji", own, dtype) for own in sizes))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64", "complex128"])
@pytest.mark.parametrize("subscripts", ["tab->bat", "abt->tba", "atb->bta", "tabu->ubat"])
def test_transposes_whose_lines_lie_unevenly(backend, subscripts, dtype):
    """A tiny axis leaves too few lines at one pitch, on either side or both."""
    rng = seeded("uneven lines", subscripts, dtype)
    lengths = [(3, 7, 9)] if backend.emulated else [(2, 131, 263), (3, 65, 67), (7, 19, 301)]
    for t, a, b in lengths:
        sizes = {"t": t, "a": a, "b": b, "u": 2}
        x = rng.integers(0, 251, [sizes[label] for label in subscripts.split("->")[0]]).astype(
            dtype
        )
        result = backend.compute(subscripts=subscripts, operands=[x])
        assert_identical(result, np.einsum(subscripts, x))
