"""What the GPU path asks of the driver and of cuBLAS, seen in the CUDA double's trace."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness.gpus import MATRIX, named
from harness.replies import assert_problem, result_of

pytestmark = pytest.mark.xdist_group("gpu calls")


@pytest.fixture
def gpus(rig):
    pair = rig(DEVICES=2)
    pair.at_start = pair.new_calls()
    return pair


def whole_numbers(*shape, dtype="float32"):
    return (np.arange(np.prod(shape)).reshape(shape) % 3).astype(dtype)


def launches(gpus, subscripts, *operands, **fields):
    """The kernels and products that a contraction takes, once its answer is checked."""
    gpus.new_calls()
    reply = gpus.client.einsum(subscripts, *operands, device="cuda:0", encoding="base64", **fields)
    assert np.array_equal(result_of(reply, "cuda:0"), np.einsum(subscripts, *operands))
    calls = gpus.last_calls = gpus.new_calls()
    work = [call for call in calls if call["call"].startswith(("cuLaunch", "cublasGemm"))]
    return [call.get("kernel", "cublas") for call in work]


def test_products_go_to_cublas_with_no_copy_where_strides_allow(gpus):
    for dtype in ["float16", "float32", "float64", "complex64", "complex128"]:
        for subscripts in ["ij,jk->ik", "ji,kj->ik", "ij,kj->ki", "bij,bjk->bik", "ibj,kbj->kbi"]:
            shapes = [[20] * len(term) for term in subscripts.partition("->")[0].split(",")]
            operands = [whole_numbers(*shape, dtype=dtype) for shape in shapes]
            assert launches(gpus, subscripts, *operands) == ["cublas"], (dtype, subscripts)


def test_other_products_get_the_kernel_for_their_kind(gpus):
    cube, square = whole_numbers(20, 20, 20), whole_numbers(20, 20)
    assert launches(gpus, "ijk,jl->lki", cube, square) == ["copy_across", "cublas"]
    assert launches(gpus, "ij,jk->ik", *[square.astype("int32")] * 2) == ["contract_tiled"]
    assert launches(gpus, "ij,jk->ik", *[square > 1] * 2) == ["contract_tiled"]
    assert launches(gpus, "bij,bjk->bik", *[whole_numbers(900, 3, 3)] * 2) == ["contract_direct"]


def test_intermediates_stay_on_the_device_and_transfers_are_pinned(gpus):
    chain = [whole_numbers(30, 30)] * 4
    assert launches(gpus, "ab,bc,cd,de->ae", *chain) == ["cublas"] * 3
    for direction, count in [("cuMemcpyHtoD", 4), ("cuMemcpyDtoH", 1)]:
        copies = [(call["bytes"], call["host"]) for call in named(gpus.last_calls, direction)]
        assert copies == [("3600", "pinned")] * count
    allocations, frees = (named(gpus.last_calls, name) for name in ["cuMemAlloc", "cuMemFree"])
    assert {call["call"] for call in allocations} == {"cuMemAllocAsync"}
    assert len(allocations) == len(frees)


def test_tensors_larger_than_the_staging_buffers_come_back_whole(gpus):
    large = np.random.default_rng(0).integers(0, 256, 13_000_001, dtype="uint8")
    reply = gpus.client.echo(large, device="cuda:1", encoding="base64")
    assert np.array_equal(result_of(reply, "cuda:1"), large)


def test_requests_overlap_on_different_streams(gpus):
    gpus.inject("stall 0")
    with ThreadPoolExecutor(3) as threads:
        replies = [threads.submit(gpus.square, device="cuda:0") for _ in range(3)]
        gpus.wait_for("cuda:0", running=3)
        gpus.inject()
        for reply in replies:
            assert np.array_equal(result_of(reply.result(), "cuda:0"), MATRIX @ MATRIX)
    assert len({call["stream"] for call in named(gpus.new_calls(), "cublasGemm")}) == 3


def test_kernels_compile_once_for_an_architecture_and_common_ones_before_ready(gpus):
    def compilations_for(op):
        for device in ["cuda:0", "cuda:1"] * 2:
            result_of(gpus.client.reduce(op, MATRIX[:4], device=device), device)
        return len(named(gpus.new_calls(), "nvrtcCompileProgram"))

    loads = named(gpus.at_start, "cuModuleLoadData")
    assert len(loads) == 2 * len(named(gpus.at_start, "nvrtcCompileProgram")) > 0
    assert [compilations_for(op) for op in ["sum", "mean", "max", "std", "prod"]] == [0, 0, 0, 0, 1]


def test_tf32_is_opt_in(gpus):
    # The last bit of this is more than TF32 keeps.
    fine = np.full((32, 32), 1 + 2**-15, "float32")

    def product(**fields):
        reply = gpus.client.einsum("ij,jk->ik", fine, np.eye(32, dtype="float32"), **fields)
        return result_of(reply, "cuda:0")

    assert np.array_equal(product(device="cuda:0"), fine)
    assert np.array_equal(product(device="cuda:0", precision="tf32"), np.ones((32, 32)))


def test_a_long_product_runs_in_slices_and_stops_between_them(rig):
    # With one multiprocessor this product is estimated at several slices.
    gpus = rig(SMS=1)
    lhs, rhs = whole_numbers(1100, 700, dtype="complex128"), whole_numbers(700, 900)
    gpus.new_calls()
    reply = gpus.client.einsum("ij,jk->ki", lhs, rhs, device="cuda", encoding="base64")
    assert np.array_equal(result_of(reply, "cuda:0"), (lhs @ rhs).T)
    assert len(named(gpus.new_calls(), "cublasGemm")) > 1

    gpus.inject("stall 0")
    assert_problem(gpus.client.einsum("ij,jk", lhs, rhs, device="cuda", timeout_ms=500), 504)
    gpus.inject()
    gpus.wait_for("cuda:0", running=0)
    assert len(named(gpus.new_calls(), "cublasGemm")) <= 1
