"""Chunks are reduced where they lie, on several emulated GPUs, and only partial states travel."""

import pytest

from harness.chunks import in_slabs, send_chunked
from harness.gpus import ILLEGAL_ADDRESS, named
from harness.outputs import assert_outputs, outputs_of
from harness.replies import assert_problem, result_of
from harness.stored import counting, put, ref
from harness.tensors import assert_identical

X = counting(4_096, 8)
SLABS = 4
BOTH = "cuda:0, cuda:1"


@pytest.fixture
def gpus(rig, folder):
    return rig("--store", folder.path, "--timeout", "5m", DEVICES=2)


def stored(gpus):
    def place(index, slab):
        put(gpus.client, f"slab{index}", slab)
        return ref(f"slab{index}")

    return in_slabs(X, SLABS, place)


def send(gpus, source, device, op="sum"):
    return send_chunked(gpus.client, source, op, axis=0, device=device)


def copied(calls, direction):
    return sum(int(call["bytes"]) for call in named(calls, f"cuMemcpy{direction}"))


def launched_on(calls):
    return {call["device"] for call in named(calls, "cuLaunchKernel")}


def test_cuda_spreads_chunks_and_a_named_gpu_takes_them_all(gpus):
    source = in_slabs(X, SLABS)
    for device, header, ordinals in [("cuda", BOTH, {"0", "1"}), ("cuda:1", "cuda:1", {"1"})]:
        for op in ("sum", "argmax"):
            gpus.new_calls()
            assert_outputs(outputs_of(send(gpus, source, device, op), header), getattr(X, op)(0))
            calls = gpus.new_calls()
            assert launched_on(calls) == ordinals
            assert X.nbytes <= copied(calls, "HtoD") < 1.1 * X.nbytes
            assert copied(calls, "DtoH") < 0.1 * X.nbytes


def test_stored_chunks_stay_on_their_gpus(gpus):
    source = stored(gpus)
    assert_outputs(outputs_of(send(gpus, source, "cuda"), BOTH), X.sum(0))
    gpus.new_calls()
    source["chunks"].reverse()
    assert_outputs(outputs_of(send(gpus, source, "cuda"), BOTH), X.sum(0))
    assert copied(gpus.new_calls(), "HtoD") < 0.1 * X.nbytes


def test_chunks_are_reduced_on_the_gpu_that_holds_them(gpus):
    source = stored(gpus)
    for index, device in enumerate(["cuda:1", "cuda:0", "cuda:0", "cuda:1"]):
        reply = gpus.client.reduce("sum", ref(f"slab{index}"), axis=0, device=device)
        assert_identical(result_of(reply, device), X.reshape(SLABS, -1, 8)[index].sum(0))
    gpus.new_calls()
    assert_outputs(outputs_of(send(gpus, source, "cuda"), BOTH), X.sum(0))
    assert copied(gpus.new_calls(), "HtoD") < 0.1 * X.nbytes


def test_a_named_gpu_that_dies_fails_the_whole_request(gpus):
    source = in_slabs(X, SLABS)
    gpus.inject(f"cuLaunchKernel 1 {ILLEGAL_ADDRESS}")
    assert_problem(send(gpus, source, "cuda:1"), 503, code="device_unavailable")
    assert_outputs(outputs_of(send(gpus, source, "cuda"), "cuda:0"), X.sum(0))
