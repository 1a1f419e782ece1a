"""Stored tensors and chunks that do not fit in memory are reduced as they are read."""

import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness.chunks import chunk, chunked, in_slabs, send_chunked
from harness.files import npy
from harness.outputs import assert_outputs, outputs_of
from harness.replies import assert_computed, assert_problem, result_of
from harness.store_format import file_of
from harness.stored import cache_of, counting, ref

MIB = 1 << 20
BUDGET = 16 * MIB


@pytest.fixture(scope="module")
def x():
    """20 MiB, in which no two columns have their greatest element in the same row."""
    values = counting(10_240, 256, dtype="int64")
    values[np.arange(256) * 39, np.arange(256)] = 99
    return values


@pytest.fixture
def small(launch, folder):
    return folder.serve(launch, "--max-memory", BUDGET)


def keep(store, name, array):
    store.write(f"{name}.safetensors", file_of(array))
    return ref(name)


def stored_slabs(store, array, count):
    return in_slabs(array, count, lambda index, slab: keep(store, f"slab{index}", slab))


def assert_reduces_to(server, source, array):
    for op, axis in [("sum", 1), ("argmax", 0), ("max", None)]:
        reply = send_chunked(server.client, source, op, axis=axis, encoding="base64")
        assert_outputs(outputs_of(reply), getattr(array, op)(axis))


def test_either_store_is_read_past_the_cache(store, replica, x):
    server = replica("--max-memory", BUDGET)
    reply = server.client.reduce("argmax", keep(store, "x", x), axis=0)
    assert_outputs(outputs_of(reply), x.argmax(0))
    assert_reduces_to(server, stored_slabs(store, x, 5), x)
    assert cache_of(server)["cached_tensors"] == 0
    server.wait_until_idle()


def test_memory_follows_the_result(launch, folder, x):
    server = folder.serve(launch, "--max-memory", "64MiB")
    tensors = [keep(folder, f"x{index}", x + index) for index in range(4)] * 4
    chunks = [chunk([index * len(x), 0], tensor) for index, tensor in enumerate(tensors)]
    reply = send_chunked(server.client, chunked([16 * len(x), 256], *chunks), axis=0)
    assert_outputs(outputs_of(reply), 16 * x.sum(0) + 24 * len(x))
    assert server.peak_resident_bytes() < 1.5 * 64 * MIB


def test_chunks_that_fit_use_the_cache(small, folder, x):
    source = stored_slabs(folder, x[:2_048], 4)
    assert_reduces_to(small, source, x[:2_048])
    assert (cache_of(small)["loads"], cache_of(small)["cached_tensors"]) == (4, 4)


def test_interleaved_chunks_that_are_each_larger_than_memory(small, folder, x):
    odd, even = keep(folder, "odd", x), keep(folder, "even", x[::-1])
    source = chunked([len(x), 512], chunk([0, 1], odd, [1, 2]), chunk([0, 0], even, [1, 2]))
    assert_reduces_to(small, source, np.stack([x[::-1], x], -1).reshape(len(x), 512))


def test_summed_chunks_that_overlap_wholly(small, folder, x):
    layers = [x, x[::-1], (x % 7).astype("int8")]
    chunks = [chunk([0, 0], keep(folder, f"layer{n}", layer)) for n, layer in enumerate(layers)]
    assert_reduces_to(small, chunked(x.shape, *chunks, overlap="sum"), sum(layers))


def test_replicas_with_halos_beside_a_chunk_in_the_request(small, folder, x):
    source = chunked(
        x.shape,
        chunk([5_000, 0], x[5_000:5_002]),
        chunk([4_000, 0], keep(folder, "lower", np.vstack([x[4_000:5_000], -x[:2], x[5_002:]]))),
        chunk([0, 0], keep(folder, "upper", np.vstack([x[:4_000], x[:500] + 100]))),
    )
    assert_reduces_to(small, source, x)


def test_a_mask_over_stored_chunks(small, folder, x):
    mask = np.arange(256) % 3 > 0
    source = stored_slabs(folder, x, 7)
    reply = send_chunked(small.client, source, "max", axis=0, where=keep(folder, "mask", mask))
    assert_outputs(outputs_of(reply), np.where(mask, x.max(0), 0), mask)


def test_the_mask_and_the_result_must_fit(small, folder):
    ones = keep(folder, "ones", np.ones(BUDGET + 1, bool))
    assert_problem(small.client.reduce("any", ones, where=ones), 413, "--max-memory")
    assert_problem(small.client.reduce("any", ones, axis=[]), 413, "--max-memory")


def test_a_stale_etag_is_refused(small, folder, x):
    assert_problem(small.client.reduce("sum", keep(folder, "x", x) | {"etag": "0" * 64}), 412)


def test_a_damaged_file_gives_no_answer(small, folder, x):
    content = bytearray(file_of(x))
    content[len(content) // 2] ^= 1
    folder.write("x.safetensors", content)
    assert_problem(small.client.reduce("sum", ref("x")), 500)
    assert_problem(send_chunked(small.client, chunked(x.shape, chunk([0, 0], ref("x")))), 500)


def test_a_name_that_is_being_replaced_gives_one_whole_version(launch, small, folder, x):
    writer = folder.serve(launch).client
    versions = [npy(x + 1), npy(x)]
    keep(folder, "x", x)
    twice = chunked([2 * len(x), 256], chunk([0, 0], ref("x")), chunk([len(x), 0], ref("x")))
    totals = {2 * x.sum(), 2 * (x + 1).sum()}

    def replace():
        for body in versions * 2:
            assert writer.put("/tensors/x", data=body).status_code == 200

    with ThreadPoolExecutor(1) as thread:
        replacing = thread.submit(replace)
        while not replacing.done():
            reply = send_chunked(small.client, twice)
            if reply.status_code == 200:
                assert result_of(reply).item() in totals
            else:
                assert_problem(reply, 503)
        replacing.result()
    assert_outputs(outputs_of(send_chunked(small.client, twice)), 2 * x.sum())


def test_an_upload_that_only_just_fits_beside_its_stored_mask(small, folder):
    mask, x = np.ones((76, 50_000), "bool"), np.ones((76, 50_000), "float32")
    keep(folder, "mask", mask)
    path, headers = "/reduce?op=sum&axis=0&where=ref:mask", {"Accept": "application/x-npz"}
    reply = small.client.post(path, data=npy(x), headers=headers)
    assert_computed(reply, "cpu")
    assert_outputs(dict(np.load(io.BytesIO(reply.content))), x.sum(0), mask.any(0))
