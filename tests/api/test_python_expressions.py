"""Graphs and scans written as Python: the same code runs on NumPy's arrays and on expressions."""

import collections
import inspect

import numpy as np
import pytest
import scipy.special

import tensord
from harness.observed import Metrics, wait_for_metric
from harness.sdk import assert_matches
from tensord import lazy, ops

pytestmark = pytest.mark.usefixtures("without_proxies")

rng = np.random.default_rng(0)
X = rng.random((3, 4, 5)) + 0.1
ROW = rng.random(5)

PROGRAMS = """
(1 - x) * (x - ROW) / (2 + x) + ROW ** x + x ** 2 + 3 / x - abs(-x)
ROW[:4] @ x @ ROW
(x < 0.5) | (ROW >= x) & ~(x == x[0]) | (ROW > 0.5) & (x != 1)
x.astype("float32") * 2.5 + 1
x.astype("float32") * np.float64(2.5)
x.astype("int8") + 2.0
np.where(x > 0.5, x.astype("float32"), -np.inf)
(x * 1j + 1).conj().imag + x.real
x.T.reshape(5, -1).transpose(1, 0).reshape((2, 30)).transpose()
x.sum((0, 2), keepdims=True) + x.std(ddof=1) + x.argmin(0)
x.max(1, where=x < 0.2, initial=-np.inf) + x.sum(1, initial=2)
(x > 0.2).all(0)
np.nanmean(x, axis=1) + np.linalg.vector_norm(x, axis=1, ord=1) + np.count_nonzero(x)
np.cumsum(x, 1) + np.cumprod(x, axis=0)
np.einsum("abc,c->ba", x, ROW)
np.einsum(x, [0, 1, 2], x, [0, 3, 2])
np.concatenate([x, X], axis=1)
np.concatenate([x, ROW], axis=None)
np.stack([x, 2 * x], -1)
np.squeeze(np.expand_dims(np.broadcast_to(x, (2, 3, 4, 5)), (0, 2)), 0)
np.take(x, [7, -1]) + np.reshape(np.transpose(x, (1, 0, 2)), -1)[:2]
np.take_along_axis(x, np.argmax(x, 1, keepdims=True), 1)
x[1, ::-2, np.int64(-1)]
x[None, 1:, None, 2]
x[..., None, 0, 1:3, None]
x[0, ..., -1]
x[:, [3, 0], 1:]
x[x[0, :3].argmax(0)]
x[()]
"""


@pytest.mark.parametrize("program", PROGRAMS.strip().splitlines())
def test_code_means_what_it_does_in_numpy(sdk, program):
    expression = eval(program, globals(), {"x": lazy(X)})
    assert_matches(sdk.compute(expression), eval(program, globals(), {"x": X}), atol=1e-14)


def test_every_ufunc_is_numpys(sdk):
    ufuncs = [f for name in ops.__all__ if isinstance(f := getattr(np, name, None), np.ufunc)]
    operands = X[0, :, :4], X[1, :, :4]
    results = sdk.compute({f: f(*map(lazy, operands[: f.nin])) for f in ufuncs})
    assert len(results) > 30
    for ufunc, result in results.items():
        assert_matches(result, ufunc(*operands[: ufunc.nin]))


def test_ops_that_numpy_lacks(sdk):
    pairs = [
        (ops.softmax(X, 1), scipy.special.softmax(X, 1)),
        (ops.log_softmax(X), scipy.special.log_softmax(X, -1)),
        (ops.sigmoid(X), scipy.special.expit(X)),
        (ops.relu(X - 0.5), np.maximum(X - 0.5, 0)),
        (ops.cumulative("logsumexp", X, 0), np.logaddexp.accumulate(X, 0)),
        (ops.topk(X, 2, largest=False)[1], np.argsort(X)[..., :2]),
        (ops.arange(4), np.arange(4)),
        (ops.arange(1, 2, 0.25, dtype="float32"), np.arange(1, 2, 0.25, dtype="float32")),
    ]
    expressions, expected = zip(*pairs, strict=True)
    for result, wanted in zip(sdk.compute(expressions), expected, strict=True):
        assert_matches(result, wanted)


def test_results_keep_their_arrangement(sdk):
    pair = collections.namedtuple("pair", "first second")
    y = lazy(ROW) + 1
    result = sdk.compute({"pair": pair(y, y), 7: (lazy(ROW), None)})
    assert_matches(result["pair"].second, ROW + 1)
    assert_matches(result[7][0], ROW)
    assert result[7][1] is None and sdk.compute(()) == ()


