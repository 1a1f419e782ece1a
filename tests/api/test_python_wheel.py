"""The Python package as users get it: a wheel, installed elsewhere, running the READMEs."""

import importlib.metadata
import re
import sys

import pytest
from packaging.requirements import Requirement

from harness.programs import output_of
from harness.server import ROOT

PACKAGE = ROOT / "openapi/clients/python"

pytestmark = pytest.mark.xdist_group("python-wheel")


def python(*arguments, cwd, **variables):
    output_of(sys.executable, *arguments, cwd=cwd, env=variables)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder into which pip has built and installed the wheel, and nothing else."""
    folder = tmp_path_factory.mktemp("site")
    offline = "--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"
    python("-m", "pip", "install", *offline, "--target", folder, PACKAGE, cwd=folder)
    return folder


@pytest.mark.parametrize("readme", [PACKAGE / "README.md", ROOT / "README.md"], ids=["own", "top"])
def test_the_readme_runs(site, launch, tmp_path, readme):
    blocks = re.findall(r"^```python\n(.*?)^```", readme.read_text(), re.M | re.S)
    if readme.parent == ROOT:
        blocks = [block for block in blocks if "tensord" in block]
    if not blocks:
        pytest.skip("this README has no Python example")
    script = "\n".join([*blocks, f"import tensord; assert tensord.__file__.startswith('{site}')"])
    assert set(re.findall(r"https?://[\w.:-]+", script)) == {"http://localhost:8080"}
    script = script.replace("http://localhost:8080", launch("--gpu", "off").url)
    python("-W", "error", "-c", script, cwd=tmp_path, PYTHONPATH=str(site))


def test_the_wheel_is_typed_and_declares_what_is_tested(site):
    (wheel,) = importlib.metadata.distributions(path=[str(site)])
    assert (site / "tensord/py.typed").exists()
    assert f'\nversion = "{wheel.version}"' in (ROOT / "Cargo.toml").read_text()
    for requirement in map(Requirement, wheel.requires):
        assert importlib.metadata.version(requirement.name) in requirement.specifier


def test_optional_libraries_are_not_imported(site, tmp_path):
    script = "import sys, tensord; assert not {'dask', 'onnx', 'scipy', 'torch'} & set(sys.modules)"
    python("-c", script, cwd=tmp_path, PYTHONPATH=str(site))
