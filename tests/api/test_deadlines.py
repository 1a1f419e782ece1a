"""At a deadline or a disconnect, work stops.

The bounds are far above the 100 ms that is promised, so that a busy machine passes, and far below
the time that the work would take.
"""

import contextlib
import json
import time

import numpy as np
import pytest

from harness import sockets
from harness.replies import assert_problem, result_of
from harness.server import wait_until
from harness.waiting import start_product

STOP_SECONDS = 1.5


@pytest.fixture
def server(shared):
    return shared("--gpu", "off", "--threads", 1)


def start_search(server, **fields):
    """Twenty operands so densely joined that little of the search for an order can be pruned."""
    hops = [1, 2, 3, 5, 8]
    inputs = [[20 * hop + (i - back) % 20 for hop in hops for back in (0, hop)] for i in range(20)]
    operand = {"shape": [2] * 10, "data": [1] * 1024}
    fields |= {"sublists": {"inputs": inputs}, "operands": [operand] * 20, "optimize": "optimal"}
    return sockets.start_post(server, "/einsum", json.dumps(fields).encode())


def assert_work_stops(server):
    server.wait_until_idle(STOP_SECONDS)
    server.assert_cpu_idle(0.4)
    server.client.assert_serving()


def assert_ends_in_time(peer, timeout_ms, status=504):
    peer.settimeout(timeout_ms / 1000 + STOP_SECONDS)
    assert_problem(sockets.read_reply(peer), status)


@pytest.mark.parametrize("dtype", ["complex128", "int64"])
def test_a_deadline_inside_one_product(server, dtype):
    with start_product(server, dtype, timeout_ms=1000) as peer:
        assert_ends_in_time(peer, 1000)
    assert_work_stops(server)


def test_a_disconnect_inside_one_product(server):
    with start_product(server):
        wait_until(lambda: server.device()["running"], 10, "the product to start")
        time.sleep(1)
    assert_work_stops(server)


def test_a_deadline_inside_a_search(server):
    with start_search(server, timeout_ms=100) as peer:
        # A search that does finish in time finds that no order fits in memory.
        assert_ends_in_time(peer, 100, (504, 413))
    assert_work_stops(server)


def test_a_disconnect_inside_a_search(server):
    with start_search(server):
        time.sleep(0.2)
    assert_work_stops(server)


def test_queued_work_is_dropped(launch):
    # The budget holds one product at a time, so the others have to wait.
    server = launch("--gpu", "off", "--threads", 1, "--max-memory", "1400MiB")
    with contextlib.ExitStack() as peers:
        peers.enter_context(start_product(server))
        wait_until(lambda: server.device()["running"], 10, "the first product to start")
        with start_product(server):
            wait_until(lambda: server.info()["queued"] == 1, 5, "the second to be queued")
        wait_until(lambda: server.info()["queued"] == 0, STOP_SECONDS, "the second to be dropped")
        assert_ends_in_time(peers.enter_context(start_product(server, timeout_ms=200)), 200)
        wait_until(lambda: server.info()["queued"] == 0, STOP_SECONDS, "the third to be dropped")
    assert_work_stops(server)


def test_small_requests_pass_a_long_job(server):
    with start_product(server):
        wait_until(lambda: server.device()["running"], 10, "the product to start")
        for _ in range(10):
            assert server.client.get("/healthz", timeout=STOP_SECONDS).status_code == 200
            assert result_of(server.client.reduce("sum", np.ones(1000), timeout_ms=1500)) == 1000
        assert server.device()["running"]
    assert_work_stops(server)


def test_the_deadline_starts_at_the_last_byte_of_the_body(server):
    body = b'{"op": "sum", "input": [1, 2], "timeout_ms": 1000}'
    with sockets.start_post(server, "/reduce", body[:-1], {"Content-Length": len(body)}) as peer:
        time.sleep(1.2)
        peer.sendall(body[-1:])
        assert result_of(sockets.read_reply(peer)) == 3


def test_the_timeout_flags(launch):
    server = launch("--gpu", "off", "--threads", 1, "--timeout", "300ms", "--max-timeout", "5s")
    with start_product(server) as peer:
        assert_ends_in_time(peer, 300)
    assert result_of(server.client.reduce("sum", [1], timeout_ms=5000)) == 1
    assert_problem(server.client.reduce("sum", [1], timeout_ms=5001), (413, 422), "--max-timeout")
