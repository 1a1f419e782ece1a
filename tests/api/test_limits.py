"""Limits on bodies, memory, the queue and slow peers hold, and cost other callers nothing."""

import contextlib
import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness import sockets
from harness.client import Client
from harness.files import NPY, load, npy, npz
from harness.replies import assert_computed, assert_problem, result_of
from harness.server import wait_until
from sampling.values import seeded

MIB = 1 << 20
PRODUCT = {"subscripts": "ij,jk->ik", "operands": ["a", "b"]}


def test_max_body(launch):
    server = launch("--gpu", "off", "--max-body", "1MiB")
    body = b'{"op": "sum", "input": [1, 2]}'.ljust(MIB)
    assert result_of(server.client.post("/reduce", data=body)) == 3
    # The client is still sending when it is refused, and must get the reply rather than a reset.
    for too_long in (body + b" ", body.ljust(8 * MIB), iter([body, b" " * MIB])):
        assert_problem(server.client.post("/reduce", data=too_long), 413, "--max-body")
    server.wait_until_idle()


@pytest.mark.parametrize(("length", "flag"), [(1 << 50, "--max-body"), (1 << 30, "--max-memory")])
def test_a_declared_length_is_refused_before_the_body_is_sent(launch, length, flag):
    server = launch("--gpu", "off", "--max-memory", "64MiB")
    headers = {"Content-Length": length, "Content-Type": "application/json"}
    with sockets.start_post(server, "/reduce", b"", headers | {"Expect": "100-continue"}) as peer:
        peer.settimeout(5)
        assert_problem(sockets.read_reply(peer), 413, flag)


def test_a_chunked_body_that_can_never_fit(launch):
    server = launch("--gpu", "off", "--max-memory", "16MiB")
    chunks = iter([b'{"op": "sum", "input": [1]', *[b" " * MIB] * 20, b"}"])
    assert_problem(server.client.post("/reduce", data=chunks), 413, "--max-memory")
    server.wait_until_idle()


def test_the_queue_is_bounded(launch):
    server = launch("--gpu", "off", "--threads", 1, "--max-queue", 2)
    body = npz(a=np.ones((1024, 1024), "int8"), b=np.ones((1024, 1024), "int8"))
    fields = PRODUCT | {"dtype": "complex128"}

    def multiply():
        with Client(server.url) as client:
            return client.post("/einsum", params=fields, data=body, headers={"Accept": NPY})

    with ThreadPoolExecutor(32) as pool:
        futures = [pool.submit(multiply) for _ in range(32)]
        while not all(future.done() for future in futures):
            assert server.info()["queued"] <= 2
            time.sleep(0.02)
    replies = [future.result() for future in futures]
    assert {reply.status_code for reply in replies} == {200, 503}
    for reply in replies:
        if reply.ok:
            assert_computed(reply)
        else:
            assert_problem(reply, 503, code="busy")
    server.wait_until_idle()


@pytest.mark.long(15)
def test_under_memory_pressure_work_keeps_finishing(launch):
    server = launch("--gpu", "off", "--max-memory", "256MiB")
    size = 1500  # 18 MB in float64.
    body = npz(a=np.ones((size, size)), b=np.ones((size, size)))
    give_up = time.monotonic() + 15

    def multiply_with_retries(caller):
        rng = seeded(caller)
        with Client(server.url) as client:
            while time.monotonic() < give_up:
                # A reset in place of a reply raises here, and fails the test.
                reply = client.post("/einsum", params=PRODUCT, data=body, headers={"Accept": NPY})
                if reply.ok:
                    assert_computed(reply)
                    assert (load(reply.content) == size).all()
                    return True
                assert_problem(reply, 503, code="busy")
                time.sleep(int(reply.headers["Retry-After"]) * rng.uniform(0.5, 1.5))
        return False

    with ThreadPoolExecutor(32) as pool:
        finished = sum(pool.map(multiply_with_retries, range(32)))
    assert finished >= 6
    assert server.peak_resident_bytes() < 1.5 * 256 * MIB
    server.wait_until_idle()


@pytest.mark.parametrize("sent", [1000, 100_000])
def test_stalled_uploads_starve_nobody(launch, sent):
    server = launch("--gpu", "off", "--max-memory", "256MiB")
    content = npy(np.ones(4_000_000))
    with contextlib.ExitStack() as stalled:
        # Together they announce twelve times the budget.
        for _ in range(100):
            headers = {"Content-Length": len(content)}
            stalled.enter_context(
                sockets.start_post(server, "/reduce?op=sum", content[:sent], headers)
            )
        assert result_of(server.client.post("/reduce?op=sum", data=content, timeout=10)) == 4e6
        # Each has paid for what it sent, and for nothing that it only promised.
        assert server.device()["memory"]["used"] < 100 * (sent + 50_000)
    server.wait_until_idle()


