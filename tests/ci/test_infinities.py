"""The nan gate stops infinities that are new, and allows masks."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.support.models import make_model, value

INF, LOWEST = np.inf, np.finfo(np.float32).min
WEIGHT = np.random.default_rng(0).standard_normal((4, 4))


def causal(fill, size=4):
    return np.triu(np.full((size, size), fill), 1)


def weight_with(*numbers):
    changed = WEIGHT.copy()
    changed[0, : len(numbers)] = numbers
    return changed


def adding(*arrays, name="c", uses=None, half=False):
    """A model that adds each array to its input. With `half` they are float16 behind a Cast, as after conversion."""
    with np.errstate(over="ignore"):
        arrays = [np.asarray(array).astype(np.float16 if half else np.float32) for array in arrays]
    constants = [numpy_helper.from_array(array, f"{name}{at}") for at, array in enumerate(arrays)]
    names = [f"{constant.name}.cast" if half else constant.name for constant in constants]
    nodes = [
        helper.make_node("Cast", [constant.name], [f"{constant.name}.cast"], to=TensorProto.FLOAT)
        for constant in constants
    ]
    nodes, current = nodes if half else [], "x"
    for step, at in enumerate(uses or range(len(arrays))):
        nodes.append(helper.make_node("Add", [current, names[at]], [current := f"h{step}"]))
    nodes.append(helper.make_node("Softmax", [current], ["y"]))
    return make_model(nodes, [value("x", ["n", "n"])], [value("y", ["n", "n"])], constants)


STOPPED = {
    "a weight": (adding(WEIGHT), adding(weight_with(INF))),
    "a weight beside a mask": (adding(WEIGHT, -INF), adding(weight_with(-INF), -INF)),
    "one more": (adding(weight_with(INF)), adding(weight_with(INF, INF))),
    "a NaN that became one": (adding(weight_with(np.nan)), adding(weight_with(INF))),
    "float16 overflow": (adding(weight_with(1e5), LOWEST), adding(weight_with(1e5), LOWEST, half=True)),
    "float16 overflow downwards": (adding(weight_with(-1e5)), adding(weight_with(-1e5), half=True)),
    "float16 overflow of a factor": (adding(1e5, LOWEST), adding(1e5, LOWEST, half=True)),
    "an ordinary scalar": (adding(0.5, -INF), adding(-INF, -INF)),
    "a mask's sign": (adding(-INF), adding(INF)),
    "an added weight": (adding(-INF), adding(-INF, weight_with(-INF))),
    "a first mask": (adding(WEIGHT), adding(WEIGHT, causal(-INF))),
    "a weight of another shape": (adding(WEIGHT), adding(weight_with(INF)[:1])),
    "more, in a weight of another shape": (adding(weight_with(INF)), adding(weight_with(INF, INF)[:1])),
}
PASSED = {
    "tuned": (adding(WEIGHT, causal(-INF)), adding(WEIGHT * 1.1, causal(-INF))),
    "renamed": (adding(WEIGHT, -INF, causal(-INF)), adding(WEIGHT, -INF, causal(-INF), name="other")),
    "repeated": (adding(-INF, uses=[0, 0]), adding(-INF, -INF, -INF, name="other")),
    "merged": (adding(-INF, -INF), adding(-INF, uses=[0, 0], name="other")),
    "longer": (adding(causal(-INF)), adding(causal(-INF, 8))),
    "the lowest float": (adding(WEIGHT, LOWEST), adding(WEIGHT, -INF)),
    "float16 scalars": (adding(WEIGHT, LOWEST, -1e9, -INF), adding(WEIGHT, LOWEST, -1e9, -INF, half=True)),
    "a float16 mask": (adding(causal(LOWEST)), adding(causal(LOWEST), half=True)),
    "mended": (adding(weight_with(INF)), adding(WEIGHT)),
}


@pytest.mark.parametrize("case", [*STOPPED, *PASSED])
def test_the_nan_gate_stops_only_new_infinities(registry, checkout, cli, case):
    old, new = (STOPPED | PASSED)[case]
    status = 3 if case in STOPPED else 0
    registry.push(old, name="search/bert", alias="production")
    path = checkout.export(new)
    report = cli("ci", "exports", "--no-record", "--fail-on", "nan", status=status).stdout
    assert ("nan: new infinities in" in report) == ("! new infinities in" in report) == bool(status)
    registry.push(path, name="search/bert")
    cli("alias", "set", "search/bert:2", "production", "--fail-on", "nan", status=status)


def test_a_new_model_may_have_masks(checkout, cli):
    checkout.export(adding(WEIGHT, -INF, causal(-INF)))
    cli("ci", "exports", "--no-run")
    cli("alias", "set", "search/bert", "production", "--fail-on", "nan")
