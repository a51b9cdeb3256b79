"""The rules of the import, on an MLflow that is held in memory. test_real_mlflow.py has the real one."""

import random
import re
import shlex
import socket
import threading
from pathlib import Path
from types import SimpleNamespace

import click
import pytest
from hypothesis import given
from hypothesis import strategies as st

from registry import Forbidden, NotFound, Registry, RegistryError
from registry.cli.main import main
from registry.records.log import Entry, now
from registry.records.refs import model_name
from registry.records.text import fold
from registry.transfer.mlflow import translate
from registry.transfer.mlflow.address import parse_address
from registry.transfer.mlflow.history import History
from registry.transfer.mlflow.merge import Merge
from registry.transfer.mlflow.records import SourceFiles, SourceModel, SourceRun, SourceVersion
from registry.transfer.mlflow.run import import_models
from registry.transfer.mlflow.source import open_source
from tests.support.models import mlp

START_MS = 1_700_000_000_123


class Mlflow:
    address = SimpleNamespace(kind="server", shown="https://mlflow.example.com")

    def __init__(self, *numbers):
        self.model = SourceModel("m", START_MS)
        self.versions, self.stored, self.downloads = {}, {}, 0
        for number in numbers:
            self.add(number)

    def add(self, number, **files):
        self.versions[number] = SourceVersion("m", number, START_MS + number * 1000, "ada")
        graph = mlp(number, width=4).SerializeToString()
        self.stored[number] = {"MLmodel": b"flavors: {onnx: {}}", "model.onnx": graph, **files}

    def listing(self):
        return [self.model], list(self.versions.values())

    def run(self, version):
        return SourceRun(metrics={"accuracy": 0.5})

    def files(self, version):
        return SourceFiles(str(version.number), dict.fromkeys(self.stored[version.number], 1))

    def download(self, files, path, folder):
        self.downloads += path != "MLmodel"
        if isinstance(content := self.stored[int(files.location)][path], BaseException):
            raise content
        (folder / path).write_bytes(content)
        return folder / path

    def to(self, registry, *names, into=None, dry_run=False, progress=None):
        return import_models(self, registry._backend, names, into=into, dry_run=dry_run, progress=progress)


@pytest.fixture(params=["folder", "team", "http"])
def target(request):
    if request.param == "team":
        request.getfixturevalue("team_stack")
    return request.getfixturevalue("remote" if request.param == "http" else "registry")


def numbers(registry, name="m"):
    return [hit.version for hit in registry.versions(name)]


def aliases(registry):
    return {alias.alias: alias.version for alias in registry.aliases("m")}


def test_numbers_dates_and_authors_are_kept_and_a_second_import_does_nothing(target):
    mlflow, steps = Mlflow(1, 3, 4), []
    mlflow.model.aliases["best"] = 3
    planned = mlflow.to(target, dry_run=True)
    assert (target.models(), mlflow.downloads) == ([], 0)
    done = mlflow.to(target, progress=lambda *step: steps.append(step))
    assert planned.models[0].versions == done.models[0].versions == [1, 3, 4]
    assert len(planned.models[0].changes) == len(done.models[0].changes) == 1
    assert steps == [(1, 3), (2, 3), (3, 3)]
    best = target.show("m:best")
    assert (best.version, best.pushed_by, best.pushed_at) == (3, "ada", mlflow.versions[3].created)
    log = target.log()
    assert mlflow.to(target).models[0].existing == 3
    assert (target.log(), mlflow.downloads) == (log, 3)
    assert target.push(mlp(9), name="m").version == 5


def test_later_changes_come_over(target):
    mlflow = Mlflow(1, 2)
    first = mlflow.versions[1]
    first.tags, first.stage, first.description = {"a": "1", "b": "1"}, "Production", "Old."
    mlflow.model.aliases["best"] = 1
    mlflow.to(target)
    first.tags, first.stage, first.description = {"a": "2"}, "Archived", "New."
    mlflow.versions[2].stage, mlflow.model.description = "Production", "For churn."
    mlflow.model.aliases.clear()
    mlflow.to(target)
    assert aliases(target) == {"production": 2}
    assert target.show("m:1").tags == {"a": "2", "mlflow.stage": "Archived", "mlflow.description": "New."}
    assert target.about("m").description == "For churn."


