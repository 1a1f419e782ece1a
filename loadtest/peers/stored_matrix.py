"""FastAPI and NumPy answering `nd,d->n`, or its ten best rows, in tensord's wire format.

It does as little as it can: no pydantic model, no parsing of subscripts or nodes, no check that
its matrix is current, and one copy of the result.
"""

import os
from collections.abc import Callable

import numpy as np
import orjson
from fastapi import FastAPI, Request, Response

from bench.search import BEST
from bench.wire import NPY, npy_header
from peers.thread_pool import as_set_up

MATRIX = np.load(os.environ["PEER_MATRIX"])
HEADER = npy_header(MATRIX.dtype.str, MATRIX.shape[:1])
INDEX_HEADER = npy_header("<i8", (BEST,))

app = FastAPI()


def scores(body: bytes) -> bytes:
    query = np.array(orjson.loads(body)["operands"][1], MATRIX.dtype)
    return b"".join([HEADER, (MATRIX @ query).data])


def best_rows(body: bytes) -> bytes:
    dots = MATRIX @ np.array(orjson.loads(body)["inputs"]["query"], MATRIX.dtype)
    best = np.argpartition(dots, -BEST)[-BEST:]
    return b"".join([INDEX_HEADER, best[np.argsort(-dots[best])].data])


async def answer(request: Request, work: Callable[[bytes], bytes]) -> Response:
    body = await request.body()
    return Response(await as_set_up(lambda: work(body)), media_type=NPY)


@app.post("/einsum")
async def einsum(request: Request) -> Response:
    return await answer(request, scores)


@app.post("/graph")
async def graph(request: Request) -> Response:
    return await answer(request, best_rows)
