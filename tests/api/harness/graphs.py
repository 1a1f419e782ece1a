"""Requests to /graph, /scan and /cumulative, and loops that hold them against an oracle."""

import numpy as np

from harness.backend import FAILURES_SHOWN, describe, report
from harness.replies import assert_computed, assert_problem, strict_json
from harness.tensors import to_array


def node(outputs, op, *inputs, **attributes):
    """Reads as an assignment: `node("c", "add", "a", "b")`."""
    outputs = [outputs] if isinstance(outputs, str) else outputs
    return {"op": op, "inputs": list(inputs), "outputs": outputs} | attributes


def call(op, *operands, **attributes):
    """A node by itself, with arrays where a request has names."""
    return {"op": op, "inputs": list(operands)} | attributes


def state(name, initial, following):
    return {"name": name, "initial": initial, "next": following}


def along(name, source, **options):
    """A sequence or a collection."""
    return {"name": name, "from": source} | options


def send(backend, path, fields, **options):
    return backend.server.client.send_fields(path, backend.options | fields, lean=True, **options)


def outputs_of(reply, device="cpu"):
    assert_computed(reply, device)
    return {name: to_array(t) for name, t in strict_json(reply.content)["outputs"].items()}


def run_graph(backend, inputs, nodes, outputs):
    reply = send(backend, "/graph", {"inputs": inputs, "nodes": nodes, "outputs": outputs})
    results = outputs_of(reply, backend.device)
    assert list(results) == outputs
    return results


def run_scan(backend, **fields):
    return outputs_of(send(backend, "/scan", fields), backend.device)


def assert_outputs(actual, expected):
    """The same names in the same order, and the same dtypes, shapes and values."""
    assert list(actual) == list(expected)
    for name, result in actual.items():
        wanted = np.asarray(expected[name])
        same = (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
        same = same and (result == wanted).all()
        assert same, f"'{name}' is {describe(result)}, not {describe(wanted)}"


def check_programs(backend, path, programs):
    """Sends each `(fields, outputs)`, and reports all that give other outputs."""
    failures = []
    for fields, expected in programs:
        try:
            assert_outputs(outputs_of(send(backend, path, fields), backend.device), expected)
        except AssertionError as error:
            failures.append(f"{describe(fields)}\n    {error}")
    report(sorted(failures, key=len), len(programs))


def check_calls(backend, expect, calls):
    """`expect(call)` is a list with an `Expected` for each output, or None for a refusal."""
    check_judged(backend, [(each, expect(each)) for each in calls])


def check_judged(backend, judged):
    """Takes `(call, expected)` pairs. All that should succeed go in one graph."""
    failures = []

    def blame(case, error):
        failures.append(f"{describe(case)}\n    {error}")

    for case in (case for case, expected in judged if expected is None):
        try:
            reply = send(backend, "/graph", _as_graph([(case, [None])]))
            assert_problem(reply, 422, pointer="/nodes/0")
        except AssertionError as error:
            blame(case, f"it should be refused: {error}")

    accepted = [pair for pair in judged if pair[1] is not None]
    while accepted:
        graph = _as_graph(accepted)
        reply = send(backend, "/graph", graph)
        pointer = reply.json().get("pointer", "") if reply.status_code == 422 else ""
        if pointer.startswith("/nodes/") and len(failures) < 10 * FAILURES_SHOWN:
            blame(accepted.pop(int(pointer.split("/")[2]))[0], reply.text)
            continue
        results = outputs_of(reply, backend.device)
        for (case, expected), sent in zip(accepted, graph["nodes"], strict=True):
            try:
                for name, wanted in zip(sent["outputs"], expected, strict=True):
                    wanted.check(results[name])
            except AssertionError as error:
                blame(case, error)
        break
    report(failures, len(judged))


def _as_graph(judged):
    inputs, names = {}, {}

    def named(value):
        if not isinstance(value, np.ndarray):
            return value
        name = names.setdefault(id(value), f"in{len(names)}")
        inputs[name] = value
        return name

    nodes = [
        {field: named(value) for field, value in case.items()}
        | {"inputs": [named(operand) for operand in case["inputs"]]}
        | {"outputs": [f"out{index}.{output}" for output in range(len(expected))]}
        for index, (case, expected) in enumerate(judged)
    ]
    outputs = [name for each in nodes for name in each["outputs"]]
    return {"inputs": inputs, "nodes": nodes, "outputs": outputs}
