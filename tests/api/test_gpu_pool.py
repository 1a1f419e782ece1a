"""Placement, fallback and retirement, on emulated GPUs with injected faults."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness.gpus import GPU_WORKERS, ILLEGAL_ADDRESS, MATRIX, OUT_OF_MEMORY
from harness.replies import assert_problem, result_of, strict_json
from harness.server import wait_until
from harness.tensors import to_array


@pytest.fixture
def threads():
    with ThreadPoolExecutor(16) as pool:
        yield pool


def assert_squared(reply, device, fallback=None):
    assert reply.status_code == 200, reply.text
    assert reply.headers["Tensord-Device"] == device
    if fallback is None:
        assert "Tensord-Fallback" not in reply.headers
    else:
        assert fallback in reply.headers["Tensord-Fallback"]
    assert np.array_equal(to_array(strict_json(reply.content)["result"]), MATRIX @ MATRIX)


def test_auto_keeps_small_and_memory_bound_jobs_on_the_cpu(rig):
    gpus = rig()
    assert result_of(gpus.client.reduce("sum", [1, 2, 3]), "cpu") == 6
    assert result_of(gpus.client.reduce("max", MATRIX), "cpu") == 6
    reply = gpus.square()
    assert_squared(reply, "cuda:0")
    assert "kernel;dur=" in reply.headers["Server-Timing"]
    assert_squared(gpus.square(device="cpu"), "cpu")


def test_every_gpu_is_listed_and_can_be_named(rig):
    gpus = rig(DEVICES=3, MEMORY=100 << 20)
    for name in ["cuda:0", "cuda:1", "cuda:2"]:
        assert f"{name}: CUDA double" in gpus.server.stdout
        assert_squared(gpus.square(device=name), name)
        device = gpus.server.device(name)
        assert device["state"] == "ready"
        assert device["memory"]["used"] == 0 < device["memory"]["limit"] < 100 << 20
    assert_problem(gpus.square(device="cuda:3"), 503, "cuda:2", code="device_unavailable")


def test_work_goes_round_a_busy_gpu(rig, threads):
    gpus = rig(DEVICES=2)
    gpus.inject("stall 0")
    held = threads.submit(gpus.square, device="cuda:0")
    gpus.wait_for("cuda:0", running=1)
    assert_squared(gpus.square(), "cuda:1")
    assert_squared(gpus.square(device="cuda"), "cuda:1")
    gpus.inject()
    assert_squared(held.result(), "cuda:0")


def test_a_long_queue_sends_auto_to_the_cpu(rig, threads):
    gpus = rig()
    gpus.inject("stall 0")
    held = [threads.submit(gpus.square, device="cuda") for _ in range(12)]
    gpus.wait_for("cuda:0", running=GPU_WORKERS, queued=12 - GPU_WORKERS)
    assert_squared(gpus.square(), "cpu")
    gpus.inject()
    for reply in held:
        assert_squared(reply.result(), "cuda:0")


@pytest.mark.parametrize(
    ("symbol", "code", "reason"),
    [
        ("cuMemAllocAsync", OUT_OF_MEMORY, "out of memory"),
        ("cublasGemmStridedBatchedEx", 3, "out of memory"),
        ("cuMemcpyHtoDAsync", 1, "INVALID_VALUE"),
        ("cuMemcpyDtoHAsync", 1, "INVALID_VALUE"),
    ],
)
def test_a_passing_fault_reruns_auto_on_the_cpu_and_the_gpu_serves_on(rig, symbol, code, reason):
    gpus = rig()
    gpus.inject(f"{symbol} 0 {code} 2")
    assert_squared(gpus.square(), "cpu", fallback=reason)
    assert_problem(gpus.square(device="cuda"), 503, reason, code="device_unavailable")
    assert_squared(gpus.square(), "cuda:0")
    device = gpus.server.device("cuda:0")
    assert (device["state"], device["memory"]["used"]) == ("ready", 0)
    gpus.server.wait_until_idle()


def test_what_can_never_fit_a_gpu_is_not_sent_there(rig):
    gpus = rig(MEMORY=300_000)
    assert_squared(gpus.square(), "cpu")
    assert_problem(gpus.square(device="cuda"), 413, "cuda:0")


def test_programs_take_turns_at_a_gpus_memory(rig, threads):
    gpus = rig(MEMORY=4 * MATRIX.nbytes)
    for reply in [threads.submit(gpus.square, device="cuda") for _ in range(8)]:
        assert_squared(reply.result(), "cuda:0")


def test_an_error_in_the_data_is_no_fault(rig):
    gpus = rig()
    nothing = np.full((2, 3), np.nan, "float32")
    assert_problem(gpus.client.reduce("nanargmax", nothing, device="cuda"), 422, "NaN")
    # Each stream's flag must be cleared before it is used again.
    for _ in range(GPU_WORKERS):
        assert result_of(gpus.client.reduce("nanargmax", MATRIX, device="cuda"), "cuda:0") == 6


@pytest.mark.parametrize(
    "symbol", ["cuMemcpyHtoDAsync", "cublasGemmStridedBatchedEx", "cuEventSynchronize"]
)
def test_a_sticky_fault_retires_only_that_gpu(rig, symbol):
    gpus = rig(DEVICES=2)
    gpus.inject(f"{symbol} 0 {ILLEGAL_ADDRESS}")
    assert_squared(gpus.square(), "cpu", fallback="cuda:0")
    device = gpus.server.device("cuda:0")
    assert device["state"] == "retired" and "ILLEGAL_ADDRESS" in device["fault"]
    assert_problem(gpus.square(device="cuda:0"), 503, "retired", code="device_unavailable")
    assert_squared(gpus.square(), "cuda:1")
    assert_squared(gpus.square(device="cuda"), "cuda:1")
    assert gpus.client.get("/readyz").status_code == 200


def test_a_retired_gpus_queue_moves_elsewhere(rig, threads):
    gpus = rig()
    gpus.inject("stall 0")
    running = [threads.submit(gpus.square) for _ in range(GPU_WORKERS)]
    gpus.wait_for("cuda:0", running=GPU_WORKERS)
    movable = threads.submit(gpus.square)
    gpus.wait_for("cuda:0", running=GPU_WORKERS, queued=1)
    pinned = threads.submit(gpus.square, device="cuda:0")
    gpus.wait_for("cuda:0", running=GPU_WORKERS, queued=2)

    gpus.inject(f"cuStreamSynchronize 0 {ILLEGAL_ADDRESS}")
    for reply in [*running, movable]:
        assert_squared(reply.result(), "cpu", fallback="ILLEGAL_ADDRESS")
    assert_problem(pinned.result(), 503, "retired", code="device_unavailable")
    assert_squared(gpus.square(), "cpu")
    gpus.server.wait_until_idle()


def test_a_deadline_frees_a_place_in_a_gpus_queue(rig, threads):
    gpus = rig("--max-queue", 1)
    gpus.inject("stall 0")
    running = [threads.submit(gpus.square, device="cuda") for _ in range(GPU_WORKERS)]
    gpus.wait_for("cuda:0", running=GPU_WORKERS)
    assert_problem(gpus.square(device="cuda", timeout_ms=50), 504)
    queued = threads.submit(gpus.square, device="cuda")
    gpus.wait_for("cuda:0", running=GPU_WORKERS, queued=1)
    assert_problem(gpus.square(device="cuda"), 503, "--max-queue", code="busy")
    gpus.inject()
    for reply in [*running, queued]:
        assert_squared(reply.result(), "cuda:0")


def test_under_require_losing_the_last_gpu_drains_and_exits(rig):
    gpus = rig("--gpu", "require", DEVICES=2)
    gpus.inject(f"cuMemAllocAsync * {ILLEGAL_ADDRESS} 2")
    assert_problem(gpus.square(device="cuda:0"), 503, code="device_unavailable")
    assert gpus.client.get("/readyz").status_code == 200
    assert_squared(gpus.square(), "cpu", fallback="cuda:1")
    wait_until(lambda: gpus.client.get("/readyz").status_code == 503, 2, "/readyz to turn 503")
    assert_squared(gpus.square(), "cpu")
    assert gpus.server.wait_for_exit() == 1
    assert "no GPU is left" in gpus.server.stderr
