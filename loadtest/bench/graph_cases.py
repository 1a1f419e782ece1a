"""Small graphs, each with what a user of NumPy or PyTorch would write for it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bench.arrays import Array
from bench.peers import Form
from bench.workload import Shape

Node = Mapping[str, Any]
# Takes the library, and then its tensors.
Formula = Callable[..., Any]

SHAPE = (2003, 2011)


@dataclass(frozen=True)
class Graph:
    """The nodes read `x` and `y`, and give `z`. `torch` is needed where it is written otherwise."""

    name: str
    dtype: str
    nodes: Sequence[Node]
    numpy: Formula
    torch: Formula | None = None
    shape: Shape = SHAPE
    # If `y` indexes `x`, its shape.
    indices: Shape | None = None
    bounds: tuple[float, float] | None = None

    def __str__(self) -> str:
        return f"{self.name} {self.dtype} {'x'.join(map(str, self.shape))}"

    def operands(self) -> list[Array]:
        """Positive, so that every function has a value."""
        random = np.random.default_rng(0)

        def draw() -> Array:
            low, high = self.bounds or (0.1, 9 if "int" in self.dtype else 4)
            values: Array = random.uniform(low, high, self.shape)
            if "complex" in self.dtype:
                values = values + 1j * random.uniform(-2, 2, self.shape)
            return values.astype(self.dtype)

        if self.indices:
            return [draw(), random.integers(min(self.shape), size=self.indices)]
        return [draw(), draw()]

    def form(self, library: Any) -> Form:
        formula = self.numpy if library is np else self.torch or self.numpy
        return lambda x, y: formula(library, x, y)


def node(op: str, *inputs: object, to: str = "z", **attributes: object) -> Node:
    return {"op": op, "inputs": inputs, "outputs": [to], **attributes}


def _functions(dtypes: str, ops: str) -> list[Graph]:
    def graph(op: str, dtype: str) -> Graph:
        arity = getattr(np, op).nin
        in_torch = {"power": "pow", "equal": "eq"}.get(op, op)
        return Graph(
            op,
            dtype,
            [node(op, *"xy"[:arity])],
            lambda np, *operands: getattr(np, op)(*operands[:arity]),
            lambda torch, *operands: getattr(torch, in_torch)(*operands[:arity]),
        )

    return [graph(op, dtype) for dtype in dtypes.split() for op in ops.split()]


def _cast(dtype: str, to: str) -> Graph:
    return Graph(
        f"astype {to} of",
        dtype,
        [node("astype", "x", dtype=to)],
        lambda _, x, y: x.astype(to),
        lambda torch, x, y: x.to(getattr(torch, to)),
    )


def _softmax(op: str, dtype: str, shape: Shape, axis: int) -> Graph:
    def in_numpy(np: Any, x: Array, _: Array) -> Any:
        shifted = x - x.max(axis, keepdims=True)
        terms = np.exp(shifted)
        total = terms.sum(axis, keepdims=True)
        return terms / total if op == "softmax" else shifted - np.log(total)

    return Graph(
        f"{op} axis={axis}",
        dtype,
        [node(op, "x", axis=axis)],
        in_numpy,
        lambda torch, x, y: getattr(torch, op)(x, axis),
        shape,
    )


_RUNNING_UFUNCS: dict[str, np.ufunc] = {
    "cumsum": np.add,
    "cumprod": np.multiply,
    "cummax": np.maximum,
    "logcumsumexp": np.logaddexp,
}


def _running(op: str, dtype: str, shape: Shape, axis: int) -> Graph:
    ufunc = _RUNNING_UFUNCS[op]

    def in_torch(torch: Any, x: Any, _: Any) -> Any:
        result = getattr(torch, op)(x, axis)
        return result.values if op == "cummax" else result

    return Graph(
        f"{op} axis={axis}",
        dtype,
        [node(op, "x", axis=axis)],
        lambda np, x, y: ufunc.accumulate(x, axis),
        in_torch,
        shape,
        # A long product would otherwise overflow.
        bounds=(0.999, 1.001) if op == "cumprod" else None,
    )


def _norm(order: float, dtype: str, shape: Shape, axis: int) -> Graph:
    return Graph(
        f"norm ord={order} axis={axis}",
        dtype,
        [node("norm", "x", ord=order, axis=axis)],
        lambda np, x, y: np.linalg.vector_norm(x, ord=order, axis=axis),
        lambda torch, x, y: torch.linalg.vector_norm(x, order, axis),
        shape,
    )


def _top(k: int, dtype: str, shape: Shape) -> Graph:
    return Graph(
        f"topk k={k}",
        dtype,
        [{"op": "topk", "inputs": ["x"], "outputs": ["z", "index"], "k": k}],
        lambda np, x, y: np.sort(np.partition(x, -k)[..., -k:])[..., ::-1],
        lambda torch, x, y: torch.topk(x, k).values,
        shape,
    )


def _take(axis: int, shape: Shape, count: int) -> Graph:
    return Graph(
        f"take {count} axis={axis}",
        "float32",
        [node("take", "x", "y", axis=axis)],
        lambda np, x, y: x.take(y, axis),
        lambda torch, x, y: x.index_select(axis, y),
        shape,
        (count,),
    )


_GELU = [
    node("square", "x", to="square"),
    node("multiply", "square", 0.044715, to="small"),
    node("add", "small", 1, to="factor"),
    node("multiply", "factor", "x", to="cubic"),
    node("multiply", "cubic", 0.7978845608028654, to="argument"),
    node("tanh", "argument", to="tanh"),
    node("add", "tanh", 1, to="gate"),
    node("multiply", "gate", "x", to="twice"),
    node("multiply", "twice", 0.5),
]
_LAYER_NORM = [
    node("mean", "x", to="mean", axis=1, keepdims=True),
    node("std", "x", to="std", axis=1, keepdims=True),
    node("subtract", "x", "mean", to="centred"),
    node("divide", "centred", "std"),
]
_DISTANCE = [
    node("subtract", "x", "y", to="gap"),
    node("abs", "gap", to="size"),
    node("sum", "size", axis=1),
]
_CHAINS = [
    Graph(
        "GELU",
        "float32",
        _GELU,
        lambda np, x, y: 0.5 * x * (1 + np.tanh(0.7978845608028654 * x * (1 + 0.044715 * x * x))),
        lambda torch, x, y: torch.nn.functional.gelu(x, approximate="tanh"),
    ),
    Graph(
        "layer norm",
        "float32",
        _LAYER_NORM,
        lambda np, x, y: (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True),
        lambda torch, x, y: torch.nn.functional.layer_norm(x, x.shape[1:], eps=0),
    ),
    Graph("L1 distance", "float32", _DISTANCE, lambda library, x, y: library.abs(x - y).sum(1)),
    Graph(
        "2 x + y",
        "float32",
        [node("multiply", 2, "x", to="twice"), node("add", "twice", "y")],
        lambda np, x, y: 2 * x + y,
        lambda torch, x, y: torch.add(y, x, alpha=2),
    ),
    Graph(
        "sigmoid",
        "float32",
        [node("sigmoid", "x")],
        lambda np, x, y: 1 / (1 + np.exp(-x)),
        lambda torch, x, y: torch.sigmoid(x),
    ),
    Graph(
        "x less its first row",
        "float32",
        [node("slice", "x", to="row", stop=1), node("subtract", "x", "row")],
        lambda library, x, y: x - x[:1],
        shape=(1_300_021, 3),
    ),
    Graph(
        "x + y transposed",
        "float32",
        [node("transpose", "y", to="turned"), node("add", "x", "turned")],
        lambda library, x, y: x + y.T,
        shape=(2003, 2003),
    ),
    Graph(
        "concatenate axis=1",
        "float32",
        [node("concatenate", "x", "y", axis=1)],
        lambda library, x, y: library.concatenate([x, y], 1),
        shape=(650_011, 3),
    ),
    *(
        Graph(
            "where x < y",
            dtype,
            [node("less", "x", "y", to="less"), node("where", "less", "x", 0)],
            lambda library, x, y: library.where(x < y, x, 0),
        )
        for dtype in ("float32", "uint8")
    ),
]

_SQUARED_ERROR = [node("subtract", "x", "y", to="gap"), node("square", "gap", to="square")]
_TOTALS = [
    *(
        Graph(
            f"mean squared error axis={axis}",
            dtype,
            [*_SQUARED_ERROR, node("mean", "square", axis=axis)],
            partial(lambda axis, library, x, y: library.square(x - y).mean(axis), axis),
            shape=shape,
        )
        for dtype in ("float32", "float64")
        for shape, axis in [(SHAPE, (0, 1)), ((40_009, 100), 0)]
    ),
    *(
        Graph(
            "x transposed times x",
            dtype,
            [node("einsum", "x", "x", subscripts="ni,nj->ij")],
            lambda library, x, y: x.T @ x,
            shape=shape,
        )
        for dtype in ("float32", "float64")
        for shape in [(10_007, 384), (1009, 1000)]
    ),
]

_LAYOUTS: list[tuple[Shape, int]] = [(SHAPE, 0), (SHAPE, 1), ((500_009, 8), 1), ((1_300_021, 3), 0)]
_RUNNING = [
    *(("cumsum", dtype) for dtype in ("float32", "float64", "int64")),
    *((op, "float32") for op in ("cumprod", "cummax")),
]
_NORMS = [
    *((order, "float32") for order in (1, 3, 0.5, 2.7)),
    (-1, "float64"),
    (1, "complex64"),
]

GROUPS = {
    "Arithmetic": [
        *_functions("float32 float64 float16", "add divide maximum less abs"),
        *_functions("uint8 int16 int32 int64", "add multiply maximum less negative"),
        *_functions("complex64 complex128", "add multiply divide abs equal"),
        *_functions("int32 float32", "isnan logical_and"),
    ],
    "Functions": [
        *_functions("float32 float64 float16", "sqrt exp log log1p sin tanh power"),
        *_functions("int32", "power"),
        *_functions("complex64", "sqrt exp log"),
    ],
    "Casts": [
        *(_cast("float32", to) for to in ("float16", "float64", "int32", "uint8", "complex64")),
        *(_cast(own, "float32") for own in ("uint8", "int32", "int64", "float16")),
        *(_cast("float64", "int64"), _cast("int64", "int32"), _cast("uint8", "int16")),
    ],
    "Chains": _CHAINS,
    "Totals": _TOTALS,
    "Softmax": [
        _softmax("softmax", "float32", SHAPE, 1),
        _softmax("softmax", "float32", SHAPE, 0),
        _softmax("softmax", "float32", (100_003, 40), 1),
        _softmax("softmax", "float16", (64, 50_257), 1),
        _softmax("log_softmax", "float32", SHAPE, 1),
        _softmax("log_softmax", "float64", (200_003, 10), 1),
    ],
    "Cumulative": [
        *(
            _running(op, dtype, shape, axis)
            for op, dtype in _RUNNING
            for shape, axis in [((4_000_037,), 0), *_LAYOUTS, ((20_011, 50, 4), 1)]
        ),
        _running("logcumsumexp", "float32", SHAPE, 1),
    ],
    "Norms": [
        _norm(order, dtype, shape, axis) for order, dtype in _NORMS for shape, axis in _LAYOUTS
    ],
    "Selection": [
        _top(10, "float32", (4_000_037,)),
        _top(5, "float32", SHAPE),
        _top(200, "float32", SHAPE),
        _top(2, "float32", (100_003, 40)),
        _top(3, "float32", (400_009, 10)),
        _top(10, "int32", SHAPE),
        _take(0, (30_011, 384), 10_000),
        _take(1, SHAPE, 2000),
        _take(0, (4_000_037,), 1_000_000),
    ],
}
