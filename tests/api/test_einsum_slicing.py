"""Slicing keeps intermediates within a limit, asked for or not, and changes no answer."""

import numpy as np
import pytest

from harness.devices import ON_EACH_DEVICE, ON_THE_CPU
from harness.files import load
from harness.gpus import OUT_OF_MEMORY, named
from harness.replies import assert_problem, result_of
from harness.server import wait_until
from harness.stored import put, ref
from harness.tensors import DTYPES, assert_identical
from oracle.einsum import expect_einsum
from sampling.contractions import random_contraction, random_network
from sampling.networks import lattice, tetrahedron
from sampling.values import pick, seeded, tensor

MIB = 1 << 20
IN_TURN = [[0, 1], [0, 1]]


def tetrahedron_request(size):
    """Its fields and its value. The elements are small integers, so any order is exact."""
    operands = list(seeded("tetrahedron").integers(-1, 3, (6, size, size)).astype("float64"))
    ab, ac, ad, bc, bd, cd = operands
    value = sum(ab[a] @ ((bc * ac[a]) @ cd * bd) @ ad[a] for a in range(size))
    return tetrahedron(size).labelling | {"operands": operands}, value


@ON_EACH_DEVICE
def test_the_whole_grammar_under_a_limit(backend):
    rng = seeded("sliced grammar")

    def cases(count, limits):
        while count:
            case = random_contraction(rng, pick(rng, [*DTYPES, None, None, None]))
            if len(case["operands"]) > 2:  # Fewer have no intermediate.
                count -= 1
                yield case | {"memory_limit": pick(rng, limits)}

    sample = cases(15, [5, 12]) if backend.emulated else cases(200, [1, 1, 2, 3, 5, 12])
    backend.check(expect_einsum, sample)


@ON_EACH_DEVICE
def test_networks_under_a_limit(backend):
    rng = seeded("sliced networks")
    limits = [(5, 4)] if backend.emulated else [(4, 1), (6, 2), (9, 4), (14, 9), (25, 12)]
    backend.check(
        expect_einsum,
        (
            random_network(rng, count, dtype) | {"memory_limit": limit}
            for count, limit in limits
            for dtype in ("uint8", "int64", "float32", "complex128")
        ),
    )


@ON_EACH_DEVICE
@pytest.mark.parametrize("output", ["", "i", "ki", "lki"])
def test_summed_and_kept_labels_of_prime_size(backend, output):
    rng = seeded("runs")
    operands = [tensor(rng, shape, "int64") for shape in [(7, 3), (3, 11), (11, 2)]]
    case = {"subscripts": f"ij,jk,kl->{output}", "operands": operands, "path": IN_TURN}
    limits = [30] if backend.emulated else [1, 3, 6, 10, 30, 76]
    backend.check(expect_einsum, (case | {"memory_limit": limit} for limit in limits))


@ON_EACH_DEVICE
@pytest.mark.parametrize(("dtype", "large"), [("float16", 2048), ("bfloat16", 256)])
def test_slices_of_half_types_are_summed_wide(backend, dtype, large):
    # In the dtype itself, `large` + 1 rounds back to `large`.
    values, ones = np.array([large] + [1] * 16, dtype), np.ones(17, dtype)
    fields = {"subscripts": "i,i,i->", "operands": [values, ones, ones], "path": IN_TURN}
    assert_identical(backend.compute(**fields, memory_limit=1), np.array(large + 16, dtype))


@ON_THE_CPU
def test_many_slices_lose_no_accuracy(backend):
    operands = [np.full(20_000, value, "float32") for value in (0.1, 1, 1)]
    case = {"subscripts": "i,i,i->", "operands": operands, "path": IN_TURN, "memory_limit": 1}
    backend.check(expect_einsum, [case])


def test_stored_operands_and_a_stored_result(client):
    fields, value = tetrahedron_request(9)
    put(client, "sliced-operand", fields["operands"][0])
    fields["operands"][0] = ref("sliced-operand")
    fields |= {"memory_limit": 20, "store": {"result": "sliced-result"}}
    assert client.send_fields("/einsum", fields).json()["result"]["ref"] == "sliced-result"
    assert result_of(client.echo(ref("sliced-result"))) == value


def test_the_bits_do_not_depend_on_the_threads(launch):
    network = tetrahedron(48)
    operands = [tensor(seeded("bits", i), (48, 48), "float32") for i in range(6)]
    fields = network.labelling | {"operands": operands, "memory_limit": 2000, "device": "cpu"}
    clients = [launch("--gpu", "off", "--threads", threads).client for threads in (1, 3)]
    assert_identical(*(result_of(client.send_fields("/einsum", fields)) for client in clients))


@pytest.mark.parametrize(
    ("flags", "limit"),
    [((), {"memory_limit": 200_000}), (("--max-memory", "16MiB"), {})],
    ids=["memory_limit", "--max-memory"],
)
def test_the_whole_intermediate_is_never_in_memory(launch, flags, limit):
    server = launch("--gpu", "off", "--threads", 2, *flags)
    small, _ = tetrahedron_request(16)
    result_of(server.client.send_fields("/einsum", small))
    before = server.peak_resident_bytes()
    fields, value = tetrahedron_request(203)  # An intermediate is 64 MiB.
    assert result_of(server.client.send_fields("/einsum", fields | limit)) == value
    assert server.peak_resident_bytes() - before < 40 * MIB
    server.wait_until_idle()


