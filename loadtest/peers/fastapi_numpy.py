"""FastAPI and NumPy answering /einsum and /reduce, in tensord's commonest wire formats.

It is what someone who cares for speed would write: orjson in both directions, no pydantic model,
and BLAS wherever that pays. It checks nothing that NumPy does not.
"""

import io
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import orjson
from fastapi import FastAPI, Request, Response
from starlette.datastructures import UploadFile

from bench.arrays import Array
from bench.wire import JSON, NPY
from peers.thread_pool import as_set_up

# Below this many elements, planning a route to BLAS takes longer than einsum's plain loop.
BLAS_THRESHOLD = 4096
REDUCTIONS = {op: getattr(np, op) for op in ("sum", "prod", "min", "max", "mean", "var", "std")}

Fields = Mapping[str, Any]
Files = Mapping[str, Any]
Operation = Callable[[Fields, Files], Any]

app = FastAPI()


def tensor(value: Any, files: Files) -> Array:
    if not isinstance(value, dict):
        return np.array(value)
    if "part" in value:
        return np.asarray(np.load(files[value["part"]]))
    return np.array(value["data"], value.get("dtype"))


def contraction(fields: Fields, files: Files) -> Any:
    operands = [tensor(operand, files) for operand in fields["operands"]]
    large = sum(operand.size for operand in operands) >= BLAS_THRESHOLD
    return np.einsum(fields["subscripts"], *operands, optimize=large)


def reduction(fields: Fields, files: Files) -> Any:
    axis = fields.get("axis")
    if isinstance(axis, str):
        axis = [int(number) for number in axis.split(",")]
    values = tensor(fields["input"], files)
    return REDUCTIONS[fields["op"]](values, axis=tuple(axis) if isinstance(axis, list) else axis)


def encode(result: Array, accept: str | None) -> Response:
    if accept == NPY:
        file = io.BytesIO()
        np.save(file, result)
        return Response(file.getbuffer(), media_type=NPY)
    data = result if result.ndim else result.item()
    reply = {"result": {"dtype": result.dtype.name, "shape": result.shape, "data": data}}
    return Response(orjson.dumps(reply, option=orjson.OPT_SERIALIZE_NUMPY), media_type=JSON)


async def answer(request: Request, operation: Operation) -> Response:
    async def finish(fields: Fields, files: Files) -> Response:
        def work() -> Response:
            result = np.asarray(operation(fields, files), order="C")
            return encode(result, request.headers.get("accept"))

        return await as_set_up(work)

    content_type = request.headers.get("content-type", "")
    if content_type.startswith("multipart/form-data"):
        async with request.form() as form:
            files = {name: part.file for name, part in form.items() if isinstance(part, UploadFile)}
            return await finish(orjson.loads(str(form["request"])), files)
    body = await request.body()
    if content_type == NPY:
        fields = {**request.query_params, "input": {"part": ""}, "operands": [{"part": ""}]}
        return await finish(fields, {"": io.BytesIO(body)})
    return await finish(orjson.loads(body), {})


@app.post("/einsum")
async def einsum(request: Request) -> Response:
    return await answer(request, contraction)


@app.post("/reduce")
async def reduce(request: Request) -> Response:
    return await answer(request, reduction)
