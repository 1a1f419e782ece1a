"""Requests generated from the live OpenAPI file get no unexpected 5xx and no reply outside it."""

import os
import subprocess
import sys

import pytest

# 503 is the right answer to `device: cuda` with no GPU, and 504 to a tiny `timeout_ms`.
CONFIG = """
[checks.not_a_server_error]
expected-statuses = ["2xx", "3xx", "4xx", "503", "504"]
"""
CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
]


@pytest.mark.long(60)
def test_schemathesis(launch, tmp_path):
    server = launch("--gpu", "off", "--max-memory", "256MiB", "--timeout", "5s")
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    command = [
        *(sys.executable, "-m", "schemathesis.cli", "--no-color", "run"),
        f"{server.url}/openapi.json",
        f"--url={server.url}",  # Whatever servers the document lists, only ours is called.
        f"--checks={','.join(CHECKS)}",
        "--phases=examples,coverage,fuzzing",
        "--max-examples=60",
        "--seed=1",
        "--generation-database=none",
        "--suppress-health-check=all",
    ]
    environment = os.environ | {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
    finished = subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert finished.returncode == 0, finished.stdout[-8000:] + finished.stderr[-2000:]
    server.client.assert_serving()
