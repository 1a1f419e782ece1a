"""Keys, origins and host names. Foreign names appear only in headers sent to our own server."""

import numpy as np
import pytest

from harness.files import npy
from harness.replies import assert_problem, result_of
from harness.server import run_tensord

KEYS = ["first-test-key", "second-test-key"]
KEY_FLAGS = ("--gpu", "off", "--api-key", KEYS[0], "--api-key", KEYS[1])
FRIEND, STRANGER = "https://app.example", "https://other.example"


def total(server, **headers):
    return server.client.post("/reduce", json={"op": "sum", "input": [1, 2]}, headers=headers)


def preflight(server, origin):
    headers = {
        "Origin": origin,
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization,content-type",
    }
    return server.client.options("/reduce", headers=headers)


@pytest.fixture
def guarded(shared):
    return shared(*KEY_FLAGS, "--cors-origin", FRIEND)


@pytest.mark.parametrize("value", [f"Bearer {KEYS[0]}", f"Bearer {KEYS[1]}", f"bearer {KEYS[0]}"])
def test_each_key_opens_the_door(guarded, value):
    assert result_of(total(guarded, Authorization=value)) == 3


@pytest.mark.parametrize(
    "value",
    [
        None,
        "Bearer",
        "Bearer wrong",
        f"Bearer {KEYS[0][:-1]}",
        f"Bearer {KEYS[0]}x",
        f"Basic {KEYS[0]}",
    ],
)
def test_nothing_else_does(guarded, value):
    reply = total(guarded, Authorization=value)
    assert_problem(reply, 401)
    assert reply.headers["WWW-Authenticate"].startswith("Bearer")


def test_only_health_and_docs_are_open(guarded):
    for path in ("/healthz", "/readyz", "/openapi.json", "/docs"):
        assert guarded.client.get(path).status_code == 200, path
    assert_problem(guarded.client.get("/info"), 401)
    assert_problem(guarded.client.einsum("i", [1]), 401)


def test_a_refused_upload_still_gets_its_reply(guarded):
    assert_problem(guarded.client.post("/reduce?op=sum", data=npy(np.ones(1_000_000))), 401)


def test_keys_are_never_shown(launch):
    variables = {"TENSORD_API_KEY": KEYS[0]}
    server = launch("--gpu", "off", env=variables)
    right, wrong = ({"Authorization": f"Bearer {key}"} for key in KEYS)
    assert result_of(total(server, **right)) == 3
    refused = total(server, **wrong)
    assert_problem(refused, 401)
    shown = refused.text + server.client.get("/info", headers=right).text
    server.stop()
    shown += server.stdout + server.stderr + run_tensord("--help", env=variables).stdout
    assert not [key for key in KEYS if key in shown]


@pytest.mark.parametrize("origin", [STRANGER, "null", "http://127.0.0.1:1", "http://127.0.0.1"])
def test_a_foreign_origin_is_refused(server, origin):
    reply = total(server, Origin=origin)
    assert_problem(reply, 403, "--cors-origin")
    assert "Access-Control-Allow-Origin" not in reply.headers


def test_the_servers_own_origin_is_served(server):
    assert result_of(total(server, Origin=server.url)) == 3


def test_a_listed_origin_passes_preflight_without_a_key(guarded):
    reply = preflight(guarded, FRIEND)
    assert reply.ok
    assert reply.headers["Access-Control-Allow-Origin"] == FRIEND
    # A wildcard would not do: browsers never let it cover Authorization.
    allowed = reply.headers["Access-Control-Allow-Headers"].lower()
    assert all(name in allowed for name in ["authorization", "traceparent", "tracestate"])


def test_a_listed_origin_can_read_results_headers_and_errors(guarded):
    reply = total(guarded, Origin=FRIEND, Authorization=f"Bearer {KEYS[0]}")
    assert result_of(reply) == 3
    exposed = reply.headers["Access-Control-Expose-Headers"].lower()
    assert exposed == "*" or "tensord-device" in exposed
    for answered in (reply, total(guarded, Origin=FRIEND)):
        assert answered.headers["Access-Control-Allow-Origin"] == FRIEND


@pytest.mark.parametrize("origin", [STRANGER, f"{FRIEND}.other.example", "http://app.example"])
def test_listing_one_origin_admits_no_other(guarded, origin):
    assert "Access-Control-Allow-Origin" not in preflight(guarded, origin).headers
    assert_problem(total(guarded, Origin=origin, Authorization=f"Bearer {KEYS[0]}"), 403)


@pytest.mark.parametrize(
    "host", ["localhost", "LOCALHOST:80", "127.0.0.1", "[::1]:80", "192.0.2.1"]
)
def test_localhost_and_addresses_are_served(server, host):
    assert result_of(total(server, Host=host)) == 3


@pytest.mark.parametrize("host", ["other.example", "localhost.example", "127.0.0.1.example:80"])
def test_another_name_is_refused_on_loopback(server, host):
    # With DNS rebinding, a page's Origin and Host agree.
    assert_problem(total(server, Host=host, Origin=f"http://{host}"), 403, "--allow-host")


def test_a_listed_name_is_served(launch):
    server = launch("--gpu", "off", "--allow-host", "a.example", "--allow-host", "b.example")
    for host in ("a.example", "b.example:8443"):
        assert result_of(total(server, Host=host)) == 3
    assert_problem(total(server, Host="c.example"), 403)


def test_a_key_lifts_the_check_on_names(guarded):
    assert result_of(total(guarded, Host="other.example", Authorization=f"Bearer {KEYS[0]}")) == 3


def test_binding_beyond_loopback_with_no_key_warns(launch):
    def warns(server):
        server.stop()
        return any("WARN" in line and "key" in line for line in server.stderr.splitlines())

    exposed = launch("--gpu", "off", "--host", "0.0.0.0")
    assert result_of(total(exposed, Host="other.example")) == 3
    assert warns(exposed)
    assert not warns(launch(*KEY_FLAGS, "--host", "0.0.0.0"))
    assert not warns(launch("--gpu", "off"))
