"""The Python package's calls and kinds of input, against NumPy."""

import asyncio
import inspect
import tracemalloc

import numpy as np
import onnx
import pytest
import scipy.sparse

import tensord
from harness.sdk import assert_matches
from harness.tensors import BFLOAT16, DTYPES, assert_identical
from tensord import Chunk, Chunked, Stored

pytestmark = pytest.mark.usefixtures("without_proxies")

rng = np.random.default_rng(0)
A, B = rng.random((4, 6)), rng.random((6, 3))


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_comes_back_unchanged(sdk, dtype):
    for shape in [(), (0, 3), (2, 3)]:
        x = np.asarray(rng.random(shape) * 100).astype(dtype)
        for result in (
            sdk.einsum("...->...", x),
            sdk.reduce("sum", x, axis=(), dtype=dtype),
            sdk.get(sdk.put("py-dtype", x)),
        ):
            assert_identical(result, x)
            assert result.flags.writeable and result.flags.aligned


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x,
        lambda x: x.T,
        lambda x: x[::-1, ::2],
        lambda x: x.reshape(2, -1),
        lambda x: x.astype(">f8"),
        lambda x: np.broadcast_to(x[0], x.shape),
    ],
    ids=["plain", "fortran", "strided", "long-rows", "big-endian", "broadcast"],
)
def test_layouts_of_several_blocks(sdk, view):
    x = view(rng.random((600, 500)))
    assert_identical(sdk.einsum("ij->ij", x), x.astype("float64"))
    assert_identical(sdk.get(sdk.put("py-layout", x)), x.astype("float64"))
    assert_identical(sdk.reduce("max", x, 0), x.max(0).astype("float64"))


def test_a_memory_map_streams_on_both_sides(launch, tmp_path):
    x = np.memmap(tmp_path / "x", "float32", "w+", shape=(3000, 4000))
    x[::7] = 2
    with tensord.Client(launch("--gpu", "off", "--max-memory", "16MiB").url) as small:
        tracemalloc.start()
        sums, stored = small.reduce("sum", x, 0), small.put("large", x)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < x.nbytes / 4
        assert_identical(sums, x.sum(0))
        assert_identical(small.reduce("sum", stored, 0), sums)


def test_einsum_notations_and_options(sdk):
    assert_matches(sdk.einsum("ij,jk->ik", A, B, optimize="greedy", device="cpu"), A @ B)
    assert_matches(sdk.einsum(A, [..., 700], B, np.array([700, 1]), [1, ...]), (A @ B).T)
    assert_matches(sdk.einsum(A, [0, 1], B, [1, 2]), A @ B)
    assert_matches(sdk.einsum("ij,jk", A, B, dtype=np.float32), (A @ B).astype("float32"), 1e-6)
    assert sdk.einsum("ij,j", A.astype("float32"), [0.5] * 6).dtype == np.float32


def test_einsum_path_takes_shapes_and_arrays(sdk):
    plan = sdk.einsum_path("ij,jk,kl->il", (10**6, 4), A, sdk.put("py-b", B))
    assert plan.path == [(1, 2), (0, 1)] and plan.flops < plan.naive_flops
    assert_matches(sdk.einsum("ij,jk,kl->il", A.T, A, B, path=plan.path), A.T @ A @ B)
    with pytest.raises(TypeError, match="shape"):
        sdk.einsum_path("ij", Stored("py-b"))


def test_reduce_and_cumulative_options(sdk):
    assert_matches(sdk.reduce("std", A, np.int64(1), ddof=1), A.std(1, ddof=1))
    assert_matches(sdk.reduce("sum", A, range(2), keepdims=True), A.sum(keepdims=True))
    assert_matches(sdk.reduce("norm", A, ord=-np.inf), A.min())
    assert_matches(sdk.reduce("max", A[:0], initial=-np.inf), -np.inf)
    assert_matches(sdk.reduce("sum", A, 0, initial=A[0]), A.sum(0) + A[0])
    assert_matches(sdk.reduce("sum", A, 0, where=A > 0.8), A.sum(0, where=A > 0.8))
    assert_matches(sdk.cumulative("sum", A, 1, reverse=True), A[:, ::-1].cumsum(1)[:, ::-1])


@pytest.mark.parametrize("op", ["sum", "mean", "min", "var"])
def test_masked_arrays(sdk, op):
    x = np.ma.masked_invalid(np.where((A < 0.3) | (np.arange(6) == 2), np.nan, A))
    assert_matches(sdk.reduce(op, x, 0), getattr(x, op)(0))
    where = np.array([[True], [False], [True], [True]])
    assert_matches(sdk.reduce(op, x, 0, where=where), getattr(x[[0, 2, 3]], op)(0))
    assert_matches(sdk.reduce(op, np.ma.array(A), 1), np.ma.array(getattr(A, op)(1)))


@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "lil", "dok", "bsr", "dia"])
def test_sparse_arrays(sdk, layout):
    dense = np.where(A > 0.7, A - 2, 0)
    x = scipy.sparse.coo_array(dense).asformat(layout)
    assert_matches(sdk.reduce("mean", x, 0), dense.mean(0))
    assert_matches(sdk.reduce("argmax", x, 1), dense.argmax(1))
    assert_matches(sdk.reduce("max", x, 0, absent="masked"), np.ma.masked_equal(dense, 0).max(0))


def test_repeated_sparse_entries_are_added_in_a_copy(sdk):
    for x in (
        scipy.sparse.coo_array(([1, 2, 4], ([0, 0, 1], [1, 1, 0]))),
        scipy.sparse.csr_matrix(([1, 2, 4], [1, 1, 0], [0, 2, 3])),
    ):
        assert_matches(sdk.reduce("max", x, 1), np.array([3, 4]))
        assert x.nnz == 3


