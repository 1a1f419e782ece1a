"""One device of one server, and the loop that holds its answers against the oracle's."""

import pickle
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
from blake3 import blake3

from harness.replies import assert_problem, result_of
from harness.server import Server

FAILURES_SHOWN = 8

# The oracle's answers in the latest check, for the next SIMD width, which draws the same cases.
_latest_answers = {}


@dataclass
class Backend:
    server: Server
    device: str = "cpu"  # As the Tensord-Device header spells it.

    @property
    def emulated(self):
        """The CUDA double is slow, so it gets fewer and smaller cases."""
        return self.device != "cpu"

    @property
    def options(self):
        """The fields that send a request to this device, and get its results bit for bit."""
        return {"device": self.device.partition(":")[0], "encoding": "base64"}

    def send(self, fields):
        path = "/reduce" if "op" in fields else "/einsum"
        return self.server.client.send_fields(path, fields | self.options, lean=True)

    def compute(self, **fields):
        return result_of(self.send(fields), self.device)

    def assert_refuses(self, **fields):
        assert_problem(self.send(fields), 422, code="invalid")

    def check(self, expect, cases):
        """Sends every case and reports all that differ from `expect(case)`; None means refusal."""
        failures, count = [], 0
        for count, (case, expected) in enumerate(_with_answers(expect, cases), 1):
            try:
                if expected is None:
                    self.assert_refuses(**case)
                else:
                    expected.check(self.compute(**case))
            except AssertionError as error:
                wanted = " (NumPy refuses it)" if expected is None else ""
                failures.append(f"case {count}{wanted}: {describe(case)}\n    {error}")
        report(failures, count)


def report(failures, count):
    assert count, "there were no cases"
    if failures:
        shown = "\n".join(failures[:FAILURES_SHOWN])
        raise AssertionError(f"{len(failures)} of {count} cases failed:\n{shown}")


def _with_answers(expect, cases):
    earlier = _latest_answers.copy()
    _latest_answers.clear()
    for case in cases:
        key = (expect, _digest(case))
        _latest_answers[key] = answer = earlier[key] if key in earlier else expect(case)
        yield case, answer


def _digest(case):
    hasher = blake3()
    pickle.dump(case, SimpleNamespace(write=hasher.update))
    return hasher.digest()


def describe(value):
    if isinstance(value, dict):
        return ", ".join(f"{name}={describe(field)}" for name, field in value.items())
    if isinstance(value, list):
        return f"[{', '.join(map(describe, value))}]"
    if isinstance(value, np.ndarray):
        order = "" if value.flags.c_contiguous else " strided"
        data = f" {value.tolist()}" if value.size <= 12 else ""
        return f"<{value.dtype}{list(value.shape)}{order}{data}>"
    return repr(value)
