"""Larger contractions, which reach each kind of kernel with its tails, blocks and threads."""

import math

import numpy as np
import pytest

from harness.backend import Backend
from harness.tensors import DTYPES, HALVES, NARROW, assert_identical
from oracle.einsum import expect_einsum
from sampling.contractions import contraction
from sampling.values import in_any_order, pick, seeded

# Subscripts, then the labels' sizes in alphabetical order: for the CPU, and for the emulated GPU.
KINDS = {
    "matrix product": ("ij,jk->ik", (131, 277, 149), (67, 45, 35)),
    "left transposed": ("ji,jk->ik", (203, 67, 97), (33, 41, 19)),
    "right transposed": ("ij,kj->ik", (61, 301, 133), (19, 70, 37)),
    "result transposed": ("ij,jk->ki", (97, 65, 259), (35, 17, 66)),
    "few rows": ("ij,jk->ik", (3, 263, 517), (3, 67, 131)),
    "few columns": ("ij,jk->ik", (1_031, 129, 5), (131, 33, 5)),
    "short k": ("ij,jk->ik", (301, 3, 311), (65, 3, 67)),
    "long k": ("ij,jk->ik", (5, 20_011, 7), (5, 2_003, 3)),
    "matrix by vector": ("ij,j->i", (509, 523), (101, 131)),
    "vector by matrix": ("i,ij->j", (509, 523), (101, 131)),
    "vector by a matrix past the cache": ("i,ij->j", (1_031, 2_203), (103, 67)),
    "matrix by vector past the cache, in long rows": ("ij,j->i", (263, 4_093), (5, 131)),
    "batches of those in short rows": ("bij,bj->ib", (3, 1_031, 131), (3, 7, 37)),
    "dot": ("i,i->", (300_007,), (20_011,)),
    "row dots": ("ij,ij->i", (2_003, 67), (211, 67)),
    "column dots": ("ij,ij->j", (1_009, 131), (101, 131)),
    "dots over a batch of small images": ("abc,abc->b", (37, 29, 196), (3, 5, 49)),
    "those with the batch in another place": ("bac,abc->b", (131, 7, 111), (5, 3, 17)),
    "dot with a transpose": ("ij,ji->", (331, 337), (67, 71)),
    "batched dots with a transpose": ("bij,bji->b", (3, 67, 71), (2, 67, 65)),
    "dot with a transpose of few rows": ("ij,ji->", (3, 100_003), (3, 347)),
    "dot with a transpose of few columns": ("ij,ji->", (9_001, 35), (37, 35)),
    "dot of many small matrices with their transposes": ("bij,bji->", (9_001, 3, 5), (71, 3, 5)),
    "batched": ("bij,bjk->bik", (7, 33, 45, 51), (3, 17, 19, 21)),
    "tiny batched": ("bij,bjk->bik", (5_003, 3, 4, 3), (503, 3, 4, 3)),
    "batched matrix by vector": ("bij,bj->bi", (1_009, 9, 11), (101, 9, 11)),
    "batched vector by matrix": ("bi,bij->bj", (41, 67, 101), (5, 17, 37)),
    "small batched, in a few panels": ("bij,bjk->bik", (211, 11, 13, 19), (9, 11, 13, 19)),
    "deep thin products with their batch innermost": (
        "ikb,kjb->ijb",
        (131, 3, 5, 301),
        (9, 3, 5, 31),
    ),
    "runs of a few along the depth": ("ecad,bdc->bea", (67, 29, 37, 3, 5), (7, 5, 3, 3, 2)),
    "runs of a few along the columns": ("eca,decb->dba", (53, 7, 11, 13, 29), (7, 3, 2, 5, 3)),
    "a deep sum with a tiny axis innermost": ("cba,abc->ac", (2, 4_099, 27), (2, 131, 5)),
    "a short sum whose result is transposed": ("bca,a->cb", (3, 1_031, 613), (3, 37, 29)),
    "batched short sums whose results are transposed": (
        "dabc,da->dcb",
        (2, 301, 67, 3),
        (2, 11, 7, 3),
    ),
    "a shallow product whose rows change order": (
        "ceda,cb->eadb",
        (3, 8, 3, 37, 53),
        (3, 8, 3, 5, 7),
    ),
    "short sums whose large result has its batches apart": (
        "adb,abcd->dca",
        (4, 2, 23_011, 12),
        (4, 2, 13, 5),
    ),
    "weighted sums of points": ("nc,n->c", (3, 140_009), (3, 1_009)),
    "batched weighted sums of points": ("tnc,tn->tc", (5, 1_031, 131), (5, 67, 3)),
    "weighted points whose weights are transposed": ("cba,acbd->d", (29, 31, 37, 3), (5, 7, 9, 3)),
    "a tiny axis under a long one that an operand lacks": (
        "tnc,tc->nc",
        (3, 1_031, 37),
        (3, 67, 5),
    ),
    "a tiny axis under a long summed one": ("nc,bnc->bc", (11, 5, 4_099), (3, 5, 67)),
    "column-wise Kronecker": ("ir,jr->ijr", (37, 499, 17), (5, 19, 17)),
    "traces": ("bii->b", (1_009, 13), (101, 5)),
    "diagonals, with their batch innermost in the result": ("bii->ib", (503, 21), (53, 9)),
    "row dots past the cache": ("ij,ij->i", (4_003, 67), (103, 67)),
    "batch axis last": ("ijb,jkb->ikb", (257, 7, 9, 5), (37, 7, 9, 5)),
    "batch axis last, of larger matrices": ("ijb,jkb->ikb", (67, 13, 11, 17), (9, 5, 11, 7)),
    "batch axis last in the operands": ("ijb,jkb->bik", (1_031, 5, 7, 3), (37, 5, 7, 3)),
    "batch axis last in the result": ("bij,bjk->ikb", (263, 9, 7, 11), (37, 5, 7, 3)),
    "two batch axes last": ("aixy,ikxy->akxy", (7, 19, 13, 9, 11), (3, 7, 5, 3, 11)),
    "several columns of a short depth": ("ij,kj->ik", (9_001, 4, 7), (131, 4, 7)),
    "few columns of a long depth": ("ij,jk->ik", (263, 523, 3), (67, 131, 3)),
    "a small operand summed in another order": ("acd,bdc->ba", (5, 263, 13, 37), (2, 37, 7, 9)),
    "an operand in another order than the result": ("ca,cdb->abd", (37, 33, 13, 41), (9, 7, 5, 11)),
    "short runs of a deep result": ("ac,dcb->dab", (37, 19, 131, 7), (9, 5, 33, 3)),
    "a few batches last": ("dace,bcde->bdea", (19, 2, 131, 11, 3), (5, 2, 17, 3, 3)),
    "matrix by vector around the rows": ("ba,bca->c", (59, 37, 43), (17, 5, 7)),
    "attention": ("bqhd,bkhd->bhqk", (2, 24, 3, 53, 47), (2, 8, 3, 13, 11)),
    "two summed axes apart": ("aibj,jcia->cb", (7, 37, 41, 11, 5), (3, 13, 17, 7, 5)),
    "two summed axes in opposite orders": ("dac,bcd->ba", (37, 43, 48, 40), (7, 9, 8, 16)),
    "the same, of prime lengths": ("dac,bcd->ba", (37, 43, 67, 41), (7, 9, 5, 37)),
    "permuted output": ("abk,kcd->cadb", (11, 13, 17, 19, 37), (5, 7, 3, 9, 11)),
    "tensor times matrix": ("aebd,ce->dcba", (28, 5, 7, 45, 19), (5, 3, 7, 9, 11)),
    "an axis summed on one side": ("ijk,kl->il", (67, 13, 71, 37), (17, 5, 19, 13)),
    "Hadamard": ("ij,ij->ij", (331, 337), (67, 71)),
    "Hadamard with a transpose": ("ij,ji->ij", (331, 337), (67, 71)),
    "Hadamard with short columns": ("ij,ji->ij", (3_011, 5), (211, 5)),
    "Hadamard with two transposes": ("bac,ab->bca", (331, 67, 4), (37, 19, 4)),
    "scaled tiny transposes": ("c,adcb->cabd", (37, 26, 19, 5), (5, 7, 9, 5)),
    "scaled and interleaved": ("bc,cbad->cbda", (2, 7, 3, 1_031), (2, 3, 3, 131)),
    "a short run repeated": ("da,bac->bcda", (7, 5, 43, 211), (7, 2, 5, 19)),
    "outer with a tiny last axis": ("b,ca->acb", (13, 3, 2_203), (5, 3, 101)),
    "short k and long rows": ("adc,cb->dab", (7, 9_001, 11, 3), (7, 101, 11, 3)),
    "a few rows by large batches": ("dca,cdb->adb", (4, 523, 67, 5), (4, 37, 17, 2)),
    "scaled rows": ("ij,i->ij", (10_007, 7), (503, 7)),
    "scaled long rows": ("ij,i->ij", (3, 40_009), (3, 1_009)),
    "scaled columns of batches": ("bij,bj->bij", (7, 29, 45), (3, 9, 45)),
    "batched outer": ("bi,bj->bij", (23, 19, 37), (5, 7, 37)),
    "outer": ("i,j->ij", (331, 337), (67, 71)),
    "transpose": ("ij->ji", (331, 523), (67, 131)),
    "permutation": ("abcd->dbac", (17, 19, 23, 29), (5, 7, 11, 13)),
    "permutation of rows": ("bshd->bhsd", (3, 37, 5, 67), (2, 11, 3, 13)),
    "permutation of short rows": ("ijk->jik", (131, 67, 9), (13, 17, 9)),
    "permutation of tiny axes": ("abcdefghij->jcahebgdif", (3,) * 10, (2, 3) * 5),
    "sum and transpose": ("ijk->ki", (67, 37, 71), (17, 13, 35)),
    "diagonals": ("iji,jkk->ik", (61, 37, 59), (17, 13, 19)),
    "chain": ("ij,jk,kl->il", (67, 131, 37, 101), (17, 33, 9, 21)),
    "bilinear": ("bi,oij,bj->bo", (67, 33, 35, 17), (13, 9, 11, 7)),
}


