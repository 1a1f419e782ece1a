"""A large tensor times a small matrix along any of its axes, which the CPU reads by offsets."""

import numpy as np
import pytest

from harness.backend import Backend
from harness.devices import ON_EACH_DEVICE, ON_EACH_WIDTH
from harness.tensors import assert_identical
from oracle.einsum import expect_einsum
from sampling.contractions import contraction
from sampling.values import in_any_order, pick, seeded, tensor

DTYPES = ["float32", "float64", "complex64", "complex128", "int32", "uint64"]
# Whole tiles of 256 rows, a last one of a single row, and tiles of several axes.
ROWS = [(256,), (257,), (1_031,), (3, 257), (129, 2), (37, 11), (5, 7, 9), (2, 131, 3), (4, 8, 16)]
DEPTHS = [(2,), (3,), (2, 2), (3, 5), (17,), (8, 8)]
COLUMNS = [(2,), (3,), (4,), (2, 4), (3, 3), (16,), (33,), (5, 13), (128,)]


def gate(rng, dtype):
    groups = [pick(rng, own) for own in (ROWS, DEPTHS, COLUMNS, [(), (), (3,)])]
    names = zip(["abc", "jl", "km", "n"], groups, strict=True)
    rows, depth, columns, batch = (labels[: len(own)] for labels, own in names)
    sizes = dict(zip(rows + depth + columns + batch, sum(groups, ()), strict=True))
    large, small = ("".join(rng.permutation(list(own + depth + batch))) for own in (rows, columns))
    kept = "".join(label for label in large if label in rows) if rng.random() < 0.8 else rows
    terms = pick(rng, [f"{large},{small}", f"{small},{large}"])
    return contraction(rng, f"{terms}->{batch}{kept}{columns}", sizes, dtype)


@ON_EACH_WIDTH
@pytest.mark.parametrize("dtype", DTYPES)
def test_any_axes(backend, dtype):
    rng = seeded("gates", dtype)
    backend.check(expect_einsum, (gate(rng, dtype) for _ in range(30)))


@ON_EACH_WIDTH
@pytest.mark.parametrize(("large", "small"), [("float32", "int8"), ("complex128", "float32")])
def test_a_matrix_of_another_dtype(backend, large, small):
    rng = seeded("mixed gates", large)
    operands = [
        tensor(rng, (19, 3, 31, 2), large),
        in_any_order(rng, tensor(rng, (2, 3, 7), small)),
    ]
    backend.check(expect_einsum, [{"subscripts": "ajbl,ljk->abk", "operands": operands}])


@ON_EACH_WIDTH
@pytest.mark.parametrize("dtype", ["float32", "complex128", "int32"])
def test_a_depth_whose_turns_are_whole_pages_apart(backend, dtype):
    """On both sides of the sizes from which the tensor is packed after all."""
    rng = seeded("pages", dtype)
    sizes = [{"a": 1024, "j": j, "k": k} for j, k in [(8, 32), (9, 32), (32, 5), (33, 5)]]
    backend.check(expect_einsum, (contraction(rng, "ja,kj->ak", own, dtype) for own in sizes))


@ON_EACH_WIDTH
def test_an_infinity_reaches_only_its_own_row(backend):
    """The lanes past the last column multiply it by zero."""
    x, matrix = np.ones((300, 3), "float32"), np.ones((3, 5), "float32")
    x[7, 1] = np.inf
    assert_identical(backend.compute(subscripts="ij,jk", operands=[x, matrix]), x @ matrix)


@ON_EACH_DEVICE
@pytest.mark.parametrize("dtype", ["complex64", "float64"])
def test_a_circuit_in_the_order_of_its_gates(backend, dtype):
    rng = seeded("circuit", dtype)
    qubits, count = (10, 4) if backend.emulated else (14, 24)
    state = expected = rng.integers(-2, 3, (2,) * qubits).astype(dtype)
    wires, operands, inputs = list(range(qubits)), [state], [list(range(qubits))]
    for step in range(count):
        pair = rng.permutation(qubits)[:2]
        # Signed permutations keep every sum exact.
        units = [1, -1, 1j, -1j] if dtype == "complex64" else [1, -1]
        matrix = (rng.permutation(np.eye(4)) * rng.choice(units, 4)).reshape((2,) * 4).astype(dtype)
        expected = np.moveaxis(np.tensordot(expected, matrix, (pair, [0, 1])), [-2, -1], pair)
        new = [qubits + 2 * step, qubits + 2 * step + 1]
        operands.append(matrix)
        inputs.append([wires[pair[0]], wires[pair[1]], *new])
        wires[pair[0]], wires[pair[1]] = new
    sublists = {"inputs": inputs, "output": wires}
    result = backend.compute(sublists=sublists, operands=operands, optimize=False)
    assert result.dtype == dtype and np.array_equal(result, expected)


def test_the_number_of_threads_changes_no_bit(shared):
    sizes = {"a": 301, "j": 3, "b": 211, "l": 5, "k": 7}
    case = contraction(seeded("shared gate"), "ajbl,jlk->abk", sizes, "complex64")
    backends = [Backend(shared("--gpu", "off", "--threads", count)) for count in (1, 5)]
    backends[1].check(expect_einsum, [case])
    assert_identical(*(own.compute(**case) for own in backends))
