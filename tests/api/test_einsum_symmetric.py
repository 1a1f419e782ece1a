"""A matrix times its own transpose, of which the CPU multiplies half, and near misses."""

import numpy as np
import pytest

from harness.backend import Backend
from harness.devices import ON_EACH_WIDTH
from harness.graphs import assert_outputs, node, run_graph
from harness.tensors import assert_identical
from sampling.values import seeded, tensor

# With the shape of both operands.
PRODUCTS = [
    ("ik,jk->ij", (161, 129)),
    ("ik,jk->ji", (701, 131)),
    ("ki,kj->ij", (401, 389)),
    ("ki,kj->ij", (4099, 257)),
    ("bik,bjk->bij", (3, 259, 130)),
    ("kbi,kbj->ibj", (130, 2, 259)),
    ("aik,cjk->aicj", (7, 41, 130)),
    ("aki,ckj->aicj", (3, 130, 101)),
    ("aki,ckj->acij", (3, 130, 101)),
    ("kil,kjl->ij", (13, 263, 11)),
    ("ik,kj->ij", (259, 259)),
]


@ON_EACH_WIDTH
@pytest.mark.parametrize(("subscripts", "shape"), PRODUCTS, ids=str)
def test_equal_and_nearly_equal_operands(backend, subscripts, shape):
    # So small that every order of additions is exact.
    x = seeded("symmetric", subscripts).integers(-2, 3, shape).astype("float64")
    for changed in [[], [0], [x.size // 2], [x.size - 1]]:
        y = x.copy()
        y.flat[changed] += 1
        expected = np.einsum(subscripts, x, y, optimize=True)
        for dtype in ["float32"] if changed else ["float16", "float32", "float64", "int32"]:
            operands = [x.astype(dtype), y.astype(dtype)]
            result = backend.compute(subscripts=subscripts, operands=operands)
            np.testing.assert_array_equal(result, expected.astype(dtype), strict=True)


@ON_EACH_WIDTH
def test_one_tensor_and_views_of_it(backend):
    x = seeded("symmetric views").integers(-9, 9, (300, 130))
    nodes = [node("early", "slice", "x", stop=-1), node("late", "slice", "x", start=1)]
    nodes.append(node("same", "einsum", "x", "x", subscripts="ik,jk->ij"))
    nodes.append(node("shifted", "einsum", "early", "late", subscripts="ik,jk->ij"))
    expected = {"same": x @ x.T, "shifted": x[:-1] @ x[1:].T}
    assert_outputs(run_graph(backend, {"x": x}, nodes, list(expected)), expected)


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_neither_symmetry_nor_threads_change_a_bit(shared, dtype):
    x = tensor(seeded("symmetric bits"), (531, 401), dtype)
    y = np.concatenate([x[:-1], x[:1]])
    results = [
        Backend(shared("--gpu", "off", "--threads", count)).compute(
            subscripts="ik,jk->ij", operands=[x, other]
        )[:, :-1]
        for count, other in [(1, y), (1, x), (3, x)]
    ]
    assert_identical(results[1], results[0])
    assert_identical(results[2], results[0])
