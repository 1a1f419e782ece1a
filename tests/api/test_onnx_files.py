"""Model files that are unsupported, inconsistent or damaged, and sound ones in odd encodings."""

import struct

import numpy as np
import onnx
import pytest
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper

from harness.files import npy
from harness.graphs import outputs_of
from harness.onnx_models import model_of, post_model
from harness.protobuf import delimited, fixed, integer
from harness.replies import REFUSED, assert_problem
from harness.tensors import assert_identical
from sampling.values import seeded

X = np.arange(6, dtype="float32").reshape(2, 3)
W = np.array([1, 2, 3], "float32")
INPUTS = {"x": X}

# Field numbers, from onnx.proto.
MODEL_GRAPH, GRAPH_NODE, GRAPH_INITIALIZER, NODE_ATTRIBUTE, ATTRIBUTE_GRAPH = 7, 1, 5, 5, 6
DIMS, DATA_TYPE, FLOAT_DATA, INT64_DATA, NAME = 1, 2, 4, 7, 8


def weighted():
    return model_of("y = Mul(x, w)", INPUTS, initializers={"w": W})


def with_graph_fields(model, fields):
    graph = model.graph.SerializeToString() + fields
    model.ClearField("graph")
    return model.SerializeToString() + delimited(MODEL_GRAPH, graph)


def looping():
    nodes = """
        axes = Constant<value_ints = [0]>()  start = ReduceSum<keepdims = 0>(x, axes)
        last, y = Scan(start, x) <num_scan_inputs = 1, scan_output_axes = [1],
            body = step (float[3] h, float[3] row) => (float[3] next, float[3] out) {
                next = Add(h, row)  out = Mul(next, w)
            }>"""
    return model_of(nodes, INPUTS, initializers={"w": W}).SerializeToString()


def test_every_unsupported_op_is_listed(client):
    nodes = """
        a = Erf(x)  b = Erf(a)  c = Neg(b)  d = com.example.Relu(c)
        y = Scan(d) <num_scan_inputs = 1, body = outer (row) => (rows) {
            e = Floor(row)
            rows = Scan(e) <num_scan_inputs = 1, body = inner (f) => (g) { g = Softsign(f) }>
        }>"""
    model = model_of("y = Neg(x)", INPUTS)
    model.graph.ClearField("node")
    model.graph.node.extend(onnx.parser.parse_graph(f"main () => () {{ {nodes} }}").node)
    model.opset_import.append(helper.make_opsetid("com.example", 1))
    reply = post_model(client, model, INPUTS)
    words = "Erf", "Floor", "Softsign", "com.example"
    assert assert_problem(reply, 422, *words, code="unsupported")["detail"].count("Erf") == 1


def test_the_default_domain_by_its_name_beside_unused_ones(client):
    model = weighted()
    model.graph.node[0].domain = model.opset_import[0].domain = "ai.onnx"
    model.opset_import.insert(0, helper.make_opsetid("ai.onnx.ml", 3))
    assert_identical(outputs_of(post_model(client, model, INPUTS))["y"], X * W)


@pytest.mark.parametrize("place", ["initializer", "constant"])
def test_external_data_is_refused(client, tmp_path, place):
    (tmp_path / "weights").write_bytes(W.tobytes())
    external = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[3])
    external.data_location = TensorProto.EXTERNAL
    external.external_data.add(key="location", value=str(tmp_path / "weights"))
    model = weighted()
    model.graph.ClearField("initializer")
    if place == "initializer":
        model.graph.initializer.append(external)
    else:
        model.graph.node.insert(0, helper.make_node("Constant", [], ["w"], value=external))
    assert_problem(post_model(client, model, INPUTS), 422, "external", code="unsupported")


@pytest.mark.parametrize("wrap", [helper.make_sequence_type_proto, helper.make_optional_type_proto])
def test_an_input_that_is_not_a_tensor(client, wrap):
    model = model_of("y = Identity(x)", INPUTS)
    declared = model.graph.input[0].type
    declared.CopyFrom(wrap(declared))
    assert_problem(post_model(client, model, INPUTS), 422, "sequences", code="unsupported")


@pytest.mark.parametrize("element", ["STRING", "FLOAT8E4M3FN", "INT4"])
def test_an_initializer_of_another_dtype(client, element):
    model = weighted()
    values = [b"a", b"b", b"c"] if element == "STRING" else W
    foreign = helper.make_tensor("w", getattr(TensorProto, element), [3], values)
    model.graph.initializer[0].CopyFrom(foreign)
    assert_problem(post_model(client, model, INPUTS), 422, code="unsupported")


@pytest.mark.parametrize(
    "fields",
    [
        {"dims": [3], "raw_data": bytes(11)},
        {"dims": [3], "raw_data": bytes(16)},
        {"dims": [3], "float_data": [1, 2]},
        {"dims": [3], "int64_data": [1, 2, 3]},
        {"dims": [3]},
        {"dims": [-1, -3], "raw_data": bytes(12)},
        {"dims": [1 << 40], "raw_data": bytes(12)},
        {"dims": [1 << 32, 1 << 32], "raw_data": b""},
        {"dims": [1] * 65, "raw_data": bytes(4)},
    ],
    ids=str,
)
def test_an_initializer_whose_data_does_not_fill_its_shape(client, fields):
    model = weighted()
    model.graph.initializer[0].CopyFrom(TensorProto(name="w", data_type=1, **fields))
    assert_problem(post_model(client, model, INPUTS), (*REFUSED, 413))