@pytest.mark.parametrize("kind", KINDS)
def test_kind_of_shape(backend, kind):
    rng = seeded(kind)
    subscripts, large, small = KINDS[kind]
    labels = sorted(set(filter(str.isalpha, subscripts)))
    sizes = dict(zip(labels, small if backend.emulated else large, strict=True))
    others = [dtype for dtype in rng.permutation(DTYPES).tolist() if dtype != "float32"]
    dtypes = ["float32", *others[: 3 if backend.emulated else None]]
    backend.check(expect_einsum, (contraction(rng, subscripts, sizes, d) for d in dtypes))


@pytest.mark.parametrize("dtype", DTYPES)
def test_matrix_products_around_every_tile_edge(backend, dtype):
    rng = seeded("tiles", dtype)
    edges = [1, 2, 3, 4, 5, 7, 8, 9, 11, 12, 13, 15, 16, 17, 23, 31, 32, 33, 47, 63, 64, 65]

    def product():
        sizes = {label: pick(rng, edges) for label in "ijk"}
        case = contraction(rng, pick(rng, ["ij,jk->ik", "ij,jk->ki"]), sizes, dtype)
        return case | {"operands": [in_any_order(rng, x) for x in case["operands"]]}

    backend.check(expect_einsum, (product() for _ in range(4 if backend.emulated else 40)))


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
def test_packed_products_of_every_depth_and_width(backend, dtype):
    """The depth goes a cache line at a time, and a complex number is taken as two real ones."""
    rng = seeded("packed", dtype)

    def product(depth):
        sizes = {"i": int(rng.integers(25, 38)), "j": depth, "k": int(rng.integers(65, 131))}
        return contraction(rng, pick(rng, ["ij,jk->ik", "ji,kj->ik", "ij,kj->ki"]), sizes, dtype)

    depths = [17] if backend.emulated else [9, 16, *range(63, 81), 257, 401]
    backend.check(expect_einsum, map(product, depths))


