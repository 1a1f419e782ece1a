"""A `distributed` cluster finishes a job although one of its two replicas dies during it."""

import os
import signal
from pathlib import Path

import dask.array as da
import distributed
import numpy as np
import pytest

import tensord
import tensord.dask
from harness.observed import Metrics
from harness.scripted import refusing
from harness.sdk import assert_matches
from harness.server import wait_until

pytestmark = pytest.mark.usefixtures("without_proxies")


@pytest.fixture
def cluster():
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=2,
            processes=False,  # They still talk over TCP, and this saves importing Dask in each.
            host="127.0.0.1",
            protocol="tcp://",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        ) as local,
        distributed.Client(local) as client,
    ):
        yield client


def has_unread_requests(server):
    """Whether a connection to it holds bytes that it has not read."""
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    ours = [row for row in rows if row[1] == f"0100007F:{server.port:04X}" and row[3] == "01"]
    return any(int(row[4].partition(":")[2], 16) for row in ours)


def test_a_replica_dies_in_mid_job(cluster, launch, folder):
    victim, survivor = folder.serve(launch), folder.serve(launch)
    rng = np.random.default_rng(0)
    x, w = rng.random((800, 40)), rng.random((40, 3))
    masked = np.ma.masked_where((x < 0.3) | (np.arange(40) == 5), x)

    def held_back(block, block_id=None):
        if block_id[0] >= 4:
            # Outside the worker's thread pool, so that the first half can go ahead.
            distributed.secede()
            distributed.Event("second half").wait()
            distributed.rejoin()
        return block

    blocks = da.from_array(x, (100, 20)).map_blocks(held_back, meta=x[:0, :0])
    masked_blocks = da.ma.masked_array(blocks, da.from_array(masked.mask, blocks.chunks))
    with tensord.Client([victim.url, survivor.url]) as fleet:
        jobs = [
            tensord.dask.reduce(fleet, "var", blocks, 0),
            tensord.dask.reduce(fleet, "argmax", blocks),
            tensord.dask.reduce(fleet, "mean", masked_blocks, 0),
            tensord.dask.einsum(fleet, "ni,nj,jk->ik", blocks, blocks, fleet.put("w", w)),
        ]
    futures = cluster.compute(jobs)

    def both_have_worked():
        return all(Metrics(s).total("requests_total", route="/graph") for s in (victim, survivor))

    wait_until(both_have_worked, 120, "blocks on both replicas")
    # Frozen first, so that it is certain to die with requests in flight.
    os.kill(victim.pid, signal.SIGSTOP)
    try:
        distributed.Event("second half").set()
        wait_until(lambda: has_unread_requests(victim), 120, "a request to the frozen replica")
        assert not all(future.done() for future in futures)
    finally:
        victim.kill()

    with refusing(victim.port):
        results = cluster.gather(futures)
    expected = x.var(0), x.argmax(), masked.mean(0), x.T @ x @ w
    for result, wanted in zip(results, expected, strict=True):
        assert_matches(result, wanted)