def test_a_deep_graph_with_shared_values_is_one_request(launch):
    server = launch("--gpu", "off")
    x = lazy(ROW)
    for _ in range(2000):
        x = (x + x) / 2
    with tensord.Client(server.url) as client:
        assert_matches(client.compute(x), ROW)
    wait_for_metric(server, "requests_total", 1, route="/graph")
    assert not Metrics(server).total("requests_total", route="/tensors/{name}")


def test_put_stores_an_expression(sdk):
    sdk.put("py-counter", np.int32(1))
    stored = sdk.put("py-counter", tensord.Stored("py-counter") + 1)
    assert_matches(sdk.get(stored), np.int32(2))


@pytest.mark.parametrize("reverse", [False, True])
def test_scan_with_nested_states(sdk, reverse):
    weights = rng.random((5, 5))

    def step(state, item):
        x, gain = item
        h = np.tanh(state["h"] @ (lazy(weights) * 0.5) + x * gain)
        return {"n": state["n"] + 1, "h": h}, (h, x)

    initial = {"h": np.zeros((3, 5)), "n": 0}
    last, (hs, xs) = sdk.compute(ops.scan(step, initial, (X, X[::-1]), axis=1, reverse=reverse))
    h, expected = initial["h"], np.empty_like(X)
    for i in range(4)[:: -1 if reverse else 1]:
        expected[:, i] = h = np.tanh(h @ (weights * 0.5) + X[:, i] * X[::-1, i])
    assert_matches(last["h"], h)
    assert_matches(last["n"], 4)
    assert_matches(hs, expected)
    assert_matches(xs, X)


def test_scans_within_scans_see_outer_values(sdk):
    def outer(total, matrix):
        scale = matrix.max() * 2
        inner, _ = ops.scan(lambda s, row: (s + row * scale + total, None), np.zeros(5), matrix)
        return inner, inner.sum()

    last, sums = sdk.compute(ops.scan(outer, ROW, X))
    total, expected = ROW, []
    for matrix in X:
        total = matrix.sum(0) * matrix.max() * 2 + 4 * total
        expected.append(total.sum())
    assert_matches(last, total)
    assert_matches(sums, np.array(expected))


def test_scans_without_sequences_states_steps_or_a_body(sdk):
    (fibonacci, _), _ = ops.scan(lambda s, _: ((s[1], s[0] + s[1]), None), (0, 1), length=10)
    _, doubled = ops.scan(lambda _, x: (None, 2 * x), None, ROW)
    _, empty = ops.scan(lambda s, x: (s + x, s), ROW, X[0, :0])
    constant, repeated = ops.scan(lambda s, _: (7, ROW), 0, length=2)
    results = sdk.compute((fibonacci, doubled, empty, constant, repeated))
    expected = 55, 2 * ROW, np.empty((0, 5)), 7, np.stack([ROW, ROW])
    for result, wanted in zip(results, expected, strict=True):
        assert_matches(result, wanted)


def test_an_error_names_the_line_that_wrote_the_node(sdk):
    def step(state, x):
        return state + np.matmul(x, X), None

    with pytest.raises(tensord.InvalidError) as caught:
        sdk.compute(ops.scan(step, 0.0, X))
    line = inspect.getsourcelines(step)[1] + 1
    assert caught.value.__notes__ == [f"in the `matmul` written at {__file__}:{line}"]


@pytest.mark.parametrize(
    ("program", "error"),
    [
        ("bool(x > 0)", TypeError),
        ("list(x)", TypeError),
        ("np.asarray(x)", TypeError),
        ("np.median(x)", TypeError),
        ("np.add(x, 1, out=X)", TypeError),
        ("x + np.ma.array(X)", TypeError),
        ("x[X > 0.5]", IndexError),
        ("x[x > 0.5]", tensord.InvalidError),
        ("x[0, :, [1]]", IndexError),
        ("x[..., ...]", IndexError),
        ("ops.scan(lambda s, x: s, 0, x)", TypeError),
        ("ops.scan(lambda s, x: ((s, s), None), 0, x)", TypeError),
    ],
)
def test_what_cannot_mean_the_same_is_refused(sdk, program, error):
    with pytest.raises(error):
        sdk.compute(eval(program, globals(), {"x": lazy(X)}))


def test_a_value_cannot_leave_its_scan(sdk):
    leaked = []
    ops.scan(lambda s, x: (s, leaked.append(x)), 0, X)
    with pytest.raises(ValueError, match="inside a scan"):
        sdk.compute(leaked[0] + 1)