@pytest.mark.parametrize(
    "subscripts",
    [
        "bij,bjk->bik",
        "bij,bkj->bki",
        "bij,bj->bi",
        "bij,jk->bik",
        "bi,bi->b",
        "bi,bj->bij",
        "bii,bij->bj",
        "bi,i->b",
        "bi,b->bi",
        "bi,i->bi",
        "b,i->bi",
    ],
)
def test_many_tiny_products(backend, subscripts):
    """Several batches share a register, so the last few make a group of their own."""
    rng = seeded("tiny", subscripts)

    def product():
        sizes = {label: int(rng.integers(1, pick(rng, [5, 7, 17]))) for label in "ijk"}
        sizes["b"] = pick(rng, [32, 33, 47] if backend.emulated else [32, 33, 35, 36, 47, 8_209])
        return contraction(rng, subscripts, sizes, pick(rng, ["float32", "float64"]))

    backend.check(expect_einsum, (product() for _ in range(1 if backend.emulated else 24)))


@pytest.mark.parametrize("subscripts", ["nd,qd->qn", "qd,nd->nq", "bnd,bqd->bqn", "nbd,qbd->nbq"])
def test_each_row_of_a_matrix_times_a_few_vectors(backend, subscripts):
    """Rows go four at a time, from far apart, and vectors two to four at a time."""
    rng = seeded("queries", subscripts)

    def product(count):
        rows, depth = (
            (17, 67) if backend.emulated else pick(rng, [(17, 288), (19, 301), (871, 303)])
        )
        dtype = pick(rng, ["float32", "float32", "float64", "int32", "int64"])
        sizes = {"b": 3, "n": rows, "d": depth, "q": count}
        return [contraction(rng, subscripts, sizes, own) for own in (dtype, pick(rng, HALVES))]

    counts = [5] if backend.emulated else [2, 3, 4, 5, 7, 12, 13]
    backend.check(expect_einsum, (case for count in counts for case in product(count)))


