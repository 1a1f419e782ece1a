"""Where ONNX differs from NumPy, or from its own older opsets, answers are ONNX Runtime's."""

import re

import numpy as np
import pytest

from harness.devices import ON_EACH_DEVICE
from harness.graphs import outputs_of
from harness.onnx_models import model_of, post_model, post_to, run_model
from harness.replies import assert_problem
from oracle.onnx_outputs import assert_outputs, onnx_runtime
from sampling.values import seeded

rng = seeded("onnx ops")

# A model's inputs are those of these that it names.
INPUTS = {
    "x": rng.standard_normal((2, 3, 4), "float32"),
    "positive": rng.uniform(0.5, 2, (2, 3, 4)).astype("float32"),
    "matrix": rng.standard_normal((4, 3), "float32"),
    "row": rng.standard_normal(4, "float32"),
    "thin": rng.standard_normal((1, 3, 1), "float32"),
    "scalar": np.array(-2.5, "float32"),
    "empty": np.zeros((2, 0, 3), "float32"),
    "odd": np.array([np.nan, -np.inf, np.inf, 0, 1], "float32"),
    "ties": np.array([[1, 3, 3, 1], [2, 2, 2, 2], [0, 5, 0, 5]], "float32"),
    "half": rng.standard_normal((3, 4)).astype("float16"),
    "whole": np.array([[7, -7, 9, -2], [-8, 3, -1, -5], [0, 6, 4, 1]], "int32"),
    "divisor": np.array([2, 2, -4, -3], "int32"),
    "big": np.array([2**62 + 1, -(2**62) - 3, 2**53 + 1]),
    "octets": np.array([[200, 100], [3, 255]], "uint8"),
    "index": np.array([[-1, 0], [2, -3]], "int32"),
}


def ints(name, *values):
    return f"{name} = Constant<value = int64[{len(values)}] {{{', '.join(map(str, values))}}}>() "


def sliced(start, end, step):
    bounds = ints("s", start) + ints("e", end) + ints("a", -1) + ints("d", step)
    return bounds + "y = Slice(x, s, e, a, d)"


def model_and_inputs(opset, nodes):
    words = re.findall(r"\w+", nodes)
    inputs = {name: array for name, array in INPUTS.items() if name in words}
    outputs = " ".join(name for name in ("y", "z") if name in words)
    return model_of(nodes, inputs, outputs, opset), inputs


