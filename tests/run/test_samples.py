import os
from pathlib import Path

import numpy as np
import pytest
from onnx import helper, numpy_helper

from registry.records.errors import BadInput
from tests.run.models import codes, parse, vector
from tests.support.models import save

X = np.float32([[1, 2, 3, 4]])
NEGATE = vector("y = Neg(x)")


def write_test_data(folder, **messages):
    Path(folder).mkdir(parents=True)
    for name, message in messages.items():
        proto = numpy_helper.from_array(message) if isinstance(message, np.ndarray) else message
        Path(folder, f"{name}.pb").write_bytes(proto.SerializeToString())


@pytest.mark.parametrize(("expected", "problems"), [(-X, []), (X, ["wrong-output"]), (-X[0], ["wrong-output"])])
def test_expected_outputs_are_checked(run, expected, problems):
    write_test_data("data/test_data_set_0", input_0=X, output_0=expected)
    np.savez("data.npz", x=X, y=expected)
    for inputs in ("data", "data/test_data_set_0", "data.npz"):
        result = run(NEGATE, inputs=inputs)
        assert (result.inputs, codes(result)) == ("samples", problems)


def test_a_random_output_is_not_held_to_expected_values(run):
    np.savez("data.npz", x=X, y=X)
    result = run(vector("y = RandomNormalLike(x)"), inputs="data.npz")
    assert (result.verdict, codes(result)) == ("runs", ["random"])


def test_sequences_and_strings_can_be_supplied(run):
    write_test_data("data/test_data_set_0", input_0=numpy_helper.from_list([X, X[:, :2]]), output_0=np.array(2))
    assert run(parse("(seq(float[1,n]) x) => (int64 y)", "y = SequenceLength(x)"), inputs="data").verdict == "runs"
    np.savez("words.npz", x=["naïve"], y=["naïve"])
    assert run(parse("(string[batch] x) => (string[batch] y)", "y = Identity(x)"), inputs="words.npz").problems == []


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"z": X}, "it lacks x; it has z, and the inputs are x"),
        ({"x": X.astype(float)}, r"its x is float64\[1,4\] and must be float32\[batch,4\]"),
        ({"x": X.T}, r"its x is float32\[4,1\]"),
    ],
)
def test_a_misfit_is_named(run, arrays, message):
    np.savez("data.npz", **arrays)
    with pytest.raises(BadInput, match=message):
        run(NEGATE, inputs="data.npz")


def test_nothing_is_unpickled(run):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, ("unpickled",)

    np.savez("data.npz", x=np.array([MakesFolder()]))
    with pytest.raises(BadInput, match="nothing is unpickled"):
        run(NEGATE, inputs="data.npz")
    assert not Path("unpickled").exists()


def test_a_damaged_archive_is_named(run):
    np.savez_compressed("data.npz", x=np.arange(4000, dtype="f4").reshape(-1, 4))
    content = Path("data.npz").read_bytes()
    Path("data.npz").write_bytes(content[:60] + b"\xff" * 40 + content[100:])
    with pytest.raises(BadInput, match=r"data\.npz cannot be read"):
        run(NEGATE, inputs="data.npz")


def test_attached_samples_stay_with_the_model_and_serve_its_successor(registry, tmp_path):
    write_test_data("test_data_set_0", input_0=X, output_0=-X)
    np.savez("voices.npz", alto=X)
    registry.push(save(NEGATE, tmp_path / "net.onnx"), name="net", attach=["test_data_set_0", "voices.npz"])
    result = registry.run("net").graphs[0]
    assert (result.inputs, result.problems) == ("samples", [])
    comparison = registry.diff("net", save(vector("y = Abs(x)"), tmp_path / "new/net.onnx"), run=True).graphs[0].run
    assert (comparison.inputs, comparison.outputs[0].max_abs) == ("samples", 8)


def test_bad_samples_of_the_baseline_do_not_stop_a_diff(registry, tmp_path):
    np.savez("samples.npz", z=X)
    registry.push(save(NEGATE, tmp_path / "net.onnx"), name="net", attach=["samples.npz"])
    assert registry.diff("net", save(NEGATE, tmp_path / "new/net.onnx"), run=True).graphs[0].run.inputs == "generated"


def test_a_float8_output_is_checked_by_its_values(run):
    write_test_data("data/test_data_set_0", input_0=X, output_0=helper.make_tensor("y", 17, [1, 4], X.ravel()))
    model = parse("(float[1,4] x) => (float8e4m3fn[1,4] y)", "y = Cast<to = 17>(x)", opset=19, ir=9)
    assert run(model, inputs="data").problems == []


@pytest.mark.parametrize(("expected", "problems"), [(-3.4e38, []), (0, ["wrong-output"]), (np.nan, ["wrong-output"])])
def test_only_a_mask_value_stands_for_an_infinity(run, expected, problems):
    np.savez("data.npz", x=np.float32([[1, 1, 1, 0]]), y=np.float32([[0, 0, 0, expected]]))
    assert codes(run(vector("y = Log(x)"), inputs="data.npz")) == problems
