"""The shape arithmetic that exporters write is folded while planning, for any size of input."""

import numpy as np
import pytest

from harness.devices import ON_EACH_DEVICE
from harness.graphs import outputs_of
from harness.onnx_models import model_of, post_model, run_model
from harness.replies import assert_problem
from oracle.onnx_outputs import assert_outputs, onnx_runtime
from sampling.values import seeded

# `x` is [batch, time, 6].
DIMENSIONS = """
    zero = Constant<value_int = 0>()  one = Constant<value_int = 1>()
    two = Constant<value_int = 2>()   at0 = Constant<value_ints = [0]>()
    at1 = Constant<value_ints = [1]>()  at2 = Constant<value_ints = [2]>()
    rest = Constant<value_ints = [-1]>()
    shape = Shape(x)
    b = Gather(shape, zero)  t = Gather(shape, one)  d = Gather(shape, two)
    b1 = Unsqueeze(b, at0)  t1 = Unsqueeze(t, at0)  d1 = Unsqueeze(d, at0)
"""

MODELS = {
    "causal attention in two heads": """
        width = Div(d1, at2)  split = Concat<axis = 0>(b1, t1, at2, width)
        heads = Reshape(x, split)
        q = Transpose<perm = [0, 2, 1, 3]>(heads)  k = Transpose<perm = [0, 2, 3, 1]>(heads)
        real = Cast<to = 1>(width)  scale = Sqrt(real)
        products = MatMul(q, k)  scores = Div(products, scale)
        positions = Range(zero, t, one)  column = Unsqueeze(positions, at1)
        seen = LessOrEqual(positions, column)  never = Constant<value_float = -1e30>()
        masked = Where(seen, scores, never)  weights = Softmax(masked)
        mixed = MatMul(weights, q)  back = Transpose<perm = [0, 2, 1, 3]>(mixed)
        y = Reshape(back, shape)""",
    "expand with -1 for a kept size": """
        wanted = Concat<axis = 0>(t1, rest, rest, d1)  rank = Shape(wanted)
        ones = ConstantOfShape<value = int64[1] {1}>(rank)  minus = Mul(ones, rest)
        kept = Equal(wanted, minus)  target = Where(kept, ones, wanted)
        y = Expand(x, target)""",
    "the leading axes merged": """
        leading = Slice(shape, at0, rest)  rows = ReduceProd(leading)
        target = Concat<axis = 0>(rows, rest)  y = Reshape(x, target)""",
    "halves rotated": """
        up = Add(t1, at1)  first = Div(up, at2)  second = Sub(t1, first)
        sizes = Concat<axis = 0>(first, second)  head, tail = Split<axis = 1>(x, sizes)
        minus = Neg(tail)  y = Concat<axis = 1>(minus, head)""",
    "a size by way of floats": """
        real = Cast<to = 1>(t1)  share = Constant<value_float = 0.7>()  part = Mul(real, share)
        end = Cast<to = 7>(part)  y = Slice(x, at0, end, at1)""",
    "k within the length": """
        k = Min(t1, at2)  y, unused = TopK<axis = 1>(x, k)""",
    "axes from the rank": """
        rank = Size(shape)  axes = Range(one, rank, one)  total = ReduceSum(x, axes)
        count = Size(x)  divisor = CastLike(count, x)  y = Div(total, divisor)""",
    "the shape of a computed tensor": """
        gram = Einsum<equation = "btd,bsd->bts">(x, x)  doubled = Concat<axis = 1>(gram, gram)
        tail = Shape<start = -2>(doubled)  target = Concat<axis = 0>(tail, rest)
        y = Reshape(doubled, target)""",
    "a shape as the output": """
        squares = Mul(shape, shape)  y = CumSum(squares, zero)""",
    "a zero state, and shapes within and after a Scan": """
        size = Concat<axis = 0>(b1, d1)  start = ConstantOfShape(size)
        last, all = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [1],
            body = step (h, row) => (next, pairs) {
                next = Add(h, row)  own = Shape<end = 1>(next)
                target = Concat<axis = 0>(own, rest, at2)  cut = Reshape(next, target)
                pairs = ReduceMax<keepdims = 0>(cut, at2)
            }>
        steps = Shape<end = 1>(all)  flat = Concat<axis = 0>(steps, rest)
        y = Reshape(all, flat)""",
}


@ON_EACH_DEVICE
@pytest.mark.parametrize("name", MODELS)
def test_one_model_serves_inputs_of_several_sizes(backend, name):
    rng = seeded(name)
    sizes = [(2, 5, 6)] if backend.emulated else [(2, 5, 6), (1, 1, 6), (3, 8, 6)]
    samples = [{"x": rng.standard_normal(size, "float32")} for size in sizes]
    model = model_of(DIMENSIONS + MODELS[name], samples[0], shapes={"x": ["batch", "time", 6]})
    for inputs in samples:
        assert_outputs(run_model(backend, model, inputs), onnx_runtime(model, inputs))


@ON_EACH_DEVICE
def test_shapes_computed_from_small_inputs(backend):
    x = np.arange(24, dtype="float32")
    nodes = """
        rest = Constant<value_ints = [-1]>()  rows = Mul(n, n)
        target = Concat<axis = 0>(rows, rest)  y = Reshape(x, target)"""
    model = model_of(nodes, {"x": x, "n": np.array([1])})
    for n in 1, 2:
        outputs = run_model(backend, model, {"x": x, "n": np.array([n])})
        assert_outputs(outputs, {"y": x.reshape(n * n, -1)})


@pytest.mark.parametrize("source", ["state", "element"])
def test_a_shape_may_not_depend_on_a_scans_step(client, source):
    inputs = {"x": np.zeros(4, "float32"), "first": np.array([2, 2]), "all": np.full((3, 2), 2)}
    nodes = f"""last, y = Scan(first, all) <num_scan_inputs = 1,
        body = step (state, element) => (next, out) {{
            next = Max(state, element)  size = Abs({source})  out = Reshape(x, size)
        }}>"""
    assert_problem(post_model(client, model_of(nodes, inputs), inputs), 422, "Reshape")


@pytest.mark.parametrize(
    "nodes",
    [
        "y = ConstantOfShape(n)",
        "c = Constant<value_float = 1.0>()  y = Expand(c, n)",
        "a = Constant<value_int = 1>()  b = ReduceProd<keepdims = 0>(n)  y = Range(a, b, a)",
        "c = ConstantOfShape<value = int64[1] {1}>(n)  s = Squeeze(c)  y = Expand(n, s)",
    ],
    ids=["a constant", "a broadcast", "a range", "a shape"],
)
def test_a_small_model_cannot_make_a_tensor_past_the_memory_limit(client, nodes):
    inputs = {"n": np.array([1, 1 << 45])}
    assert_problem(post_model(client, model_of(nodes, inputs), inputs), (413, 422))


def test_the_shape_of_a_huge_tensor_needs_no_memory(client):
    inputs = {"n": np.array([1 << 20, 1 << 20])}
    model = model_of("huge = ConstantOfShape(n)  y = Size(huge)", inputs)
    assert outputs_of(post_model(client, model, inputs))["y"] == 1 << 40