def test_changes_made_here_stay_also_in_a_copy(registry, tmp_path):
    mlflow = Mlflow(1, 2, 3)
    mlflow.versions[1].tags, mlflow.model.description = {"a": "1", "b": "1"}, "Theirs."
    mlflow.to(registry)
    registry.tag("m:1", {"a": "ours", "b": None})
    registry.describe("m", description="Ours.")
    registry.delete("m:2")
    mlflow.versions[1].tags["a"], mlflow.model.aliases["best"] = "2", 2
    del mlflow.versions[3]
    with Registry.open(tmp_path / "copy") as copy:
        registry.copy_to(copy)
        for target in (registry, copy):
            report = mlflow.to(target)
            assert (numbers(target), aliases(target), target.show("m:1").tags) == ([3, 1], {}, {"a": "ours"})
            assert target.about("m").description == "Ours."
            assert (len(report.kept), report.failed) == (3, [])


def test_an_alias_follows_mlflow_only_while_it_agrees_with_it(registry):
    mlflow, choose = Mlflow(1, 2, 3), random.Random(0)
    mlflow.model.aliases["best"] = ours = agreed = 1
    mlflow.to(registry)
    for _ in range(60):
        if choose.random() < 0.3:
            registry.set_alias(f"m:{(ours := choose.randint(1, 3))}", "best")
        mlflow.model.aliases["best"] = theirs = choose.randint(1, 3)
        report = mlflow.to(registry)
        if ours in (agreed, theirs):
            ours = agreed = theirs
        assert aliases(registry) == {"best": ours}
        assert bool(report.kept) == (ours != theirs)


def test_a_protected_alias_is_not_moved(registry):
    mlflow = Mlflow(1, 2)
    mlflow.model.aliases["best"] = 1
    mlflow.to(registry)
    registry.protect("m", "best")
    mlflow.model.aliases["best"] = 2
    assert "protected" in mlflow.to(registry).kept[0].message
    assert aliases(registry) == {"best": 1}


def test_no_alias_is_moved_to_a_yanked_version():
    history, notes = History([Entry(seq=1, at=now(), actor="ada", action="yank", version=2)], "mlflow:m"), []
    merge = Merge(history, "ada", lambda _, words: notes.append(words))
    assert [entry.alias for entry in merge.aliases({"bad": 2, "good": 1}, {1: 1, 2: 2})] == ["good"]
    assert notes == ["the alias bad is not set: in MLflow it is version 2, but that is yanked here"]


def test_a_version_with_yanked_files_is_left_out_until_the_yank_is_undone(target):
    mlflow = Mlflow(1, 2)
    mlflow.to(target)
    target.yank("m:2", "Wrong labels")
    mlflow.add(3, **mlflow.stored[2])
    mlflow.add(4)
    report = mlflow.to(target)
    assert (report.failed, numbers(target)) == ([], [4, 2, 1])
    assert report.left_out[0].message.startswith("m, version 3: m:2 is yanked: Wrong labels.")
    target.unyank("m:2")
    assert mlflow.to(target).models[0].versions == [3]


def test_an_alias_that_reads_as_another_version_is_renamed(registry):
    mlflow = Mlflow(1, 2)
    mlflow.model.aliases = {"v1": 2, "v2": 2}
    assert "mlflow-v1" in mlflow.to(registry).renamed[0].message
    assert aliases(registry) == {"mlflow-v1": 2, "v2": 2}


def test_mlflow_is_asked_about_several_versions_at_once(registry):
    mlflow, together = Mlflow(1, 2, 3, 4), threading.Barrier(3, timeout=30)

    def run(version):
        if version.number > 1:
            together.wait()
        return SourceRun(metrics={"number": version.number})

    mlflow.run = run
    assert mlflow.to(registry).models[0].versions == [1, 2, 3, 4]
    assert mlflow.to(registry).models[0].changes == []
    assert [registry.show(f"m:{number}").metrics["number"] for number in (1, 2, 3, 4)] == [1, 2, 3, 4]


def test_requests_fail_once_mlflows_client_has_ended():
    with open_source(parse_address("http://127.0.0.1:9")) as source:
        source._child.kill()  # before it connects
        for _ in range(2):
            with pytest.raises(RegistryError, match="client ended"):
                source.run(SourceVersion("m", 1, START_MS))


def test_a_taken_number_is_reported_until_a_version_stands_for_it(target):
    mlflow = Mlflow(1)
    mlflow.model.aliases["best"] = 1
    mlflow.to(target)
    target.push(mlp(9), name="m")
    mlflow.add(2)
    mlflow.add(3)
    mlflow.model.aliases["best"] = 2
    (failure,) = mlflow.to(target).failed
    assert failure.code == "number-taken" and "registry tag set m:2 mlflow.version=2" in failure.message
    assert (numbers(target), aliases(target)) == ([3, 2, 1], {"best": 1})
    target.push(mlp(2, width=4), name="m", tags={"mlflow.version": "2"})
    assert mlflow.to(target).failed == []
    assert aliases(target) == {"best": 4}