def test_an_upload_reserves_nothing_before_its_first_block(launch):
    server = launch("--gpu", "off", "--max-memory", "16MiB")
    content = npy(np.ones((64, 290_000), "float32"))
    headers = {"Content-Length": len(content), "Accept": "application/x-npy"}
    with sockets.start_post(server, "/reduce?op=sum&axis=0", content[:1000], headers):
        used = wait_until(lambda: server.device()["memory"]["used"], 10, "the upload to be charged")
        assert used < 1 << 20


def unfinished_head(server):
    with sockets.connect(server) as peer:
        start = time.monotonic()
        peer.sendall(b"POST /reduce HTTP/1.1\r\nHost: localhost\r\n")
        sockets.read_until_closed(peer)
    assert 9 < time.monotonic() - start < 20


def dribbled_head(server):
    with sockets.connect(server) as peer, pytest.raises(ConnectionError):
        peer.sendall(b"POST /reduce HTTP/1.1\r\nX-Slow: ")
        for _ in range(20):
            time.sleep(1)
            peer.sendall(b"a")


def stalled_body(server):
    with sockets.start_post(server, "/reduce", b'{"op": ', {"Content-Length": 100}) as peer:
        start = time.monotonic()
        assert_problem(sockets.read_reply(peer), 408)
    assert 29 < time.monotonic() - start < 40


def slow_but_steady_body(server):
    body = b'{"op": "sum", "input": [1, 2]}'
    with sockets.start_post(server, "/reduce", b"", {"Content-Length": len(body)}) as peer:
        for start in range(0, len(body), 10):
            time.sleep(11)
            peer.sendall(body[start : start + 10])
        assert result_of(sockets.read_reply(peer)) == 3


def unread_reply(server):
    # 72 MB, far more than the sockets' buffers hold.
    body = json.dumps({"subscripts": "i,j", "operands": [[1.0] * 3000] * 2}).encode()
    with sockets.start_post(server, "/einsum", body, {"Accept": NPY}) as peer:
        time.sleep(38)
        received = sockets.read_until_closed(peer)
    assert received.startswith(b"HTTP/1.1 200")
    assert len(received) < 72_000_000


def idle_connection(server):
    with sockets.connect(server) as peer:
        for pause in (0, 35):
            time.sleep(pause)
            peer.sendall(sockets.head("/healthz", {}, "GET"))
            assert sockets.read_reply(peer).status_code == 200


@pytest.mark.long(40)
def test_slow_peers(launch):
    """All at once, since each only waits."""
    server = launch("--gpu", "off")
    dropped = [unfinished_head, dribbled_head, stalled_body, unread_reply]
    kept = [slow_but_steady_body, idle_connection]
    with ThreadPoolExecutor(len(dropped + kept)) as pool:
        for future in [pool.submit(peer, server) for peer in dropped + kept]:
            future.result()
    server.wait_until_idle()


def test_a_streamed_reduction_is_not_refused_by_its_own_pieces(launch):
    client = launch("--threads", "1", "--max-queue", "1").client
    rows = np.arange(3 << 20).reshape(4, -1)
    for _ in range(10):
        reply = client.post("/reduce?op=logsumexp&axis=1", data=npy(rows))
        assert reply.status_code == 200, reply.text
        assert np.allclose(reply.json()["result"]["data"], rows[:, -1] - np.log1p(-np.exp(-1)))


def test_plans_count_against_the_budget_before_they_are_written(launch):
    server = launch("--max-memory", "64MiB")
    joins = [{"op": "concatenate", "inputs": ["x"] * 60_000, "outputs": [name]} for name in "abcd"]
    graph = {"inputs": {"x": [1]}, "nodes": joins, "outputs": ["a"]}
    assert_problem(server.client.post("/graph", json=graph), 413, "--max-memory")
    chunk = {"start": [0], "step": [999_983], "tensor": [1] * 100_000}
    chunked = {"shape": [10**11], "overlap": "sum", "chunks": [chunk]}
    assert_problem(
        server.client.post("/reduce", json={"op": "sum", "chunked": chunked}), 413, "parts"
    )
    assert server.peak_resident_bytes() < 96 << 20
