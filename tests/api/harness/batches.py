"""A stored table, and queries against it that are made to wait together."""

import functools

import numpy as np

from harness.store_format import file_of
from harness.stored import counting, ref

WIDTH = 1024
ROWS = {"cpu": 20_000, "cuda": 24}  # On the CPU, a smaller job would not wait behind a long one.
TABLE = ref("table")


@functools.cache
def table_and_file(kind):
    table = counting(ROWS[kind], WIDTH)
    return table, file_of(table)


def queries(count, *shape, dtype="float32"):
    """Small whole numbers, so that batching cannot change the last bits."""
    size = (count, *(shape or [WIDTH]))
    return list(np.random.default_rng(count).integers(-3, 4, size).astype(dtype))
