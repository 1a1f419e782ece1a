"""Outside programs that some tests need. tests/install provides them."""

import os
import shutil
import subprocess

import pytest

from harness.server import ROOT


def require(program):
    """The program's path. Without it the test is skipped, except in CI, where it fails."""
    folders = [ROOT / "target/programs/bin", *os.get_exec_path(), ROOT / "node_modules/.bin"]
    if path := shutil.which(program, path=os.pathsep.join(map(str, folders))):
        return path
    reason = f"{program} is not installed (see tests/install), so this test DID NOT RUN"
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def output_of(*command, env=None, **options):
    """What the command prints. It must succeed. `env` adds to the environment."""
    variables = os.environ | {"no_proxy": "*", "NO_PROXY": "*"} | (env or {})
    words = list(map(str, command))
    done = subprocess.run(
        words, env=variables, capture_output=True, text=True, timeout=300, **options
    )
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-6000:]
    return done.stdout


def promtool(*arguments, **options):
    return output_of(require("promtool"), *arguments, **options)
