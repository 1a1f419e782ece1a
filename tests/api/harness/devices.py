"""Marks that narrow the `backend` fixture to the devices and SIMD widths that a subject needs."""

import pytest

ON_THE_CPU = pytest.mark.parametrize("backend", ["cpu-avx2"], indirect=True)
ON_EACH_DEVICE = pytest.mark.parametrize("backend", ["cpu-avx2", "cuda"], indirect=True)
ON_EACH_WIDTH = pytest.mark.parametrize(
    "backend", ["cpu-avx512", "cpu-avx2", "cpu-baseline"], indirect=True
)
