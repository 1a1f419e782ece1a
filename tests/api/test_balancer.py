"""Three replicas on one store, behind a real nginx with the configuration in docker/nginx."""

import contextlib
import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest

from harness import sockets
from harness.balancer import Balancer, free_port, tries_of
from harness.files import NPY, load, npy
from harness.observed import logged
from harness.programs import output_of, require
from harness.replies import assert_problem, result_of
from harness.server import wait_until
from harness.traffic import Traffic
from harness.waiting import CpuLine

SUM = {"op": "sum", "input": [1, 2, 3]}
# Drops the `--port 0` that every test's server is given.
OWN_PORT = ["sh", "-c", 'shift 2; exec "$0" "$@"']


@pytest.fixture
def start(launch, folder):
    return lambda port, *flags: folder.serve(launch, "--port", port, *flags, wrapper=OWN_PORT)


@pytest.fixture
def cluster(start):
    """`cluster(*flags)` gives the balancer and its replicas. `first` has more flags for one."""
    with contextlib.ExitStack() as stack:

        def make(*flags, first=(), tls=None):
            replicas = [start(free_port(), *flags, *own) for own in (first, (), ())]
            balancer = Balancer([replica.port for replica in replicas], tls)
            return stack.enter_context(balancer), replicas

        yield make


def all_tries(balancer, skip=0):
    return {attempt for line in balancer.log()[skip:] for attempt in tries_of(line)}


def has_unread_request(replica):
    rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:])
    return any(
        local.endswith(f":{replica.port:04X}") and state == "01" and int(queues[9:], 16)
        for _, local, _, state, queues, *_ in rows
    )


@pytest.mark.long(17)
def test_a_rolling_restart_under_load_loses_no_request(cluster, start):
    balancer, replicas = cluster()
    with Traffic(balancer.url) as traffic:
        for old in replicas:
            os.kill(old.pid, signal.SIGTERM)
            assert old.wait_for_exit() == 0
            traffic.wait_for_more()
            assert (old.port, 502) in all_tries(balancer)

            lines = len(balancer.log())
            start(old.port)
            traffic.wait_for_more()
            assert (old.port, 200) in all_tries(balancer, skip=lines)


def test_clients_see_no_error_when_a_replica_is_killed(cluster):
    balancer, (victim, *_) = cluster()
    with Traffic(balancer.url) as traffic:
        traffic.wait_for_more()
        victim.kill()
        traffic.wait_for_more()
    assert {(victim.port, 200), (victim.port, 502)} <= all_tries(balancer)


def test_a_post_that_a_killed_replica_had_taken_goes_to_another(cluster):
    balancer, (victim, *_) = cluster()
    with contextlib.ExitStack() as stack:
        stack.callback(victim.kill)
        os.kill(victim.pid, signal.SIGSTOP)
        body = json.dumps(SUM).encode()
        peers = [
            stack.enter_context(sockets.start_post(balancer, "/reduce", body)) for _ in range(6)
        ]
        wait_until(lambda: has_unread_request(victim), 10, "a request to reach the replica")
        victim.kill()
        assert [result_of(sockets.read_reply(peer)) for peer in peers] == [6] * 6


def test_a_large_body_that_an_overloaded_replica_refuses_goes_to_another(cluster):
    balancer, (busy, *_) = cluster(first=("--threads", 1, "--max-queue", 1))
    table = np.arange(12 << 20).reshape(4, -1)
    body = npy(table)

    def refused_by():
        reply = balancer.client.post("/reduce?op=sum&axis=1", data=body)
        assert np.array_equal(result_of(reply), table.sum(axis=1))
        return [port for port, status in balancer.tries(reply) if status == 503]

    with CpuLine(busy) as line:
        line.hold()
        line.join("ij,jk->ik", *[np.ones((1024, 1024), "int8")] * 2, dtype="complex128")
        assert wait_until(refused_by, 60, "a request to try the busy replica") == [busy.port]


def test_a_503_from_all_reaches_the_client_and_takes_none_out_of_service(cluster):
    balancer, replicas = cluster()
    for _ in range(3):
        reply = balancer.client.post("/reduce", json=SUM | {"device": "cuda"})
        assert_problem(reply, 503, code="device_unavailable")
    assert sorted(balancer.tries(reply)) == sorted((replica.port, 503) for replica in replicas)
    for replica in replicas:
        assert logged(replica, reply.headers["X-Request-Id"])["status"] == 503
    balancer.client.assert_serving()


def test_other_errors_are_not_tried_again(cluster):
    balancer, _ = cluster()
    reply = balancer.client.post("/reduce", json=SUM | {"axis": 3}, headers={"X-Request-Id": "x1"})
    assert_problem(reply, 422, pointer="/axis")
    assert reply.headers["X-Request-Id"] == "x1"
    assert [status for _, status in balancer.tries(reply)] == [422]


def test_large_bodies_pass_both_ways(cluster, folder):
    balancer, _ = cluster()
    table = np.arange(4 << 20)
    body = npy(table)
    chunks = (body[at : at + (1 << 20)] for at in range(0, len(body), 1 << 20))
    assert balancer.client.put("/tensors/large", data=chunks).status_code == 201
    reply = balancer.client.get("/tensors/large", headers={"Accept": NPY})
    assert np.array_equal(load(reply.content), table)
    assert balancer.client.delete("/tensors/large").status_code == 204

    long_query = {"op": "sum", "input": json.dumps([1] * 5000)}
    assert result_of(balancer.client.post("/reduce", params=long_query)) == 5000


def test_its_own_errors_are_problems_too(cluster):
    balancer, replicas = cluster()
    assert_problem(balancer.client.get("/metrics"), 404, "each replica")
    with sockets.start_post(balancer, "/reduce", b"", {"Content-Length": 17 << 30}) as peer:
        assert_problem(sockets.read_reply(peer), 413, "client_max_body_size")
    for replica in replicas:
        replica.kill()
    assert_problem(balancer.client.post("/reduce", json=SUM), 502, code="bad_gateway")


def test_tls_with_a_key_and_a_page_of_the_same_origin(cluster, tmp_path):
    tls = tmp_path / "tls"
    tls.mkdir()
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    output = "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem"
    output_of(require("openssl"), *request.split(), *output.split(), cwd=tls)
    balancer, _ = cluster("--api-key", "secret", tls=tls)
    client = balancer.client
    client.verify = str(tls / "certificate.pem")

    assert_problem(client.post("/reduce", json=SUM), 401)
    client.headers.update({"Authorization": "Bearer secret", "Origin": balancer.url})
    client.assert_serving()
    assert_problem(client.post("/reduce", json=SUM, headers={"Origin": "https://other.test"}), 403)
