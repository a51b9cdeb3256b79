"""The program as it starts on Windows, whose shells pass `*` and `~` on unexpanded."""

import json
import subprocess
import sys
from pathlib import Path

from tests.support.models import conv, save

# Only these two modules see Windows: pathlib and others would fail on the rest of the pretence.
_AS_ON_WINDOWS = """
import os, sys, types, click.core, registry.cli.main as main
click.core.os = types.SimpleNamespace(**vars(os) | {"name": "nt"})
main.sys = types.SimpleNamespace(**vars(sys) | {"platform": "win32"})
main.run()
"""


def on_windows(*arguments, status=0):
    done = subprocess.run([sys.executable, "-c", _AS_ON_WINDOWS, *arguments, "--json"], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def test_paths_are_expanded_and_nothing_else_is(registry, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    monkeypatch.setenv("HOME", str(Path.cwd()))
    monkeypatch.setenv("USERPROFILE", str(Path.cwd()))
    for name in ("a", "b", "[ab]"):
        save(conv(), Path(f"nlp/{name}.onnx"))

    token = on_windows("token", "create", "t", "--role", "write", "--pattern", "nlp/*")
    assert token["patterns"] == ["nlp/*"]
    pushed = on_windows("push", "nlp/?.onnx", "-m", "~/$HOME/*")["pushed"]
    assert [model["name"] for model in pushed] == ["a", "b"]
    assert registry.show("a").message == "~/$HOME/*"
    assert len(on_windows("push", "nlp/[ab].onnx", "--name", "c")["pushed"]) == 1
    assert on_windows("show", "~/nlp/a*")["graphs"]
    assert "matches 3 files" in on_windows("show", "nlp/*", status=2)["error"]["message"]
    assert on_windows("push", "*.absent", status=1)["failed"][0]["code"] == "no-such-file"
