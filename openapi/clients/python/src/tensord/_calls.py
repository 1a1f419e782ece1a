"""Each call of the clients, as a generator that yields requests and is sent their replies.

These do no I/O, so one definition serves `Client` and `AsyncClient`, docstring and types included.
"""

import math
import os
from collections.abc import Generator, Mapping
from pathlib import Path
from typing import Any, Protocol, TypeAlias, TypeVar, Unpack
from urllib.parse import quote

import numpy as np

from tensord import _bodies
from tensord._arrays import BFLOAT16, Array, SparseArray, as_array, is_untyped
from tensord._bodies import Parts, wire_fields
from tensord._errors import StaleError, TensordError
from tensord._exchange import Request
from tensord._expression import Expression, Stored, Tensor, value_of
from tensord._graph import Graph
from tensord._inputs import Chunked, reduce_input, tensor_field, unmask
from tensord._options import (
    Axes,
    CumulativeOp,
    CumulativeOptions,
    EinsumOptions,
    GraphOptions,
    Order,
    Placement,
    ReduceOp,
    ReduceOptions,
    Settings,
)
from tensord._replies import ANY_TENSORS, Reply
from tensord._subscripts import Plan, split_arguments
from tensord._trees import leaves, map_leaves

T = TypeVar("T")
Call: TypeAlias = Generator[Request, Reply, T]


class OnnxModel(Protocol):
    def SerializeToString(self) -> bytes: ...


def einsum(settings: Settings, /, *arguments: Any, **options: Unpack[EinsumOptions]) -> Call[Array]:
    """As `numpy.einsum`: subscripts and then operands, or operands each with its sublist."""
    notation, operands = split_arguments(arguments)
    parts = Parts()
    fields = {**notation, "operands": [tensor_field(x, parts) for x in operands], **options}
    return (yield _computation(settings, "/einsum", fields, parts)).tensor()


def einsum_path(settings: Settings, /, *arguments: Any, **options: Unpack[Order]) -> Call[Plan]:
    """Plans an einsum and sends no data. Each operand is a shape tuple, or has a `shape`."""
    notation, operands = split_arguments(arguments)
    fields = wire_fields({**notation, "shapes": [_shape_of(x) for x in operands], **options})
    plan = (yield Request("POST", "/einsum/path", body=Parts().body(fields))).json()
    plan["path"] = [tuple(step) for step in plan["path"]]
    return Plan(**{name: plan[name] for name in Plan.__dataclass_fields__})


def reduce(
    settings: Settings,
    /,
    op: ReduceOp,
    x: "Tensor | SparseArray | Chunked",
    axis: Axes = None,
    **options: Unpack[ReduceOptions],
) -> Call[Array]:
    """As the NumPy function named `op`. In `where`, true counts.

    A masked array, or a sparse one with `absent="masked"`, gives a masked array, in which the
    slices where nothing counted are masked.
    """
    fields: dict[str, Any] = {"op": op, "axis": axis, **options}
    absent = fields.pop("absent", None)
    masked = absent == "masked"
    if isinstance(x, np.ma.MaskedArray):
        x, fields["where"] = unmask(x, fields.get("where"))
        masked = True
    parts = Parts()
    extras = {name: fields[name] for name in ("where", "initial") if fields.get(name) is not None}
    fields |= {name: tensor_field(tensor, parts) for name, tensor in extras.items()}

    fit_in_query = all(isinstance(x, Stored) or type(x) in (int, float) for x in extras.values())
    if isinstance(x, np.ndarray) and x.dtype != BFLOAT16 and absent is None and fit_in_query:
        # As the whole body, an array is reduced while it arrives, and need not fit in memory.
        request = _computation(settings, "/reduce", fields, as_array(x))
    else:
        request = _computation(settings, "/reduce", fields | reduce_input(x, absent, parts), parts)
    tensors = (yield request).tensors()
    if masked:
        return np.ma.MaskedArray(tensors["result"], mask=~tensors["valid"])
    return tensors["result"]


def cumulative(
    settings: Settings,
    /,
    op: CumulativeOp,
    x: Tensor,
    axis: int | None = None,
    **options: Unpack[CumulativeOptions],
) -> Call[Array]:
    """A running reduction along `axis`, which is required above rank 1."""
    parts = Parts()
    fields = {"op": op, "input": tensor_field(x, parts), "axis": axis, **options}
    return (yield _computation(settings, "/cumulative", fields, parts)).tensor()


def compute(settings: Settings, /, expressions: Any, **options: Unpack[GraphOptions]) -> Call[Any]:
    """Computes an expression, or tuples and dicts of them, in one request.

    The arrays come back in the same arrangement.
    """
    graph = Graph([value_of(leaf) for leaf in leaves(expressions).values()])
    tensors = {}
    if graph.names:
        tensors = (yield from _run(settings, graph, options)).tensors(graph.names[0])
    names = iter(graph.names)
    return map_leaves(lambda _: tensors[next(names)], expressions)


