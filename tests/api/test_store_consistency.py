"""Once a write is answered every replica sees it, and no request sees a mixture."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from harness.files import NPY, load
from harness.replies import assert_problem, result_of
from harness.store_format import etag_of
from harness.stored import assert_holds, counting, put, ref
from harness.tensors import assert_identical


def version(number, size=16):
    return np.full(size, number, "int64")


def test_quick_overwrites_of_the_same_size(writer, reader):
    """A file's inode, size and time can all repeat, so they cannot vouch for a cache."""
    for number in range(300):
        put(writer, "t", version(number))
        if number % 3 == 1:  # Two writes between reads let the first file's inode be used again.
            continue
        for client in (reader, writer):
            assert result_of(client.reduce("max", ref("t"))) == number
    assert_holds(reader, "t", version(299))


def test_an_overwrite_is_seen_once_its_file_has_left_the_page_cache(launch, folder):
    writer, reader = (folder.serve(launch).client for _ in range(2))
    for number in range(5):
        put(writer, "t", version(number))
        with (folder.path / "t.safetensors").open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        assert result_of(reader.reduce("max", ref("t"))) == number


def test_a_cached_tensor_whose_file_is_cut_short_is_not_used(launch, folder):
    client = folder.serve(launch).client
    for length in (0, 31, 100):
        put(client, "t", version(length))
        assert result_of(client.reduce("max", ref("t"))) == length
        os.truncate(folder.path / "t.safetensors", length)
        assert_problem(client.reduce("max", ref("t")), 500)


def test_a_delete_reaches_a_replica_that_has_the_tensor_cached(writer, reader):
    for number in range(20):
        put(writer, "t", version(number))
        assert result_of(reader.reduce("max", ref("t"))) == number
        assert writer.delete("/tensors/t").status_code == 204
        assert_problem(reader.reduce("max", ref("t")), 404)
        assert_problem(reader.get("/tensors/t"), 404)


def test_readers_beside_a_writer_see_whole_versions_that_are_never_stale(writer, reader):
    size, answered = 50_000, 0
    put(writer, "t", version(0, size))
    done = threading.Event()

    def read():
        seen = set()
        while not done.is_set():
            oldest = answered
            # The result is a square only if both operands are the same, unmixed version.
            total = int(result_of(reader.einsum("i,i->", ref("t"), ref("t"))))
            number = round((total / size) ** 0.5)
            assert total == number**2 * size and number >= oldest
            reply = reader.get("/tensors/t", headers={"Accept": NPY})
            assert reply.status_code == 200, reply.text
            array = load(reply.content)
            assert array.min() == array.max() >= number
            assert reply.headers["ETag"] == f'"{etag_of(array)}"'
            seen.add(number)
        return seen

    with ThreadPoolExecutor(3) as threads:
        readers = [threads.submit(read) for _ in range(3)]
        try:
            for number in range(1, 80):
                put(writer, "t", version(number, size))
                answered = number
        finally:
            done.set()
        assert len(set().union(*(future.result() for future in readers))) > 1


def test_racing_writers_leave_one_whole_tensor(writer, reader, store):
    versions = [version(number, 200_000) for number in range(8)]
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(put, [writer, reader] * 4, "t" * 8, versions))
    winner = int(result_of(reader.reduce("max", ref("t"))))
    assert_holds(writer, "t", versions[winner])
    assert (store.files(), store.unfinished()) == (["t.safetensors"], [])


def test_a_download_keeps_the_version_that_it_began_with(launch, folder):
    client = folder.serve(launch, "--max-memory", "64MiB").client
    old = counting(8 << 20)  # More than the sockets' buffers hold.
    put(client, "t", old)
    download = client.get("/tensors/t", headers={"Accept": NPY}, stream=True)
    put(client, "t", old + 1)
    assert client.delete("/tensors/t").status_code == 204
    assert_identical(load(download.content), old)
