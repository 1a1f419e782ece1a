"""ONNX's Scan agrees with a plain loop and with ONNX Runtime."""

import numpy as np
import onnx
import pytest

from harness.devices import ON_EACH_DEVICE
from harness.graphs import outputs_of
from harness.onnx_models import model_of, post_model, run_model
from harness.replies import assert_problem
from oracle.onnx_loop import plain_loop
from oracle.onnx_outputs import assert_outputs, onnx_runtime
from sampling.onnx_scans import random_scan
from sampling.values import pick, seeded

NEWEST = onnx.defs.onnx_opset_version()
NEWEST_IN_ONNX_RUNTIME = 28

RUNNING_SUM = "body = step (a, x) => (b, c) { b = Add(a, x)  c = Identity(b) }"
XS = np.arange(24, dtype="float32").reshape(2, 4, 3)


def check_random(backend, rng, opsets, count, **options):
    for _ in range(count // 5 if backend.emulated else count):
        dtype = pick(rng, ["int32", "int64", "float32", "float64"])
        model, inputs = random_scan(rng, pick(rng, opsets), dtype, **options)
        try:
            assert_outputs(run_model(backend, model, inputs), plain_loop(model, inputs))
        except AssertionError as error:
            error.add_note(onnx.printer.to_text(model))
            raise


@ON_EACH_DEVICE
def test_random_scans(backend):
    check_random(backend, seeded("scans"), range(9, NEWEST + 1), 80)


@ON_EACH_DEVICE
def test_random_scans_with_opset_8s_batch_axis(backend):
    check_random(backend, seeded("batches"), [8], 30, lengths=(1, 2, 3))


@ON_EACH_DEVICE
def test_random_scans_of_zero_steps(backend):
    check_random(backend, seeded("empty"), [8, 9, 11, NEWEST], 40, lengths=(0, 0, 2))


def test_random_scans_agree_with_onnx_runtime(client):
    rng = seeded("runtime")
    for opset in [8, 8, 8, *range(9, NEWEST_IN_ONNX_RUNTIME + 1)]:
        model, inputs = random_scan(rng, opset, "float32", lengths=(1, 2, 3))
        onnx.checker.check_model(model, full_check=True)
        expected = onnx_runtime(model, inputs)
        assert_outputs(plain_loop(model, inputs), expected)
        assert_outputs(outputs_of(post_model(client, model, inputs)), expected)


@ON_EACH_DEVICE
def test_a_bidirectional_rnn(backend):
    rng = seeded("rnn")
    inputs = {"xs": rng.standard_normal((2, 9, 5), "float32"), "h0": np.zeros((2, 7), "float32")}
    shapes = {"w": (7, 5), "u": (7, 7), "b": (7,)}
    weights = {name: rng.standard_normal(shape, "float32") / 3 for name, shape in shapes.items()}
    nodes = """
        ahead, behind, forward, backward = Scan(h0, h0, xs, xs) <
            num_scan_inputs = 2, scan_input_axes = [1, 1], scan_input_directions = [0, 1],
            scan_output_axes = [1, -2], scan_output_directions = [0, 1],
            body = step (f, r, x, z) => (f2, r2, fy, ry) {
                fx = Gemm<transB = 1>(x, w, b)  fh = Gemm(f, u, fx)  f2 = Tanh(fh)
                rx = Gemm<transB = 1>(z, w, b)  rh = MatMul(r, u)  rs = Add(rx, rh)  r2 = Tanh(rs)
                fy = Identity(f2)  ry = Softmax(r2)
            }>
        y = Concat<axis = -1>(forward, backward)
    """
    model = model_of(nodes, inputs, "y ahead behind", initializers=weights)
    assert_outputs(run_model(backend, model, inputs), onnx_runtime(model, inputs))


@ON_EACH_DEVICE
def test_a_body_whose_outputs_are_its_inputs_swapped_and_repeated(backend):
    inputs = {"p": XS[0, 0], "q": XS[0, 1], "xs": XS[1, :3]}
    nodes = """u, v, us, ws, again = Scan(p, q, xs) <
        num_scan_inputs = 1, body = step (a, b, x) => (b, a, a, x, x) {}>"""
    model = model_of(nodes, inputs, "u v us ws again")
    assert_outputs(run_model(backend, model, inputs), plain_loop(model, inputs))


def test_sibling_bodies_may_use_the_same_names(client):
    inputs = {"h": XS[0, 0], "xs": XS[1]}
    nodes = f"""
        first, sums = Scan<num_scan_inputs = 1, {RUNNING_SUM}>(h, xs)
        second, y = Scan<num_scan_inputs = 1, {RUNNING_SUM}>(first, sums)
        b = Neg(second)
    """
    model = model_of(nodes, inputs, "y b")
    assert_outputs(outputs_of(post_model(client, model, inputs)), plain_loop(model, inputs))


def test_sequence_lens_must_all_be_the_full_length(client):
    inputs = {"lens": np.array([4, 4]), "h": XS[:, 0], "xs": XS}
    nodes = f"last, y = Scan<num_scan_inputs = 1, {RUNNING_SUM}>(lens, h, xs)"
    model = model_of(nodes, inputs, "last y", opset=8)
    assert_outputs(outputs_of(post_model(client, model, inputs)), plain_loop(model, inputs))
    for lens in [4, 3], [5, 4]:
        reply = post_model(client, model, inputs | {"lens": np.array(lens)})
        assert_problem(reply, 422, "sequence_lens")


def scan(attributes="", inputs="h, xs", outputs="s, y", sequences=1, body=RUNNING_SUM):
    parts = [f"num_scan_inputs = {sequences}", attributes, body]
    return f"{outputs} = Scan<{', '.join(filter(None, parts))}>({inputs})"


def one_state(node):
    return scan(outputs="y", body=f"body = step (a, x) => (b) {{ b = {node} }}")


MISTAKES = {
    "no num_scan_inputs": f"s, y = Scan<{RUNNING_SUM}>(h, xs)",
    "no body": scan(body=""),
    "more sequences than inputs": scan(sequences=3),
    "a negative number of sequences": scan(sequences=-1),
    "more inputs than the body has": scan(inputs="h, xs, xs", sequences=2),
    "more outputs than the body has": scan(outputs="s, z, y"),
    "sequences of different lengths": scan(sequences=2),
    "an input axis out of range": scan("scan_input_axes = [2]"),
    "more axes than sequences": scan("scan_input_axes = [0, 0]"),
    "an output axis out of range": scan("scan_output_axes = [-3]"),
    "no such direction": scan("scan_input_directions = [2]"),
    "a state that grows": one_state("Concat<axis = 0>(a, x)"),
    "a state that changes dtype": one_state("Less(a, x)"),
    "a body that reads the Scan's output": one_state("Add(a, y)"),
    "a body's name read outside it": scan(outputs="s, z") + " y = Neg(c)",
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_wrong_scan(client, mistake):
    inputs = {"h": XS[0, 0], "xs": XS[1]}
    reply = post_model(client, model_of(MISTAKES[mistake], inputs), inputs)
    assert_problem(reply, 422, code="invalid")


def nested_scans(depth):
    """Each level adds its one step to what the level within it gives."""
    nodes = f"b{depth} = Identity(a{depth})"
    for level in range(depth, 0, -1):
        nodes += f" c{level} = Add(b{level}, x{level})"
        body = f"step (a{level}, x{level}) => (c{level}) {{ {nodes} }}"
        nodes = f"b{level - 1} = Scan<num_scan_inputs = 1, body = {body}>(a{level - 1}, xs)"
    inputs = {"a0": np.array(5), "xs": np.array([1])}
    return model_of(nodes, inputs, "b0"), inputs


def test_scans_nest_up_to_the_limit(client):
    assert outputs_of(post_model(client, *nested_scans(16)))["b0"] == 21
    assert_problem(post_model(client, *nested_scans(17)), 413, "16")