def onnx(
    settings: Settings,
    /,
    model: bytes | str | os.PathLike[str] | OnnxModel,
    inputs: Mapping[str, Tensor],
    **options: Unpack[Placement],
) -> Call[dict[str, Array]]:
    """Runs a model, given as its bytes, its path or a `ModelProto`, and gives its outputs."""
    if isinstance(model, str | os.PathLike):
        model = Path(model).read_bytes()
    parts = Parts()
    parts.add_file("model", model if isinstance(model, bytes) else model.SerializeToString())
    fields = {"inputs": {name: tensor_field(x, parts) for name, x in inputs.items()}, **options}
    # A .npy file would lose the output's name.
    accept = ANY_TENSORS.replace("application/x-npy;q=0.9, ", "")
    return (yield _computation(settings, "/onnx", fields, parts, accept)).tensors()


def put(settings: Settings, /, name: str, x: Tensor, **options: Unpack[Placement]) -> Call[Stored]:
    """Stores a tensor. An expression is computed, with `options`, and never leaves the server."""
    if isinstance(x, Expression) and not isinstance(x, Stored):
        graph = Graph([value_of(x)])
        (output,) = graph.names
        reply = yield from _run(settings, graph, {**options, "store": {output: name}})
        return _handle(reply.json()["outputs"][output])
    query: dict[str, str] = {}
    if isinstance(x, Stored):
        body = Parts().body(tensor_field(x, Parts()))
    else:
        array = as_array(x)
        query = {"dtype": array.dtype.name, "shape": str(list(array.shape))}
        body = _bodies.raw(array)
    return _handle((yield Request("PUT", _path_of(name), query, body)).json())


def get(settings: Settings, /, tensor: str | Stored) -> Call[Array]:
    """Downloads a stored tensor."""
    handle = Stored(tensor) if isinstance(tensor, str) else tensor
    reply = yield Request("GET", _path_of(handle.name), accept=ANY_TENSORS)
    if handle.etag is not None and handle.etag not in reply.headers.get("ETag", handle.etag):
        detail = f"the tensor '{handle.name}' no longer has the etag {handle.etag}"
        raise StaleError(detail, status=412, code="precondition_failed")
    return reply.tensor()


def delete(settings: Settings, /, tensor: str | Stored) -> Call[None]:
    """Removes the name, whichever version it holds."""
    name = tensor if isinstance(tensor, str) else tensor.name
    yield Request("DELETE", _path_of(name), repeatable=False)


def list_stored(settings: Settings, /, prefix: str = "") -> Call[list[Stored]]:
    """The stored tensors whose names start with `prefix`, in name order."""
    handles: list[Stored] = []
    query: dict[str, str | int] = {"prefix": prefix, "limit": 1000}
    while True:
        page = (yield Request("GET", "/tensors", query)).json()
        handles += map(_handle, page["tensors"])
        if page["next"] is None:
            return handles
        query = query | {"after": page["next"]}


def info(settings: Settings, /) -> Call[dict[str, Any]]:
    """One replica's version, devices, limits and ops."""
    return dict((yield Request("GET", "/info")).json())


def _computation(
    settings: Settings,
    path: str,
    options: Mapping[str, Any],
    content: Parts | Array,
    accept: str = ANY_TENSORS,
) -> Request:
    defaults = {"device": settings.device, "timeout": settings.timeout, "encoding": "base64"}
    fields = wire_fields(defaults) | wire_fields(options)
    timeout = fields.pop("timeout", None)
    if timeout is not None:
        fields["timeout_ms"] = math.ceil(timeout * 1000)
    if isinstance(content, Parts):
        query, body = {}, content.body(fields)
    else:
        query, body = {"request": _bodies.to_json(fields)}, _bodies.npy(content)
    if "store" in fields:  # It may read the name that it writes, as a counter does.
        return Request("POST", path, query, body, timeout=timeout, repeatable=False)
    return Request("POST", path, query, body, accept, timeout)


def _run(settings: Settings, graph: Graph, options: Mapping[str, Any]) -> Call[Reply]:
    try:
        return (yield _computation(settings, "/graph", {**graph.fields(), **options}, graph.parts))
    except TensordError as error:
        # The caller never saw the nodes that the pointer counts.
        if step := graph.step_at(error.pointer or ""):
            error.add_note(f"in the `{step.op}` written at {step.origin}")
        raise


def _shape_of(operand: Any) -> tuple[int, ...]:
    if isinstance(operand, tuple):
        return operand
    shape = np.shape(operand) if is_untyped(operand) else getattr(operand, "shape", None)
    if shape is None:
        raise TypeError(f"the shape of {operand!r} is not known; give it as a tuple")
    return tuple(shape)


def _path_of(name: str) -> str:
    # Dots too, or "." and ".." would be resolved as path segments and reach another route.
    return "/tensors/" + quote(name, safe="").replace(".", "%2E")


def _handle(reference: Mapping[str, Any]) -> Stored:
    """A damaged tensor is listed with its name alone."""
    return Stored(reference["ref"], *map(reference.get, ("etag", "dtype", "shape")))
