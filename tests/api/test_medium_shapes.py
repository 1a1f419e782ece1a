"""Random shapes large enough to be cut into tiles, parts and tasks.

Small whole numbers keep every float sum exact, so a misplaced element cannot hide in a tolerance.
"""

import math
import os
import random

import numpy as np

from harness.backend import Backend

LENGTHS = [2, 3, 4, 5, 7, 8, 9, 16, 17, 24, 31, 33, 48, 64, 65, 100, 129, 257, 300, 513, 1030, 2100]
REAL = ["bool", "int8", "uint8", "int16", "int32", "int64", "float16", "float32", "float64"]


def draws(backend):
    """Yields a source of randomness and a tensor's lengths, once for each case."""
    source = random.Random(os.environ.get("TEST_SEED", "0"))
    count, most = (60, 40_000) if backend.emulated else (250, 500_000)
    while count:
        lengths = source.choices(LENGTHS, k=source.randint(1, 5))
        if math.prod(lengths) <= most:
            count -= 1
            yield source, lengths


def tensor(source, shape, dtype):
    array = np.random.default_rng(source.getrandbits(32)).integers(0, 3, shape).astype(dtype)
    return np.asfortranarray(array) if source.random() < 0.25 else array


def test_contractions(backend):
    for source, lengths in draws(backend):
        sizes = dict(zip("abcde", lengths, strict=False))
        terms = [source.sample(list(sizes), source.randint(1, len(sizes))) for _ in range(2)]
        used = sorted({*terms[0], *terms[1]})
        output = source.sample(used, source.randint(0, len(used)))
        subscripts = f"{''.join(terms[0])},{''.join(terms[1])}->{''.join(output)}"
        dtype = source.choice([*REAL, "complex64", "complex128"])
        operands = [tensor(source, [sizes[label] for label in term], dtype) for term in terms]

        exact = np.einsum(subscripts, *(operand.real.astype("int64") for operand in operands))
        with np.errstate(over="ignore"):
            expected = exact.astype(dtype)
        found = backend.compute(subscripts=subscripts, operands=operands)
        assert found.dtype == dtype and np.array_equal(found, expected), (subscripts, sizes, dtype)


def test_matrix_products_of_any_proportions(server):
    """Sizes are drawn from whole ranges, so tasks and blocks end in every way."""
    source, count = random.Random(os.environ.get("TEST_SEED", "0")), 400
    while count:
        labels = source.choice(["ijk", "ijk", "ijkb", "ijkl", "ij"])
        sizes = {label: int(2 ** source.uniform(1, source.choice([4, 9, 14]))) for label in labels}
        terms = [[label for label in own if label in sizes] for own in ("ijlb", "jlkb", "ikb")]
        for term in terms:
            source.shuffle(term)
        shapes = [[sizes[label] for label in term] for term in terms]
        if max(map(math.prod, shapes)) > 1_500_000 or not 1e5 < math.prod(sizes.values()) < 2e7:
            continue
        count -= 1
        subscripts = "{},{}->{}".format(*map("".join, terms))
        dtype = source.choice(["float32", "float32", "float64", "int32", "complex64"])
        operands = [tensor(source, shape, dtype) for shape in shapes[:2]]
        exact = np.einsum(subscripts, *(own.real * 1.0 for own in operands), optimize=True)
        found = Backend(server).compute(subscripts=subscripts, operands=operands)
        assert found.dtype == dtype and np.array_equal(found, exact), (subscripts, sizes, dtype)


def test_reductions(backend):
    for source, shape in draws(backend):
        array = tensor(source, shape, source.choice(REAL))
        op = source.choice(["sum", "max", "argmax", "argmin", "count_nonzero"])
        axes = [axis for axis in range(len(shape)) if source.random() < 0.5]

        kept = [axis for axis in range(len(shape)) if axis not in axes]
        rows = array.astype("int64").transpose(kept + axes).reshape(*(shape[i] for i in kept), -1)
        found = backend.compute(op=op, input=array, axis=axes)
        with np.errstate(over="ignore"):
            expected = np.asarray(getattr(np, op)(rows, axis=-1)).astype(found.dtype)
        assert np.array_equal(found, expected), (op, shape, axes, array.dtype)
