"""Starting, stopping, configuring and inspecting the server."""

import json
import re
import shlex
from urllib.parse import urljoin

import pytest

from harness.programs import output_of, require
from harness.server import ROOT, run_tensord, wait_until
from harness.tensors import DTYPES
from oracle.reduce import OPS


@pytest.mark.parametrize("path", ["/healthz", "/readyz"])
def test_health(client, path):
    assert client.get(path).status_code == 200
    assert client.head(path).status_code == 200


def test_info(server):
    info = server.info()
    assert info["version"] in run_tensord("--version").stdout
    assert sorted(info["dtypes"]) == sorted(DTYPES)
    assert sorted(info["ops"]["reduce"]) == sorted(OPS)
    assert {info["simd"], "baseline"} <= set(info["simd_available"])
    assert {64, 128, 20, 65_536} <= {n for n in info["limits"].values() if isinstance(n, int)}
    (cpu,) = info["devices"]
    assert (cpu["name"], cpu["state"]) == ("cpu", "ready")
    assert cpu["memory"]["limit"] > cpu["memory"]["used"]


def test_the_committed_openapi_file_is_current(client):
    committed = json.loads((ROOT / "openapi/openapi.json").read_text())
    cure = "run `tensord openapi > openapi/openapi.json`"
    assert client.get("/openapi.json").json() == committed, cure
    assert json.loads(run_tensord("openapi").stdout) == committed, cure
    assert {"/einsum", "/reduce", "/healthz", "/readyz", "/info"} <= set(committed["paths"])


def test_docs_need_no_other_host(server, client):
    page = client.get("/docs")
    assert page.headers["Content-Type"].startswith("text/html")
    links = [urljoin(page.url, link) for link in re.findall(r'(?:src|href)="([^"]+)"', page.text)]
    assert links and all(link.startswith(f"{server.url}/") for link in links), links
    assets = {link: client.get(link.removeprefix(server.url)) for link in links}
    assert all(asset.status_code == 200 for asset in assets.values())
    # Unless told otherwise, Swagger UI asks a public validator for a badge.
    (settings,) = (asset.text for link, asset in assets.items() if "initializer" in link)
    assert "/openapi.json" in settings
    assert re.search(r'"validatorUrl":\s*"none"', settings)


def test_start_up_lines(server):
    assert server.stdout.splitlines()[0] == f"tensord listening on {server.url}"
    wait_until(lambda: "curl " in server.stdout, 5, "the curl line")
    assert re.search(r"no GPU: \S", server.stdout)


def test_the_printed_curl_line_works(server):
    line = wait_until(lambda: re.search(r"curl (.*)\n", server.stdout), 5, "the curl line")[1]
    assert f":{server.port}/" in line
    output = output_of(require("curl"), "--fail", *shlex.split(line))
    assert "data" in json.loads(output)["result"]


def test_with_no_gpu_it_says_why_and_serves(launch):
    server = launch(env={"CUDA_VISIBLE_DEVICES": ""})
    wait_until(lambda: re.search(r"no GPU: \S", server.stdout), 5, "the reason")
    server.client.assert_serving()


def test_with_no_gpu_it_fails_if_one_is_required(launch):
    server = launch("--gpu", "require", env={"CUDA_VISIBLE_DEVICES": ""}, wait=False)
    assert server.wait_for_exit() > 0
    assert "gpu" in server.stderr.lower()


def test_an_interrupt_stops_it_despite_an_idle_connection(launch):
    server = launch("--gpu", "off")
    server.client.assert_serving()
    assert server.stop() == 0


def test_variables_stand_in_for_flags(launch):
    variables = {"TENSORD_THREADS": "3", "TENSORD_MAX_MEMORY": "512MiB", "TENSORD_SIMD": "baseline"}
    server = launch(env=variables | {"TENSORD_GPU": "off"})
    assert (server.info()["threads"], server.info()["simd"]) == (3, "baseline")
    assert server.device()["memory"]["limit"] == 512 << 20


def test_a_flag_beats_its_variable(launch):
    assert (
        launch("--gpu", "off", "--threads", 4, env={"TENSORD_THREADS": "3"}).info()["threads"] == 4
    )


def test_help_names_each_flag_with_its_variable():
    text = run_tensord("--help").stdout
    flags = "host port threads gpu simd max-memory max-body max-queue timeout max-timeout"
    for flag in [*flags.split(), "bypass-cache", "api-key", "cors-origin", "allow-host"]:
        assert f"--{flag}" in text
        assert f"TENSORD_{flag.upper().replace('-', '_')}" in text


@pytest.mark.parametrize(
    ("flag", "value"),
    [("--gpu", "maybe"), ("--max-memory", "lots"), ("--timeout", "soon"), ("--threads", "0")],
)
def test_a_bad_flag_is_named(launch, flag, value):
    server = launch(flag, value, wait=False)
    assert server.wait_for_exit(10) > 0
    assert flag in server.stderr


def test_a_port_in_use_is_named(server):
    finished = run_tensord("--gpu", "off", "--port", server.port, timeout=10)
    assert finished.returncode > 0
    assert str(server.port) in finished.stderr
    assert "panicked" not in finished.stderr
