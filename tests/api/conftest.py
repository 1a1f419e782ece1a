"""Servers for the tests, shared or private, with their stores and their clients."""

import contextlib
import functools
import os

# The server needs the cores more than the oracle does. BLAS reads this when NumPy is imported.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from hypothesis import HealthCheck, settings

import tensord
from harness import schedule
from harness.backend import Backend
from harness.batches import ROWS, table_and_file
from harness.gpus import Rig
from harness.page import browser_tab
from harness.programs import require
from harness.seaweed import Seaweed
from harness.server import CUDA_DOUBLE, Server
from harness.stores import IN_S3_GROUP, Bucket, Folder
from harness.waiting import CpuLine, GpuLine

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    # The `client` fixture holds no state that one example could leave for the next.
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.hookimpl(trylast=True)  # After `-k` has chosen the tests.
def pytest_collection_modifyitems(items):
    schedule.group_simd_widths(items)
    schedule.start_long_tests_early(items)


@pytest.fixture(scope="session")
def running_servers():
    servers = {}
    yield servers
    with contextlib.ExitStack() as stack:
        for server in servers.values():
            stack.callback(server.close)


@pytest.fixture
def shared(running_servers):
    """`shared(*flags, wrapper=())` is this worker's server with those flags, started at need."""
    used = []

    def get(*flags, wrapper=()):
        key = (*wrapper, *flags)
        if key not in running_servers:
            running_servers[key] = Server(*flags, wrapper=wrapper)
        used.append(key)
        return running_servers[key]

    yield get
    # Blame the test that caused a fault, and give the next one a sound server.
    faults = []
    for key in set(used):
        server = running_servers[key]
        found = server.take_faults()
        if server.exit_code is not None:
            found.append(f"tensord exited with {server.exit_code}:\n{server.stderr[-2000:]}")
        if found:
            running_servers.pop(key).close()
        faults += found
    assert not faults, "\n".join(faults)


@pytest.fixture
def launch():
    """`launch(*flags, env=None, wrapper=(), wait=True)` starts a server for this test alone."""
    with contextlib.ExitStack() as stack:

        def start(*flags, **options):
            server = Server(*flags, **options)
            stack.callback(server.close)
            return server

        yield start


@pytest.fixture
def server(shared):
    return shared("--gpu", "off")


@pytest.fixture
def client(server):
    return server.client


@pytest.fixture
def without_proxies(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def sdk(server):
    with tensord.Client(server.url) as client:
        yield client


@pytest.fixture(params=["cpu-avx512", "cpu-avx2", "cpu-baseline", "cuda"])
def backend(request, shared, server):
    """Each SIMD width that this machine has, and the CUDA path through the double."""
    if request.param == "cuda":
        require("g++")
        # Kernels compile at first use, which on a busy machine can outlast the usual deadline.
        flags = ("--gpu", "require", "--timeout", "5m")
        return Backend(shared(*flags, wrapper=CUDA_DOUBLE), "cuda:0")
    simd = request.param.removeprefix("cpu-")
    if simd not in server.info()["simd_available"]:
        pytest.skip(f"this CPU has no {simd}")
    # With one width, even the smallest results take the way of large ones.
    bypass = ("--bypass-cache", "1") if simd == "avx2" else ()
    pinned = shared("--gpu", "off", "--simd", simd, *bypass)
    assert pinned.info()["simd"] == simd
    return Backend(pinned)


@pytest.fixture
def rig(launch, tmp_path):
    """`rig(*flags, **settings)` starts a server for this test alone, on emulated GPUs."""
    return functools.partial(Rig, launch, tmp_path)


@pytest.fixture(scope="session")
def seaweed():
    """An S3 server on loopback. Tests that use it are marked `IN_S3_GROUP`, so only one starts."""
    with Seaweed() as s3:
        yield s3


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "store")


@pytest.fixture
def bucket(seaweed):
    return Bucket(seaweed)


@pytest.fixture(params=["folder", pytest.param("bucket", marks=IN_S3_GROUP)])
def store(request):
    """An empty store of each kind."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def replica(launch, store):
    """`replica(*flags)` starts one more server on this test's store."""
    return lambda *flags: store.serve(launch, *flags)


@pytest.fixture
def writer(replica):
    return replica().client


@pytest.fixture
def reader(replica):
    """A client of another replica than `writer`'s."""
    return replica().client


@pytest.fixture(scope="module")
def tab():
    with browser_tab() as page:
        yield page


@pytest.fixture(params=ROWS)
def line(request, launch, folder, rig):
    """A device's queue, on a server that has `line.table` stored."""
    table, file = table_and_file(request.param)
    folder.write("table.safetensors", file)
    if request.param == "cpu":
        queue = CpuLine(folder.serve(launch, "--threads", 1))
    else:
        gpus = rig("--store", folder.path)
        queue = GpuLine(gpus)
        queue.new_calls = gpus.new_calls
    queue.table = table
    with queue:
        yield queue
    (folder.path / "table.safetensors").unlink()  # pytest would keep it, and it is large.
