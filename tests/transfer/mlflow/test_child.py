"""The calls to MLflow's artifact stores."""

import pytest
from mlflow.entities import FileInfo
from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository

from registry.transfer.mlflow.child import Reader


@pytest.mark.parametrize("path", ["model.onnx", "data/größe 100%25?.bin"])
def test_a_download_brings_one_file_to_its_path(path, tmp_path):
    for name in (path, "other.txt"):
        (file := tmp_path / "store" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text("weights")
    (folder := tmp_path / "out").mkdir()
    Reader().download(str(tmp_path / "store"), path, str(folder))
    assert {file: file.read_text() for file in folder.rglob("*") if file.is_file()} == {folder / path: "weights"}


def test_a_store_that_lists_a_folder_within_itself(tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/weights").write_text("abc")
    listing = LocalArtifactRepository.list_artifacts
    monkeypatch.setattr(
        LocalArtifactRepository,
        "list_artifacts",
        lambda store, path=None: [FileInfo(path or ".", True, None), *listing(store, path)],
    )
    assert Reader()._sizes(str(tmp_path)) == {"data/weights": 3}
