"""Crashes, abandoned uploads and full disks."""

import re
import subprocess

import numpy as np

from harness import sockets
from harness.graphs import node
from harness.programs import require
from harness.replies import assert_computed, assert_problem, tensor_of
from harness.server import wait_until
from harness.store_format import etag_of
from harness.stored import assert_holds, counting, put, start_put, try_put

OLD = counting(3, 4)
LARGE = counting(12 << 20)  # Several parts of an upload to S3.
MOST = LARGE.nbytes * 3 // 4


def begin_upload(server, store):
    """Returns the socket of an upload that has reached the store and then stalled."""
    earlier = store.unfinished()
    peer = start_put(server, "t", LARGE, MOST)

    def arrived():
        return len(now := store.unfinished()) and now != earlier

    wait_until(arrived, 30, "the upload to reach the store")
    return peer


def test_answered_writes_survive_a_kill(replica):
    server = replica()
    put(server.client, "deleted", OLD)
    put(server.client, "t", OLD)
    assert tensor_of(server.client.echo(OLD + 1, store={"result": "out"}))["ref"] == "out"
    assert server.client.delete("/tensors/deleted").status_code == 204
    server.kill()
    successor = replica().client
    assert_holds(successor, "t", OLD)
    assert_holds(successor, "out", OLD + 1)
    assert_problem(successor.get("/tensors/deleted"), 404)


def test_the_file_and_its_folder_are_flushed_before_the_answer(launch, folder, tmp_path):
    calls = "/^(f(data)?sync|rename.*|link.*|unlink.*|writev?|send.*)$"
    trace = tmp_path / "trace"
    # -D leaves the server as our own child, and -y shows the path of each descriptor.
    strace = [require("strace"), "-D", "-f", "-y", "-e", f"trace={calls}", "-o", trace]
    client = folder.serve(launch, wrapper=strace).client
    put(client, "t", OLD)
    assert client.delete("/tensors/t").status_code == 204
    wait_until(lambda: "HTTP/1.1 204" in trace.read_text(), 10, "the trace")

    root = re.escape(str(folder.path))
    text, at = trace.read_text(), 0
    for step in [
        rf"sync\(\d+<{root}/\.staging/",
        r'\b(rename|link)\w*\(.*t\.safetensors"',
        rf"sync\(\d+<{root}>",
        "HTTP/1.1 201",
        r'unlink\w*\(.*t\.safetensors"',
        rf"sync\(\d+<{root}>",
        "HTTP/1.1 204",
    ]:
        found = re.compile(step).search(text, at)
        assert found, f"no {step} in:\n{text[at:]}"
        at = found.end()


def test_a_killed_upload_leaves_the_old_tensor(replica, reader, store):
    put(reader, "t", OLD)
    server = replica()
    with begin_upload(server, store):
        assert_holds(reader, "t", OLD)
        server.kill()
    assert_holds(reader, "t", OLD)
    assert_holds(replica().client, "t", OLD)
    assert store.files() == ["t.safetensors"]


def test_an_abandoned_upload_leaves_the_old_tensor_and_nothing_else(replica, store):
    server = replica()
    put(server.client, "t", OLD)
    begin_upload(server, store).close()
    wait_until(lambda: not store.unfinished(), 30, "the upload to be cleared away")
    assert_holds(server.client, "t", OLD)


def test_a_write_clears_a_dead_replicas_upload(launch, folder):
    survivor = folder.serve(launch).client
    for _ in range(2):
        victim = folder.serve(launch)
        with begin_upload(victim, folder):
            victim.kill()
        assert folder.unfinished()
        put(survivor, "other", OLD)
        assert folder.files() == ["other.safetensors"]


def test_a_live_replicas_upload_is_left_alone(replica, store):
    with begin_upload(replica(), store) as peer:
        newcomer = replica().client
        put(newcomer, "other", OLD)
        peer.sendall(LARGE.tobytes()[MOST:])
        assert sockets.read_reply(peer).status_code == 201
    assert newcomer.head("/tensors/t").headers["ETag"] == f'"{etag_of(LARGE)}"'


def with_one_mebibyte(path):
    """A wrapper that gives a command a tiny disk at `path` or, failing that, a file size limit."""
    path.mkdir()
    script = 'mount -t tmpfs -o size=1m tmpfs "$0" && exec "$@"'
    # The mount is in the command's own namespace, and ends with it.
    mounted = [require("unshare"), "--map-root-user", "--mount", "sh", "-c", script, path]
    if subprocess.run([*mounted, "true"], capture_output=True).returncode == 0:
        return mounted
    return file_size_limit()


def file_size_limit():
    return [require("prlimit"), f"--fsize={1 << 20}"]


def assert_fills_up_and_recovers(client):
    put(client, "t", OLD)
    large = np.ones(1 << 20, "float32")
    assert_problem(try_put(client, "t", large), 507, code="store_full")
    assert_problem(client.echo(large, store={"result": "t"}), 507, code="store_full")
    assert_holds(client, "t", OLD)
    # On a real disk, this fits only if the failures left nothing behind.
    assert put(client, "other", large[:200_000]).status_code == 201


def test_a_full_disk(launch, folder):
    wrapper = with_one_mebibyte(folder.path)
    assert_fills_up_and_recovers(folder.serve(launch, wrapper=wrapper).client)


def test_a_write_waits_for_the_space_of_failed_ones(launch, folder, tmp_path):
    slow_removal = ["-e", "trace=/^unlink", "-e", "inject=/^unlink:delay_enter=200ms"]
    strace = [require("strace"), "-D", "-f", *slow_removal, "-o", tmp_path / "trace"]
    wrapper = [*with_one_mebibyte(folder.path), *strace]
    assert_fills_up_and_recovers(folder.serve(launch, wrapper=wrapper).client)


def test_a_limit_on_file_size_counts_as_a_full_disk(launch, folder):
    assert_fills_up_and_recovers(folder.serve(launch, wrapper=file_size_limit()).client)
    assert folder.files() == ["other.safetensors", "t.safetensors"]


def test_a_request_stores_more_outputs_than_it_may_open_files(launch, folder):
    client = folder.serve(launch, wrapper=[require("prlimit"), "--nofile=64"]).client
    names = [f"t{index}" for index in range(100)]
    nodes = [node(name, "add", "x", index) for index, name in enumerate(names)]
    fields = {"inputs": {"x": [1, 2]}, "nodes": nodes, "outputs": names}
    assert_computed(client.send_fields("/graph", fields | {"store": {own: own for own in names}}))
    for index, name in enumerate(names):
        assert_holds(client, name, np.array([1, 2]) + index)
    assert folder.files() == sorted(f"{name}.safetensors" for name in names)
