import pytest

from registry.transfer.finding import candidates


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
def test_file_in_a_folder_is_named_from_the_parts_that_say_something(tmp_path, file, name):
    path = tmp_path / "zoo/exports" / file
    path.parent.mkdir(parents=True)
    path.touch()
    found, _ = candidates(tmp_path / "zoo/exports", bundle=False)
    assert [(candidate.path, candidate.name) for candidate in found] == [(path, name)]


def test_link_to_a_folder_is_left_out(tmp_path):
    (tmp_path / "net.onnx").touch()
    (tmp_path / "loop").symlink_to(tmp_path)
    found, left_out = candidates(tmp_path, bundle=False)
    assert ([candidate.name for candidate in found], left_out) == (["net"], [f"{tmp_path}/loop/"])