def test_a_model_that_was_pushed_here_is_joined_only_on_request(registry):
    registry.push(mlp(9), name="M")
    mlflow = Mlflow(2)
    assert [failure.code for failure in mlflow.to(registry).failed] == ["name-taken"]
    mlflow.to(registry, into="old/m")
    mlflow.add(3)
    assert mlflow.to(registry).failed == []
    assert (numbers(registry), numbers(registry, "old/m")) == ([1], [3, 2])


def test_a_bad_version_does_not_stop_the_rest_and_comes_later(target):
    mlflow = Mlflow(1, 3, 4)
    mlflow.add(2, **{"model.onnx": RegistryError("The store is down.")})
    mlflow.versions[3].created_ms = 5  # the registry refuses this one, in a group with the others
    assert [failure.message[:14] for failure in mlflow.to(target).failed] == ["Version 2 of m", "Version 3 of m"]
    assert numbers(target) == [4, 1]
    mlflow.add(2)
    mlflow.to(target)
    assert (numbers(target), target.show("m").version) == ([4, 2, 1], 4)
    assert target.verify().ok


def test_an_interrupted_import_resumes(registry, monkeypatch):
    monkeypatch.setattr("registry.transfer.mlflow.upload._GROUP_ENTRIES", 2)
    mlflow = Mlflow(1, 2, 3)
    mlflow.add(4, **{"model.onnx": KeyboardInterrupt()})
    with pytest.raises(KeyboardInterrupt):
        mlflow.to(registry)
    mlflow.add(4)
    assert mlflow.to(registry).models[0].versions == [3, 4]


def test_what_cannot_be_held_is_changed_or_listed(registry):
    mlflow = Mlflow()
    mlflow.add(1, **{"vocab.txt": b"a", "../up": b"", "conda.yaml": b"", "MLmodel": b"flavors: {python_function: {}}"})
    mlflow.versions[1].tags = {"a=b": "1", "long": "x" * 3000, "nul": "\0"}
    mlflow.model.aliases = {"2024": 1}
    report = mlflow.to(registry)
    version = registry.show("m:mlflow-2024")
    assert ([file.path for file in version.files], version.tags) == (["model.onnx", "vocab.txt"], {"a_b": "1"})
    assert sorted(notice.code for notice in report.left_out) == ["bad-tag", "too-large", "unsafe-path", "wrapped"]
    assert len(report.renamed) == 2


def test_the_import_needs_an_admin_and_a_name_that_exists(server, remote):
    with pytest.raises(NotFound):
        Mlflow(1).to(remote, "other")
    with server.open(remote.create_token("writer", "write").token) as writer, pytest.raises(Forbidden):
        Mlflow(1).to(writer)


@given(st.lists(st.text("aA /-.é2", min_size=1, max_size=4) | st.text(max_size=140), unique=True, max_size=8))
def test_every_model_gets_a_name_of_its_own_and_keeps_it(names):
    models = [SourceModel(name, START_MS) for name in names]
    first = translate.model_names(models[::2], {})
    later = translate.model_names(models, {translate.origin_of(model): first[model.name] for model in models[::2]})
    assert first.items() <= later.items()
    assert len({fold(model_name(name)) for name in later.values()}) == len(names)


@pytest.mark.parametrize("uri", ["mlrun", "sqlite:///a/mlflow.db", "file:mlruns", ".", "localhost:5000", ""])
def test_a_mistyped_uri_creates_nothing(uri, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli.json("import", "mlflow", uri, status=1)["error"]["code"] == "no-such-registry"
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "uri",
    ["https://me:hunter2/x@host", "me:hunter2@host", "ftp://me:hunter2@host", "postgresql://h/d?password=a@hunter2"],
)
def test_a_refused_uri_is_not_repeated(uri):
    with pytest.raises(RegistryError) as raised:
        parse_address(uri)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("uri", ["http://me:hunter2@{}", "postgresql://me@{}/db?password=hunter2"])
def test_a_failure_to_connect_shows_no_password(uri, cli, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        output = cli("import", "mlflow", uri.format(f"127.0.0.1:{silent.getsockname()[1]}"), status=1).output
    assert "Cannot read MLflow at" in output and "hunter2" not in output


def test_the_commands_of_the_page_are_valid_usage():
    page = (Path(__file__).parents[3] / "docs/mlflow.md").read_text("utf-8")
    examples = re.findall("^registry (.*)", page, re.MULTILINE)
    assert examples
    for example in examples:
        command, words = main, shlex.split(example, comments=True)
        while isinstance(command, click.Group):
            command = command.commands[words.pop(0)]
        command.make_context(command.name, words)
