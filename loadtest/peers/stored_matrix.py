"""FastAPI and NumPy answering `nd,d->n` for one matrix in memory, with tensord's wire format.

It does as little as it can: no pydantic model, no parsing of subscripts, no check that the matrix
is current, and one copy of the result.
"""

import os

import numpy as np
import orjson
from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool

from bench.wire import NPY, npy_header

MATRIX = np.load(os.environ["PEER_MATRIX"])
IN_THREADS = os.environ["PEER_THREAD_POOL"] == "1"
HEADER = npy_header(MATRIX.dtype.str, MATRIX.shape[:1])

app = FastAPI()


def scores(body: bytes) -> bytes:
    query = np.array(orjson.loads(body)["operands"][1], MATRIX.dtype)
    return b"".join([HEADER, (MATRIX @ query).data])


@app.post("/einsum")
async def einsum(request: Request) -> Response:
    body = await request.body()
    content = await run_in_threadpool(scores, body) if IN_THREADS else scores(body)
    return Response(content, media_type=NPY)