REDUCTIONS = ["Sum", "Mean", "Prod", "Max", "Min", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"]
LOWEST, HIGHEST = -(2**63), 2**63 - 1

# Each is an opset and the nodes, whose outputs are `y` and perhaps `z`.
MODELS = {
    "axes as attributes": [
        *((8, f"y = Reduce{op}<axes = [0, 2]>(positive)") for op in REDUCTIONS),
        *((12, f"y = Reduce{op}<axes = [-2], keepdims = 0>(positive)") for op in REDUCTIONS),
        *((17, f"y = Reduce{op}<axes = [1]>(positive)") for op in REDUCTIONS[1:]),
        (11, "y = ReduceSum(x)"),
        (11, "y = Squeeze<axes = [-1]>(thin)"),
        (8, "y = Squeeze(thin)"),
        (11, "y = Unsqueeze<axes = [-1, 0, 2]>(matrix)"),
    ],
    "other attributes that became inputs": [
        (9, "y = Slice<starts = [1, -3], ends = [1000, -1], axes = [1, 2]>(x)"),
        (8, "y = Slice<starts = [1], ends = [2]>(x)"),
        (11, "y, z = Split<axis = -1, split = [1, 3]>(x)"),
        (8, "y, z = Split(x)"),
        (9, "y, z = TopK<k = 2, axis = 1>(x)"),
        (10, ints("k", 3) + "y, z = TopK(ties, k)"),
        (10, "y = Clip<min = -0.5, max = 0.25>(x)"),
        (8, "y = Clip<max = 0.25>(x)"),
        (8, "y = Gemm<transA = 1, alpha = 0.5, beta = 2.0>(matrix, matrix, scalar)"),
    ],
    "softmax over the trailing axes before opset 13": [
        (opset, f"y = {op}{axis}(x)")
        for op in ("Softmax", "LogSoftmax")
        for opset in (11, 12, 13)
        for axis in ("", "<axis = 0>", "<axis = -2>")
    ],
    "no axes": [
        *((18, f"y = Reduce{op}<noop_with_empty_axes = 1>(positive)") for op in REDUCTIONS),
        *((18, f"y = Reduce{op}<noop_with_empty_axes = 1>(x)") for op in ("L1", "L2")),
        (18, ints("a") + "y = ReduceMax<keepdims = 0>(x, a)"),
        (13, 'y = ReduceSum(x, "")'),
        (18, "y = ReduceSum(scalar)"),
        (21, "y = Squeeze(thin)"),
        (21, "y = Transpose(x)"),
    ],
    "integers keep their dtype": [
        *(
            (18, ints("a", 1) + f"y = Reduce{op}(whole, a)")
            for op in ("Sum", "Mean", "Prod", "L1", "L2", "SumSquare")
        ),
        (18, "y = ReduceMax(octets)"),
        (14, "a = Constant<value_int = -1>() y = CumSum<reverse = 1, exclusive = 1>(whole, a)"),
        (21, "y = MatMul(whole, divisor)"),
        (21, 'y = Einsum<equation = "ij, j -> i">(whole, divisor)'),
        (21, "y = Div(whole, divisor)"),
        (21, "d = Constant<value_int = 3>() y = Div(big, d)"),
        (21, "y = Mul(octets, octets)"),
        (21, "e = Constant<value_float = 2.0>() y = Pow(whole, e)"),
        (21, "y = Pow(ties, divisor)"),
        (21, "y = Relu(whole)"),
    ],
    "ties and values that are not finite": [
        *(
            (13, f"y = {op}<axis = {axis}, select_last_index = {last}>(ties)")
            for op in ("ArgMax", "ArgMin")
            for axis, last in [(1, 0), (1, 1), (0, 1)]
        ),
        (11, "y = ArgMax(x)"),
        (11, ints("k", 3) + "y, z = TopK<largest = 0>(ties, k)"),
        (21, "y = Max(odd, scalar)  z = Min(scalar, odd, scalar)"),
        (21, "y = IsInf<detect_negative = 0, detect_positive = 0>(odd)  z = IsNaN(odd)"),
        (21, "y = Cast<to = 9>(odd)  z = Sigmoid(odd)"),
    ],
    "constants and casts": [
        (21, "y = Constant<value_floats = [1.5, -2.0]>()  z = Constant<value_ints = [-1, 7]>()"),
        (21, ints("s", 2, 0) + "y = ConstantOfShape(s)"),
        (21, ints("s") + "y = ConstantOfShape<value = bool[1] {1}>(s)"),
        (21, "y = Cast<to = 6>(scalar)  z = Cast<to = 3>(octets)"),
        (21, "y = CastLike(whole, half)  z = Add(y, half)"),
        (21, "y = Shape(scalar)  z = Size(empty)"),
        (21, "y = Mean(x, row, scalar)  z = Sum(thin, row)"),
    ],
    "slices are clamped": [
        (13, sliced(*bounds))
        for bounds in [
            (0, HIGHEST, 1),
            (LOWEST, HIGHEST, 3),
            (-1, LOWEST, -1),
            (HIGHEST, LOWEST, -2),
            (3, 0, -1),
            (1, 3, -1),
            (-9, LOWEST, -1),
            (4, 9, 1),
        ]
    ],
    "shapes": [
        (21, ints("s", 0, -1) + "y = Reshape(x, s)"),
        (21, ints("s", 0, 0, 5) + "y = Reshape(empty, s)"),
        (21, ints("s", 2, 1, 4) + "y = Expand(thin, s)"),
        (21, ints("s", 1) + "y = Expand(x, s)"),
        (21, "y = Flatten<axis = 3>(x)  z = Flatten<axis = 0>(scalar)"),
        (21, ints("s", 0, 3) + "y, z = Split<axis = 1>(x, s)"),
        (18, "y, z = Split<axis = 1, num_outputs = 2>(x)"),
        (21, "y = Gather<axis = -2>(x, index)"),
        (21, "i = Constant<value_int = -1>() y = Gather<axis = 1>(x, i)"),
        (21, "y = GatherElements(matrix, index)  z = GatherElements<axis = 1>(matrix, index)"),
        (21, "y = MatMul(x, row)  z = MatMul(row, matrix)"),
    ],
}


@ON_EACH_DEVICE
@pytest.mark.parametrize("subject", MODELS)
def test_agrees_with_onnx_runtime(backend, subject):
    failures = []
    for opset, nodes in MODELS[subject]:
        model, inputs = model_and_inputs(opset, nodes)
        expected = onnx_runtime(model, inputs)
        try:
            assert_outputs(run_model(backend, model, inputs), expected)
        except AssertionError as error:
            failures.append(f"opset {opset}, {nodes}: {error}")
    assert not failures, "\n".join(failures)


def test_an_integer_sum_wraps_in_its_own_dtype(client):
    inputs = {"x": np.full(3, 2**30, "int32")}
    model = model_of("y = ReduceSum<keepdims = 0>(x)", inputs)
    expected = {"y": inputs["x"].sum(dtype="int32")}
    assert_outputs(outputs_of(post_model(client, model, inputs)), expected)


@ON_EACH_DEVICE
def test_integer_division_never_traps(backend):
    inputs = {"a": np.array([LOWEST, 7, 7]), "b": np.array([-1, 0, -2])}
    quotients = run_model(backend, model_of("y = Div(a, b)", inputs), inputs)["y"]
    assert quotients.tolist() == [LOWEST, 0, -3]


@ON_EACH_DEVICE
@pytest.mark.parametrize("op", ["Gather", "GatherElements"])
def test_an_index_out_of_range(backend, op):
    for index in 4, -5:
        inputs = {"x": INPUTS["row"], "i": np.array([0, index])}
        reply = post_to(backend, model_of(f"y = {op}(x, i)", inputs), inputs)
        assert_problem(reply, 422, "index", code="invalid")


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Add(x, matrix)",
        "y = Add(x)",
        "y = Neg(x, x)",
        'y = Add(x, "")',
        "y, z = Neg(x)",
        "y = MatMul(matrix, matrix)",
        "y = Gemm(matrix, x)",
        "y = Einsum(x)",
        'y = Einsum<equation = "ij->i">(x)',
        "y = Softmax<axis = 3>(x)",
        "y = Softmax<axis = 1.5>(x)",
        "y = Transpose<perm = [0, 0, 1]>(x)",
        "y = Concat(x, x)",
        "y = Cast(x)",
        "y = Constant()",
        "y = Gather(x, row)",
        "y = Reshape(x, row)",
        "y = Flatten<axis = 4>(x)",
        "y, z = Split<axis = 1, num_outputs = 0>(x)",
        ints("s", 1, 1) + "y, z = Split<axis = 1>(x, s)",
        ints("s", -1, 4) + "y, z = Split<axis = 1>(x, s)",
        ints("s", -1, -1) + "y = Reshape(x, s)",
        ints("s", 5, -1) + "y = Reshape(x, s)",
        ints("s", 2, 3, 4, 0) + "y = Reshape(x, s)",
        ints("s", 5) + "y = Expand(x, s)",
        ints("s", -2) + "y = ConstantOfShape(s)",
        ints("a", 1) + "y = Squeeze(x, a)",
        ints("a", 1, 1) + "y = Unsqueeze(x, a)",
        ints("a", LOWEST) + "y = ReduceSum(x, a)",
        ints("k", 5) + "y, z = TopK(x, k)",
        ints("k", -1) + "y, z = TopK(x, k)",
        ints("k") + "y, z = TopK(x, k)",
        sliced(0, 2, 0),
        "a = Constant<value_int = 0>() b = Constant<value_int = 5>() y = Range(a, b, a)",
    ],
)
def test_a_wrong_node(client, nodes):
    op = re.findall(r"= ([A-Z]\w+)", nodes)[-1]
    assert_problem(post_model(client, *model_and_inputs(21, nodes)), 422, op, code="invalid")
