"""What curl, requests, httpx and Node's fetch really send."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import pytest

from harness import sockets
from harness.files import NPY, load, npy
from harness.programs import output_of, require
from harness.replies import assert_computed, assert_problem, result_of
from harness.tensors import assert_identical, to_array

# Over 1 MiB, from where curl asks for `100 Continue`.
X = (np.arange(200_000.0) % 1001).reshape(-1, 4)
SUM = json.dumps({"op": "sum", "input": [[1, 2], [3, 4]], "axis": 0})


@pytest.fixture
def curl(server, tmp_path):
    """Runs curl in a folder that holds x.npy, and gives the reply's head and body."""
    program = require("curl")
    (tmp_path / "x.npy").write_bytes(npy(X))

    def run(path, *arguments, stdin=b""):
        command = [
            program,
            "-q",
            "-sS",
            "--noproxy",
            "*",
            "-D",
            "head",
            *arguments,
            server.url + path,
        ]
        finished = subprocess.run(
            command, cwd=tmp_path, input=stdin, capture_output=True, timeout=30
        )
        assert finished.returncode == 0, finished.stderr
        return (tmp_path / "head").read_text().lower(), finished.stdout

    return run


def assert_curl_result(reply, expected):
    head, body = reply
    assert "tensord-device: cpu" in head, body
    assert_identical(to_array(json.loads(body)["result"]), expected)


def test_curl_json(curl):
    assert_curl_result(curl("/reduce", "-d", SUM), [4, 6])


@pytest.mark.parametrize(
    "arguments",
    [
        "--data-binary @x.npy",
        "--data-binary @x.npy -H Transfer-Encoding:chunked",
        "--data-binary @x.npy --http1.0",
        "--data-binary @x.npy --http2",
        "--data-binary @x.npy --http2-prior-knowledge",
        "-X POST -T x.npy",
        "-X POST -T -",
    ],
)
def test_curl_uploads(curl, arguments):
    reply = curl("/reduce?op=sum&axis=0", *arguments.split(), stdin=npy(X))
    assert_curl_result(reply, X.sum(0))


def test_curl_form(curl):
    form = ["-F", "subscripts=ij,ik->jk", "-F", "operands=@x.npy", "-F", "operands=@x.npy"]
    head, body = curl("/einsum", *form, "-H", f"Accept: {NPY}")
    assert "tensord-device: cpu" in head, body
    assert_identical(load(body), X.T @ X)


def test_curl_mangling_a_file_gets_the_cure(curl):
    _, body = curl("/reduce?op=sum", "-d", "@x.npy")
    problem = json.loads(body)
    assert problem["status"] == 400
    assert "--data-binary" in problem["detail"]


def test_requests_with_a_file_or_a_generator(client, tmp_path):
    content = npy(X)
    (tmp_path / "x.npy").write_bytes(content)
    with (tmp_path / "x.npy").open("rb") as file:
        assert result_of(client.post("/reduce?op=max", data=file)) == X.max()
    # The first chunks are too short to hold the magic bytes.
    chunks = iter([content[:1], content[1:3], content[3:70], content[70:]])
    assert result_of(client.post("/reduce?op=max", data=chunks)) == X.max()


def test_requests_spells_booleans_as_python_does(client):
    reply = client.post("/reduce", params={"op": "max", "keepdims": True}, data=npy(X))
    assert_identical(result_of(reply), X.max(keepdims=True))


@pytest.mark.parametrize("version", ["HTTP/1.1", "HTTP/2"])
def test_httpx(server, version):
    http2 = version == "HTTP/2"
    with httpx.Client(base_url=server.url, http1=not http2, http2=http2, trust_env=False) as client:
        replies = [
            client.post("/reduce", json={"op": "max", "input": X[:300].tolist()}),
            client.post("/reduce", params={"op": "max"}, content=npy(X)),
            client.post("/reduce", params={"op": "max"}, content=iter([npy(X)])),
            client.post("/reduce", data={"op": "max"}, files={"input": npy(X)}),
        ]
        assert [result_of(reply) for reply in replies] == [X.max()] * 4
        assert {reply.http_version for reply in replies} == {version}
        echoed = client.post("/reduce?op=max&axis=[]", content=npy(X), headers={"Accept": NPY})
        assert_computed(echoed)
        assert_identical(load(echoed.content), X)
        assert_problem(client.post("/reduce", content=b"{"), 400)


def test_concurrent_callers_each_get_their_own_answer(client):
    def total(n):
        return result_of(client.reduce("sum", np.full(20_000, n)))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(total, range(100))) == [20_000 * n for n in range(100)]


def test_node_fetch(server, tmp_path):
    (tmp_path / "x.npy").write_bytes(npy(X))
    script = Path(__file__).with_name("fetch.mjs")
    replies = json.loads(output_of(require("node"), script, server.url, tmp_path / "x.npy"))
    for way, reply in replies.items():
        assert reply["device"] == "cpu", (way, reply)
        assert_identical(to_array(reply["body"]["result"]), X.sum(0))
    assert set(replies) == {"json", "bytes", "stream", "form", "blobs"}


def test_expect_100_continue_is_answered(server):
    with sockets.connect(server, timeout=5) as peer:
        peer.sendall(
            sockets.head("/reduce", {"Content-Length": len(SUM), "Expect": "100-continue"})
        )
        assert peer.recv(1024).startswith(b"HTTP/1.1 100")
        peer.sendall(SUM.encode())
        assert_identical(result_of(sockets.read_reply(peer)), [4, 6])
