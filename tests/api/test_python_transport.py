"""The Python package's errors, retries, replicas and progress bars."""

import asyncio
import email.utils
import io
import json
import pickle
import sys
import time

import numpy as np
import pytest

import tensord
from harness.files import NPY, npy
from harness.scripted import Scripted, refusing
from harness.sdk import assert_matches

pytestmark = pytest.mark.usefixtures("without_proxies")

X = np.arange(300_000.0)
JSON = {"Content-Type": "application/json"}
SEVEN = (200, {"Content-Type": NPY}, npy(np.array(7)))


def busy(retry_after):
    return 503, {"Retry-After": retry_after}, b'{"code": "busy", "detail": "the queue is full"}'


def sum_blocking(url, **settings):
    with tensord.Client(url, **settings) as client:
        return client.reduce("sum", X)


def sum_async(url, **settings):
    async def main():
        async with tensord.AsyncClient(url, **settings) as client:
            return await client.reduce("sum", X)

    return asyncio.run(main())


both_clients = pytest.mark.parametrize("total", [sum_blocking, sum_async])


def test_an_error_has_the_servers_facts_and_survives_pickling(sdk):
    with pytest.raises(ValueError, match=r"label 'j' is 3 .* \(422 invalid at /operands/1\)") as e:
        sdk.einsum("ij,jk", np.ones((2, 3)), np.ones((4, 5)))
    copy = pickle.loads(pickle.dumps(e.value))
    assert type(copy) is tensord.InvalidError and vars(copy) == vars(e.value)
    assert (copy.status, copy.code, copy.pointer) == (422, "invalid", "/operands/1")
    assert copy.request_id


def test_a_misspelt_option_is_not_ignored(sdk):
    with pytest.raises(tensord.InvalidError, match="keepdims"):
        sdk.reduce("sum", X, keepdim=True)


def test_the_timeout_and_the_device_reach_the_server(server):
    endless, _ = tensord.ops.scan(lambda s, _: (np.sin(s), None), 1.0, length=2**31)
    with tensord.Client(server.url, timeout=0.02, device="cuda", retries=0) as client:
        with pytest.raises(tensord.DeadlineError):
            client.compute(endless, device="cpu")
        with pytest.raises(tensord.UnavailableError, match="device_unavailable"):
            client.reduce("sum", X, timeout=60)


@both_clients
def test_refusals_that_come_before_the_upload_ends(shared, total, monkeypatch):
    url = shared("--gpu", "off", "--api-key", "key-for-the-test", "--max-body", "1MiB").url
    monkeypatch.setitem(globals(), "X", np.zeros(1 << 22))
    with pytest.raises(tensord.TensordError, match="401"):
        total(url, retries=0)
    with pytest.raises(tensord.TooLargeError, match="--max-body"):
        total(url, api_key="key-for-the-test", retries=0)


@both_clients
def test_the_whole_body_is_sent_again(total):
    cut_short = (200, {"Content-Type": NPY, "Content-Length": 999}, b"\x93NUMPY")
    with Scripted(None, cut_short, SEVEN) as script:
        assert total(script.url) == 7
    assert script.bodies == [script.bodies[0]] * 3 and script.bodies[0].endswith(X.tobytes())


@pytest.mark.parametrize("form", ["seconds", "date"])
def test_retry_after_is_honoured(form, monkeypatch):
    pauses = []
    value = "100" if form == "seconds" else email.utils.formatdate(time.time() + 101, usegmt=True)
    with Scripted(busy(value), SEVEN) as script:
        monkeypatch.setattr(time, "sleep", pauses.append)
        assert sum_blocking(script.url) == 7
    assert len(pauses) == 1 and 90 < pauses[0] < 127


def test_the_async_client_waits_too():
    with Scripted(busy("1"), SEVEN) as script:
        assert sum_async(script.url) == 7
    assert script.times[1] - script.times[0] >= 1


def test_retries_run_out():
    with Scripted(busy("soon")) as script, pytest.raises(tensord.UnavailableError, match="queue"):
        sum_blocking(script.url, retries=2)
    assert len(script.bodies) == 3
    with refusing() as url, pytest.raises(tensord.UnavailableError, match=url):
        sum_blocking(url, retries=1)


@pytest.mark.parametrize(
    ("reply", "message"),
    [((500, {}, b"<h1>Oops</h1>"), "Oops"), ((200, {}, b"Welcome"), "is this a tensord server")],
)
def test_foreign_replies_fail_at_once(reply, message):
    with Scripted(reply) as script, pytest.raises(tensord.TensordError, match=message):
        sum_blocking(script.url)
    assert len(script.bodies) == 1


@pytest.mark.parametrize(
    "change", [lambda c: c.delete("n"), lambda c: c.put("n", tensord.Stored("n") + 1)]
)
def test_a_change_that_may_have_happened_is_not_repeated(change):
    with (
        Scripted(busy("0"), None) as script,
        tensord.Client(script.url) as client,
        pytest.raises(tensord.UnavailableError),
    ):
        change(client)
    assert len(script.bodies) == 2


def test_calls_take_replicas_in_turn():
    with Scripted(SEVEN) as a, Scripted(SEVEN) as b, tensord.Client([a.url, b.url]) as client:
        for _ in range(6):
            client.reduce("sum", [7])
    assert len(a.bodies) == len(b.bodies) == 3


def test_failing_replicas_are_passed_over(server, monkeypatch):
    monkeypatch.setattr(tensord._replicas, "SHUN_SECONDS", 3600)
    with (
        refusing() as dead,
        Scripted(busy("3600")) as full,
        tensord.Client([dead, full.url, server.url], retries=2) as client,
    ):
        for _ in range(8):
            assert_matches(client.reduce("sum", X), X.sum())
    assert len(full.bodies) == 1


def test_listing_follows_pages_and_keeps_damaged_names():
    pages = [
        {"tensors": [{"ref": "a", "etag": "1", "dtype": "int8", "shape": []}], "next": "a"},
        {"tensors": [{"ref": "b", "error": "damaged"}], "next": None},
    ]
    with (
        Scripted(*((200, JSON, json.dumps(page).encode()) for page in pages)) as script,
        tensord.Client(script.url) as client,
    ):
        assert [(t.name, t.shape) for t in client.list()] == [("a", ()), ("b", None)]


@pytest.mark.parametrize("url", ["127.0.0.1:1", []])
def test_an_address_needs_a_scheme(url):
    with pytest.raises(ValueError, match="http://"):
        tensord.Client(url)


@pytest.mark.parametrize(
    ("progress", "terminal", "quiet_seconds", "shown"),
    [
        (None, True, 0, True),
        (None, True, 3600, False),
        (None, False, 0, False),
        (True, False, 3600, True),
        (False, True, 0, False),
    ],
)
def test_progress_bars(server, monkeypatch, progress, terminal, quiet_seconds, shown):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(tensord._progress, "QUIET_SECONDS", quiet_seconds)
    with tensord.Client(server.url, progress=progress) as client:
        client.einsum("i->i", X[:10])
        assert not screen.getvalue()
        client.einsum("i->i", X)
    text = screen.getvalue()
    assert ("upload" in text, "download" in text, bool(text)) == (shown,) * 3
    assert not progress or "upload: 100%" in text and "download: 100%" in text