@pytest.mark.parametrize("subscripts", ["nc,n->c", "n,nc->c", "tnc,tn->ct", "ntc,nt->c"])
def test_a_vector_times_rows_of_each_tiny_length(backend, subscripts):
    """The rows are dealt out into a vector for each output."""
    rng = seeded("dealt", subscripts)

    def product(width):
        length = 67 if backend.emulated else pick(rng, [64, 67, 1_031, 2_053])
        sizes = {"t": pick(rng, [3, 3 if backend.emulated else 211]), "n": length, "c": width}
        dtype = pick(rng, ["float32", "float64", pick(rng, HALVES), pick(rng, DTYPES)])
        return contraction(rng, subscripts, sizes, dtype)

    backend.check(expect_einsum, map(product, [3] if backend.emulated else [*range(2, 9)] * 3))


@pytest.mark.parametrize("length", [1_024, 1_025, 1_031, 1_155, 4_099])
@pytest.mark.parametrize("subscripts", ["tnc,tc->nc", "tnc,nc->tc", "nc,tc->tnc", "tnc,c->tnc"])
def test_a_short_run_lengthened_by_pieces_of_the_next_axis(backend, subscripts, length):
    """A length that no piece divides leaves a rest, which may be a part of the sum."""
    rng = seeded("tiled", subscripts, length)

    def product(width):
        sizes = {"t": 19, "n": length // 100 if backend.emulated else length, "c": width}
        return contraction(rng, subscripts, sizes, pick(rng, pick(rng, [["float32"], DTYPES])))

    backend.check(expect_einsum, map(product, [3] if backend.emulated else [2, 3, 5, 7, 17] * 2))


@pytest.mark.parametrize("rows", [257, 258, 259, 261])
def test_long_queries_whose_last_task_has_only_a_few_rows(backend, rows):
    """Those rows are repeated to make four, and each sum is taken in several chains."""
    depth = 67 if backend.emulated else 4_099
    matrix, queries = np.ones((rows, depth), "float32"), np.ones((3, depth), "float32")
    result = backend.compute(subscripts="nd,qd->qn", operands=[matrix, queries])
    assert_identical(result, np.full((3, rows), depth, "float32"))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "complex64", "complex128"])
def test_dots_that_end_anywhere_in_a_register(backend, dtype):
    rng = seeded("dots", dtype)
    depths = [21] if backend.emulated else [*range(16, 34), 2_049]
    sizes = [{"i": pick(rng, [1, 7, 23]), "j": depth} for depth in depths]
    forms = ["ij,j->i", "ij,ij->i", "ij,ji->i"]
    cases = (contraction(rng, form, own, dtype) for own in sizes for form in forms)
    backend.check(expect_einsum, cases)


@pytest.mark.parametrize("subscripts", ["ijb,jkb->bik", "bij,bjk->ikb", "ijb,bjk->ikb"])
def test_innermost_batches_too_many_to_copy_at_once(server, subscripts):
    """They are parted in slabs, of which the last is short."""
    rng, sizes = seeded("slabs", subscripts), {"b": 16_417, "i": 9, "j": 11, "k": 12}
    terms = subscripts.split("->")[0].split(",")
    operands = [rng.integers(-3, 4, [sizes[label] for label in term]) * 1.0 for term in terms]
    result = Backend(server).compute(subscripts=subscripts, operands=operands)
    assert np.array_equal(result, np.einsum(subscripts, *operands))


