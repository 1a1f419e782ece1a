"""What graphs and scans ask of the driver, seen in the CUDA double's trace."""

import itertools

import numpy as np
import pytest

from harness.gpus import named
from harness.graphs import along, assert_outputs, node, outputs_of, state
from oracle.programs import evaluate_all

X = (np.arange(64).reshape(8, 8) % 5).astype("float32")


@pytest.fixture
def trace(rig):
    """`trace(inputs, nodes, outputs)` gives a graph's calls, once its answer is checked."""
    gpus = rig()

    def run(inputs, nodes, outputs):
        gpus.new_calls()
        fields = {"inputs": inputs, "nodes": nodes, "outputs": outputs, "device": "cuda"}
        results = outputs_of(gpus.client.send_fields("/graph", fields), "cuda:0")
        values = evaluate_all(nodes, inputs)
        assert_outputs(results, {name: values[name] for name in outputs})
        gpus.wait_for("cuda:0", running=0)
        return gpus.new_calls()

    return run


def launches(calls):
    return len(named(calls, ("cuLaunch", "cublasGemm")))


def waits(calls):
    return sum(call["call"].endswith(("Synchronize", "Query")) for call in calls)


def transfers(calls):
    return len(named(calls, ("cuMemcpyHtoD", "cuMemcpyDtoH")))


def allocations(calls):
    return len(named(calls, "cuMemAlloc"))


def most_memory(calls):
    """An upper bound: the most allocations alive at once, times the largest."""
    changes = [1 if "Alloc" in c["call"] else -1 for c in named(calls, ("cuMemAlloc", "cuMemFree"))]
    largest = max(int(call["bytes"]) for call in named(calls, "cuMemAlloc"))
    return max(itertools.accumulate(changes)) * largest


def test_graphs(trace):
    inputs = {"x": X, "row": X[1], "mask": X > 1}
    chain = [
        node("turned", "transpose", "x"),
        node("a", "multiply", "turned", 3),
        node("b", "subtract", "a", "row"),
        node("c", "relu", "b"),
        node("d", "square", "c"),
        node("e", "where", "mask", "d", "b"),
        node("f", "astype", "e", dtype="int32"),
        node("g", "maximum", "f", 2),
        node("unused", "matmul", "x", "x"),
    ]
    fused = trace(inputs, chain, ["g"])
    assert launches(fused) == 1
    assert len(named(fused, "cuMemcpyDtoH")) == 1

    def links(count):
        nodes = [node(f"x{i + 1}", "matmul", f"x{i}", "shift") for i in range(count)]
        shift = np.roll(np.eye(8, dtype="float32"), 1, 0)
        return trace({"x0": X, "shift": shift}, nodes, [f"x{count}"])

    short, long = links(6), links(60)
    assert transfers(long) == transfers(short)
    assert most_memory(long) == most_memory(short)


BODIES = {
    "elementwise": [node("less", "subtract", "x", "h"), node("next", "abs", "less")],
    "a product": [node("moved", "matmul", "w", "h"), node("next", "maximum", "moved", "x")],
    "a reduction": [node("peak", "max", "h"), node("next", "subtract", "peak", "x")],
    "checked indices": [node("i", "astype", "x", dtype="int64"), node("next", "take", "h", "i")],
    "a prefix and topk": [node("peaks", "cummax", "x"), node("next", "topk", "peaks", k=8)],
    "a scan": [
        {
            "op": "scan",
            "states": [state("next", "h", "gap")],
            "length": 2,
            "body": [node("less", "subtract", "x", "next"), node("gap", "abs", "less")],
        }
    ],
}


def test_a_step_allocates_nothing_and_does_not_wait(trace):
    def steps(body, count):
        xs = np.resize(X, (count, 8)) % 2
        inputs = {"h0": X[0], "xs": xs, "w": np.eye(8, dtype="float32")[::-1].copy()}
        scan = {"op": "scan", "states": [state("h", "h0", "next")], "body": body}
        scan |= {"sequences": [along("x", "xs")], "collect": [along("ys", "next")]}
        return trace(inputs, [scan], ["h", "ys"])

    for name, body in BODIES.items():
        short, long = steps(body, 4), steps(body, 68)
        assert allocations(long) == allocations(short), name
        assert transfers(long) == transfers(short), name
        # To stay cancellable, a device may wait now and then for the work that it has queued.
        assert waits(long) <= waits(short) + 64 // 8, name
