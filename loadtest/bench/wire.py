"""Arrays to request bodies, and replies to arrays."""

import io
import json
import math
import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bench.arrays import BFLOAT16, Array, name_of
from bench.client import Piece, Reply, Request

JSON = "application/json"
NPY = "application/x-npy"
NPZ = "application/x-npz"
SAFETENSORS = "application/x-safetensors"

_BOUNDARY = "6f1d3c0b9a8e47d2b5c4e7f0a1938d26"
# Those of the scans, and all that an operation on bfloat16 can give.
_SAFETENSORS_DTYPES: dict[str, np.dtype[Any]] = {
    "F32": np.dtype("<f4"),
    "BF16": BFLOAT16,
    "I64": np.dtype("<i8"),
    "BOOL": np.dtype("?"),
}


def raw(array: Array) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def npy_header(descr: str, shape: tuple[int, ...]) -> bytes:
    header = io.BytesIO()
    fields = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, fields)
    return header.getvalue()


def npy(array: Array) -> list[Piece]:
    return [npy_header(array.dtype.str, array.shape), raw(array)]


def safetensors(array: Array) -> list[Piece]:
    """A file whose one tensor, of float32, is named `x`."""
    entry = {"dtype": "F32", "shape": array.shape, "data_offsets": [0, array.nbytes]}
    header = json.dumps({"x": entry}).encode()
    header += b" " * (-len(header) % 8)
    return [struct.pack("<Q", len(header)) + header, raw(array)]


def json_request(path: str, fields: Mapping[str, object]) -> Request:
    headers = {"Content-Type": JSON, "Accept": NPY}
    return Request(path, [json.dumps(fields).encode()], headers)


def npy_request(path: str, array: Array) -> Request:
    """A request whose whole body is the array. Its fields go in the query string of `path`."""
    return Request(path, npy(array), {"Content-Type": NPY, "Accept": NPY})


def store_request(name: str, array: Array) -> Request:
    shape = ",".join(map(str, array.shape))
    path = f"/tensors/{name}?dtype={name_of(array.dtype)}&shape={shape}"
    return Request(path, [raw(array)], {"Content-Type": "application/octet-stream"}, "PUT")


def form_request(
    path: str,
    fields: Mapping[str, object],
    files: Mapping[str, Sequence[Piece]],
    accept: str = SAFETENSORS,
) -> Request:
    body: list[Piece] = []
    for name, pieces in {"request": [json.dumps(fields).encode()], **files}.items():
        # FastAPI reads a part that has no file name as text.
        names = f'name="{name}"' + (f'; filename="{name}"' if name in files else "")
        head = f"--{_BOUNDARY}\r\nContent-Disposition: form-data; {names}\r\n\r\n"
        body += [head.encode(), *pieces, b"\r\n"]
    body.append(f"--{_BOUNDARY}--\r\n".encode())
    content_type = f"multipart/form-data; boundary={_BOUNDARY}"
    return Request(path, body, {"Content-Type": content_type, "Accept": accept})


def multipart_request(
    path: str, fields: Mapping[str, object], arrays: Sequence[Array], stored: Sequence[str] = ()
) -> Request:
    """A request to /einsum or /reduce with each array as a file part, or by its `stored` name."""
    files: dict[str, list[Piece]] = {}
    tensors: list[dict[str, object]] = []
    # .npy cannot hold bfloat16, in either direction.
    accept = SAFETENSORS if any(array.dtype == BFLOAT16 for array in arrays) else NPY
    for index, array in enumerate(arrays):
        name = f"x{index}"
        if stored:
            tensors.append({"ref": stored[index]})
        elif array.dtype == BFLOAT16:
            files[name] = [raw(array)]
            tensors.append({"part": name, "dtype": name_of(array.dtype), "shape": array.shape})
        else:
            files[name] = npy(array)
            tensors.append({"part": name})
    inputs = {"operands": tensors} if path == "/einsum" else {"input": tensors[0]}
    return form_request(path, {**fields, **inputs}, files, accept)


def outputs_of(reply: Reply) -> dict[str, Array]:
    """The tensors of a safetensors reply, as views of its body."""
    (length,) = struct.unpack_from("<Q", reply.body)
    entries = json.loads(reply.body[8 : 8 + length])
    entries.pop("__metadata__", None)
    data = memoryview(reply.body)[8 + length :]
    outputs = {}
    for name, entry in entries.items():
        start, end = entry["data_offsets"]
        dtype = _SAFETENSORS_DTYPES[entry["dtype"]]
        outputs[name] = np.frombuffer(data[start:end], dtype).reshape(entry["shape"])
    return outputs


def result_of(reply: Reply) -> Array:
    """The reply's one tensor, as a view of its body unless that is JSON."""
    if reply.headers["Content-Type"] == JSON:
        result = json.loads(reply.body)["result"]
        return np.array(result["data"], result["dtype"])
    if reply.headers["Content-Type"] == SAFETENSORS:
        return outputs_of(reply)["result"]
    file = io.BytesIO(reply.body)
    np.lib.format.read_magic(file)
    shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    # Always read as row-major, so that a reply in Fortran order is a wrong answer.
    return np.frombuffer(reply.body, dtype, math.prod(shape), file.tell()).reshape(shape)