@pytest.mark.parametrize(
    ("subscripts", "lengths"),
    [("ca,cbd->adb", (70, 263, 67, 71)), ("dca,dcb->bad", (331, 337, 9, 11))],
)
def test_copies_that_are_cut_along_rows_or_columns(server, subscripts, lengths):
    rng, sizes = seeded("cut", subscripts), dict(zip("abcd", lengths, strict=True))
    terms = subscripts.split("->")[0].split(",")
    operands = [rng.integers(-3, 4, [sizes[label] for label in term]) * 1.0 for term in terms]
    result = Backend(server).compute(subscripts=subscripts, operands=operands)
    assert np.array_equal(result, np.einsum(subscripts, *operands, optimize=True))


@pytest.mark.parametrize(
    ("subscripts", "lengths"),
    [
        ("acb,bc->a", (3, 521, 523)),
        ("bc,acb->a", (2, 67, 4_099)),
        ("acb,bcd->da", (5, 263, 257, 2)),
        ("cab,cba->ab", (263, 257, 5)),
        ("cdab,dba->cab", (131, 67, 4, 19)),
        ("adbc,dba->ca", (131, 67, 5, 23)),
        ("cba,bac->bc", (67, 71, 73)),
        ("bac,cba->cb", (67, 71, 73)),
    ],
)
def test_vectors_that_run_across_the_other_operand(shared, subscripts, lengths):
    """A small budget has them copied in slabs, which may be parts of the sum."""
    rng, sizes = seeded("crossed vectors", subscripts), dict(zip("abcd", lengths, strict=False))
    backend = Backend(shared("--gpu", "off", "--max-memory", "64MiB"))
    dtypes = ["float32", "float64", "float16", "complex64", "int16", "int64", "bool"]
    backend.check(expect_einsum, (contraction(rng, subscripts, sizes, own) for own in dtypes))


@pytest.mark.parametrize(
    ("subscripts", "lengths"),
    [
        # A sum in short runs, with the matrix's rows between them.
        ("dac,bdc->ba", (67, 2, 17, 29)),
        ("dac,dbc->ab", (37, 3, 83, 19)),
        ("bdc,dac->ab", (37, 8, 201, 5)),
        ("aebd,aced->bce", (5, 67, 2, 19, 7)),
        # A short sum whose result runs across the batches.
        ("dcb,adcb->cda", (41, 2, 7, 131)),
        ("bacd,dcb->cab", (33, 3, 523, 2)),
        ("abdc,bdc->cba", (5, 67, 131, 3)),
        # An operand that is copied into the result's order, though it is no smaller.
        ("cedb,ca->dabe", (3, 3, 3, 263, 25)),
        ("cedb,ca->dabe", (5, 2, 19, 67, 9)),
        ("edcb,ca->adbe", (9, 23, 17, 5, 11)),
        # Small matrices with a vector each.
        ("bad,bd->ba", (33, 263, 1, 7)),
        ("bad,bd->ab", (101, 67, 1, 4)),
        ("bac,ba->bc", (33, 263, 3)),
        ("bac,a->bc", (64, 131, 2)),
        ("bac,ab->bc", (47, 67, 5)),
    ],
)
def test_thin_products_in_awkward_orders(backend, subscripts, lengths):
    lengths = [min(size, 5) for size in lengths] if backend.emulated else lengths
    rng, sizes = seeded("awkward", subscripts), dict(zip("abcde", lengths, strict=False))
    dtypes = ["float32", "float64", "float16", "complex64", "int8", "int64", "bool"]
    dtypes = dtypes[:1] if backend.emulated else dtypes
    backend.check(expect_einsum, (contraction(rng, subscripts, sizes, own) for own in dtypes))


def test_the_error_of_queries_does_not_grow_with_their_length(server):
    """NumPy's `@` is 17 epsilons off here, and one chain of additions would be 323."""
    rows, queries = np.full((16, 32_767), 0.1, "float32"), np.ones((2, 32_767), "float32")
    result = Backend(server).compute(subscripts="nd,qd->nq", operands=[rows, queries])
    error = abs(result / (32_767 * np.float64(rows[0, 0])) - 1)
    assert (error < 17 * np.finfo("float32").eps).all()


