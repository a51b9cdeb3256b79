import errno
import os
import shutil
from itertools import count
from pathlib import Path

import pytest

from registry import Conflict, Registry, RegistryError, Unavailable
from registry.protocol.requests import FetchChunks, Resolve
from tests.support.models import conv, mlp, save


def contents(folder):
    """Returns the folder's files, without a pull's hidden staging folder."""
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    return {name: path.read_bytes() for name, path in files.items() if not name.startswith(".")}


def unreachable():
    raise Unavailable("The registry cannot be reached.")


def watch_steps(patch, step):
    """Calls `step` ahead of each change to a folder."""
    for name in ("replace", "rename", "unlink", "mkdir"):
        real = getattr(os, name)
        patch.setattr(os, name, lambda *args, real=real, **options: (step(), real(*args, **options))[1])


@pytest.mark.parametrize("activation", ["Relu", "Tanh"], ids=["same graph file", "another graph file"])
def test_pull_stopped_at_any_step_never_leaves_a_graph_beside_other_data(registry, tmp_path, activation):
    old, new, output = tmp_path / "old", tmp_path / "new", tmp_path / "output"
    for folder, model in ((old, mlp(1)), (new, mlp(2, activation=activation))):
        model.graph.initializer[1].CopyFrom(mlp().graph.initializer[1])  # the biases stay in the graph's file
        model.graph.initializer[3].CopyFrom(mlp().graph.initializer[3])
        save(model, folder / "net.onnx", external="weights.bin")
        (folder / "vocab.txt").write_text(folder.name)
        registry.push(folder, name="net", bundle=True)
    complete = [contents(old), contents(new)]
    assert (complete[0]["net.onnx"] == complete[1]["net.onnx"]) == (activation == "Relu")

    def check():
        assert "net.onnx" not in contents(output) or contents(output) in complete

    for failing in count():
        shutil.rmtree(output, ignore_errors=True)
        shutil.copytree(old, output)
        steps = count()

        def step(steps=steps, failing=failing):
            check()  # what a kill would leave
            if next(steps) == failing:
                raise OSError(errno.EIO, "Input/output error")

        with pytest.MonkeyPatch.context() as patch:
            watch_steps(patch, step)
            try:
                registry.pull("net:2", output, force=True)
            except RegistryError as error:
                assert error.code == "file-error"
        check()
        registry.pull("net:2", output, force=True)
        assert contents(output) == complete[1]
        if next(steps) <= failing:
            break
    assert failing > 4


def test_pull_into_the_cache_stopped_at_any_step_leaves_all_or_nothing(registry, tmp_path, monkeypatch):
    pushed = registry.push(save(mlp(), tmp_path / "export/net.onnx", external="weights.bin"))
    complete = contents(tmp_path / "export")
    for failing in count():
        cache, steps = tmp_path / f"cache{failing}", count()
        monkeypatch.setenv("ONNX_REGISTRY_CACHE", str(cache))

        def step(steps=steps, failing=failing, folder=cache / "models" / pushed.digest):
            assert not folder.exists() or contents(folder) == complete
            if next(steps) == failing:
                raise OSError(errno.EIO, "Input/output error")

        with pytest.MonkeyPatch.context() as patch:
            watch_steps(patch, step)
            try:
                registry.pull("net")
            except RegistryError as error:
                assert error.code == "file-error"
        assert contents(Path(registry.pull("net").path).parent) == complete
        if next(steps) <= failing:
            break
    assert failing > 4


def test_registry_lost_during_a_pull_leaves_the_output_folder_as_it_was(registry, tmp_path, before):
    for seed in (1, 2):
        registry.push(save(mlp(seed), tmp_path / f"{seed}/net.onnx", external="weights.bin"))
    before(FetchChunks, unreachable)
    old = contents(tmp_path / "1")
    with pytest.raises(Unavailable):
        registry.pull("net:2", tmp_path / "1", force=True)
    assert contents(tmp_path / "1") == old
    assert sorted(os.listdir(tmp_path / "1")) == ["net.onnx", "weights.bin"]


@pytest.mark.parametrize("force", [False, True])
@pytest.mark.parametrize("obstacle", ["words", "words/vocab.txt/mine"], ids=["file for folder", "folder for file"])
def test_obstacle_in_the_output_folder_is_refused_before_anything_moves(registry, tmp_path, obstacle, force):
    for folder, name in (("export", "words/vocab.txt"), ("output", obstacle)):
        save(conv(), tmp_path / folder / "net.onnx")
        (tmp_path / folder / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / folder / name).write_text(folder)
    registry.push(tmp_path / "export", name="net", bundle=True)
    old = contents(tmp_path / "output")
    with pytest.raises(RegistryError, match="words") as caught:
        registry.pull("net", tmp_path / "output", force=force)
    assert contents(tmp_path / "output") == old
    assert caught.value.code == "file-exists"


def test_link_in_the_output_folder_is_replaced_and_not_written_through(registry, tmp_path):
    registry.push(conv(), name="net")
    (tmp_path / "mine").write_text("mine")
    (tmp_path / "model.onnx").symlink_to(tmp_path / "mine")
    with pytest.raises(Conflict):
        registry.pull("net", tmp_path)
    registry.pull("net", tmp_path, force=True)
    assert contents(tmp_path) == {"mine": b"mine", "model.onnx": conv().SerializeToString()}


def test_unreachable_registry_gives_the_last_answer_only_if_that_is_allowed(registry, before):
    registry.push(conv(), name="net", alias="production")
    first = registry.pull("net:production")
    before(Resolve, unreachable)
    last = registry.pull("net:production", allow_stale=True)
    assert (last.path, last.stale) == (first.path, True)
    with pytest.raises(Unavailable):
        registry.pull("net:production")
    with pytest.raises(Unavailable):
        registry.pull("net:staging", allow_stale=True)


def test_last_answer_of_one_registry_is_not_given_for_another(registry, tmp_path):
    registry.push(conv(), name="net")
    registry.pull("net")
    with Registry.open(tmp_path) as other, pytest.raises(RegistryError, match="not in the cache"):
        other.pull("net", offline=True)
