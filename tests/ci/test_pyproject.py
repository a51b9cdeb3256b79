import re
from pathlib import Path

import pytest

from tests.ci.checkout import small

DOCUMENTED = re.search(r"```toml\n(.*?)```", (Path(__file__).parents[2] / "docs/ci.md").read_text("utf-8"), re.S)[1]


def configure(folder, text):
    (folder / "pyproject.toml").write_text(f"[tool.onnx-registry]\n{text}\n")


def test_the_documented_settings_apply_and_options_override_them(registry, checkout, cli):
    (checkout.path / "pyproject.toml").write_text(DOCUMENTED)
    registry.push(small(), name="search/bert", alias="production")
    registry.push(small(1), name="search/bert")
    checkout.export(small(layers=3))
    cli("ci", "--fail-on", "size", status=3)
    cli("ci", "--fail-on", "size", "--max-growth", 60, "--no-record")
    (model,) = cli.json("ci")["models"]
    assert (model["baseline"], model["check"]["targets"][0]["target"]) == ("search/bert:1", "onnxruntime@1.20")
    assert registry.show("search/bert:staging").version == 3


def test_the_other_settings(registry, checkout, cli):
    checkout.export(path="exports/encoder.onnx")
    checkout.export(path="exports/decoder.onnx")
    checkout.git("checkout", "-b", "trunk")
    configure(
        checkout.path, 'paths = ["exports"]\nname = "asr"\nbundle = true\nattach = ["train.py"]\nmain-branch = "trunk"'
    )
    cli("ci")
    assert {file.path for file in registry.show("asr").files} == {"decoder.onnx", "encoder.onnx", "train.py"}


def test_paths_are_relative_to_the_nearest_file_that_has_settings(checkout, cli, monkeypatch):
    checkout.export()
    configure(checkout.path, 'paths = ["exports"]\nprefix = "nlp"')
    (below := checkout.path / "tools").mkdir()
    (below / "pyproject.toml").write_text('[project]\nname = "tools"\n')
    monkeypatch.chdir(below)
    assert [model["name"] for model in cli.json("ci")["models"]] == ["nlp/bert"]


def test_settings_above_the_work_tree_are_not_read(checkout, cli):
    checkout.export()
    configure(checkout.path.parent, 'prefix = "outside"')
    assert cli.json("ci", "exports")["models"][0]["name"] == "search/bert"


@pytest.mark.parametrize("key", ["url", "registry", "address", "token"])
def test_settings_cannot_name_a_registry(registry, checkout, cli, tmp_path, key):
    checkout.export()
    configure(checkout.path, f"{key} = '{tmp_path / 'other'}'")
    assert cli.json("ci", "exports", status=1)["error"]["code"] == "bad-setting"
    assert not registry.models() and not (tmp_path / "other").exists()


@pytest.mark.parametrize("setting", ['paths = [".."]', 'attach = ["../private"]', 'attach = ["link"]'])
def test_settings_cannot_name_files_outside_the_work_tree(checkout, cli, tmp_path, setting):
    checkout.export()
    (tmp_path / "private").write_text("key")
    (checkout.path / "link").symlink_to(tmp_path / "private")
    configure(checkout.path, setting)
    assert cli.json("ci", "exports", status=1)["error"]["code"] == "unsafe-path"


@pytest.mark.parametrize(
    "text",
    [
        b"[tool",
        b"\xff",
        b"tool = 1",
        b"tool.onnx-registry = 1",
        b"tool.onnx-registry.paths = 'exports'",
        b"tool.onnx-registry.max-growth = nan",
        b"tool.onnx-registry.max-growth = -1",
    ],
)
def test_wrong_settings_are_reported_with_their_file(checkout, cli, text):
    checkout.export()
    (checkout.path / "pyproject.toml").write_bytes(text)
    assert "pyproject.toml" in cli("ci", "exports", status=1).stderr


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_settings_in_another_encoding_are_refused_with_advice(checkout, cli, encoding):
    checkout.export()
    (checkout.path / "pyproject.toml").write_text("# caf\xe9\n[tool.onnx-registry]\n", encoding)
    assert "is not UTF-8 text. Save it as UTF-8." in " ".join(cli("ci", "exports", status=1).stderr.split())


def test_a_misspelt_gate_is_refused(checkout, cli):
    checkout.export()
    assert "braking" in cli("ci", "exports", "--accept", "braking", status=2).stderr
    configure(checkout.path, 'fail-on = ["braking"]')
    assert "braking" in cli("ci", "exports", status=1).stderr
