import itertools
from pathlib import Path

import pytest

from registry import Registry
from tests.support.models import mlp

_names = (f"model-{number}" for number in itertools.count())


@pytest.fixture(scope="package")
def shared_folder(tmp_path_factory):
    """Creating a registry takes longer than most of these tests, so they share one, which is not empty."""
    folder = tmp_path_factory.mktemp("shared") / "registry"
    with Registry.open(folder) as opened:
        opened.push(mlp(seed=99), name="resident")
    return folder


@pytest.fixture
def registry(isolated, shared_folder, monkeypatch):
    monkeypatch.setenv("ONNX_REGISTRY_URL", str(shared_folder))
    with Registry.open() as opened:
        yield opened


@pytest.fixture
def name():
    return next(_names)


@pytest.fixture
def accept(registry, tmp_path_factory):
    """Pushes a file, checks that its graph metadata and its bytes come back, and returns the version."""

    def accept(path):
        name, output = next(_names), tmp_path_factory.mktemp("pulled")
        inspected = Registry.inspect(path, tensors=True)
        pushed = registry.push(path, name=name, bundle=path.is_dir())
        shown = registry.show(name, tensors=True)
        assert (shown.digest, shown.files, shown.graphs) == (inspected.digest, inspected.files, inspected.graphs)
        stored_codes = [notice.code for graph in shown.graphs for notice in graph.warnings]
        assert [notice.code for notice in pushed.warnings] == stored_codes
        registry.pull(name, output)
        folder = path if path.is_dir() else path.parent
        pulled = {file.relative_to(output): file for file in output.rglob("*") if file.is_file()}
        assert {*pulled} == {Path(file.path) for file in shown.files}
        for relative, file in pulled.items():
            assert not file.is_symlink() and file.stat().st_nlink == 1
            assert file.read_bytes() == (folder / relative).read_bytes()
        return shown

    return accept


@pytest.fixture
def refuse(registry, shared_folder, cli):
    """Pushes a file, checks that it is refused and that nothing is stored, and returns the message."""

    def stored():
        return {file: file.read_bytes() for file in shared_folder.rglob("*") if file.is_file()}

    def refuse(path, code):
        before = stored()  # the database is one of the files
        report = cli.json("push", path, status=1)
        (failed,) = report["failed"]
        assert (report["pushed"], failed["code"]) == ([], code), failed["message"]
        result = cli("push", path, status=1)
        assert result.stdout == "" and result.stderr.startswith("error: ") and path.name in result.stderr
        assert stored() == before
        return failed["message"]

    return refuse