@pytest.mark.parametrize(
    ("nodes", "culprit"),
    [
        ("y = Add(x, ghost)", "ghost"),
        ("ping = Add(x, pong)  pong = Neg(ping)  y = Neg(pong)", "pong"),
        ("itself = Add(x, itself)  y = Neg(itself)", "itself"),
        ("twice = Neg(x)  twice = Abs(x)  y = Neg(twice)", "twice"),
    ],
)
def test_undefined_names_cycles_and_second_definitions(client, nodes, culprit):
    reply = post_model(client, model_of(nodes, INPUTS), INPUTS)
    assert_problem(reply, 422, culprit, code="invalid")


def test_an_output_that_nothing_defines(client):
    model = model_of("y = Neg(x)", INPUTS, "y ghost")
    assert_problem(post_model(client, model, INPUTS), 422, "ghost", code="invalid")


@pytest.mark.parametrize("field", ["graph", "opset_import"])
def test_a_model_without_an_essential_field(client, field):
    model = weighted()
    model.ClearField(field)
    assert_problem(post_model(client, model, INPUTS), REFUSED)


def test_a_request_without_a_model(client):
    assert_problem(client.post("/onnx", files={"x": npy(X)}), 422, "model")
    assert_problem(client.post("/onnx", json={"inputs": {"x": [1]}}), (415, 422), "model")


@pytest.mark.parametrize(
    "content",
    [b"", npy(X), b'{"graph": {}}', b"\x08" + b"\xff" * 20, delimited(MODEL_GRAPH, b"", 1 << 62)],
    ids=["nothing", "npy", "JSON", "an endless number", "a false length"],
)
def test_a_file_that_is_no_model(client, content):
    assert_problem(post_model(client, content, INPUTS), REFUSED)


def test_a_truncated_model(client):
    whole = looping()
    outputs_of(post_model(client, whole, INPUTS))
    for length in sorted({*range(0, len(whole), 7), *range(len(whole) - 8, len(whole))}):
        try:
            onnx.load_model_from_string(whole[:length])
            statuses = REFUSED  # Cut between two fields.
        except DecodeError:
            statuses = 400
        assert_problem(post_model(client, whole[:length], INPUTS), statuses)


def test_a_corrupt_model_is_computed_or_refused(client):
    rng, whole = seeded("corruption"), looping()
    for _ in range(200):
        content = bytearray(whole)
        content[rng.integers(len(whole))] ^= 1 << rng.integers(8)
        reply = post_model(client, bytes(content), INPUTS)
        if reply.ok:
            outputs_of(reply)
        else:
            assert_problem(reply, (*REFUSED, 413))
    client.assert_serving()


def test_graphs_nested_past_the_depth_limit(client):
    fields = b""
    for _ in range(2000):
        attribute = delimited(NODE_ATTRIBUTE, delimited(ATTRIBUTE_GRAPH, fields))
        fields = delimited(GRAPH_NODE, attribute)
    assert_problem(post_model(client, with_graph_fields(weighted(), fields), INPUTS), 413)


def test_unknown_fields_are_skipped(client):
    unknown = (
        integer(900, -1) + fixed(901, bytes(4)) + fixed(902, bytes(8)) + delimited(903, b"\xff")
    )
    content = unknown + with_graph_fields(weighted(), unknown)
    assert_identical(outputs_of(post_model(client, content, INPUTS))["y"], X * W)


def test_repeated_numbers_packed_or_not(client):
    floats = [struct.pack("<f", value) for value in W]
    w = delimited(DIMS, b"\x01\x03") + integer(DATA_TYPE, TensorProto.FLOAT) + delimited(NAME, b"w")
    w += fixed(FLOAT_DATA, floats[0]) + delimited(FLOAT_DATA, floats[1] + floats[2])
    size = integer(INT64_DATA, -1) + integer(INT64_DATA, 2) + delimited(NAME, b"size")
    size += integer(DIMS, 2) + integer(DATA_TYPE, TensorProto.INT64)
    fields = delimited(GRAPH_INITIALIZER, w) + delimited(GRAPH_INITIALIZER, size)
    content = with_graph_fields(model_of("z = Mul(x, w)  y = Reshape(z, size)", INPUTS), fields)
    assert_identical(outputs_of(post_model(client, content, INPUTS))["y"], (X * W).reshape(-1, 2))


def test_constants_whose_zero_or_empty_list_is_left_out(client):
    nodes = """
        a = Constant<value_int = 0>()  b = Constant<value_float = 0.0>()
        c = Constant<value_ints = [0]>()  d = Constant<value_floats = [0.0]>()"""
    model = model_of(nodes, {})
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in "abcd")
    for node, field in zip(model.graph.node, ["i", "f", "ints", "floats"], strict=True):
        node.attribute[0].ClearField(field)
    outputs = outputs_of(post_model(client, model, {}))
    expected = [((), "int64"), ((), "float32"), (0, "int64"), (0, "float32")]
    for name, (shape, dtype) in zip("abcd", expected, strict=True):
        assert_identical(outputs[name], np.zeros(shape, dtype))
