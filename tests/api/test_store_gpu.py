"""Stored tensors stay on the emulated GPU that uses them."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness.gpus import ILLEGAL_ADDRESS, MATRIX, named
from harness.replies import assert_problem, result_of, strict_json, tensor_of
from harness.stored import assert_entry, assert_holds, counting, put, ref
from harness.tensors import assert_identical, to_array

pytestmark = pytest.mark.xdist_group("gpu store")

QUERY = counting(len(MATRIX))


@pytest.fixture
def rig(rig, folder):
    return lambda **settings: rig("--store", folder.path, **settings)


@pytest.fixture
def writer(launch, folder):
    """Another replica, which has stored `MATRIX` as `m`."""
    client = folder.serve(launch).client
    put(client, "m", MATRIX)
    return client


def uploaded(gpus):
    return sum(int(call["bytes"]) for call in named(gpus.new_calls(), "cuMemcpyHtoD"))


def uploads_for(gpus, name, matrix, device="cuda:0"):
    """Queries a stored matrix, and returns how many times that copied it to the GPU."""
    gpus.new_calls()
    reply = gpus.client.einsum("nd,d->n", ref(name), QUERY, device=device)
    assert_identical(result_of(reply, device), matrix @ QUERY)
    return (uploaded(gpus) - QUERY.nbytes) / matrix.nbytes


def square(gpus, **fields):
    return gpus.client.einsum("ij,jk->ik", ref("m"), ref("m"), encoding="base64", **fields)


def test_each_gpu_is_sent_each_version_once(rig, writer):
    gpus = rig(DEVICES=2)
    for matrix in (MATRIX, MATRIX + 1):
        put(writer, "m", matrix)
        for device in ("cuda:0", "cuda:1"):
            assert [uploads_for(gpus, "m", matrix, device) for _ in range(4)] == [1, 0, 0, 0]
            assert gpus.server.device(device)["memory"]["used"] >= matrix.nbytes
    assert writer.delete("/tensors/m").status_code == 204
    assert_problem(square(gpus, device="cuda:0"), 404)


def test_concurrent_first_uses_upload_once(rig, writer):
    gpus = rig()
    gpus.new_calls()  # Warming up has its own uploads.
    with ThreadPoolExecutor(8) as threads:
        for reply in threads.map(lambda _: square(gpus, device="cuda"), range(8)):
            assert_identical(result_of(reply, "cuda:0"), MATRIX @ MATRIX)
    assert uploaded(gpus) == MATRIX.nbytes


def test_the_least_recently_used_goes_first(rig, writer):
    gpus = rig(MEMORY=10 * MATRIX.nbytes)
    assert uploads_for(gpus, "m", MATRIX) == 1
    for number in range(1, 14):
        put(writer, f"m{number}", MATRIX + number)
        assert uploads_for(gpus, f"m{number}", MATRIX + number) == 1
        assert uploads_for(gpus, "m", MATRIX) == 0
        memory = gpus.server.device("cuda:0")["memory"]
        assert memory["used"] <= memory["limit"]
    assert uploads_for(gpus, "m13", MATRIX + 13) == 0
    assert uploads_for(gpus, "m1", MATRIX + 1) == 1


def test_residents_give_way_to_a_request(rig, writer):
    gpus = rig(MEMORY=4 * MATRIX.nbytes)
    put(writer, "other", MATRIX + 1)
    assert uploads_for(gpus, "m", MATRIX) == uploads_for(gpus, "other", MATRIX + 1) == 1
    assert_identical(result_of(gpus.square(device="cuda"), "cuda:0"), MATRIX @ MATRIX)


@pytest.mark.parametrize("holder", ["cuda:0", "cuda:1"])
def test_auto_prefers_the_gpu_that_holds_the_tensor(rig, writer, holder):
    gpus = rig(DEVICES=2)
    assert uploads_for(gpus, "m", MATRIX, holder) == 1
    for _ in range(4):
        assert_identical(result_of(square(gpus), holder), MATRIX @ MATRIX)
    assert uploaded(gpus) == 0


def test_a_running_request_keeps_its_version(rig, writer):
    gpus = rig()
    gpus.inject("stall 0")
    with ThreadPoolExecutor(2) as threads:
        old = threads.submit(square, gpus, device="cuda")
        gpus.wait_for("cuda:0", running=1)
        put(writer, "m", MATRIX + 1)
        new = threads.submit(square, gpus, device="cuda")
        gpus.wait_for("cuda:0", running=2)
        deleted = gpus.client.delete("/tensors/m")
        gpus.inject()
    assert deleted.status_code == 204
    assert_identical(result_of(old.result(), "cuda:0"), MATRIX @ MATRIX)
    assert_identical(result_of(new.result(), "cuda:0"), (MATRIX + 1) @ (MATRIX + 1))


def test_a_failed_upload_leaves_no_resident(rig, writer):
    gpus = rig()
    gpus.inject("cuMemcpyHtoDAsync 0 1")
    assert_problem(square(gpus, device="cuda"), 503, code="device_unavailable")
    assert uploads_for(gpus, "m", MATRIX) == 1


def test_the_cpu_takes_over_from_a_gpu_that_dies_holding_the_tensor(rig, writer):
    gpus = rig()
    assert uploads_for(gpus, "m", MATRIX) == 1
    gpus.inject(f"cublasGemmStridedBatchedEx 0 {ILLEGAL_ADDRESS}")
    reply = square(gpus)
    assert reply.headers["Tensord-Device"] == "cpu" and "Tensord-Fallback" in reply.headers
    assert np.array_equal(to_array(strict_json(reply.content)["result"]), MATRIX @ MATRIX)


def test_a_gpus_result_is_stored(rig, writer):
    reply = square(rig(), device="cuda", store={"result": "out"})
    assert_entry(tensor_of(reply, "cuda:0"), "out", MATRIX @ MATRIX)
    assert_holds(writer, "out", MATRIX @ MATRIX)
