import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx import numpy_helper

from tests.support.models import conv, mlp, save


def test_push_says_what_it_would_do_what_it_did_and_when_nothing_changed(cli):
    assert cli("push", "net.onnx", "--dry-run").stdout.startswith("Would push net:1 ")
    result = cli("push", "net.onnx", "--alias", "staging")
    assert re.fullmatch(r"Pushed net:1 as staging  (\d+ B), \1 new  sha256:[0-9a-f]{12}\n", result.stdout)
    assert result.stderr == f"Created a new registry at {os.environ['ONNX_REGISTRY_URL']}.\n"  # the dry run made none
    assert cli("push", "net.onnx").stdout == "Unchanged: net.onnx is already net:1\n"


def test_summary_is_wrapped_to_the_terminal_and_whole_in_a_pipe(cli, registry, workspace, monkeypatch):
    registry.push(mlp(width=4), name="m")
    arguments = "push", save(mlp(1, width=4, batch=1), workspace / "fixed.onnx"), "--name", "m", "--dry-run"
    monkeypatch.delenv("COLUMNS", raising=False)
    _, whole = cli(*arguments).stdout.splitlines()
    monkeypatch.setenv("COLUMNS", "50")
    _, *lines = cli(*arguments).stdout.splitlines()
    assert len(whole) > 50 >= max(map(len, lines))
    assert " ".join(lines).split() == whole.split()


def test_options_reach_the_version(cli, registry, workspace):
    registry.push(conv(1), name="base")
    (workspace / "card.md").write_text("# Net")
    options = "--name a/b --tag url=x=y --metric f1=0.5 -m hello --attach card.md --parent base"
    cli("push", "net.onnx", *options.split())
    shown = registry.show("a/b")
    assert (shown.tags, shown.metrics, shown.message, shown.parent) == ({"url": "x=y"}, {"f1": 0.5}, "hello", "base:1")
    assert [file.path for file in shown.files] == ["card.md", "net.onnx"]


def test_json_lists_what_was_pushed_and_what_failed(cli):
    report = cli.json("push", "net.onnx", "absent.onnx", status=1)
    (pushed,), (failed,) = report["pushed"], report["failed"]
    assert pushed.keys() >= {"path", "name", "version", "digest", "created", "bytes", "new_bytes", "warnings"}
    assert (pushed["path"], pushed["name"], pushed["version"], pushed["created"]) == ("net.onnx", "net", 1, True)
    assert (failed["path"], failed["code"]) == ("absent.onnx", "no-such-file")
    assert "does not exist" in failed["message"]


def test_warnings_failures_and_the_summary_go_to_stderr(cli, workspace):
    cli("list")  # creates the registry
    broken = conv()
    broken.graph.initializer[0].CopyFrom(numpy_helper.from_array(np.full((4, 3, 3, 3), np.nan, "f"), "kernel"))
    save(broken, workspace / "nan.onnx")
    (workspace / "notes.txt").touch()
    result = cli("push", ".", "absent.onnx", status=1)
    assert [line.split()[1] for line in result.stdout.splitlines()] == ["nan:1", "net:1"]
    assert result.stderr.splitlines() == [
        "warning: nan.onnx: NaN in 1 tensor: kernel.",
        "Left out: notes.txt. --attach keeps a file with a model, and --bundle makes one version of a whole folder.",
        "error: absent.onnx does not exist.",
        "2 models pushed, 1 failed.",
    ]
    assert cli.json("show", "nan", "--tensors")["graphs"][0]["tensors"][0]["mean"] is None


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_file_name_that_is_not_utf8_still_gives_json(cli, workspace):
    (workspace / os.fsdecode(b"caf\xe9.txt")).touch()
    assert [pushed["name"] for pushed in cli.json("push", ".")["pushed"]] == ["net"]


def test_summary_does_not_count_the_unchanged_as_pushed(cli, workspace):
    cli("push", "net.onnx")
    (workspace / "twin.onnx").write_bytes((workspace / "net.onnx").read_bytes())
    assert "1 model pushed, 1 unchanged, 0 failed." in cli("push", ".").stderr


def test_push_points_to_attach_and_to_the_model_that_a_generic_file_already_is(cli, workspace):
    (folder := workspace / "messy/Ext Data").mkdir(parents=True)
    file = (workspace / "net.onnx").rename(folder / "model.onnx")
    (folder / "tokenizer.json").write_text("{}")
    assert "tokenizer.json. --attach keeps a file with a model, and --bundle" in cli("push", "messy").stderr
    assert not cli("push", file, "--name", "chosen").stderr
    result = cli("push", file)
    assert result.stdout.startswith("Pushed model:1")
    assert "is also ext-data:1. To push to that model, add --name ext-data." in result.stderr


def test_a_push_that_replaces_a_lost_chunk_says_so(cli):
    cli("push", "net.onnx")
    for chunk in Path(os.environ["ONNX_REGISTRY_URL"], "store", "chunks").glob("*/*"):
        chunk.unlink()
    cli("verify", status=1)
    assert re.search(r"already net:1\n  Would send \d+ B that", cli("push", "net.onnx", "--dry-run").stdout)
    assert re.search(r"already net:1\n  Sent \d+ B that the registry lacked\.\n$", cli("push", "net.onnx").stdout)
    cli("verify")
