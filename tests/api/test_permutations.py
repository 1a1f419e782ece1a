"""Copies into another order keep every bit, whichever of their axes are tiny."""

import itertools
import math

import numpy as np
import pytest

from harness.backend import Backend
from harness.graphs import node, run_graph
from harness.tensors import assert_identical
from sampling.values import pick, seeded

# One of each size.
DTYPES = ["uint8", "int16", "uint32", "int64", "complex128"]


def distinct(rng, shape, dtype):
    """Random bytes, so that a misplaced element or part of one shows."""
    if dtype == "complex128":
        return rng.random((*shape, 2)).view(dtype).reshape(shape)
    return np.frombuffer(rng.bytes(math.prod(shape) * np.dtype(dtype).itemsize), dtype).reshape(
        shape
    )


def check_order(backend, x, order):
    sublists = {"inputs": [list(range(x.ndim))], "output": list(order)}
    assert_identical(backend.compute(sublists=sublists, operands=[x]), x.transpose(order))


@pytest.mark.parametrize("dtype", DTYPES)
def test_tiny_axes_beside_long_ones(backend, dtype):
    rng = seeded("tiny axes", dtype)
    for _ in range(2 if backend.emulated else 60):
        tiny = [pick(rng, [2, 3, 3, 4, 5, 7, 12]) for _ in range(rng.integers(1, 4))]
        middling = [int(rng.integers(17, 70))] * int(rng.integers(2))
        elements = 3_000 if backend.emulated else int(rng.integers(33_000, 300_000))
        long = elements // math.prod(tiny + middling) + 1
        shape = rng.permutation([*tiny, *middling, long]).tolist()
        check_order(backend, distinct(rng, shape, dtype), rng.permutation(len(shape)).tolist())


@pytest.mark.parametrize("dtype", DTYPES)
def test_large_tensors_of_many_axes(backend, dtype):
    """Most go in bricks, of which the last along an axis may have only one turn of it."""
    rng = seeded("bricks", dtype)
    for _ in range(1 if backend.emulated else 25):
        lengths = [2, 2, 3, 4, 5, 8, 9, 16, 17, 33, 64, 65, 129]
        shape = [pick(rng, lengths) for _ in range(rng.integers(1, 6))]
        elements = 3_000 if backend.emulated else (3 << 20) // np.dtype(dtype).itemsize
        while math.prod(shape) > elements // 2:
            shape.pop()
        shape = rng.permutation([*shape, elements // math.prod(shape) + 1]).tolist()
        check_order(backend, distinct(rng, shape, dtype), rng.permutation(len(shape)).tolist())


@pytest.mark.parametrize("dtype", DTYPES[:4])
@pytest.mark.parametrize("left_out", [0, 3, 200])
def test_columns_that_share_a_set_of_the_cache(backend, dtype, left_out):
    shape = (9 if backend.emulated else 5_201, 4_096 // np.dtype(dtype).itemsize)
    x = distinct(seeded("crowded", dtype), shape, dtype)
    nodes = [
        node("part", "slice", "x", axis=1, start=left_out),
        node("y", "transpose", "part", axes=[1, 0]),
    ]
    assert_identical(run_graph(backend, {"x": x}, nodes, ["y"])["y"], x[:, left_out:].T)


@pytest.mark.parametrize("dtype", ["uint8", "uint32"])
def test_large_views_with_gaps_on_either_side(backend, dtype):
    shape = (7, 5, 9) if backend.emulated else (301, 37, 299)
    x = distinct(seeded("gaps", dtype), shape, dtype)
    nodes = [
        node("inner", "slice", "x", axis=2, start=1, stop=-2),
        node("alternate", "slice", "inner", axis=1, step=2),
        node("turned", "transpose", "inner", axes=[2, 1, 0]),
        node("sparser", "transpose", "alternate", axes=[1, 2, 0]),
        node("joined", "concatenate", "turned", "turned", axis=2),
    ]
    turned = x[:, :, 1:-2].T
    expected = {
        "sparser": x[:, ::2, 1:-2].transpose(1, 2, 0),
        "joined": np.concatenate([turned, turned], 2),
    }
    for name, result in run_graph(backend, {"x": x}, nodes, [*expected]).items():
        assert_identical(result, expected[name])


@pytest.mark.parametrize("dtype", ["uint8", "uint32"])
def test_every_order_of_a_large_image(backend, dtype):
    x = distinct(
        seeded("image", dtype), (37, 41, 3) if backend.emulated else (1_031, 1_043, 3), dtype
    )
    for order in itertools.permutations(range(3)):
        check_order(backend, x, order)


@pytest.mark.parametrize("dtype", DTYPES)
def test_views_that_skip_repeat_or_go_backwards(backend, dtype):
    count = 301 if backend.emulated else 40_009
    x = distinct(seeded("views", dtype), (count, 3), dtype)
    nodes = [
        node("backwards", "slice", "x", axis=0, step=-1),
        node("mirrored", "slice", "x", axis=1, step=-1),
        node("skipping", "slice", "x", axis=0, start=1, step=3),
        node("pairs", "slice", "x", axis=1, start=1),
        node("last", "slice", "x", axis=1, start=2),
        node("repeated", "broadcast_to", "last", shape=[count, 5]),
        node("planar", "transpose", "backwards", axes=[1, 0]),
        node("joined", "concatenate", "planar", "planar", axis=1),
        node("beside", "concatenate", "mirrored", "pairs", axis=1),
    ]
    expected = {
        "backwards": x[::-1],
        "mirrored": x[:, ::-1],
        "skipping": x[1::3],
        "pairs": x[:, 1:],
        "last": x[:, 2:],
        "repeated": np.broadcast_to(x[:, 2:], (count, 5)),
        "joined": np.concatenate([x[::-1].T] * 2, 1),
        "beside": np.concatenate([x[:, ::-1], x[:, 1:]], 1),
    }
    for name, result in run_graph(backend, {"x": x}, nodes, [*expected]).items():
        assert_identical(result, expected[name])


def test_many_permutations_do_not_each_keep_a_table(launch):
    backend = Backend(launch("--gpu", "off", "--max-memory", "128MiB"))
    shape, order, count = [256, *[2] * 10], [0, *range(10, 0, -1)], 4_001
    x, nodes = distinct(seeded("many"), shape, "uint8"), []
    for i in range(count):
        # Flattening makes each a copy.
        nodes.append(node(f"turned{i}", "transpose", f"x{i}", axes=order))
        nodes.append(node(f"flat{i}", "reshape", f"turned{i}", shape=[-1]))
        nodes.append(node(f"x{i + 1}", "reshape", f"flat{i}", shape=shape))
    results = run_graph(backend, {"x0": x}, nodes, [f"x{count}"])
    assert_identical(results[f"x{count}"], x.transpose(order))
    assert backend.server.peak_resident_bytes() < 128 << 20
