"""The real Hugging Face client, against our server."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

import pytest
from flask import request
from huggingface_hub import (
    _CACHED_NO_EXIST,
    HfApi,
    HfFileSystem,
    constants,
    hf_hub_download,
    snapshot_download,
    try_to_load_from_cache,
)
from huggingface_hub.errors import (
    EntryNotFoundError,
    HfHubHTTPError,
    RepositoryNotFoundError,
    RevisionNotFoundError,
)

from registry.server.api import huggingface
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
def test_a_name_that_looks_like_a_route(hub, push, name):
    pushed = push(name)
    assert contents(snapshot_download(name)) == pushed
    assert [tag.name for tag in hub.list_repo_refs(name).tags] == ["1"]
    assert [file.size for file in hub.get_paths_info(name, "config.json")] == [2]


@pytest.mark.parametrize("name", ["refs", "nlp/refs", "nlp/paths-info"])
def test_a_name_that_ends_like_a_route(hub, push, name):
    test_a_name_that_looks_like_a_route(hub, push, name)
    assert hub.model_info(name).id == name


def test_the_owner_that_sentence_transformers_adds_is_dropped(hub, push):
    first, second = push("mini", 0, alias="production"), push("mini", 1)
    asked = "sentence-transformers/mini"
    assert contents(snapshot_download(asked)) == second
    assert weights(asked, "production") == first["onnx/model.onnx_data"]
    assert hub.list_repo_files(asked) == sorted(second)
    assert hub.list_repo_refs(asked) == hub.list_repo_refs("mini")
    assert hub.get_paths_info(asked, "onnx") == hub.get_paths_info("mini", "onnx")
    assert not hub.repo_exists("other/mini")


def test_a_model_that_has_the_whole_name_wins(server, hub, push):
    asked = "sentence-transformers/mini"
    short = push("mini", 0, alias="production")
    assert contents(snapshot_download(asked)) == short
    whole = push(asked, 1)
    assert contents(snapshot_download(asked)) == whole
    with pytest.raises(RevisionNotFoundError):
        hub.model_info(asked, revision="production")
    server.local.delete(f"{asked}:1")
    assert not hub.repo_exists(asked)


def test_aliases_are_branches_and_numbers_are_tags(server, hub, push, monkeypatch):
    monkeypatch.setattr(huggingface, "_PAGE_VERSIONS", 2)
    for seed, aliases in enumerate([["production", "main"], [], ["staging"], []]):
        push("bert", seed, alias=aliases)
    server.local.delete("bert:2")
    commits = {number: server.local.show(f"bert:{number}").digest[:40] for number in (4, 3, 1)}
    refs = hub.list_repo_refs("bert", include_pull_requests=True)
    assert [(ref.ref, ref.target_commit) for ref in refs.branches + refs.tags] == [
        ("refs/heads/main", commits[4]),
        ("refs/heads/production", commits[1]),
        ("refs/heads/staging", commits[3]),
        *((f"refs/tags/{number}", commit) for number, commit in commits.items()),
    ]
    assert refs.converts == refs.pull_requests == []
    for ref in refs.branches + refs.tags:
        assert hub.model_info("bert", revision=ref.name).sha == ref.target_commit


def test_paths_info_agrees_with_the_tree(server, hub, push):
    first, _ = push("nlp/bert", 0), push("nlp/bert", 1)
    tree = list(hub.list_repo_tree("nlp/bert", recursive=True, revision="1"))
    paths = [entry.path for entry in tree]
    assert hub.get_paths_info("nlp/bert", [*paths, "gone", "", "onnx/", *paths], revision="1", expand=True) == tree
    assert hub.get_paths_info("nlp/bert", []) == []
    file_system = HfFileSystem(endpoint=server.url, skip_instance_cache=True)
    assert file_system.read_bytes("nlp/bert@1/onnx/model.onnx_data") == first["onnx/model.onnx_data"]


def test_paths_info_takes_json_and_refuses_bad_bodies(api, push):
    push("bert")
    route = "/api/models/bert/paths-info/main"
    listed = api("POST", route, json={"paths": ["onnx"], "expand": True}, content_type="application/json")
    assert [entry["path"] for entry in listed.json] == ["onnx"]
    assert api("POST", route, json={"paths": 1}, content_type="application/json").status_code == 400
    too_large = api("POST", route, data={"paths": "x" * 2**20})
    assert too_large.status_code == 413 and "at most 1 MiB" in too_large.text


@pytest.mark.parametrize(("role", "shown"), [("read", "read"), ("write", "write"), ("admin", "write")])
def test_whoami_names_the_token(server, hub, role, shown):
    answer = hub.whoami(server.local.create_token("deploy", role).token)
    assert (answer["name"], answer["orgs"]) == ("deploy", [])
    assert answer["auth"]["accessToken"] == {"displayName": "deploy", "role": shown}
    with pytest.raises(HfHubHTTPError, match="Invalid user token"):
        hub.whoami("wrong")


def test_describing_a_model_changes_its_info_and_none_of_its_files(server, hub, push):
    pushed, before = push("bert"), hub.model_info("bert")
    assert (before.author, before.card_data) == (None, None)
    server.local.describe("bert", description="Sorts tickets", owner="NLP team", card="# Bert")
    after = hub.model_info("bert")
    assert (after.author, after.card_data["description"], after.sha) == ("NLP team", "Sorts tickets", before.sha)
    assert contents(snapshot_download("bert")) == pushed
    assert not hub.file_exists("bert", "README.md")


def test_a_moved_alias_is_followed_and_the_cache_spares_downloads(server, push, monkeypatch):
    sent, send_file = [], huggingface.send_file

    def record(file):
        response = send_file(file)
        sent.extend([file.path] if request.method == "GET" and response.status_code == 200 else [])
        return response

    monkeypatch.setattr(huggingface, "send_file", record)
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
        lambda: hub.get_paths_info(name, "config.json", revision=revision),
        *([] if revision else [lambda: hub.list_repo_refs(name)]),
    ]


@pytest.mark.parametrize("name", ["gone", "nlp/gone", "sentence-transformers/gone"])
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


def test_main_skips_a_yanked_version(server, hub, push):
    for seed in (1, 2):
        push("net", seed)
    server.local.yank("net:2", "bad")
    assert server.local.show("net:1").digest.startswith(hub.model_info("net").sha)
    server.local.yank("net:1", "bad")
    with pytest.raises(RevisionNotFoundError):
        hub.model_info("net")
    assert server.local.show("net:2").digest.startswith(hub.model_info("net", revision="2").sha)


def test_the_refs_of_a_model_whose_versions_are_all_yanked_have_no_main(server, hub, push):
    push("net", 1, alias=["production"])
    server.local.yank("net:1", "bad")
    refs = hub.list_repo_refs("net")
    assert [ref.ref for ref in refs.branches + refs.tags] == ["refs/heads/production", "refs/tags/1"]


def test_the_client_remembers_a_missing_file_until_a_version_has_it(server, push, tmp_path):
    push("bert")
    with pytest.raises(EntryNotFoundError):
        hf_hub_download("bert", "added_tokens.json")
    assert try_to_load_from_cache("bert", "added_tokens.json") is _CACHED_NO_EXIST
    (tmp_path / "export1").mkdir()
    (tmp_path / "export1/added_tokens.json").write_text("[]")
    push("bert", 1)
    assert Path(hf_hub_download("bert", "added_tokens.json")).read_text() == "[]"
