import numpy as np
import pytest

from registry.records.errors import BadInput
from tests.run.models import baked_batch, classifier, codes, parse, pipeline, trained, vector
from tests.support.models import conv, save

RUNS = {
    "image": conv(),
    "scalar": parse("(float x) => (float y)", "y = Neg(x)"),
    "no inputs": parse("() => (float[2] y)", "y = RandomUniform<shape = [2]>()"),
    "empty output": parse("(float[batch,0] x) => (float[batch,0] y)", "y = Neg(x)"),
    "sequence output": parse("(float[batch,4] x) => (seq(float[1,4]) y)", "y = SplitToSequence(x)"),
    "tokens": parse(
        "(int64[batch,length] input_ids) => (float[batch,length] y)",
        "table = Constant<value = float[3] {1, 2, 3}>() y = Gather(table, input_ids)",
    ),
    "strings": parse(
        "(string[batch] x) => (int64[batch] y)",
        'y = ai.onnx.ml.LabelEncoder<keys_strings = ["a", "b"], values_int64s = [1, 2]>(x)',
    ),
    "map": parse(
        "(map(string, float) x) => (float[1,2] y)", 'y = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b"]>(x)'
    ),
    "decoder": parse(
        "(float[batch,new,2] x, float[batch,past,2] past_keys, float[batch,total] mask) => (float[batch,total] y)",
        "keys = Concat<axis = 1>(past_keys, x) sums = ReduceMean<axes = [2], keepdims = 0>(keys) y = Mul(sums, mask)",
    ),
}
UNKNOWN = {
    "custom ops": vector("y = com.example.Mine(x)"),
    "newer onnxruntime": vector("y = Neg(x)", ir=99),
    "Install a newer": vector("y = Neg(x)", opset=99),
    "Install that locale": parse(
        "(string[2] x) => (string[n] y)", 'y = StringNormalizer<case_change_action = "LOWER", locale = "zz_ZZ">(x)'
    ),
    "--inputs": parse("(seq(float[2]) x) => (int64 y)", "y = SequenceLength(x)"),
    "types that numpy has": parse("(float[2] x) => (bfloat16[2] y)", "y = Cast<to = 16>(x)"),
}


@pytest.mark.parametrize("name", RUNS)
def test_it_runs_with_no_flags(run, name):
    result = run(RUNS[name])
    assert (result.verdict, result.problems) == ("runs", [])


@pytest.mark.parametrize("advice", UNKNOWN)
def test_what_this_machine_lacks_is_unknown(run, advice):
    result = run(UNKNOWN[advice])
    assert result.verdict == "unknown"
    assert advice in result.problems[0].message
    assert ".cc:" not in result.problems[0].message


@pytest.mark.parametrize(
    ("model", "code"),
    [
        (vector("y = Neg(missing)"), "does-not-load"),
        (vector("zero = Sub(x, x) y = Div(zero, zero)"), "never-finite"),
        (baked_batch(), "fixed-axis"),
    ],
)
def test_a_broken_model_fails(run, model, code):
    result = run(model)
    assert (result.verdict, codes(result)) == ("fails", [code])


@pytest.mark.parametrize("body", ["a = Log(x)", "k = Constant<value = float {30}>() b = Mul(x, k) a = Exp(b)"])
def test_a_model_that_cannot_take_noise_gets_other_numbers(run, body):
    result = run(parse("(float[batch,40] x) => (float[1,1] y)", f"{body} y = ReduceMean(a)"))
    assert (result.verdict, codes(result)) == ("runs", ["narrow-inputs"])


def test_a_map_is_not_reported_as_a_tensor(run):
    assert [output.dtype for output in run(pipeline()).outputs] == ["string", "sequence(map(string,float32[]))"]


def test_dims_set_sizes_and_must_exist(run):
    assert run(conv(), dims={"batch": 3}).outputs[0].shape == [3, 4, 6, 6]
    with pytest.raises(BadInput, match=r"bacth\. The dynamic axes are batch"):
        run(conv(), dims={"bacth": 3})


def test_a_missing_provider_is_an_error(run):
    with pytest.raises(BadInput, match="has no AbsentExecutionProvider"):
        run(conv(), provider="Absent")


@pytest.mark.parametrize("name", ["model.json", "model.textproto", "model.onnxtxt"])
@pytest.mark.filterwarnings("ignore:The onnxtxt format")
def test_text_formats_run(registry, tmp_path, name):
    assert registry.run(save(conv(), tmp_path / name)).graphs[0].verdict == "runs"


def test_linked_files_run_as_in_a_hugging_face_cache(registry, tmp_path):
    old = save(classifier(trained()), tmp_path / "snapshots/main/onnx/model.onnx", external="model.onnx_data")
    (tmp_path / "blobs").mkdir()
    for number, file in enumerate(sorted(old.parent.iterdir())):
        file.rename(tmp_path / f"blobs/{number}")
        file.symlink_to(f"../../../blobs/{number}")
    new = save(classifier(trained(), activations=("Relu", "Tanh")), tmp_path / "new.onnx", external="new.data")
    assert registry.run(old).graphs[0].verdict == "runs"
    assert registry.diff(old, new, run=True, detail=True).graphs[0].run.diverges_at.old == "activation0"


def test_a_bundle_compares_its_variants_with_the_largest(registry, tmp_path):
    for precision in ("float32", "float16", "int8"):
        save(classifier(trained(), precision), tmp_path / f"bundle/{precision}.onnx")
    save(conv(), tmp_path / "bundle/other.onnx")
    agreements = {graph.path: graph.agreement for graph in registry.run(tmp_path / "bundle").graphs}
    assert agreements["float32.onnx"] is agreements["other.onnx"] is None
    half, byte = agreements["float16.onnx"], agreements["int8.onnx"]
    assert half.reference == byte.reference == "float32.onnx"
    assert 0 < half.outputs[0].relative_l2 < byte.outputs[0].relative_l2 < 0.05


def test_a_bundle_compares_its_variants_on_samples_too(registry, tmp_path):
    for name, op in (("large", "y = Mul(x, two)"), ("small", "y = Neg(x)")):
        constant = "two = Constant<value = float {2}>() " if name == "large" else ""
        save(parse("(float[batch,4] x) => (float[batch,4] y)", constant + op), tmp_path / f"bundle/{name}.onnx")
    np.savez(tmp_path / "sample.npz", x=np.ones((1, 4), np.float32))
    large, small = registry.run(tmp_path / "bundle", inputs=tmp_path / "sample.npz").graphs
    assert (large.inputs, small.inputs, small.agreement.reference) == ("samples", "samples", "large.onnx")
    assert small.agreement.outputs[0].relative_l2 == pytest.approx(1.5)


def test_each_variant_is_tried_at_a_size_that_the_largest_refuses(registry, tmp_path):
    for name in ("a", "b"):
        save(baked_batch(), tmp_path / f"bundle/{name}.onnx")
    assert [codes(graph) for graph in registry.run(tmp_path / "bundle").graphs] == [["fixed-axis"]] * 2
