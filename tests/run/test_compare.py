import numpy as np
import pytest

from tests.run.models import baked_batch, classifier, codes, fine_tuned, parse, pipeline, swapped, trained, vector

BASE, OTHER = trained(), trained(1)
TUNED = fine_tuned(BASE)
NEW_HEAD = BASE | {name: OTHER[name] for name in ("w2", "b2")}
TRANSPOSED = BASE | {name: BASE[name].T for name in ("w0", "w1")}
FLOAT32 = classifier(BASE)


def without(weights, *names):
    return {name: array for name, array in weights.items() if name not in names}


def noisy(op, scale):
    return vector(f"noise = RandomNormalLike<scale = {scale}>(x) clean = {op}(x) y = Add(clean, noise)")


SOUND = {
    "renamed": (FLOAT32, classifier(BASE, prefix="other/"), "same-weights"),
    "float16": (FLOAT32, classifier(BASE, "float16"), "precision"),
    "int8": (FLOAT32, classifier(BASE, "int8"), "precision"),
    "static int8": (FLOAT32, classifier(BASE, "static"), "precision"),
    "fine-tuned": (FLOAT32, classifier(TUNED), "fine-tuned"),
    "trained hard, then float16": (FLOAT32, classifier(fine_tuned(BASE, 0.12), "float16"), "fine-tuned"),
    "new head": (FLOAT32, classifier(NEW_HEAD), "fine-tuned"),
    "new head, then float16": (FLOAT32, classifier(NEW_HEAD, "float16"), "fine-tuned"),
    "retrained": (FLOAT32, classifier(OTHER), "retrained"),
    "retrained, then int8": (FLOAT32, classifier(OTHER, "static"), "retrained"),
    "wider, then float16": (FLOAT32, classifier(trained(1, 48), "float16"), "retrained"),
    "wider": (FLOAT32, classifier(trained(1, 48)), "retrained"),
    "labels": (classifier(BASE, tail="ArgMax"), classifier(TUNED, tail="ArgMax"), "fine-tuned"),
    "pipeline": (pipeline(), pipeline(coefficients=[1.2, -1.8, -1.2, 1.8]), "fine-tuned"),
    "random": (noisy("Tanh", 1.0), noisy("Tanh", 1.0), "same-weights"),
}
BROKEN = {
    "swapped classes": (FLOAT32, classifier(swapped(BASE)), "outputs"),
    "fine-tuned and swapped": (FLOAT32, classifier(swapped(TUNED)), "outputs"),
    "swapped probabilities": (classifier(BASE, tail="Softmax"), classifier(swapped(TUNED), tail="Softmax"), "outputs"),
    "inverted labels": (classifier(BASE, tail="ArgMax"), classifier(swapped(TUNED), tail="ArgMax"), "outputs"),
    "one label": (classifier(BASE, tail="ArgMax"), classifier(OTHER | {"b2": [99, 0]}, tail="ArgMax"), "runs"),
    "miscalibrated": (FLOAT32, classifier(BASE, "static", input_scale=10), "runs"),
    "calibrated again, badly": (classifier(BASE, "static"), classifier(BASE, "static", input_scale=0.003), "outputs"),
    "float16, transposed": (FLOAT32, classifier(TRANSPOSED, "float16"), "outputs"),
    "int8, transposed": (FLOAT32, classifier(TRANSPOSED, "int8"), "outputs"),
    "float16, one matrix spoilt": (FLOAT32, classifier(BASE | {"w1": OTHER["w1"]}, "float16"), "outputs"),
    "other units": (FLOAT32, classifier(BASE | {name: BASE[name] * 1000 for name in ("w2", "b2")}), "outputs"),
    "a bias wiped": (FLOAT32, classifier(BASE | {"b1": np.zeros(32)}), "outputs"),
    "a bias lost": (FLOAT32, classifier(without(BASE, "b1")), "outputs"),
    "another activation": (FLOAT32, classifier(BASE, activations=("Tanh", "Relu")), "outputs"),
    "NaN": (FLOAT32, classifier(OTHER | {"b2": [np.nan, 0]}), "runs"),
    "baked batch": (vector("y = Tanh(x)"), baked_batch(), "runs"),
    "does not load": (vector("y = Tanh(x)"), vector("y = Tanh(missing)"), "runs"),
    "unknown, and the baseline runs": (vector("y = Tanh(x)"), vector("y = com.example.Tanh(x)"), "runs"),
    "class labels swapped": (pipeline(), pipeline(labels=["yes", "no"]), "outputs"),
    "scaler lost": (pipeline(), pipeline(scaler=False), "outputs"),
    "a little noise": (noisy("Tanh", 0.01), noisy("Sigmoid", 0.01), "outputs"),
    "behind a logarithm": (
        vector("a = Log(x) b = Softmax(a) y = Identity(b)"),
        vector("a = Log(x) b = Softmax(a) y = Sqrt(b)"),
        "outputs",
    ),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_change_passes(diff, name):
    old, new, change = SOUND[name]
    failed, comparison = diff(old, new)
    assert (failed, comparison.change) == ([], change)


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_change_fails(diff, name):
    old, new, gate = BROKEN[name]
    assert gate in diff(old, new)[0]


@pytest.mark.parametrize(
    "model", [vector("y = com.example.Tanh(x)"), baked_batch(), vector("zero = Sub(x, x) y = Log(zero)")]
)
def test_a_fault_that_the_baseline_shares_is_only_reported(diff, model):
    failed, comparison = diff(model, model)
    assert failed == []
    assert comparison.problems


def test_outputs_of_different_inputs_are_not_compared(diff):
    old, new = (parse(f"(float[1,{size}] x) => (float[1,1] y)", "y = ReduceMean(x)") for size in (4, 8))
    failed, comparison = diff(old, new)
    assert (failed, codes(comparison), comparison.outputs) == ([], ["not-compared"], [])


def test_samples_of_one_size_do_not_hide_a_baked_batch(diff):
    np.savez("inputs.npz", x=np.float32([[1, 2, 3, 4]]))
    assert diff(vector("y = Tanh(x)"), baked_batch(), inputs="inputs.npz")[0] == ["runs"]
    assert diff(baked_batch(), baked_batch(), inputs="inputs.npz")[0] == []


def test_detail_finds_the_node_when_every_name_has_changed(diff):
    _, comparison = diff(FLOAT32, classifier(BASE, activations=("Tanh", "Relu"), prefix="other/"), detail=True)
    assert (comparison.diverges_at.old, comparison.diverges_at.new) == ("activation1", "other/activation1")
    assert diff(FLOAT32, classifier(BASE, prefix="other/"), detail=True)[1].diverges_at is None


def test_detail_looks_past_rounding(diff):
    _, comparison = diff(FLOAT32, classifier(BASE | {"w1": OTHER["w1"]}, "int8"), detail=True)
    assert comparison.diverges_at.old == "matmul1"


def test_detail_narrows_down_in_a_long_graph(diff):
    def chain(odd):
        steps = " ".join(
            f"[n{index}] v{index + 1} = {odd if index == 131 else 'Neg'}(v{index})" for index in range(200)
        )
        return parse("(float[1,8] v0) => (float[1,8] v200)", steps)

    assert diff(chain("Neg"), chain("Abs"), detail=True)[1].diverges_at.old == "n131"


def test_detail_passes_over_a_difference_that_does_not_last(diff):
    def product(first, second, last):
        factors = "[s] s = Sin(x) [c] c = Cos(x)"
        return vector(f"{factors} [m] m = Mul(x, {first}) [p] p = Mul(m, {second}) [n] n = Neg(p) [y] y = {last}(n)")

    old = product("s", "c", "Tanh")
    assert diff(old, product("c", "s", "Tanh"), detail=True)[1].diverges_at is None
    assert diff(old, product("c", "s", "Relu"), detail=True)[1].diverges_at.old == "y"


@pytest.mark.parametrize(("op", "word"), [("Sqrt(x)", "NaN"), ("Log(positive)", "infinities")])
def test_values_that_only_the_new_model_has_finite_are_not_called_equal(diff, cli, op, word):
    def column(last):
        body = f"positive = Relu(x) raw = {op} bad = IsNaN(raw) huge = IsInf(raw) odd = Or(bad, huge) y = {last}"
        return parse("(float[batch,1] x) => (float[batch,1] y)", body)

    failed, comparison = diff(column("Identity(raw)"), column("Where(odd, x, raw)"))
    assert failed == [] and comparison.outputs[0].note == f"not compared where only the baseline's has {word}"
    assert "could not be fully compared" in cli("diff", "old.onnx", "new.onnx", "--run").stdout
    assert not diff(column("Identity(raw)"), column("Identity(raw)"))[1].outputs[0].note
