"""What there is to compute: a reduction or an einsum of given shapes, and its cost."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bench.arrays import Array, dtype_named
from bench.client import Request
from bench.wire import multipart_request

Shape = tuple[int, ...]

_NAN_FORMS = ("sum", "prod", "min", "max", "mean", "var", "std", "argmin", "argmax")
PLAIN_OPS = (*_NAN_FORMS, "all", "any", "count_nonzero", "norm", "sum_square", "logsumexp")
OPS = (*PLAIN_OPS, *(f"nan{op}" for op in _NAN_FORMS))


@dataclass(frozen=True)
class Reduction:
    op: str
    dtype: str
    shape: Shape
    axis: int | tuple[int, ...] | None

    def __str__(self) -> str:
        axis = "all" if self.axis is None else ",".join(map(str, self.axes))
        return f"{self.op} {self.dtype} {'x'.join(map(str, self.shape))} axis={axis}"

    @property
    def axes(self) -> tuple[int, ...]:
        if self.axis is None:
            return tuple(range(len(self.shape)))
        return (self.axis,) if isinstance(self.axis, int) else self.axis

    @property
    def shapes(self) -> list[Shape]:
        return [self.shape]

    @property
    def terms(self) -> int:
        """How many elements go into each one of the result."""
        return math.prod(self.shape[axis] for axis in self.axes)

    @property
    def selects(self) -> bool:
        """Whether the result is one of the elements, or the index of one."""
        return self.op.endswith(("min", "max"))

    def request(
        self, operands: Sequence[Array], stored: Sequence[str] = (), **fields: object
    ) -> Request:
        return multipart_request(
            "/reduce", {"op": self.op, "axis": self.axis, **fields}, operands, stored
        )


@dataclass(frozen=True)
class Einsum:
    """`subscripts` has an explicit output and no ellipsis."""

    subscripts: str
    dtype: str
    sizes: Mapping[str, int]

    def __str__(self) -> str:
        sizes = " ".join(f"{label}={size}" for label, size in self.sizes.items())
        if len(self.sizes) > 1 and len(distinct := set(self.sizes.values())) == 1:
            sizes = f"all={distinct.pop()}"
        return f"{self.subscripts} {self.dtype} {sizes}"

    @property
    def inputs(self) -> list[str]:
        return self.subscripts.partition("->")[0].split(",")

    @property
    def output(self) -> str:
        return self.subscripts.partition("->")[2]

    @property
    def shapes(self) -> list[Shape]:
        return [tuple(self.sizes[label] for label in labels) for labels in self.inputs]

    @property
    def terms(self) -> int:
        """How many products go into each element of the result."""
        return math.prod(size for label, size in self.sizes.items() if label not in self.output)

    @property
    def is_matrix_product(self) -> bool:
        """Whether it is one product of two matrices, however they are transposed."""
        tensors = [frozenset(labels) for labels in (*self.inputs, self.output)]
        return len(self.sizes) == len(set(tensors)) == 3 and [*map(len, tensors)] == [2, 2, 2]

    def flops(self) -> float:
        """Real operations in the cheapest order, whichever order a contender takes."""
        stand_ins = [np.broadcast_to(0.0, shape) for shape in self.shapes]
        path, _ = np.einsum_path(self.subscripts, *stand_ins, optimize="optimal")
        pending = [set(labels) for labels in self.inputs]
        total = 0
        for step in path[1:]:
            labels = set[str]().union(*(pending.pop(i) for i in sorted(step, reverse=True)))
            total += len(step) * math.prod(self.sizes[label] for label in labels)
            pending.append(labels & set(self.output).union(*pending))
        return total * (4 if "complex" in self.dtype else 1)

    def request(
        self, operands: Sequence[Array], stored: Sequence[str] = (), **fields: object
    ) -> Request:
        return multipart_request(
            "/einsum", {"subscripts": self.subscripts, **fields}, operands, stored
        )


Workload = Reduction | Einsum


def einsum(subscripts: str, dtype: str, others: int = 0, **sizes: int) -> Einsum:
    """An einsum in which each label that is given no size has the size `others`."""
    labels = sorted(set(filter(str.isalpha, subscripts)) - set(sizes))
    return Einsum(subscripts, dtype, sizes | dict.fromkeys(labels, others))


def bytes_moved(workload: Workload) -> int:
    """Each input read once and the result written once, taking its dtype to be theirs."""
    if isinstance(workload, Reduction):
        elements = math.prod(workload.shape)
        elements += elements // workload.terms
    else:
        # A repeated label reads only a diagonal.
        tensors = [set(labels) for labels in (*workload.inputs, workload.output)]
        elements = sum(math.prod(workload.sizes[label] for label in labels) for labels in tensors)
    return elements * dtype_named(workload.dtype).itemsize


def rate(workload: Workload, seconds: float) -> str:
    """Arithmetic per second where that is what limits the workload, and otherwise bytes."""
    if isinstance(workload, Einsum) and (flops := workload.flops()) > 3 * bytes_moved(workload):
        return f"{flops / seconds / 1e9:,.1f} GFLOP/s"
    return f"{bytes_moved(workload) / seconds / 1e9:,.1f} GB/s"
