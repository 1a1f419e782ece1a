"""Graphs that ask for it, and wait together for the same stored inputs, run as one."""

import numpy as np
import pytest

from harness.batches import TABLE, WIDTH, queries
from harness.graphs import assert_outputs, node, outputs_of, state
from harness.replies import assert_problem
from harness.sockets import read_reply
from harness.stored import put, ref
from oracle.programs import Unsuitable, evaluate_all
from sampling.graphs import ANY, random_graph, some_dtypes
from sampling.nodes import random_shape
from sampling.values import seeded

pytestmark = pytest.mark.xdist_group("graph batching")
only_cpu = pytest.mark.parametrize("line", ["cpu"], indirect=True)

SCORES = node("scores", "matmul", "table", "query")
SEARCH = [SCORES, node(["best", "index"], "topk", "scores", k=3)]


def request(nodes, outputs, **inputs):
    return {"inputs": {"table": TABLE} | inputs, "nodes": nodes, "outputs": outputs, "batch": True}


def replies(line, requests):
    """After all of them have waited together."""
    line.hold()
    peers = [
        line.join_with("/graph", fields | {"encoding": "base64"}, "application/json")
        for fields in requests
    ]
    line.release()
    return [read_reply(peer) for peer in peers]


def batch_size(line, reply, expected):
    assert_outputs(outputs_of(reply, line.device), expected)
    return int(reply.headers.get("Tensord-Batch", 1))


def found(line, query, k=3):
    scores = line.table @ np.asarray(query, "float32")
    index = np.argsort(-scores, kind="stable")[:k]
    return {"best": scores[index], "index": index}


def test_only_equal_graphs_that_ask_for_it_run_together(line):
    vectors = queries(9)
    requests = [request(SEARCH, ["best", "index"], query=query) for query in vectors]
    del requests[0]["batch"], requests[1]["batch"]
    requests[2]["batch"] = False
    for fields in requests[3:5]:
        fields["nodes"] = [SCORES, SEARCH[1] | {"k": 2}]
    sizes = [
        batch_size(line, reply, found(line, query, fields["nodes"][1]["k"]))
        for reply, query, fields in zip(replies(line, requests), vectors, requests, strict=True)
    ]
    assert sizes == [1, 1, 1, 2, 2, 4, 4, 4, 4]


@only_cpu
def test_an_untyped_input_is_not_taken_for_a_typed_one(line):
    vectors = [query.astype("float64") for query in queries(4)]
    sent = [*vectors[:2], *(query.tolist() for query in vectors[2:])]
    answers = replies(line, [request([SCORES], ["scores"], query=query) for query in sent])
    for reply, query, dtype in zip(answers, vectors, ["f8", "f8", "f4", "f4"], strict=True):
        assert batch_size(line, reply, {"scores": (line.table @ query).astype(dtype)}) == 2


def test_outputs_that_all_share_and_inputs_that_are_outputs(line):
    nodes = [SCORES, node("totals", "sum", "table", axis=1)]
    nodes.append(node("both", "concatenate", "totals", "scores"))
    outputs, vectors, totals = ["totals", "query", "both"], queries(3), line.table.sum(1)
    answers = replies(line, [request(nodes, outputs, query=query) for query in vectors])
    for reply, query in zip(answers, vectors, strict=True):
        both = np.concatenate([totals, line.table @ query])
        assert batch_size(line, reply, {"totals": totals, "query": query, "both": both}) == 3


def test_a_mask_that_is_sent(line):
    nodes = [node(["y", "valid"], "sum", "table", axis=1, where="mask")]
    masks = [*(query > 0 for query in queries(2)), np.zeros(WIDTH, bool)]
    answers = replies(line, [request(nodes, ["y", "valid"], mask=mask) for mask in masks])
    for reply, mask in zip(answers, masks, strict=True):
        expected = {"y": line.table @ mask, "valid": np.full(len(line.table), mask.any())}
        assert batch_size(line, reply, expected) == 3


def test_a_fault_in_one_request_is_its_own(line):
    nodes, vectors = [SCORES, node("y", "take", "scores", "at")], queries(3)
    places = [np.array([1]), np.array([10**9]), np.array([-1])]
    requests = [
        request(nodes, ["y"], query=q, at=at) for q, at in zip(vectors, places, strict=True)
    ]
    answers = replies(line, requests)
    assert_problem(answers[1], 422, "out of range", pointer="/nodes/1")
    for own in (0, 2):
        expected = {"y": (line.table @ vectors[own])[places[own]]}
        assert batch_size(line, answers[own], expected) == 1


def test_scans_and_large_intermediates_run_alone(line):
    loop = {"op": "scan", "length": 2, "states": [state("y", "scores", "next")]}
    looping = [SCORES, loop | {"body": [node("next", "add", "y", "y")]}]
    spreading = [node("terms", "multiply", "table", "query"), node("y", "sum", "terms", axis=1)]
    cases = [(nodes, k, q) for nodes, k in [(looping, 4), (spreading, 1)] for q in queries(2)]
    answers = replies(line, [request(nodes, ["y"], query=query) for nodes, _, query in cases])
    for reply, (_, factor, query) in zip(answers, cases, strict=True):
        assert batch_size(line, reply, {"y": factor * (line.table @ query)}) == 1


def test_batch_is_a_field_of_graphs_alone(client):
    fields = {"inputs": {"x": 1}, "nodes": [], "outputs": ["x"], "batch": "often"}
    assert_problem(client.send_fields("/graph", fields), 422, pointer="/batch")
    fields = {"length": 1, "states": [state("y", 0, "y")], "body": [], "batch": True}
    assert_problem(client.send_fields("/scan", fields), 422, pointer="/batch")


def variants(rng, fields, sent):
    """The graph's inputs and values, with the elements of the `sent` inputs in other orders."""
    for _ in range(20):
        inputs = dict(fields["inputs"])
        for name in sent:
            inputs[name] = rng.permutation(inputs[name].ravel()).reshape(inputs[name].shape)
        try:
            yield inputs, evaluate_all(fields["nodes"], inputs)
        except Unsuitable:
            continue


def test_random_graphs_beside_a_search(line):
    rng, cases, is_gpu = seeded("batched graphs"), [], line.device != "cpu"
    for graph in range(4 if is_gpu else 40):
        dtypes = ["int64"] if is_gpu else some_dtypes(rng)
        size = {"count": 8, "largest": 60} if is_gpu else {"count": 20}
        fields, expected = random_graph(rng, ANY, shape=random_shape(rng), dtypes=dtypes, **size)
        sent = [name for name in fields["inputs"] if rng.random() < 0.6]
        members = list(zip(variants(rng, fields, sent), queries(3), strict=False))
        stored = {name: ref(f"g{graph}{name}") for name in fields["inputs"] if name not in sent}
        for name, entry in stored.items():
            put(line.client, entry["ref"], fields["inputs"][name].copy(order="C"))
        nodes, outputs = [*fields["nodes"], *SEARCH], [*expected, "best", "index"]
        for (inputs, values), query in members:
            wanted = {name: values[name] for name in expected} | found(line, query)
            asked = request(nodes, outputs, **(inputs | stored), query=query)
            cases.append((asked, wanted, len(members)))
    answers = replies(line, [fields for fields, _, _ in cases])
    assert sum(size > 1 for _, _, size in cases) > len(cases) / 2
    for reply, (_, wanted, size) in zip(answers, cases, strict=True):
        assert batch_size(line, reply, wanted) == size
