"""A client's settings, and the keyword arguments that calls share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, TypedDict

from numpy.typing import DTypeLike

Axes: TypeAlias = int | Sequence[int] | None

ReduceOp: TypeAlias = Literal[
    "sum", "prod", "min", "max", "mean", "var", "std", "argmin", "argmax",
    "nansum", "nanprod", "nanmin", "nanmax", "nanmean", "nanvar", "nanstd",
    "nanargmin", "nanargmax",
    "all", "any", "count_nonzero", "norm", "sum_square", "logsumexp",
]  # fmt: skip
CumulativeOp: TypeAlias = Literal["sum", "prod", "min", "max", "logsumexp"]


@dataclass(frozen=True)
class Settings:
    urls: tuple[str, ...]
    api_key: str | None = field(repr=False)
    device: str | None
    timeout: float | None
    retries: int
    progress: bool | None


class Placement(TypedDict, total=False):
    """Overrides the client's settings of the same names."""

    device: str
    timeout: float


class Order(TypedDict, total=False):
    optimize: bool | Literal["auto", "greedy", "optimal"]
    path: Sequence[str | Sequence[int]]
    memory_limit: int


class Contraction(Order, total=False):
    dtype: DTypeLike | None
    precision: Literal["highest", "tf32"]


class Reduction(TypedDict, total=False):
    keepdims: bool
    dtype: DTypeLike | None
    ddof: float
    ord: float
    initial: Any
    where: Any


class Accumulation(TypedDict, total=False):
    exclusive: bool
    reverse: bool
    dtype: DTypeLike | None


class EinsumOptions(Contraction, Placement, total=False):
    batch: bool


class GraphOptions(Placement, total=False):
    batch: bool


class ReduceOptions(Reduction, Placement, total=False):
    absent: Literal["zero", "masked"]


class CumulativeOptions(Accumulation, Placement, total=False):
    pass
