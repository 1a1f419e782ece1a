"""Runs graphs and scans with a plain loop, one node at a time.

It takes only programs whose floats are all small whole numbers. No order of operations, fusion or
precision can then change a result, so results compare exactly.
"""

import numpy as np

from harness.tensors import is_inexact
from oracle.nodes import expect_node

LARGEST_EXACT = 256  # In bfloat16.


class Unsuitable(Exception):
    """A node must be refused, or may round."""


def evaluate(node, values):
    """What `node` defines, by name, given the `values` that it can see."""
    if node["op"] == "scan":
        return evaluate_scan(node, values)
    operands = [values[x] if isinstance(x, str) else x for x in node["inputs"]]
    expected = expect_node(node | {"inputs": operands})
    if expected is None:
        raise Unsuitable
    if is_inexact(expected[0].dtype) and not all(map(_is_exact, [*operands, expected[0].value])):
        raise Unsuitable
    results = [np.asarray(each.value).astype(each.dtype) for each in expected]
    return dict(zip(node["outputs"], results, strict=False))


def evaluate_all(nodes, values):
    """`values`, and all that `nodes` define."""
    values = dict(values)
    for node in nodes:
        values |= evaluate(node, values)
    return values


def evaluate_scan(scan, values):
    states = {each["name"]: values[each["initial"]] for each in scan.get("states", [])}
    sequences = {
        each["name"]: np.moveaxis(values[each["from"]], each.get("axis", 0), 0)[_direction(each)]
        for each in scan.get("sequences", [])
    }
    length = len(next(iter(sequences.values()))) if sequences else scan["length"]

    def step(items):
        return evaluate_all(scan["body"], values | states | items)

    steps = []
    for index in range(length):
        steps.append(step({name: x[index, ...] for name, x in sequences.items()}))
        states = {each["name"]: steps[-1][each["next"]] for each in scan.get("states", [])}
    # With no steps, a trial on zeros gives the collections' dtypes and shapes.
    steps = steps or [step({name: np.zeros(x.shape[1:], x.dtype) for name, x in sequences.items()})]

    def collected(each):
        stack = np.stack([inner[each["from"]] for inner in steps])[:length]
        return np.moveaxis(stack[_direction(each)], 0, each.get("axis", 0))

    return states | {each["name"]: collected(each) for each in scan.get("collect", [])}


def _direction(entry):
    return slice(None, None, -1 if entry.get("reverse") else 1)


def _is_exact(value):
    value = np.asarray(value).astype("complex128")
    return ((abs(value) <= LARGEST_EXACT) & (value == value.round())).all()
