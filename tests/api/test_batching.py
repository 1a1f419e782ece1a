"""Einsum requests that wait together for the same stored operands run as one contraction."""

import numpy as np
import pytest

from harness.batches import TABLE, WIDTH, queries
from harness.files import load
from harness.gpus import GPU_WORKERS, named
from harness.replies import assert_computed, assert_problem, result_of, tensor_of
from harness.sockets import read_reply
from harness.store_format import etag_of
from harness.stored import assert_entry, assert_holds, put, ref
from harness.tensors import assert_identical

pytestmark = pytest.mark.xdist_group("batching")

only_cpu = pytest.mark.parametrize("line", ["cpu"], indirect=True)
only_gpu = pytest.mark.parametrize("line", ["cuda"], indirect=True)


def batch_size(line, peer, expected):
    """Checks the answer, and returns how many requests shared its contraction."""
    reply = read_reply(peer)
    assert_computed(reply, line.device)
    assert_identical(load(reply.content), expected)
    assert reply.headers.get("Tensord-Batch") != "1"
    return int(reply.headers.get("Tensord-Batch", 1))


def batch_sizes(line, requests):
    """Runs each (subscripts, operands, fields) after making all of them wait together."""
    line.hold()
    peers = [line.join(text, *operands, **fields) for text, operands, fields in requests]
    line.release()
    sizes = []
    for peer, (text, operands, fields) in zip(peers, requests, strict=True):
        arrays = [line.table if operand is TABLE else operand for operand in operands]
        expected = np.einsum(text, *arrays).astype(fields.get("dtype", np.result_type(*arrays)))
        sizes.append(batch_size(line, peer, expected))
    return sizes


def searches(vectors, **fields):
    return [("nd,d->n", [TABLE, vector], fields) for vector in vectors]


def test_waiting_requests_run_together(line):
    assert batch_sizes(line, searches(queries(7))) == [7] * 7


@only_gpu
def test_a_batch_is_one_product(line):
    line.new_calls()  # Warming up has a product of its own.
    assert batch_sizes(line, searches(queries(7))) == [7] * 7
    assert len(named(line.new_calls(), "cublasGemm")) == GPU_WORKERS + 1


@only_gpu
def test_at_most_64_run_together(line):
    assert sorted(batch_sizes(line, searches(queries(70)))) == [6] * 6 + [64] * 64


def test_a_lone_request_runs_alone(line):
    for query in queries(3):
        reply = line.client.einsum("nd,d->n", TABLE, query, device=line.device, encoding="base64")
        assert_identical(result_of(reply, line.device), line.table @ query)
        assert "Tensord-Batch" not in reply.headers


def test_batch_false_opts_out(line):
    alone, together = searches(queries(2), batch=False), searches(queries(3), batch=True)
    requests = [alone[0], *together[:2], alone[1], together[2]]
    assert batch_sizes(line, requests) == [1, 3, 3, 1, 3]


def test_batch_must_be_true_or_false(client):
    assert result_of(client.einsum("i,i", [1, 2], [3, 4], batch=False)) == 11
    assert_problem(client.einsum("i,i", [1, 2], [3, 4], batch="often"), 422, pointer="/batch")


def test_each_kind_of_request_has_its_own_batch(line):
    kinds = [
        searches(queries(2)),
        [("d,nd->n", [query, TABLE], {}) for query in queries(2)],
        [("nd,d->", [TABLE, query * (np.arange(WIDTH) < 4)], {}) for query in queries(2)],
        [("nd,kd->kn", [TABLE, query], {}) for query in queries(2, 2, WIDTH)],
        [("nd,kd->kn", [TABLE, query], {}) for query in queries(2, 3, WIDTH)],
        [("...d,d", [TABLE, query], {}) for query in queries(2, 1)],
        searches(queries(2), dtype="float64"),
    ]
    interleaved = [kind[turn] for turn in range(2) for kind in kinds]
    assert batch_sizes(line, interleaved) == [2] * len(interleaved)


@only_gpu
def test_the_operand_that_differs_must_be_one_and_small(line):
    def products(rows):
        return [("nd,kd->nk", [TABLE, query], {}) for query in queries(2, rows, WIDTH)]

    two_inline = [("nd,d,d->n", [TABLE, query, query], {}) for query in queries(2)]
    none_stored = [("nd,d->n", [line.table, query], {}) for query in queries(2)]
    requests = [*products(16), *products(17), *two_inline, *none_stored]  # 16 rows are 64 KiB.
    assert batch_sizes(line, requests) == [2, 2, 1, 1, 1, 1, 1, 1]


def test_waiting_requests_keep_their_versions(line):
    line.hold()
    waiting = []
    for table in (line.table, line.table + 1):
        put(line.client, "table", table)
        waiting += [(line.join("nd,d->n", TABLE, query), table @ query) for query in queries(2)]
    line.release()
    assert [batch_size(line, *request) for request in waiting] == [2] * 4


def test_each_request_keeps_its_own_reply_format(line):
    first, second, third = queries(3)
    line.hold()
    binary = line.join("nd,d->n", TABLE, first)
    text = line.join("nd,d->n", TABLE, second.tolist(), accept="application/json")
    stored = line.join("nd,d->n", TABLE, third, accept="application/json", store={"result": "out"})
    line.release()
    assert batch_size(line, binary, line.table @ first) == 3
    assert_identical(result_of(read_reply(text), line.device), line.table @ second)
    assert_entry(tensor_of(read_reply(stored), line.device), "out", line.table @ third)
    assert_holds(line.client, "out", line.table @ third)


def test_each_request_keeps_its_own_deadline_and_errors(line):
    vectors = queries(3)
    # On a busy machine, loading the table could use up the deadline before the request is queued.
    warm_up = line.client.einsum("nd,d->n", TABLE, vectors[0], device=line.device)
    assert_computed(warm_up, line.device)
    line.hold()
    hurried = line.join("nd,d->n", TABLE, vectors[0], timeout_ms=800)
    assert_problem(read_reply(hurried), 504)
    line.wait_for_queued(0)
    leaver = line.join("nd,d->n", TABLE, vectors[0])
    patient = [line.join("nd,d->n", TABLE, vector) for vector in vectors]
    poisoned = line.join("nd,d->n", TABLE, np.full(WIDTH, np.nan, "float32"))
    leaver.close()
    line.wait_for_queued(4)
    stale = ref("table", etag=etag_of(vectors[0]))
    assert_problem(line.client.einsum("nd,d->n", stale, vectors[0], device=line.device), 412)
    assert_problem(line.client.einsum("nd,d->n", TABLE, vectors[0][:5], device=line.device), 422)
    line.release()
    for peer, vector in zip(patient, vectors, strict=True):
        assert batch_size(line, peer, line.table @ vector) == 4
    reply = read_reply(poisoned)
    assert_computed(reply, line.device)
    assert np.isnan(load(reply.content)).all()


@only_cpu
def test_a_running_batch_outlives_its_first_request(line):
    put(line.client, "eye", np.eye(WIDTH, dtype="float32"))
    vectors = queries(3)
    line.hold()
    # From left to right, the batch begins with a long product of the two stored operands.
    first, *others = (
        line.join("nd,de,e->n", TABLE, ref("eye"), vector, optimize=False) for vector in vectors
    )
    line.release()
    line.wait_for_queued(0)
    first.close()
    for peer, vector in zip(others, vectors[1:], strict=True):
        assert batch_size(line, peer, line.table @ vector) == 3
