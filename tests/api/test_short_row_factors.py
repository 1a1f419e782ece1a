"""Short rows that each meet one element, which the CPU repeats along the row by shuffles."""

import pytest

from harness.devices import ON_EACH_WIDTH
from harness.graphs import assert_outputs, node, run_graph
from harness.tensors import DTYPES
from oracle.einsum import expect_einsum
from sampling.contractions import contraction
from sampling.values import pick, seeded

WIDTHS = range(2, 34)
ONE_OF_EACH_SIZE = ["uint8", "float16", "float32", "int64"]
STACKED = [
    "bij,bi->bij",
    "i,bij->bij",
    "bij,ib->bij",
    "bij,bi->ibj",
    "ij,bi->bij",
    "bcij,ci->cbij",
    "bij,bi->ij",
]


@ON_EACH_WIDTH
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_width(backend, dtype):
    rng = seeded("factors", dtype)

    def case(width):
        sizes = {"i": int(rng.integers(60, 400)), "j": width}
        return contraction(rng, pick(rng, ["ij,i->ij", "i,ij->ij"]), sizes, dtype)

    backend.check(expect_einsum, map(case, WIDTHS))


@ON_EACH_WIDTH
@pytest.mark.parametrize("dtype", ONE_OF_EACH_SIZE)
@pytest.mark.parametrize(("stacks", "rows"), [(2, 20_011), (3, 4_097), (401, 67)])
def test_several_tiles_and_tasks(backend, dtype, stacks, rows):
    rng = seeded("stacked factors", dtype, stacks)
    sizes = {"b": stacks, "c": 2, "i": rows}
    cases = (contraction(rng, own, sizes | {"j": pick(rng, [2, 3, 7])}, dtype) for own in STACKED)
    backend.check(expect_einsum, cases)


@ON_EACH_WIDTH
@pytest.mark.parametrize("dtype", ONE_OF_EACH_SIZE)
def test_a_column_in_a_graph(backend, dtype):
    rng = seeded("columns", dtype)
    nodes = [node("same", "add", "x", "column"), node("cast", "subtract", "column", "wide")]
    for width in WIDTHS:
        for rows in (int(rng.integers(3, 70)), int(rng.integers(70, 3_000))):
            x, column = (rng.integers(0, 120, (rows, own)).astype(dtype) for own in (width, 1))
            inputs = {"x": x, "column": column, "wide": x.astype("float64")}
            expected = {"same": x + column, "cast": column - inputs["wide"]}
            assert_outputs(run_graph(backend, inputs, nodes, [*expected]), expected)
