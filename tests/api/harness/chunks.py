"""The `chunked` field, written briefly."""

import numpy as np


def chunk(start, tensor, step=None):
    return {"start": start, "tensor": tensor} | ({"step": step} if step else {})


def chunked(shape, *chunks, overlap=None):
    return {"shape": list(shape), "chunks": list(chunks)} | (
        {"overlap": overlap} if overlap else {}
    )


def in_slabs(array, count, place=lambda _, slab: slab):
    """Cuts an array along its first axis. `place(index, slab)` gives a slab's tensor field."""
    chunks, start = [], 0
    for index, slab in enumerate(np.array_split(array, count)):
        chunks.append(chunk([start] + [0] * (array.ndim - 1), place(index, slab)))
        start += len(slab)
    return chunked(array.shape, *chunks)


def send_chunked(client, source, op="sum", **fields):
    return client.send_fields("/reduce", {"op": op, "chunked": source} | fields)
