"""What a graph or scan may ask for, and that it pays only for the work and memory that it needs."""

import numpy as np
import pytest

from harness.backend import Backend
from harness.devices import ON_EACH_DEVICE
from harness.graphs import along, assert_outputs, node, outputs_of, run_graph, run_scan, state
from harness.replies import assert_problem
from sampling.values import seeded, tensor

MOST_NODES = 65_536


def graph(*nodes, **inputs):
    return {"inputs": inputs, "nodes": nodes, "outputs": nodes[-1]["outputs"]}


def counter(lengths, name="n", initial=0):
    """Scans within scans, one for each length, whose state counts the innermost steps."""
    following = f"{name}'"
    inner = (
        counter(lengths[1:], following, name) if lengths[1:] else node(following, "add", name, 1)
    )
    states = [state(name, initial, following)]
    return {"op": "scan", "length": lengths[0], "states": states, "body": [inner]}


def counters(*loops):
    nodes = [counter(lengths, f"n{index}") for index, lengths in enumerate(loops)]
    return {"nodes": nodes, "outputs": [f"n{index}" for index in range(len(loops))]}


def test_the_number_of_nodes(client):
    nodes = [node(f"x{i + 1}", "add", f"x{i}", 1) for i in range(MOST_NODES + 1)]
    reply = client.send_fields("/graph", graph(*nodes[:-1], x0=[0, 1]))
    assert_outputs(outputs_of(reply), {f"x{MOST_NODES}": [MOST_NODES, MOST_NODES + 1]})
    assert_problem(client.send_fields("/graph", graph(*nodes, x0=[0, 1])), 413, "nodes")


def test_the_length_of_a_name(client):
    longest = "é" * 512
    reply = client.send_fields("/graph", graph(node(longest, "negative", 1)))
    assert_outputs(outputs_of(reply), {longest: -1})
    too_long = longest + "e"
    for fields in (
        graph(node(too_long, "negative", 1)),
        graph(node("y", "abs", 1), **{too_long: 1}),
    ):
        assert_problem(client.send_fields("/graph", fields), 413, "name")


def test_outputs_between_commas_have_the_limits_of_a_list(client):
    for outputs, limit in [("," * MOST_NODES, "outputs"), ("y," + "e" * 1025, "name")]:
        fields = {"nodes": [node("y", "negative", 1)], "outputs": outputs}
        assert_problem(client.send_fields("/graph", fields), 413, limit, pointer="/outputs")


def test_the_rank_of_a_computed_value(client):
    full = node("full", "reshape", "x", shape=[1] * 63 + [2])
    reply = client.send_fields("/graph", graph(full, node("y", "add", "full", 1), x=[1, 2]))
    assert_outputs(outputs_of(reply), {"y": np.reshape([2, 3], [1] * 63 + [2])})
    beyond = [
        node("y", "expand_dims", "full", axis=0),
        node("y", "reshape", "x", shape=[1] * 64 + [2]),
        node("y", "broadcast_to", "x", shape=[1] * 64 + [2]),
        node("y", "take", "full", "square", axis=-1),
        {"op": "scan", "length": 1, "body": [], "collect": [along("y", "full")]},
    ]
    for last in beyond:
        fields = {"inputs": {"x": [1, 2], "square": [[0]]}, "nodes": [full, last], "outputs": ["y"]}
        assert_problem(client.send_fields("/graph", fields), 413, "64", pointer="/nodes/1")


@ON_EACH_DEVICE
def test_scans_sixteen_deep(backend):
    fields = counters([2, 1, 1, 1] * 4)
    assert_outputs(run_graph(backend, {}, fields["nodes"], ["n0"]), {"n0": 16})


def test_scans_deeper_than_sixteen(client):
    assert_problem(client.send_fields("/graph", counters([1] * 17)), 413, "16")
    scan = {field: value for field, value in counter([1] * 17).items() if field != "op"}
    assert_problem(client.send_fields("/scan", scan), 413, "16")


@pytest.mark.parametrize(
    "loops",
    [[[2**32 + 1]], [[2**63 - 1]], [[2**16, 2**16 + 1]], [[2**16] * 4], [[2**31 + 1]] * 2],
    ids=["one", "huge", "nested", "a product that wraps to 0", "in turn"],
)
def test_the_number_of_steps_in_all(client, loops):
    reply = client.send_fields("/graph", counters(*loops) | {"timeout_ms": 5000})
    assert_problem(reply, 413, "steps")


def test_values_that_can_never_fit(client):
    huge = node("huge", "broadcast_to", 1.0, shape=[2**25, 2**25])
    collecting = {"length": 2**31, "body": [], "collect": [along("ys", "x")]}
    requests = [
        ("/graph", graph(huge)),
        ("/graph", graph(huge, node("y", "cumsum", "huge", axis=0), node("z", "max", "y"))),
        ("/graph", graph(node("y", "arange", stop=2**50))),
        ("/scan", collecting | {"inputs": {"x": np.ones(4096)}}),
    ]
    for path, fields in requests:
        assert_problem(client.send_fields(path, fields), 413, "--max-memory")


