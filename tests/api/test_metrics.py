"""/metrics: what each series counts, and that the shipped dashboard and alerts can read them."""

import json
import re

import numpy as np
import pytest
import yaml

from harness import sockets
from harness.files import npy
from harness.gpus import ILLEGAL_ADDRESS
from harness.observed import Metrics, wait_for_metric
from harness.programs import promtool
from harness.replies import assert_problem, result_of
from harness.server import ROOT
from harness.waiting import CpuLine, GpuLine

MONITORING = ROOT / "docker/monitoring"


@pytest.fixture
def server(launch):
    """A new one, whose counters start at zero."""
    return launch("--gpu", "off", "--max-memory", "256MiB", "--max-queue", 7)


def test_requests_are_counted_and_timed_by_route_and_status(server, client):
    for _ in range(3):
        client.assert_serving()
    assert_problem(client.reduce("sum", [1], axis=5), 422)
    assert_problem(client.get("/tensors/absent"), 404)
    metrics = wait_for_metric(server, "requests_total", 1, route="/tensors/{name}", status=404)

    for status, count in [(200, 3), (422, 1)]:
        labels = {"route": "/reduce", "status": status}
        assert metrics.total("requests_total", **labels) == count
        assert metrics.total("request_duration_seconds_count", **labels) == count
        assert metrics.total("request_duration_seconds_bucket", le="+Inf", **labels) == count
        assert metrics.total("request_duration_seconds_sum", **labels) > 0
    for stage in ["decode", "queue", "compute", "encode"]:
        assert metrics.total("stage_duration_seconds_count", stage=stage) == 3


def test_stage_times_are_those_of_server_timing(server, client):
    reply = client.einsum("ij,jk->", *[np.ones((500, 500))] * 2)
    metrics = wait_for_metric(server, "requests_total", 1, route="/einsum")
    for stage in ["decode", "queue", "compute"]:
        header = float(re.search(rf"{stage};dur=([\d.]+)", reply.headers["Server-Timing"])[1])
        seconds = metrics.total("stage_duration_seconds_sum", stage=stage)
        assert seconds * 1000 == pytest.approx(header, abs=0.01)


def test_callers_cannot_make_new_labels(server, client):
    for n in range(20):
        client.get(f"/tensors/mine{n}")
        client.get(f"/docs/mine{n}")
        client.request(f"MINE{n}", "/einsum")
        client.reduce("sum", [1], device=f"cuda:{n}")
        client.get(f"/mine{n}")
    metrics = wait_for_metric(server, "requests_total", 20, route="other")
    assert "mine" not in metrics.text.lower()
    assert metrics.values_of("device") == {"cpu"}


def test_a_client_that_leaves_is_counted_and_no_longer_open(launch):
    server = launch("--gpu", "off", "--threads", 1)
    with CpuLine(server) as line:
        line.hold()
        wait_for_metric(server, "requests_in_flight", 2)  # The scrape is the other.
    wait_for_metric(server, "requests_total", 1, route="/einsum", status=499)
    wait_for_metric(server, "requests_in_flight", 1)


def test_gauges_agree_with_info(server, client):
    assert client.put("/tensors/a", data=npy(np.ones(1000))).ok
    for _ in range(2):
        assert result_of(client.reduce("sum", {"ref": "a"})) == 1000
    metrics, info = Metrics(server), server.info()

    assert metrics.total("build_info", version=info["version"]) == 1
    assert metrics.total("queue_limit") == 7
    assert metrics.total("memory_limit_bytes") == 256 << 20
    assert metrics.total("memory_used_bytes") >= metrics.total("cache_bytes") >= 8000
    assert metrics.total("cache_bytes") == info["store"]["cached_bytes"]
    assert metrics.total("cache_tensors") == metrics.total("cache_loads_total") == 1
    assert metrics.total("device_state", device="cpu", state="ready") == 1
    assert metrics.total("device_state", device="cpu") == 1
    for name in ["queue_depth", "draining", "fallbacks_total", "log_lines_dropped_total"]:
        assert metrics.total(name) == 0


def test_it_needs_the_key(launch):
    client = launch("--gpu", "off", "--api-key", "secret").client
    assert_problem(client.get("/metrics"), 401)
    reply = client.get("/metrics", headers={"Authorization": "Bearer secret"})
    assert reply.headers["Content-Type"].startswith("text/plain; version=0.0.4")


def test_promtool_finds_no_fault(server, client):
    client.assert_serving()
    client.get("/nowhere")
    assert promtool("check", "metrics", input=Metrics(server).text) == ""


def test_a_queue_a_batch_and_a_lost_gpu_show_in_the_series_that_are_watched(rig):
    gpus = rig()
    server = gpus.server
    assert gpus.client.put("/tensors/table", data=npy(np.ones((24, 64), "float32"))).ok
    with GpuLine(gpus) as line:
        line.hold()
        peers = [line.join("nd,d->n", {"ref": "table"}, np.ones(64, "float32")) for _ in range(4)]
        held = Metrics(server)
        assert held.total("queue_depth") == 4
        assert held.total("device_running", device="cuda:0") == 3
        assert 0 < held.total("device_memory_used_bytes") < held.total("device_memory_limit_bytes")
        line.release()
        assert [sockets.read_reply(peer).headers["Tensord-Batch"] for peer in peers] == ["4"] * 4
        gpus.wait_for("cuda:0", running=0)
    batched = wait_for_metric(server, "batch_size_count", 3 + 4)
    assert batched.total("batch_size_sum") == 3 * 1 + 4 * 4

    gpus.inject(f"cuMemcpyHtoDAsync 0 {ILLEGAL_ADDRESS}")
    assert "Tensord-Fallback" in gpus.square().headers
    metrics = wait_for_metric(server, "fallbacks_total", 1)
    assert metrics.total("device_state", device="cuda:0", state="retired") == 1
    assert metrics.total("device_state", device="cuda:0", state="ready") == 0

    dashboard = json.loads((MONITORING / "dashboard.json").read_text())
    alerts = yaml.safe_load((MONITORING / "alerts.yaml").read_text())
    watched = set(re.findall(r"tensord_\w+", json.dumps([dashboard, alerts])))
    assert watched and watched <= {name for name, _, _ in batched.samples}