@pytest.mark.parametrize("subscripts", ["ij,jk->ik", "ji,jk->ik", "jk,ij->ik"])
def test_a_few_vectors_times_a_matrix_past_the_cache(backend, subscripts):
    """Vectors go three or two at a time, and from five on through a copy of the matrix's patch."""
    rng = seeded("few vectors", subscripts)

    def product(count):
        depth, width = (37, 45) if backend.emulated else pick(rng, [(67, 2_093), (1_031, 141)])
        dtype = pick(rng, ["float32", "float32", "float64", "int32", "int64", "complex64"])
        narrow = pick(rng, NARROW)
        yield contraction(rng, subscripts, {"i": count, "j": depth, "k": width}, dtype)
        depth *= 1 if backend.emulated else 4 // np.dtype(narrow).itemsize
        yield contraction(rng, subscripts, {"i": count, "j": depth, "k": width}, narrow)

    counts = [5] if backend.emulated else [1, 2, 3, 4, 5, 6, 7, 8, 20, 21]
    backend.check(expect_einsum, (case for count in counts for case in product(count)))


@pytest.mark.parametrize("seed", range(6))
def test_products_with_little_to_reuse_in_any_order(backend, seed):
    """The smaller tensors are copied into the largest's order, and may gain its innermost axes."""
    rng = seeded("little to reuse", seed)
    least, most = (1, 3_000) if backend.emulated else (1 << 15, 1 << 18)

    def product():
        sizes = {}
        while not least <= math.prod(sizes.values()) <= most or not sizes:
            sizes = {label: pick(rng, [2, 3, 4, 7, 9, 24, 33, 70, 1_031]) for label in "abcd"}
        # Each label is in the first operand, the second, the result, or some of them.
        roles = pick(rng, [["lo", "lr", "lr", "lro"], ["lo", "ro", "lro"]])
        role = {label: pick(rng, roles) for label in sizes}
        if rng.random() < 0.25:
            sizes["e"], role["e"] = 2, "ro"
        terms = [[label for label in sizes if side in role[label]] for side in "lro"]
        lhs, rhs, result = ("".join(rng.permutation(term)) for term in terms)
        dtypes = ["float32", "float32", "float64", "int32", "complex64", *rng.choice(DTYPES, 3)]
        return contraction(rng, f"{lhs},{rhs}->{result}", sizes, str(pick(rng, dtypes)))

    backend.check(expect_einsum, (product() for _ in range(1 if backend.emulated else 40)))


def test_a_long_sum_across_memory_into_another_order(backend):
    """It is cut into parts, whose results lie in the operands' order until they are added."""
    sizes = {"n": 50 if backend.emulated else 5_003, "b": 3, "c": 67}
    cases = [("nbc,nb->bc", "float32"), ("bnc,nbc->bc", "float64"), ("nbc,nbc->cb", "int64")]
    rng = seeded("parts")
    backend.check(expect_einsum, (contraction(rng, text, sizes, dtype) for text, dtype in cases))


@pytest.mark.parametrize("subscripts", ["ij,ji->ij", "ij,ij->ji", "ij,i->ji", "j,ji->ij"])
def test_elementwise_products_too_large_to_rearrange(backend, subscripts):
    rng = seeded("crossed", subscripts)
    sizes = {"i": 19, "j": 23} if backend.emulated else {"i": 1_031, "j": 1_039}
    dtypes = ["float32", pick(rng, ["float64", "int32", "int64", "complex64"])]
    backend.check(expect_einsum, (contraction(rng, subscripts, sizes, dtype) for dtype in dtypes))


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64", "complex128", *NARROW])
def test_elementwise_products_in_any_order(backend, dtype):
    """Their tiles share one table of offsets, and the last along an axis has only its start."""
    rng = seeded("elementwise orders", dtype)

    def product():
        lengths = [pick(rng, [2, 3, 5, 7]), pick(rng, [2, 4, 9, 17]), pick(rng, [3, 16, 33])]
        longest = 11 if backend.emulated else pick(rng, [67, 128, 523])
        sizes = dict(zip("abcd", [*lengths, longest], strict=True))
        sides = {label: pick(rng, ["l", "r", "lr", "lr"]) for label in sizes}
        terms = [[a for a in sizes if side in sides[a]] for side in "lr"] + [list(sizes)]
        subscripts = "{},{}->{}".format(*("".join(rng.permutation(term)) for term in terms))
        return contraction(rng, subscripts, sizes, dtype)

    backend.check(expect_einsum, (product() for _ in range(2 if backend.emulated else 30)))
