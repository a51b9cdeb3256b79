"""Pairs of models that differ by rewrites."""

from random import Random

from onnx.helper import make_node

from tests.support.models import make_model, value, weight


class Builder:
    """Builds a model of one input, `x`, and one output, `y`."""

    def __init__(self):
        self.nodes, self.weights = [], []

    def add(self, op_type, *inputs, weights=(), **attributes):
        for shape in weights:
            self.weights.append(weight(f"w{len(self.weights)}", shape, len(self.weights)))
            inputs += (self.weights[-1].name,)
        name = f"{op_type}{len(self.nodes)}"
        self.nodes.append(make_node(op_type, inputs, [f"{name}.out"], name, **attributes))
        return f"{name}.out"

    def model(self, last, shape=(1, 16), **options):
        assert self.nodes[-1].output == [last]
        self.nodes[-1].output[0] = "y"
        return make_model(self.nodes, [value("x", list(shape))], [value("y", list(shape))], self.weights, **options)


def convolutions(activation):
    net, hidden = Builder(), "x"
    for _ in range(4):
        hidden = net.add("Conv", hidden, weights=[(80, 80, 1, 1), (80,)])
        if activation:
            hidden = net.add(activation, hidden)
    return net.model(hidden, [1, 80, 2, 2])


def normalised(fused):
    """Thirteen layers, each with a layer normalisation that is one node or nine."""
    net, hidden = Builder(), "x"
    for _ in range(13):
        hidden = net.add("MatMul", hidden, weights=[(16, 16)])
        if fused:
            hidden = net.add("LayerNormalization", hidden, weights=[(16,), (16,)])
        else:
            centred = net.add("Sub", hidden, net.add("ReduceMean", hidden))
            variance = net.add("ReduceMean", net.add("Pow", centred, "two"))
            scaled = net.add("Div", centred, net.add("Sqrt", net.add("Add", variance, "epsilon")))
            hidden = net.add("Add", net.add("Mul", scaled, weights=[(16,)]), weights=[(16,)])
    net.weights += [weight("two", ()), weight("epsilon", ())]
    return net.model(hidden)


def scrambled(seed):
    """Two models with the same matrices, and random nodes between them."""
    random, models = Random(seed), []
    unary = ["Relu", "Tanh", "Cast", "Erf", "Sqrt", "Neg", "Abs", "Exp", "Log", "Shape", "LayerNormalization"]
    for _ in range(2):
        net, hidden = Builder(), "x"
        for _ in range(2 + seed % 14):
            values = [hidden]
            for _ in range(random.randrange(2 + seed % 7)):
                op = random.choice(["Add", "Mul"] if random.random() < 0.3 else unary)
                values.append(net.add(op, values[-1], *([] if op in unary else [random.choice(values)])))
            hidden = net.add("MatMul", values[-1], weights=[(16, 16)])
        models.append(net.model(hidden))
    return models
