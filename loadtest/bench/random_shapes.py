"""Large workloads that nobody chose. A new seed is the way to find kinds of shape that are slow."""

import math
import os
import random
from collections.abc import Callable, Iterator
from itertools import islice

from bench.arrays import dtype_named
from bench.workload import Einsum, Reduction, Workload, bytes_moved

_FLOATS = ["float32"] * 5 + ["float64"] * 3
_OTHERS = ["float16", "int32", "int64", "uint8"]
_DTYPES = {
    **dict.fromkeys(["sum", "mean"], [*_FLOATS, *_OTHERS, "complex64"]),
    **dict.fromkeys(["max", "min", "argmax", "var"], _FLOATS + _OTHERS),
    **dict.fromkeys(["norm", "prod", "nansum", "logsumexp"], _FLOATS),
}
# A label is in the left operand, the right one and the output, or in two of them.
_ROLES = ["lo", "ro", "lr", "lro"]


def workloads(each: int) -> list[Workload]:
    """So many reductions and so many einsums, drawn by the seed in SHAPES_SEED."""
    source = random.Random(os.environ.get("SHAPES_SEED", "10"))

    def drawn(draw: Callable[[random.Random], Workload | None]) -> Iterator[Workload]:
        while True:
            if workload := draw(source):
                yield workload

    return [*islice(drawn(_reduction), each), *islice(drawn(_einsum), each)]


def _length(source: random.Random) -> int:
    least, most = source.choice([(1, 3.3), (1.5, 7), (4, 10), (6, 19)])
    power = source.uniform(least, most)
    return 2 ** round(power) if source.random() < 0.2 else int(2**power)


def _reduction(source: random.Random) -> Reduction | None:
    op = source.choice(["sum", "sum", *_DTYPES])
    dtype = source.choice(_DTYPES[op])
    shape = tuple(_length(source) for _ in range(source.randint(2, 4)))
    axes = tuple(axis for axis in range(len(shape)) if source.random() < 0.5)
    if not axes or not 25e6 < math.prod(shape) * dtype_named(dtype).itemsize < 50e6:
        return None
    # The peers take only one axis for these.
    return Reduction(op, dtype, shape, source.choice(axes) if op in ("argmax", "prod") else axes)


def _einsum(source: random.Random) -> Einsum | None:
    roles = source.choice(
        [
            _ROLES[:3] + source.choices(_ROLES, k=source.randint(0, 3)),
            source.choices(_ROLES, k=source.randint(2, 4)),
        ]
    )
    sizes = {label: _length(source) for label in "abcdef"[: len(roles)]}
    terms = [[a for a, role in zip(sizes, roles, strict=True) if side in role] for side in "lro"]
    lhs, rhs, output = ("".join(source.sample(term, len(term))) for term in terms)
    dtype = source.choice([*_FLOATS, "complex64", "complex128"])
    workload = Einsum(f"{lhs},{rhs}->{output}", dtype, sizes)
    moved, work = bytes_moved(workload), math.prod(sizes.values()) * dtype_named(dtype).itemsize
    is_large = moved > 20e6 or work > 800e6
    return workload if lhs and rhs and is_large and moved < 70e6 and work < 6e9 else None
