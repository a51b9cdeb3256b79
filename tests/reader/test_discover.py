import pytest

from registry.reader.discover import candidates
from tests.support.models import mlp, save


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("minilm/onnx/model.onnx", "minilm"),
        ("minilm/onnx/model_int8.onnx", "minilm-model_int8"),
        ("Speech/Whisper (tiny)/encoder.onnx", "speech-whisper-tiny-encoder"),
        ("resnet.v1.5.onnx", "resnet.v1.5"),
        (f"models--org--bert/snapshots/{'a' * 40}/onnx/model.onnx", "org--bert"),
        ("onnx/model.onnx", "zoo"),
    ],
)
def test_file_in_a_folder_is_named_from_the_parts_that_are_not_generic(tmp_path, file, name):
    path = tmp_path / "zoo/exports" / file
    path.parent.mkdir(parents=True)
    path.touch()
    models, _ = candidates(tmp_path / "zoo/exports", bundle=False)
    assert [(candidate.path, candidate.name) for candidate in models] == [(path, name)]


def test_link_to_a_folder_is_left_out(tmp_path):
    (tmp_path / "net.onnx").touch()
    (tmp_path / "loop").symlink_to(tmp_path)
    models, left_out = candidates(tmp_path, bundle=False)
    assert ([candidate.name for candidate in models], left_out) == (["net"], [f"{tmp_path}/loop/"])


@pytest.mark.parametrize("data", ["a.onnx", "weights.onnx", "data/weights.onnx", "onnx.onnx"])
@pytest.mark.parametrize("name", [None, "named"])
def test_external_data_that_is_named_like_a_model_is_not_one(registry, tmp_path, data, name):
    (tmp_path / "bert/data").mkdir(parents=True)
    save(mlp(), tmp_path / "bert/model.onnx", external=data)
    report = registry.push_all(tmp_path, name=name)
    assert ([pushed.name for pushed in report.pushed], report.failed, report.left_out) == ([name or "bert"], [], [])
    assert {file.path for file in registry.show(name or "bert").files} == {"model.onnx", data}


def test_file_that_no_model_names_still_fails(registry, tmp_path):
    save(mlp(), tmp_path / "net.onnx", external="weights.onnx")
    (tmp_path / "broken.onnx").write_text("not a model")
    assert [failure.path for failure in registry.push_all(tmp_path).failed] == [str(tmp_path / "broken.onnx")]
