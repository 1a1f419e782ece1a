"""Times the TCCG benchmark's kinds of contraction, as a share of an equal-sized matrix product.

The kinds are those of Springer and Bientinesi, here in row-major order and in sizes of our own.
Each contraction is a matrix product but for the order of its axes, so 100% means that the order
costs nothing. The exit status is 0 only if every answer is right.
"""

import math
import statistics
import sys
from collections.abc import Sequence

from bench.peers import Peer
from bench.race import OURS, Race, chosen, contenders_for, race, server_and_peers
from bench.report import Report, milliseconds, percent
from bench.server import Server, argument_parser, positive
from bench.workload import Einsum, einsum, rate

PRODUCT = "tensord's product"
SHARES = ("Share of tensord's product", "Share of the peer's product")

# The largest tensor of each has 35 to 50 MB.
KINDS: dict[str, list[Einsum]] = {
    "Tensor times matrix": [
        einsum("adb,cd->cba", "float32", 216, c=24),
        einsum("acd,db->cba", "float32", 216, b=24),
        einsum("aebd,ce->dcba", "float32", 56, c=24),
        einsum("afbce,df->edcba", "float32", 24, a=32, d=20),
    ],
    "AO to MO": [
        einsum("ae,dcbe->dcba", "float32", 56),
        einsum("be,dcea->dcba", "float32", 56),
        einsum("ce,deba->dcba", "float32", 56),
        einsum("de,ecba->dcba", "float32", 56),
    ],
    "CCSD": [
        einsum("dca,cbd->ba", "float32", 216, b=200),
        einsum("cda,db->cba", "float32", 216),
        einsum("ceda,dbe->cba", "float32", 56, b=72),
        einsum("fbea,ecfd->dcba", "float32", 56, c=20, d=20),
    ],
    "CCSD(T)": [
        einsum("aged,cbfg->fedcba", "float32", 14, a=16, d=16, g=24),
        einsum("bged,cafg->fedcba", "float32", 14, a=16, d=16, g=24),
        einsum("cgfd,baeg->fedcba", "float32", 14, a=16, d=16, g=24),
        einsum("agfe,cbdg->fedcba", "float32", 14, a=16, e=16, g=24),
    ],
}


def equal_product(contraction: Einsum) -> Einsum:
    """The same arithmetic on operands whose axes are already in order."""
    left, right = map(set, contraction.inputs)
    m, n, k = (
        math.prod(contraction.sizes[label] for label in labels)
        for labels in (left - right, right - left, left & right)
    )
    return einsum("ij,jk->ik", contraction.dtype, i=m, j=k, k=n)


def race_one(server: Server, peers: Sequence[Peer], contraction: Einsum, rounds: int) -> Race:
    with server.client() as client:
        products = contenders_for(equal_product(contraction), server, client, peers)
        products[PRODUCT] = products.pop(OURS)
        return race(server, products | contenders_for(contraction, server, client, []), rounds)


def race_all(
    report: Report, server: Server, peers: Sequence[Peer], contractions: list[Einsum], rounds: int
) -> list[str]:
    """Gives the geometric means of the two shares."""
    rows, shares = [], []
    for contraction in contractions:
        result = race_one(server, peers, contraction, rounds)
        shares.append([result.ratio(PRODUCT), result.ratio(*(peer.name for peer in peers))])
        m, k, n = (equal_product(contraction).sizes[label] for label in "ijk")
        seconds = statistics.median(result.rounds[OURS])
        speed = [milliseconds(seconds), rate(contraction, seconds)]
        rows.append([f"`{contraction}`", f"{m}, {n}, {k}", *speed, *map(percent, shares[-1])])
    report.table(["Contraction", "M, N, K", "ms", "Rate", *SHARES], rows)
    columns = zip(*shares, strict=True)
    return [percent(statistics.geometric_mean(filter(None, column))) for column in columns]


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--only", default="", metavar="SUBSTRING", help="of a kind or an equation")
    parser.add_argument("--rounds", type=positive, default=3, help="default: 3")
    options = parser.parse_args()

    kinds = chosen(parser, KINDS, options.only)

    report, means = Report(), []
    title = "The TCCG benchmark's kinds of contraction"
    with server_and_peers(options.binary, report, title) as (server, peers):
        report.paragraph(
            f"Medians of {options.rounds} paired rounds. A share is the time of an M x K by K x N "
            "matrix product, on tensord or on the faster of NumPy and PyTorch, over tensord's time "
            "for the contraction. The peers allocate each result anew, as they would for a user."
        )
        for kind, contractions in kinds.items():
            with report.section(kind):
                means.append([kind, *race_all(report, server, peers, contractions, options.rounds)])
    with report.section("Geometric means"):
        report.table(["Kind", *SHARES], means)
    return 1 if report.failures else 0


if __name__ == "__main__":
    sys.exit(main())
