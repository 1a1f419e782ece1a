"""Runaway loops and long graphs stop at their deadline, or when the client leaves.

The bounds are far above the 100 ms that is promised, and far below the time the work would take.
"""

import json

import numpy as np
import pytest

from harness import sockets
from harness.backend import Backend
from harness.devices import ON_EACH_DEVICE, ON_THE_CPU
from harness.files import NPY
from harness.graphs import along, node, run_scan, send, state
from harness.replies import assert_problem
from harness.server import wait_until

STOP_SECONDS = 5


def logistic_map(length):
    """No shortcut reaches its last step."""
    body = [
        node("rest", "subtract", 1, "p"),
        node("product", "multiply", "p", "rest"),
        node("next", "multiply", "product", 3.9),
    ]
    return {"states": [state("p", "start", "next")], "length": length, "body": body}


def flat(length):
    return logistic_map(length) | {"inputs": {"start": [0.2, 0.3]}}


def nested(length):
    side = int(length**0.5)
    states, body = [state("start", "seed", "p")], [{"op": "scan"} | logistic_map(side)]
    return {"inputs": {"seed": 0.2}, "states": states, "length": side, "body": body}


def products(length):
    body = [node("mixed", "matmul", "w", "h"), node("next", "sin", "mixed")]
    inputs = {"h0": [0.1, 0.2], "w": [[3.0, 4.0], [-5.0, 2.0]]}
    return {"inputs": inputs, "states": [state("h", "h0", "next")], "length": length, "body": body}


def assert_work_stops(backend):
    server = backend.server
    wait_until(lambda: not server.device(backend.device)["running"], STOP_SECONDS, "work to stop")
    server.wait_until_idle(STOP_SECONDS)
    server.assert_cpu_idle(0.2)


@ON_EACH_DEVICE
@pytest.mark.parametrize("loop", [flat, nested, products])
def test_a_runaway_loop_gets_its_deadline(backend, loop):
    run_scan(backend, **loop(4))  # So that the deadline does not find its kernels compiling.
    reply = send(backend, "/scan", loop(4 * 10**9) | {"timeout_ms": 100}, timeout=STOP_SECONDS)
    assert_problem(reply, 504)
    assert_work_stops(backend)
    run_scan(backend, **loop(4))


@ON_EACH_DEVICE
def test_a_runaway_loop_stops_when_the_client_leaves(backend):
    run_scan(backend, **flat(4))
    body = json.dumps(flat(2**32) | {"device": backend.device}).encode()
    with sockets.start_post(backend.server, "/scan", body):
        wait_until(lambda: backend.server.device(backend.device)["running"], 10, "it to start")
    assert_work_stops(backend)


@ON_EACH_DEVICE
def test_many_steps_over_nothing_end_or_get_their_deadline(backend):
    nothing = {"dtype": "float32", "shape": [2**32, 0], "data": []}
    loop = {"sequences": [along("x", "xs")], "body": [node("next", "add", "h", "x")]}
    loop |= {"inputs": {"xs": nothing, "h0": []}, "states": [state("h", "h0", "next")]}
    reply = send(backend, "/scan", loop | {"timeout_ms": 100}, timeout=STOP_SECONDS)
    assert reply.status_code in (200, 504), reply.text
    assert_work_stops(backend)


@ON_THE_CPU
def test_a_deadline_inside_a_fused_chain(backend):
    nodes = [node("x0", "arange", stop=4e6)]
    nodes += [node(f"x{i + 1}", "sin", f"x{i}") for i in range(3000)]
    graph = {"nodes": [*nodes, node("y", "sum", "x3000")], "outputs": ["y"], "timeout_ms": 150}
    assert_problem(send(backend, "/graph", graph, timeout=STOP_SECONDS), 504)
    assert_work_stops(backend)


def test_a_deadline_among_a_billion_slabs(shared):
    # The result's pages are hardly touched.
    backend = Backend(shared("--gpu", "off", "--max-memory", "4GiB"))
    nodes = [
        node("rows", "broadcast_to", "row", shape=[10**9, 40_000]),
        node("raised", "add", "rows", 1),
        node("y", "any", "raised", axis=1),
    ]
    inputs = {"row": np.ones(40_000, "int8")}
    graph = {"inputs": inputs, "nodes": nodes, "outputs": ["y"], "timeout_ms": 150}
    reply = send(backend, "/graph", graph, timeout=STOP_SECONDS, headers={"Accept": NPY})
    assert_problem(reply, 504)
    assert_work_stops(backend)
