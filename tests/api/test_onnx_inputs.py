"""How tensors reach a model, as inputs and as initializers, and how its outputs come back."""

import json

import numpy as np
import pytest
import safetensors.numpy
from onnx import helper, numpy_helper

from harness.files import NPY, NPZ, SAFETENSORS, load, npy
from harness.graphs import outputs_of
from harness.onnx_models import model_of, post_model
from harness.replies import assert_computed, assert_problem
from harness.stored import assert_entry, assert_holds, put, ref
from harness.tensors import DTYPES, assert_identical
from sampling.values import seeded, tensor

A = np.arange(6, dtype="float32").reshape(2, 3)
B = np.array([10, 20, 30], "float32")


def adder(outputs="y", **options):
    return model_of("y = Add(a, b)  z = Neg(y)", {"a": A, "b": B}, outputs, **options)


def y_of(reply):
    return outputs_of(reply)["y"]


def test_inputs_as_parts_or_in_the_request(client):
    model = adder()
    assert_identical(y_of(post_model(client, model, {"a": A, "b": B})), A + B)
    assert_identical(y_of(post_model(client, model, inputs={"a": A, "b": B})), A + B)
    assert_identical(y_of(post_model(client, model, {"b": B}, inputs={"a": A})), A + B)
    renamed = {"a": {"part": "left"}, "b": B}
    assert_identical(y_of(post_model(client, model, {"left": A}, inputs=renamed)), A + B)


def test_a_part_for_each_field_with_the_model_last(client):
    parts = [
        ("a", npy(A)),
        ("inputs", json.dumps({"b": B.tolist()})),
        ("encoding", "flat"),
        ("model", adder().SerializeToString()),
    ]
    reply = client.post("/onnx", files=parts)
    assert_identical(y_of(reply), A + B)
    assert reply.json()["outputs"]["y"]["data"] == (A + B).ravel().tolist()


def test_names_as_exporters_write_them(client):
    inputs = {"input.1": A, "/encoder/Add:0": B}
    model = model_of('"onnx::Add_3" = Add("input.1", "/encoder/Add:0")', inputs, "onnx::Add_3")
    assert_identical(outputs_of(post_model(client, model, inputs))["onnx::Add_3"], A + B)


def test_an_input_with_the_name_of_a_field_goes_in_inputs(client):
    inputs = {"model": A, "device": B}
    model = model_of("y = Add(model, device)", inputs)
    assert_identical(y_of(post_model(client, model, inputs=inputs)), A + B)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "float16", "bfloat16", "float32"])
def test_an_untyped_input_takes_the_declared_dtype(client, dtype):
    x = np.array([1, 0]).astype(dtype)
    model = model_of("y = Identity(x)", {"x": x})
    data = [True, False] if dtype == "bool" else [1, 0]
    for untyped in data, {"data": data, "shape": [2]}:
        assert_identical(y_of(post_model(client, model, inputs={"x": untyped})), x)


@pytest.mark.parametrize("data", [[2.5], [256], [-1]])
def test_an_untyped_input_is_never_truncated_or_wrapped(client, data):
    model = model_of("y = Identity(x)", {"x": np.zeros(1, "uint8")})
    assert_problem(post_model(client, model, inputs={"x": data}), 422, "uint8", pointer="/inputs/x")


def test_a_typed_input_must_have_the_declared_dtype(client):
    reply = post_model(client, adder(), {"a": A}, inputs={"b": B.astype("float64")})
    assert_problem(reply, 422, "float32", "float64", code="invalid", pointer="/inputs/b")


def test_only_fixed_dimensions_bind_an_input(client):
    taller = np.ones((5, 3), "float32")
    for shape in ["n", 3], [None, 3], None:
        model = adder(shapes={"a": shape})
        assert_identical(y_of(post_model(client, model, {"a": taller, "b": B})), taller + B)
    for wrong in taller, A[0], A[None]:
        reply = post_model(client, adder(), inputs={"a": wrong, "b": B})
        assert_problem(reply, 422, code="invalid", pointer="/inputs/a")


def test_missing_unknown_and_repeated_inputs(client):
    model = model_of("y = Add(left, right)", {"left": A, "right": B})
    given = {"left": A, "right": B}
    assert_problem(post_model(client, model, {"left": A}), 422, "right")
    assert_problem(post_model(client, model, given | {"other": B}), 422, "other")
    assert_problem(post_model(client, model, given, inputs={"other": B}), 422, "other")
    assert_problem(post_model(client, model, given, inputs={"right": B}), 422, "right")


def test_an_input_overrides_the_initializer_of_its_name(client):
    model = adder(initializers={"b": B})
    assert_identical(y_of(post_model(client, model, {"a": A})), A + B)
    assert_identical(y_of(post_model(client, model, {"a": A, "b": -B})), A - B)


def test_an_overridden_initializer_decides_a_shape(client):
    size = np.array([3, 2])
    model = model_of("y = Reshape(a, size)", {"a": A, "size": size}, initializers={"size": size})
    assert y_of(post_model(client, model, {"a": A})).shape == (3, 2)
    assert y_of(post_model(client, model, {"a": A, "size": np.array([1, 6])})).shape == (1, 6)


@pytest.mark.parametrize("dtype", DTYPES)
def test_initializers_in_raw_and_typed_fields(client, dtype):
    rng = seeded("initializers", dtype)
    for shape in (2, 5), (), (0, 3):
        values = tensor(rng, shape, dtype)
        raw = numpy_helper.from_array(values, "w")
        typed = helper.make_tensor("w", raw.data_type, shape, values.ravel())
        assert not typed.HasField("raw_data")
        for initializer in raw, typed:
            model = model_of("y = Identity(w)", {}, initializers={"w": values})
            model.graph.initializer[0].CopyFrom(initializer)
            assert_identical(y_of(post_model(client, model, encoding="base64")), values)


def test_outputs_that_are_inputs_and_initializers(client):
    model = model_of("y = Neg(a)", {"a": A}, "w y a", initializers={"w": B})
    outputs = outputs_of(post_model(client, model, {"a": A}))
    assert list(outputs) == ["w", "y", "a"]
    for actual, expected in zip(outputs.values(), [B, -A, A], strict=True):
        assert_identical(actual, expected)


def test_binary_replies(client):
    def post(outputs, accept):
        return post_model(client, adder(outputs), {"a": A, "b": B}, {"Accept": accept})

    for accept, read in (NPZ, load), (SAFETENSORS, safetensors.numpy.load):
        assert_computed(reply := post("y z", accept))
        outputs = read(reply.content)
        assert sorted(outputs) == ["y", "z"]
        assert_identical(outputs["z"], -(A + B))
    assert_computed(reply := post("y", NPY))
    assert_identical(load(reply.content), A + B)
    assert_problem(post("y z", NPY), 406)


def test_stored_inputs_and_outputs(client):
    put(client, "onnx-a", A)
    put(client, "onnx-size", np.array([3, 2]))
    model = model_of("y = Reshape(a, size)  z = Neg(y)", {"a": A, "size": np.array([3, 2])}, "y z")
    inputs = {"a": ref("onnx-a"), "size": ref("onnx-size")}
    reply = post_model(client, model, inputs=inputs, store={"z": "onnx-z"})
    assert_computed(reply)
    outputs = reply.json()["outputs"]
    assert outputs["y"]["data"] == A.reshape(3, 2).tolist()
    assert_entry(outputs["z"], "onnx-z", -A.reshape(3, 2))
    assert_holds(client, "onnx-z", -A.reshape(3, 2))
