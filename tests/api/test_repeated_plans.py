"""A plan is kept for the next request like it, and never serves one that differs."""

import numpy as np

from oracle.einsum import expect_einsum
from oracle.reduce import expect_reduce
from sampling.values import seeded, tensor


def twice_with_new_data(usual, changes):
    """Each argument gives some fields, from a maker of tensors."""
    rng = seeded("plans")

    def make(shape=(4, 4), dtype="float32"):
        return tensor(rng, shape, dtype)

    return [usual(make) | change(make) for change in changes * 2]


def test_reductions_that_differ_in_one_respect(backend):
    changes = [
        lambda make: {},
        lambda make: {"op": "std"},
        lambda make: {"op": "nanvar"},
        lambda make: {"axis": 1},
        lambda make: {"axis": [0, 1]},
        lambda make: {"axis": None},
        lambda make: {"keepdims": True},
        lambda make: {"ddof": 1},
        lambda make: {"ddof": 0.5},
        lambda make: {"dtype": "float64"},
        lambda make: {"input": make((2, 8))},
        lambda make: {"input": make(dtype="int32")},
        lambda make: {"input": np.asfortranarray(make())},
        lambda make: {"op": "norm", "ord": 1},
        lambda make: {"op": "norm", "ord": 2},
        lambda make: {"op": "sum"},
        lambda make: {"op": "sum", "initial": make((4,))},
    ]
    cases = twice_with_new_data(lambda make: {"op": "var", "input": make(), "axis": 0}, changes)
    backend.check(expect_reduce, cases)


def test_einsums_that_differ_in_one_respect(backend):
    changes = [
        lambda make: {},
        lambda make: {"subscripts": "ij,jk->ki"},
        lambda make: {"subscripts": "ij,kj->ik"},
        lambda make: {"subscripts": "ij,jk->"},
        lambda make: {"subscripts": "ij,jk"},
        lambda make: {"dtype": "float64"},
        lambda make: {"operands": [make((2, 8)), make((8, 2))]},
        lambda make: {"operands": [make(), make(dtype="int32")]},
        lambda make: {"operands": [make(), np.asfortranarray(make())]},
    ]
    cases = twice_with_new_data(
        lambda make: {"subscripts": "ij,jk->ik", "operands": [make(), make()]}, changes
    )
    backend.check(expect_einsum, cases)