def test_slicing_cannot_shrink_a_result(shared):
    client = shared("--gpu", "off", "--max-memory", "64MiB").client
    reply = client.einsum("i,j,k->ijk", *[np.ones(300)] * 3, memory_limit=100)
    assert_problem(reply, 413, "--max-memory")


@ON_EACH_DEVICE
def test_endless_slices_stop_at_the_deadline(backend):
    network = lattice(4, 4, 3)
    fields = network.labelling | {"operands": [np.ones(shape) for shape in network.shapes]}
    assert_problem(backend.send(fields | {"memory_limit": 1, "timeout_ms": 200}), (504, 413))
    device = backend.server.device
    wait_until(lambda: not device(backend.device)["running"], 10, "the work to stop")


def test_a_gpu_allocates_no_more_than_the_limit(rig):
    gpus = rig()
    fields, value = tetrahedron_request(24)
    gpus.new_calls()
    reply = gpus.client.send_fields("/einsum", fields | {"device": "cuda", "memory_limit": 1200})
    assert result_of(reply, "cuda:0") == value
    sizes = [int(call["bytes"]) for call in named(gpus.new_calls(), "cuMemAllocAsync")]
    assert 0 < max(sizes) < 8 * 24**3


def test_what_would_not_fit_a_gpu_is_sliced(rig):
    gpus = rig(MEMORY=200_000)
    fields, value = tetrahedron_request(30)  # An intermediate is 216,000 bytes.
    reply = gpus.client.send_fields("/einsum", fields | {"device": "cuda"})
    assert result_of(reply, "cuda:0") == value
    assert gpus.server.device("cuda:0")["memory"]["used"] == 0


def test_slices_spread_over_the_gpus_unless_one_is_named(rig):
    gpus = rig(DEVICES=2)
    fields, value = tetrahedron_request(11)

    def devices_at_work(device, header):
        gpus.new_calls()
        reply = gpus.client.send_fields("/einsum", fields | {"device": device, "memory_limit": 250})
        assert result_of(reply, header) == value
        return {call["device"] for call in named(gpus.new_calls(), "cuLaunchKernel")}

    assert devices_at_work("cuda", "cuda:0, cuda:1") == {"0", "1"}
    assert devices_at_work("cuda:1", "cuda:1") == {"1"}
    assert devices_at_work("cpu", "cpu") == set()


def test_spread_slices_of_a_kept_label_land_in_their_places(rig):
    gpus = rig(DEVICES=3)
    a, b, c = (tensor(seeded("spread"), shape, "int64") for shape in [(13, 3), (3, 5), (5, 4)])
    fields = {"path": IN_TURN, "memory_limit": 10, "device": "cuda"}
    reply = gpus.client.einsum("ij,jk,kl->li", a, b, c, **fields)
    assert_identical(result_of(reply, "cuda:0, cuda:1, cuda:2"), (a @ b @ c).T)


def test_a_fault_on_one_gpu_gives_no_partial_sum(rig):
    gpus = rig(DEVICES=2)
    fields, value = tetrahedron_request(11)
    fields |= {"device": "cuda", "memory_limit": 250}
    gpus.inject(f"cuMemAllocAsync 1 {OUT_OF_MEMORY}")
    assert_problem(gpus.client.send_fields("/einsum", fields), 503, code="device_unavailable")
    assert result_of(gpus.client.send_fields("/einsum", fields), "cuda:0, cuda:1") == value
    gpus.server.wait_until_idle()
    assert [gpus.server.device(f"cuda:{n}")["memory"]["used"] for n in (0, 1)] == [0, 0]


@ON_EACH_DEVICE
@pytest.mark.parametrize(
    ("subscripts", "rank"), [("ab,bc,ca->", 2), ("ab,bc,cd->ad", 2), ("ab,bc,ca->b", 3)]
)
def test_a_label_of_prime_size_is_cut_into_long_runs(backend, subscripts, rank):
    operands = list(seeded("primes").integers(-2, 3, (3, 37, 37)).astype("float32"))
    fields = {"subscripts": subscripts, "memory_limit": 200, "path": IN_TURN}
    assert_identical(backend.compute(operands=operands, **fields), np.einsum(subscripts, *operands))
    report = backend.server.client.post(
        "/einsum/path", json=fields | {"shapes": [[37, 37]] * 3}
    ).json()
    fewest = 37**rank / 200  # The intermediate has `rank` labels.
    assert report["largest_intermediate"] <= 200 and fewest <= report["slices"] <= 2.4 * fewest


def test_a_result_that_takes_much_of_the_budget_still_leaves_room_to_slice(launch):
    client = launch("--gpu", "off", "--max-memory", "16MiB").client
    ends, middle = np.arange(1200, dtype="float32") % 7, np.ones(4000, "float32")
    fields = {"subscripts": "i,k,k,l->il", "operands": [ends, middle, middle, ends]}
    path = {"path": [[0, 1], [0, 2], [0, 1]]}
    reply = client.send_fields("/einsum", fields | path, headers={"Accept": "application/x-npy"})
    assert reply.status_code == 200, reply.text
    assert_identical(load(reply.content), np.outer(ends, ends) * 4000)