def test_sizes_that_overflow(client):
    long = node("long", "broadcast_to", True, shape=[2**62])
    graphs = [
        graph(node("y", "broadcast_to", 1, shape=[2**32, 2**32])),
        graph(node("y", "reshape", "x", shape=[2**32, 2**32]), x=[]),
        graph(node("y", "reshape", "x", shape=[2**32, 2**32, -1]), x=[1]),
        graph(long, node("y", "concatenate", *["long"] * 4)),
        graph(
            long, node("column", "expand_dims", "long", axis=1), node("y", "add", "long", "column")
        ),
        graph(node("y", "arange", start=-(2**63), stop=2**63 - 1)),
        graph(node("y", "arange", stop=1e300, step=1e-300)),
        graph(node("y", "arange", stop=np.inf)),
        graph(node("y", "arange", stop=np.nan)),
    ]
    for fields in graphs:
        assert_problem(client.send_fields("/graph", fields), (413, 422))


@ON_EACH_DEVICE
def test_unused_nodes_do_not_run(backend):
    unused = [
        node("wild", "take", "x", "x"),
        node("huge", "broadcast_to", "x", shape=[2**48, 2]),
        node("never fits", "cumsum", "huge", axis=0),
    ]
    nodes = [*unused, counter([2**31]), node("y", "negative", "x")]
    assert_outputs(run_graph(backend, {"x": [5, 6]}, nodes, ["y"]), {"y": [-5, -6]})

    body = [*unused, node("next", "add", "h", "x")]
    loop = {"states": [state("h", "x", "next")], "length": 2, "body": body}
    assert_outputs(run_scan(backend, inputs={"x": [5, 6]}, **loop), {"h": [15, 18]})

    loop |= {"op": "scan", "collect": [along("unread", "never fits")]}
    assert_outputs(run_graph(backend, {"x": [5, 6]}, [loop], ["h"]), {"h": [15, 18]})


def test_long_programs_fit_in_the_memory_of_a_few_values(launch):
    backend = Backend(launch("--gpu", "off", "--max-memory", "16MiB"))
    x = tensor(seeded("memory"), [256, 512], "int64")  # 1 MiB.
    nodes, value, links = [], x, 40
    for i in range(links):
        nodes.append(node(f"y{i}", "cumsum", f"x{i}", axis=i % 2))
        nodes.append(node(f"z{i}", "slice", f"y{i}", step=-1))
        nodes.append(node(f"x{i + 1}", "add", f"z{i}", f"x{i}"))
        value = value.cumsum(i % 2)[::-1] + value
    last = f"x{links}"
    assert_outputs(run_graph(backend, {"x0": x}, nodes, [last]), {last: value})

    loop = {"states": [state("x0", "x", "x2")], "length": links // 2, "body": nodes[:6]}
    assert_outputs(run_scan(backend, inputs={"x": x}, **loop), {"x0": value})

    everything = {"inputs": {"x0": x}, "nodes": nodes, "outputs": [f"y{i}" for i in range(links)]}
    assert_problem(backend.server.client.send_fields("/graph", everything), 413, "--max-memory")
    backend.server.wait_until_idle()


def test_a_vast_product_is_refused_before_it_is_cut_into_slabs(launch):
    server = launch("--gpu", "off", "--max-memory", "100MiB")
    nodes = [
        node("wide", "broadcast_to", "x", shape=[10**13, 8, 16, 32]),
        node("z", "einsum", "wide", "y", subscripts="zikb,kjb->zijb"),
    ]
    inputs = {"x": np.ones((1, 8, 16, 32)).tolist(), "y": np.ones((16, 8, 32)).tolist()}
    assert_problem(server.client.send_fields("/graph", graph(*nodes, **inputs)), 413, "max-memory")


@pytest.mark.parametrize("sizes", [(512, 2**49, 512), (8, 2**50, 4096), (4096, 2**48, 64)])
def test_a_product_with_more_terms_than_can_be_counted_is_refused(client, sizes):
    rows, depth, columns = sizes
    nodes = [
        node("a", "broadcast_to", "x", shape=[rows, depth]),
        node("b", "broadcast_to", "x", shape=[depth, columns]),
        node("y", "matmul", "a", "b"),
    ]
    reply = client.send_fields("/graph", graph(*nodes, x=np.ones(1, "float32")))
    assert_problem(reply, 413, "max-memory")


def test_a_broadcast_axis_adds_nothing_to_the_memory_of_a_reduction(launch):
    backend = Backend(launch("--gpu", "off", "--max-memory", "8MiB"))
    x = np.tile(np.array([1, 3], "int8").repeat(4), (1, 100, 500)).reshape(1, 100, 1_000, 4)
    nodes = [
        node("wide", "broadcast_to", "x", shape=[256, 100, 1_000, 4]),
        node("y", "var", "wide", axis=[0, 2]),
    ]
    outputs = run_graph(backend, **graph(*nodes, x=x))
    np.testing.assert_allclose(outputs["y"], np.ones((100, 4)), rtol=1e-14, equal_nan=False)


@pytest.mark.parametrize(
    ("subscripts", "shapes", "dtype", "memory"),
    [
        ("bca,ba->c", [(500, 1_500, 16), (500, 16)], "int8", "13MiB"),
        ("ijb,jkb->ikb", [(12, 12, 7_000)] * 2, "float32", "19MiB"),
    ],
)
def test_copies_for_speed_leave_room_for_a_product_that_just_fits(
    launch, subscripts, shapes, dtype, memory
):
    backend = Backend(launch("--gpu", "off", "--max-memory", memory))
    operands = [np.ones(shape, dtype) for shape in shapes]
    result = backend.compute(subscripts=subscripts, operands=operands)
    assert np.array_equal(result, np.einsum(subscripts, *operands))
