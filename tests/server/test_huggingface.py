"""The real Hugging Face client, against our server."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import HfApi, constants, hf_hub_download, snapshot_download
from huggingface_hub.errors import (
    EntryNotFoundError,
    HfHubHTTPError,
    RepositoryNotFoundError,
    RevisionNotFoundError,
)

from registry.server.api import files
from tests.support.models import mlp, save


@pytest.fixture(autouse=True)
def hub(server, tmp_path, monkeypatch):
    """The client reads its variables when it is imported, so what it made of them is replaced too."""
    home = tmp_path / "hf"
    for name, value in {"HF_ENDPOINT": server.url, "HF_TOKEN": server.token, "HF_HOME": str(home)}.items():
        monkeypatch.setenv(name, value)
    for name, value in {
        "ENDPOINT": server.url,
        "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HOME": str(home),
        "HF_HUB_CACHE": str(home / "hub"),
        "HF_TOKEN_PATH": str(home / "token"),
        "HF_HUB_DISABLE_TELEMETRY": True,
        "HF_HUB_OFFLINE": False,
    }.items():
        monkeypatch.setattr(constants, name, value)
    return HfApi(server.url)


@pytest.fixture
def push(server, tmp_path):
    """Pushes a bundle, and gives its files."""

    def push(name, seed=0, **options):
        folder = tmp_path / f"export{seed}"
        save(mlp(seed), folder / "onnx/model.onnx", external="model.onnx_data")
        (folder / "config.json").write_text("{}")
        (folder / "notes/deep").mkdir(parents=True, exist_ok=True)
        (folder / "notes/deep/größe 100%.txt").write_text("")
        server.local.push(folder, name=name, bundle=True, **options)
        return contents(folder)

    return push


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()
    }


def weights(name, revision=None):
    return Path(hf_hub_download(name, "model.onnx_data", subfolder="onnx", revision=revision)).read_bytes()


def test_two_variables_are_all_that_a_program_needs(server, push, tmp_path):
    pushed = push("bert", alias="staging")
    program = (
        "from huggingface_hub import hf_hub_download, snapshot_download\n"
        "print(hf_hub_download('bert', 'config.json', revision='staging'), snapshot_download('bert'), sep='\\n')"
    )
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "HUGGINGFACE_"))}
    variables |= {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path / "hf")}
    variables["HF_TOKEN"] = server.local.create_token("reader", "read").token
    done = subprocess.run([sys.executable, "-c", program], env=variables, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    file, folder = done.stdout.splitlines()
    assert (Path(file).read_text(), contents(folder)) == ("{}", pushed)


@pytest.mark.parametrize("name", ["bert", "nlp/bert"])
def test_a_revision_is_an_alias_a_number_or_the_commit(server, hub, push, name):
    first, second = push(name, 0, alias="production"), push(name, 1)
    commit = server.local.show(f"{name}:1").digest[:40]
    for revision, pushed in {"production": first, "1": first, commit: first, "2": second, None: second}.items():
        assert weights(name, revision) == pushed["onnx/model.onnx_data"]
        assert contents(snapshot_download(name, revision=revision)) == pushed
    assert hub.model_info(name, revision="production").sha == commit


@pytest.mark.parametrize("name", ["nlp/tree", "nlp/revision", "nlp/resolve", "resolve/main", "api/bert", "tree"])
def test_a_name_that_looks_like_a_route(push, name):
    pushed = push(name)
    assert contents(snapshot_download(name)) == pushed


def test_a_moved_alias_is_followed_and_the_cache_spares_downloads(server, push, monkeypatch):
    sent, read_range = [], files._read_range
    monkeypatch.setattr(files, "_read_range", lambda file, *span: sent.append(file.path) or read_range(file, *span))
    first = push("bert", 0, alias="production")
    assert contents(snapshot_download("bert", revision="production")) == first
    sent.clear()

    second = push("bert", 1, alias="production")
    assert contents(snapshot_download("bert", revision="production")) == second
    assert sorted(sent) == sorted(path for path in second if second[path] != first[path])
    sent.clear()

    server.local.rollback("bert", "production")
    assert weights("bert", "production") == first["onnx/model.onnx_data"]
    assert contents(snapshot_download("bert", revision="production", local_files_only=True)) == first
    assert not sent


def test_some_files_into_a_folder_of_the_users(push, tmp_path):
    for seed in (0, 1):
        pushed = push("bert", seed)
        snapshot_download("bert", allow_patterns="onnx/*", local_dir=tmp_path / "local")
        assert contents(tmp_path / "local/onnx") == {Path(path).name: pushed[path] for path in pushed if "onnx" in path}
    assert not (tmp_path / "local/config.json").exists()


def test_listings(hub, push):
    pushed = push("nlp/bert")
    sizes = {path: len(data) for path, data in pushed.items()}
    info = hub.model_info("nlp/bert", files_metadata=True)
    assert (info.id, {file.rfilename: file.size for file in info.siblings}) == ("nlp/bert", sizes)
    assert hub.list_repo_files("nlp/bert") == sorted(pushed)
    assert [entry.path for entry in hub.list_repo_tree("nlp/bert")] == ["config.json", "notes", "onnx"]
    assert [entry.path for entry in hub.list_repo_tree("nlp/bert", "notes")] == ["notes/deep"]
    assert [entry.path for entry in hub.list_repo_tree("nlp/bert", "notes/deep")] == ["notes/deep/größe 100%.txt"]
    for file in hub.list_repo_tree("nlp/bert", "onnx", recursive=True):
        assert file.lfs.sha256 == hashlib.sha256(pushed[file.path]).hexdigest()
    assert hub.file_exists("nlp/bert", "config.json") and not hub.file_exists("nlp/bert", "vocab.txt")
    assert hub.repo_exists("nlp/bert") and not hub.repo_exists("nlp/gone")


def calls(hub, name, revision=None):
    return [
        lambda: hf_hub_download(name, "config.json", revision=revision),
        lambda: snapshot_download(name, revision=revision),
        lambda: hub.model_info(name, revision=revision),
        lambda: list(hub.list_repo_tree(name, revision=revision)),
    ]


@pytest.mark.parametrize("name", ["gone", "nlp/gone"])
def test_a_missing_model(hub, name):
    for call in calls(hub, name):
        with pytest.raises(RepositoryNotFoundError):
            call()


@pytest.mark.parametrize("revision", ["canary", "1", "9", "0" * 40, "a b", "2#x"])
def test_a_missing_or_deleted_revision(server, hub, push, revision):
    push("bert", 0)
    push("bert", 1)
    server.local.delete("bert:1")
    for call in calls(hub, "bert", revision):
        with pytest.raises(RevisionNotFoundError):
            call()


def test_a_missing_file_or_folder(hub, push):
    push("bert")
    with pytest.raises(EntryNotFoundError):
        hf_hub_download("bert", "vocab.txt")
    with pytest.raises(EntryNotFoundError):
        list(hub.list_repo_tree("bert", "gone"))


@pytest.mark.parametrize("token", ["", "wrong"])
def test_nothing_is_given_without_a_token(hub, push, monkeypatch, token):
    push("bert")
    monkeypatch.setenv("HF_TOKEN", token)
    monkeypatch.delenv("HUGGING_FACE_HUB_TOKEN", raising=False)
    for call in calls(hub, "bert"):
        with pytest.raises(HfHubHTTPError) as raised:
            call()
        assert raised.value.response.status_code == 401
