"""Random ONNX models around a Scan."""

import itertools

import numpy as np
from onnx import helper, numpy_helper

from harness.onnx_models import declare, with_opset
from sampling.graphs import broadcasts_to
from sampling.values import pick

# Integers wrap, so they are exact. These ops keep floats within 1, so that errors do not grow.
INTEGER_OPS = {"Add": 2, "Sub": 2, "Mul": 2, "Neg": 1}
FLOAT_OPS = {"Mean": 2, "Mul": 2, "Max": 2, "Neg": 1, "Tanh": 1}


def random_scan(rng, opset, dtype, lengths=(1, 2, 3, 4, 5)):
    """A model and its inputs. Its bodies read outer names, swap states and hold other Scans."""
    builder = _Builder(rng, opset, np.dtype(dtype), lengths)
    main = _Scope(builder, {})
    main.define(builder.input([]), [])
    results = main.scan(depth=0)
    graph = helper.make_graph(
        main.nodes, "main", main.declare(builder.inputs), main.declare(results), main.initializers
    )
    return with_opset(graph, opset), builder.inputs


class _Builder:
    def __init__(self, rng, opset, dtype, lengths):
        self.rng, self.opset, self.dtype, self.lengths = rng, opset, dtype, lengths
        self.ops = FLOAT_OPS if dtype.kind == "f" else INTEGER_OPS
        self.inputs, self.shapes = {}, {}
        self._numbers = itertools.count()

    def name(self, shape):
        name = f"v{next(self._numbers)}"
        self.shapes[name] = list(shape)
        return name

    def values(self, shape):
        floats = self.rng.uniform(-1, 1, shape)
        return np.asarray(floats if self.dtype.kind == "f" else floats * 100).astype(self.dtype)

    def input(self, shape):
        name = self.name(shape)
        self.inputs[name] = self.values(shape)
        return name

    def shape(self):
        return pick(self.rng, [[], [], [3], [3], [1, 3], [2, 3], [2, 3], [4, 2, 3]])

    def axis(self, rank):
        axis = int(self.rng.integers(rank))
        return axis - rank if self.opset >= 11 and self.rng.random() < 0.4 else axis


class _Scope:
    """One graph. `visible` has the shapes of the names that its nodes may read."""

    def __init__(self, builder, outer):
        self.builder, self.rng, self.visible = builder, builder.rng, dict(outer)
        self.nodes, self.initializers = [], []

    def define(self, name, shape):
        self.visible[name] = list(shape)
        return name

    def fresh(self, shape):
        return self.define(self.builder.name(shape), shape)

    def declare(self, names):
        return [declare(name, self.builder.dtype, self.builder.shapes[name]) for name in names]

    def tensor(self, shape):
        """A name of that shape: one in sight, a new input of the model, or a new initializer."""
        known = [name for name, other in self.visible.items() if other == shape]
        if known and self.rng.random() < 0.75:
            return pick(self.rng, known[-4:])
        if self.rng.random() < 0.7:
            return self.define(self.builder.input(shape), shape)
        name = self.fresh(shape)
        self.initializers.append(numpy_helper.from_array(self.builder.values(shape), name))
        return name

    def node(self, op, inputs, shape):
        output = self.fresh(shape)
        self.nodes.append(helper.make_node(op, inputs, [output]))
        return output

    def mix(self, name):
        """A new value of `name`'s shape, from it and from something that broadcasts to it."""
        shape, op = self.visible[name], pick(self.rng, list(self.builder.ops))
        others = [other for other, each in self.visible.items() if broadcasts_to(each, shape)]
        return self.node(op, [name, pick(self.rng, others)][: self.builder.ops[op]], shape)

    def scan(self, depth):
        """Adds a Scan, and returns the names of its outputs."""
        builder, rng = self.builder, self.rng
        batch = [pick(rng, [1, 2, 3])] if builder.opset == 8 else []
        length = pick(rng, builder.lengths)
        states = [builder.shape() for _ in range(pick(rng, [0, 1, 1, 2, 3]))]
        if len(states) > 1 and rng.random() < 0.6:
            states[1] = states[0]
        sequences = [self._sequence(batch, length) for _ in range(pick(rng, [1, 1, 2, 3]))]
        inputs = [self.tensor(batch + shape) for shape in states] + [s[0] for s in sequences]

        body, collected = self._body(states, [shape for _, _, shape in sequences], depth)
        output_axes = [0 if batch else builder.axis(len(shape) + 1) for shape in collected]
        shapes = states + [
            _insert(s, a, length) for s, a in zip(collected, output_axes, strict=True)
        ]
        outputs = [self.fresh(batch + shape) for shape in shapes]

        def directions(count):
            return rng.integers(2, size=count).tolist()

        if batch:
            inputs, optional = ["", *inputs], {"directions": directions(len(sequences))}
        else:
            optional = {
                "scan_input_axes": [axis for _, axis, _ in sequences],
                "scan_input_directions": directions(len(sequences)),
                "scan_output_axes": output_axes,
                "scan_output_directions": directions(len(collected)),
            }
        attributes = {key: values for key, values in optional.items() if any(values)}
        attributes |= {"body": body, "num_scan_inputs": len(sequences)}
        self.nodes.append(helper.make_node("Scan", inputs, outputs, **attributes))
        return outputs

    def _sequence(self, batch, length):
        """Its name, its axis and the shape of its elements."""
        shape = self.builder.shape()
        axis = 0 if batch else self.builder.axis(len(shape) + 1)
        return self.tensor(batch + _insert(shape, axis, length)), axis, shape

    def _body(self, states, elements, depth):
        """The graph, and the shapes of what it collects."""
        body, rng = _Scope(self.builder, self.visible), self.rng
        inputs = [body.fresh(shape) for shape in states + elements]
        made = [body.mix(name) for name in inputs]
        if depth < 2 and rng.random() < 0.35:
            made += body.scan(depth + 1)
        made += [body.mix(pick(rng, made)) for _ in range(rng.integers(4))]

        def next_state(shape):
            return pick(rng, [name for name in inputs + made if body.visible[name] == shape])

        count = pick(rng, [0, 1, 1, 2, 3] if states else [1, 2])
        chosen = [*map(next_state, states), *(pick(rng, inputs + 3 * made) for _ in range(count))]
        # Exporters give each output a node of its own.
        outputs = [body.node("Identity", [name], body.visible[name]) for name in chosen]
        graph = helper.make_graph(
            body.nodes, "body", body.declare(inputs), body.declare(outputs), body.initializers
        )
        return graph, [body.visible[name] for name in outputs[len(states) :]]


def _insert(shape, axis, length):
    at = axis % (len(shape) + 1)
    return [*shape[:at], length, *shape[at:]]
