"""Builds ONNX models from ONNX's text syntax, and posts them to /onnx."""

import json

import numpy as np
import onnx
from onnx import helper, numpy_helper

from harness.files import npy
from harness.graphs import outputs_of
from harness.tensors import BFLOAT16, as_base64


def declare(name, dtype, shape):
    """In `shape`, a string or None is a dimension of any size."""
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element, shape)


def model_of(nodes, inputs, outputs="y", opset=21, initializers=None, shapes=None):
    """Each array of `inputs` is declared with its dtype, and with its shape unless in `shapes`."""
    graph = onnx.parser.parse_graph(f"main () => () {{ {nodes} }}")
    for name, array in inputs.items():
        graph.input.append(declare(name, array.dtype, (shapes or {}).get(name, array.shape)))
    graph.output.extend(map(helper.make_empty_tensor_value_info, outputs.split()))
    for name, array in (initializers or {}).items():
        graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    return with_opset(graph, opset)


def with_opset(graph, opset):
    """The model, with its outputs' types inferred as an exporter would write them."""
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", opset)])
    model.ir_version = max(model.ir_version, 4)  # Before 4, initializers had to be inputs too.
    inferred = onnx.shape_inference.infer_shapes(model).graph.output
    for output, typed in zip(model.graph.output, inferred, strict=True):
        output.CopyFrom(typed)
    return model


def post_model(client, model, parts=None, headers=None, **fields):
    """`model` may be bytes. Each array of `parts` is a .npy part, if that can hold its dtype."""
    files = {"model": model if isinstance(model, bytes) else model.SerializeToString()}
    for name, array in (parts or {}).items():
        if array.dtype == BFLOAT16:
            fields["inputs"] = fields.get("inputs", {}) | {name: array}
        else:
            files[name] = npy(array)
    request = {"request": json.dumps(fields, default=as_base64)} if fields else {}
    return client.post("/onnx", data=request, files=files, headers=headers)


def post_to(backend, model, parts=None):
    return post_model(backend.server.client, model, parts, **backend.options)


def run_model(backend, model, parts=None):
    return outputs_of(post_to(backend, model, parts), backend.device)
