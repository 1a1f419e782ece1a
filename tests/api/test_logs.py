"""The log: a JSON line for each request, unless a person is reading."""

import json
import os
import pty
from datetime import datetime

import pytest

from harness import sockets
from harness.gpus import OUT_OF_MEMORY
from harness.observed import Metrics, log_of, logged, wait_for_metric
from harness.server import wait_until

SUM = {"op": "sum", "input": [1, 2, 3]}
TRACEPARENT = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


@pytest.fixture
def server(shared):
    """One of this file's own, whose log stays short."""
    return shared("--gpu", "off", "--log-level", "info")


def stderr_to(path):
    return ["sh", "-c", 'exec "$@" 2>"$0"', path]


def line_of(server, reply):
    return logged(server, reply.headers["X-Request-Id"])


def test_a_request_gives_one_line(server, client):
    line = line_of(server, client.post("/reduce", json=SUM, headers={"traceparent": TRACEPARENT}))
    assert datetime.fromisoformat(line.pop("time")).tzinfo
    assert line.pop("duration_ms") >= 0
    assert line.pop("level").lower() == "info"
    assert line.pop("request_id")
    assert line == {
        "message": "request",
        "method": "POST",
        "route": "/reduce",
        "path": "/reduce",
        "status": 200,
        "traceparent": TRACEPARENT,
        "device": "cpu",
    }


@pytest.mark.parametrize(
    ("method", "path", "route"),
    [
        ("GET", "/tensors/absent", "/tensors/{name}"),
        ("GET", "/nowhere", "other"),
        ("DELETE", "/einsum", "/einsum"),
        ("POST", "/einsum", "/einsum"),
    ],
)
def test_errors_are_logged(server, client, method, path, route):
    reply = client.request(method, path)
    line = line_of(server, reply)
    assert (line["method"], line["path"], line["route"]) == (method, path, route)
    assert line["status"] == reply.status_code >= 400
    assert not {"device", "fallback", "traceparent"} & line.keys()


@pytest.mark.parametrize(
    "value",
    [
        "junk",
        TRACEPARENT[:-1],
        TRACEPARENT.replace("0af7", '"}{"'),
        TRACEPARENT.replace("0af7651916cd43dd8448eb211c80319c", "0" * 32),
    ],
)
def test_a_malformed_traceparent_is_left_out(server, client, value):
    reply = client.post("/reduce", json=SUM, headers={"traceparent": value})
    assert reply.ok
    assert "traceparent" not in line_of(server, reply)


def test_odd_and_long_paths_stay_on_one_short_line(server):
    with sockets.connect(server) as peer:
        peer.sendall(sockets.head('/a"b\\c%0Aé' + "x" * 20_000, {}, "GET"))
        line = line_of(server, sockets.read_reply(peer))
    assert line["path"].startswith('/a"b\\c')
    assert len(json.dumps(line)) < 2000


def test_a_client_that_leaves_during_its_upload_is_logged(launch):
    server = launch("--gpu", "off")
    headers = {"Content-Length": 100, "X-Request-Id": "left"}
    with sockets.start_post(server, "/reduce", b"{", headers):
        wait_for_metric(server, "requests_in_flight", 2)
    assert logged(server, "left")["status"] == 499


def test_every_line_is_json_and_holds_no_key_or_data(launch):
    server = launch("--gpu", "off", "--api-key", "right-key", "--log-level", "debug")
    for key, status in [("wrong-key", 401), ("right-key", 200)]:
        headers = {"Authorization": f"Bearer {key}"}
        reply = server.client.post("/reduce?op=sum&input=[8675309123]", headers=headers)
        assert line_of(server, reply)["status"] == status
    assert server.stop() == 0
    assert all({"time", "level", "message"} <= line.keys() for line in log_of(server))
    assert "debug" in {line["level"].lower() for line in log_of(server)}
    for secret in ["right-key", "wrong-key", "8675309123"]:
        assert secret not in server.stderr


def test_warn_silences_requests(launch):
    server = launch("--gpu", "off", "--log-level", "warn")
    server.client.assert_serving()
    assert server.stop() == 0
    assert log_of(server) == []


def test_a_terminal_gets_text(launch):
    screen, terminal = pty.openpty()
    with open(screen, "rb", 0) as shown, open(terminal):
        server = launch(
            "--gpu", "off", "--log-level", "debug", wrapper=stderr_to(os.ttyname(terminal))
        )
        server.client.assert_serving()
        assert not shown.readline().startswith(b"{")


def test_a_log_that_nobody_reads_blocks_neither_requests_nor_the_exit(launch, tmp_path):
    pipe = tmp_path / "log"
    os.mkfifo(pipe)
    with open(pipe, "r+b", 0):
        server = launch("--gpu", "off", wrapper=stderr_to(pipe))
        # The longer its line, the sooner the log's buffer is full.
        request = sockets.head("/" + "\\" * 256, {"X-Request-Id": "x" * 128}, "X" * 256)

        def dropped_after_more():
            with sockets.connect(server) as peer:
                peer.sendall(request * 199 + sockets.head("/", {"Connection": "close"}, "GET"))
                assert sockets.read_until_closed(peer).count(b"HTTP/1.1 404") == 199
            return Metrics(server).total("log_lines_dropped_total")

        wait_until(dropped_after_more, 60, "lines to be dropped")
        server.client.assert_serving()
        assert server.stop() == 0


def test_a_fallback_is_logged_with_its_reason(rig):
    gpus = rig()
    assert line_of(gpus.server, gpus.square())["device"] == "cuda:0"
    gpus.inject(f"cuMemAllocAsync 0 {OUT_OF_MEMORY} 1")
    reply = gpus.square()
    line = line_of(gpus.server, reply)
    assert (line["device"], line["fallback"]) == ("cpu", reply.headers["Tensord-Fallback"])
