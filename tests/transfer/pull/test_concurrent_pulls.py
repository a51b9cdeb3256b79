import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from registry import Conflict
from tests.support.models import mlp, save

# A real pull that says when its download begins, and when it has moved a file in, and then waits for a line.
PAUSED_PULL = """
import os, sys
from registry import Registry

def pause(word):
    print(word, flush=True)
    sys.stdin.readline()

ref, output, where, form, layout = sys.argv[1:]
paused, replace = [], os.replace

def once(word):
    if word == where and not paused:
        paused.append(pause(word))

def replace_and_pause(source, target):
    replace(source, target)
    if str(target).startswith(output):
        once("moving")

os.replace = replace_and_pause
progress = lambda *_: once("downloading")
Registry.open().pull(ref, output, force=True, format=form or None, layout=layout or None, progress=progress)
"""


@pytest.fixture
def start():
    with ExitStack() as stack:

        def started(ref, output, pause="", format="", layout=""):
            command = [sys.executable, "-c", PAUSED_PULL, ref, str(output), pause, format, layout]
            child = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
            stack.callback(child.kill)
            assert not pause or child.stdout.readline().strip() == pause.encode()
            return child

        yield started


def finish(child):
    child.communicate(b"\n", timeout=60)
    assert child.returncode == 0


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def versions(registry, tmp_path):
    """Version 2 differs from 1 only in its weights, and version 3 only in its graph."""
    for number, model in enumerate((mlp(1), mlp(2), mlp(1, activation="Tanh")), 1):
        for bias in (1, 3):  # they stay in the graph's file
            model.graph.initializer[bias].CopyFrom(mlp().graph.initializer[bias])
        registry.push(save(model, tmp_path / f"{number}/net.onnx", external="weights.bin"))


@pytest.mark.parametrize("options", [{}, {"format": "json"}], ids=["plain", "json"])
def test_pull_that_is_overtaken_leaves_its_whole_version(registry, tmp_path, start, options):
    registry.pull("net:1", tmp_path / "served", **options)
    slow = start("net:2", tmp_path / "served", "downloading", **options)
    registry.pull("net:3", tmp_path / "served", force=True, **options)
    finish(slow)
    registry.pull("net:2", tmp_path / "alone", **options)
    assert contents(tmp_path / "served") == contents(tmp_path / "alone")


def test_pull_waits_while_another_moves_its_files_in(registry, tmp_path, start):
    registry.pull("net:1", tmp_path / "served")
    first = start("net:2", tmp_path / "served", "moving")
    second = start("net:3", tmp_path / "served")
    with pytest.raises(subprocess.TimeoutExpired):
        second.wait(2)
    finish(first)
    finish(second)
    assert contents(tmp_path / "served") == contents(tmp_path / "3")


def test_killed_pull_does_not_keep_the_folder_locked(registry, tmp_path, start):
    killed = start("net:2", tmp_path / "served", "moving")
    killed.kill()
    killed.wait()
    registry.pull("net:2", tmp_path / "served", force=True)
    assert contents(tmp_path / "served") == contents(tmp_path / "2")


def test_slow_pull_of_an_alias_does_not_undo_a_later_promotion(registry, tmp_path, start):
    registry.set_alias("net:2", "production")
    slow = start("net:production", tmp_path / "served", "downloading")
    registry.set_alias("net:3", "production")
    registry.pull("net:production", tmp_path / "served")
    finish(slow)
    assert contents(tmp_path / "served") == contents(tmp_path / "3")


def test_pull_without_force_spares_what_arrived_during_its_download(registry, tmp_path):
    def overtake(*_):
        registry.pull("net:3", tmp_path / "served")

    with pytest.raises(Conflict, match="--force"):
        registry.pull("net:2", tmp_path / "served", progress=overtake)
    assert contents(tmp_path / "served") == contents(tmp_path / "3")


def test_triton_never_sees_an_incomplete_version(registry, tmp_path, start):
    output = tmp_path / "repository"
    slow = start("net:2", output, "downloading", layout="triton")
    registry.pull("net:3", output, layout="triton")
    assert [name for name in os.listdir(output / "net") if name.isdecimal()] == ["3"]  # also what a kill would leave
    finish(slow)
    assert sorted(os.listdir(output / "net")) == ["2", "3", "config.pbtxt"]
    assert "versions: [2]" in Path(output, "net/config.pbtxt").read_text()
    for number in "23":
        files = contents(tmp_path / number)
        files["model.onnx"] = files.pop("net.onnx")
        assert contents(output / "net" / number / "model.onnx") == files
