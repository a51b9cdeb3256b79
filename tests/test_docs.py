"""The docs' examples run, and nothing that users can type is missing from them."""

import os
import re
import shlex
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import click
import pytest

import registry as package
from registry.cli.main import main
from registry.index.schema import schema
from registry.index.search.filters import FILTERS
from registry.records.log import Action
from tests.support.models import mlp, save

ROOT = Path(__file__).parent.parent
PAGES = {path.name: path.read_text("utf-8") for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}
EVERYTHING = "\n".join(PAGES.values())
# These install things, or never return. The packaging, compose and server tests run them.
ELSEWHERE = ("pip ", "make ", "docker ", "git ", "export ", "python ")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE)


@pytest.fixture
def workspace(tmp_path, monkeypatch, server):
    """The files and the models that the examples speak of."""
    monkeypatch.chdir(tmp_path)
    save(mlp(9), tmp_path / "model.onnx")
    for seed, name in enumerate(("exports/small/model.onnx", "whisper/encoder.onnx", "whisper/decoder.onnx")):
        save(mlp(seed, width=4), tmp_path / name)
    (tmp_path / "tokenizer.json").write_text("{}")
    (tmp_path / "npu-ops.txt").write_text(blocks("runtimes.md", "text")[0])
    for seed, alias in enumerate(("production", (), "staging")):
        server.local.push(mlp(seed), name="bert", alias=alias)
    server.local.push("whisper", bundle=True)
    with package.Registry.open("old-registry") as old:
        old.push("model.onnx", name="moved")
    return server


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh")])
def test_the_commands_of_a_page_run_in_order(page, workspace, cli):
    folder, setup = os.environ["ONNX_REGISTRY_URL"], ""
    for line in "".join(blocks(page, "sh")).splitlines():
        if line.startswith("registry "):
            line = re.sub(r"https://models\.example\.com|http://127\.0\.0\.1:8000", workspace.url, line)
            _, *words = shlex.split(line.partition(" > ")[0].replace("$ONNX_REGISTRY_URL", folder), comments=True)
            if words[0] == "serve":
                main.commands["serve"].make_context("serve", words[1:])
            else:
                cli(*words, input=workspace.token)
        elif line.startswith("auth="):
            setup = line
        elif line.startswith("curl "):
            variables = {"ONNX_REGISTRY_URL": workspace.url, "ONNX_REGISTRY_TOKEN": workspace.token}
            subprocess.run(["bash", "-c", f"{setup}\n{line} --fail --silent"], env=os.environ | variables, check=True)
        else:
            assert line.startswith(ELSEWHERE), line


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_the_python_of_a_page_runs(page, workspace, tmp_path):
    hub = {"HF_ENDPOINT": workspace.url, "HF_TOKEN": workspace.token, "HF_HOME": str(tmp_path / "hub")}
    for code in blocks(page, "python"):
        done = subprocess.run([sys.executable, "-c", code], env=os.environ | hub, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


def test_the_move_to_postgresql_and_s3_runs(workspace, team_services, cli, monkeypatch):
    (example,) = (block for block in blocks("operations.md", "sh") if "ONNX_REGISTRY_STORAGE" in block)
    with team_services.registry() as ours:
        for name in ours.keys() - {"ONNX_REGISTRY_DATABASE", "ONNX_REGISTRY_STORAGE"}:
            monkeypatch.setenv(name, ours[name])
        for program, *words in (shlex.split(line, comments=True) for line in example.splitlines()):
            if program == "export":
                name, _, value = words[0].partition("=")
                monkeypatch.setenv(name, ours.get(name, value))
            else:
                cli(*words)
        assert not Path(os.environ["ONNX_REGISTRY_URL"]).exists()
        monkeypatch.delenv("ONNX_REGISTRY_URL")  # as server.md starts the server
        assert Path(cli.json("pull", "moved")["path"]).read_bytes() == Path("model.onnx").read_bytes()
        assert [token["name"] for token in cli.json("token", "list")["tokens"]] == ["alice"]


def test_the_sql_examples_run(workspace):
    with closing(sqlite3.connect(Path(os.environ["ONNX_REGISTRY_URL"], "registry.db"))) as database:
        assert [len(database.execute(query).fetchall()) for query in blocks("schema.md", "sql")] == [0, 10]


def commands(group=main, prefix=""):
    for name, command in group.commands.items():
        yield f"{prefix}{name}", command
        if isinstance(command, click.Group):
            yield from commands(command, f"{name} ")


def test_every_command_setting_key_table_and_method_is_in_the_docs():
    source = "\n".join(path.read_text("utf-8") for top in ("registry", "cli") for path in (ROOT / top).rglob("*.py"))
    wanted = {
        EVERYTHING: [name for name, _ in commands()] + re.findall(r"ONNX_REGISTRY_[A-Z_]+", source),
        PAGES["search.md"]: [f"`{key}:`" for key in FILTERS],
        PAGES["schema.md"]: [f"`{table}`" for table in schema.tables],
        PAGES["storage.md"]: [f"`{action}`" for action in Action.__args__],
        PAGES["python.md"]: [name for name in (*package.__all__, *vars(package.Registry)) if not name.startswith("_")],
    }
    assert [word for text, words in wanted.items() for word in words if word not in text] == []


def test_the_examples_in_help_are_valid_usage():
    examples = [
        line for _, command in commands() for line in re.findall(r"^\s*registry (.*)", command.help, re.MULTILINE)
    ]
    assert len(examples) > 50
    for example in examples:
        command, words = main, shlex.split(re.split(" [<|] ", example)[0], comments=True)
        while isinstance(command, click.Group):
            command = command.commands[words.pop(0)]
        command.make_context(command.name, words)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    folder = ROOT if page == "README.md" else ROOT / "docs"
    for target, anchor in re.findall(r"]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        path = folder / (target or page)
        assert path.exists(), target
        if anchor:
            headings = re.findall("^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings], anchor