def test_chunked_arrays(sdk):
    chunks = [Chunk((0, 0), sdk.put("py-even", A[::2]), (2, 1)), Chunk((1, 0), A[1::2], (2, 1))]
    assert_matches(sdk.reduce("var", Chunked(A.shape, chunks), 0), A.var(0))
    doubled = Chunked(A.shape, [*chunks, Chunk((0, 0), A)], overlap="sum")
    assert_matches(sdk.reduce("max", doubled, 1), 2 * A.max(1))


class TorchLike:
    """Refuses what a PyTorch tensor with gradients refuses."""

    def __init__(self, values, dtype):
        self._values, self.dtype = values, f"torch.{dtype}"

    def __array__(self, *_, **__):
        raise RuntimeError("Can't call numpy() on Tensor that requires grad")

    def detach(self):
        return self

    def float(self):
        return TorchLike(self._values.astype("float32"), "float32")

    def numpy(self, *, force=False):
        if self.dtype == "torch.bfloat16":
            raise TypeError("Got unsupported ScalarType BFloat16")
        return self._values if force else self.__array__()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_torch_tensors(sdk, dtype):
    x = A.astype(dtype)
    tensor = TorchLike(x, dtype)
    assert_identical(sdk.einsum("ij->ji", tensor), x.T)
    assert_identical(sdk.reduce("max", tensor, 0), x.max(0))
    assert_identical(sdk.get(sdk.put("py-torch", tensor)), x)
    assert_identical(sdk.compute(-tensord.lazy(tensor)), -x)


@pytest.mark.parametrize(
    ("x", "advice"),
    [
        (np.ma.masked_less(A, 0.5), "filled"),
        (scipy.sparse.csr_array(A), "toarray"),
        (np.array([["text"]]), "no dtype"),
        (None, "no dtype"),
        (tensord.lazy(A) + 1, "compute"),
    ],
)
def test_what_would_lose_meaning_is_refused(sdk, x, advice):
    with pytest.raises(TypeError, match=advice):
        sdk.einsum("ij", x)


def test_handles_go_wherever_arrays_do(sdk):
    a, mask, row = sdk.put("py-a", A), sdk.put("py-mask", A > 0.5), sdk.put("py-row", A[0])
    assert (a.name, a.dtype, a.shape) == ("py-a", A.dtype, A.shape)
    assert_matches(sdk.einsum("ij,jk", a, B), A @ B)
    assert_matches(sdk.cumulative("prod", a, 0), A.cumprod(0))
    for x in (a, A):
        expected = A.sum(0, where=A > 0.5) + A[0]
        assert_matches(sdk.reduce("sum", x, 0, where=mask, initial=row), expected)
    assert sdk.put("py-copy", a).etag == a.etag


def test_a_handle_means_one_version_and_a_name_the_latest(sdk):
    old = sdk.put("py-version", A)
    sdk.put("py-version", B)
    for use in (sdk.get, lambda x: sdk.reduce("sum", x, ()), lambda x: sdk.compute(x + 0)):
        assert_matches(use(Stored("py-version")), B)
        with pytest.raises(tensord.StaleError):
            use(old)
    sdk.delete(old)
    with pytest.raises(tensord.NotFoundError, match="py-version"):
        sdk.get("py-version")


def test_listing(sdk):
    stored = [sdk.put(f"py-list.{i}", np.zeros(i)) for i in range(3)]
    assert repr(sdk.list("py-list.")) == repr(stored)


@pytest.mark.parametrize("name", ["..", "../info", "a?b", "a#b", "a b"])
def test_a_name_is_never_read_as_part_of_the_url(sdk, name):
    with pytest.raises(tensord.InvalidError, match="name"):
        sdk.put(name, A)


def test_onnx(sdk, tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21]>
        main (double[n, 6] model, double[6, 3] w) => (double[n, 3] z, double[n, 3] y) {
            y = MatMul(model, w)  z = Neg(y)
        }""")
    onnx.save(model, tmp_path / "m.onnx")
    for form in (model, model.SerializeToString(), tmp_path / "m.onnx"):
        outputs = sdk.onnx(form, {"model": A, "w": sdk.put("py-w", B)})
        assert list(outputs) == ["z", "y"]
        assert_matches(outputs["z"], -A @ B)


def test_outputs_that_no_one_binary_format_holds(sdk):
    arrays = (A > 0.5)[0, :3], A, A * 1j, A.astype(BFLOAT16)
    for count in (2, 3, 4):
        results = sdk.compute(tuple(map(tensord.lazy, arrays[:count])))
        for result, array in zip(results, arrays[:count], strict=True):
            assert_identical(result, array)
            assert result.flags.aligned and result.flags.writeable


def test_the_async_client_has_the_same_calls(server):
    def calls(cls):
        methods = inspect.getmembers(cls, inspect.isfunction)
        return {n: inspect.signature(m) for n, m in methods if n[0] != "_" and "close" not in n}

    assert calls(tensord.AsyncClient) == calls(tensord.Client)
    large = rng.random((600, 500))

    async def main():
        async with tensord.AsyncClient(server.url) as client:
            stored = await client.put("py-async", large)
            with pytest.raises(tensord.InvalidError):
                await client.compute(stored + A)
            return await asyncio.gather(
                client.get(stored), client.einsum("ij,jk", A, B), client.compute(stored.max(0))
            )

    for result, expected in zip(asyncio.run(main()), [large, A @ B, large.max(0)], strict=True):
        assert_matches(result, expected)
