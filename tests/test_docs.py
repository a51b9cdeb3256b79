"""The docs' examples run and print what the docs show, and nothing that users can type is missing from them.

With UPDATE_DOCS=1, and without xdist, the real output is pasted into the pages wherever they differ.
"""

import inspect
import os
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from typing import get_args, get_type_hints

import click
import pytest
import urllib3
from msgspec import Struct

import registry as package
from registry.cli.main import main
from registry.index.schema import schema
from registry.index.search.filters import FILTERS
from registry.records.log import Action, Entry
from tests.support.models import mlp, save

ROOT = Path(__file__).parent.parent
PAGES = {path.name: path.read_text("utf-8") for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}
EVERYTHING = "\n".join(PAGES.values())
# These install things, or never return. The packaging, compose and server tests run them.
ELSEWHERE = ("pip ", "make ", "docker ", "git ", "export ", "python ")


# A block of code, and the block of its output right after it.
SHOWN = re.compile(r"^```(sh|python|sql)\n((?:(?!```).*\n)*)```\n\n```text\n((?:(?!```).*\n)*)```", re.MULTILINE)


def blocks(page, language):
    """The blocks that are not an example with its output."""
    return re.findall(rf"^```{language}\n(.*?)^```", SHOWN.sub("", PAGES[page]), re.DOTALL | re.MULTILINE)


def path_of(page):
    return ROOT / page if page == "README.md" else ROOT / "docs" / page


def run(*words, status=0):
    done = subprocess.run([sys.executable, *words], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8")
    assert done.returncode == status, done.stdout
    return done.stdout


def first_line_of_server(words):
    command = [sys.executable, "-m", "registry", *words, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            line = server.stdout.readline()
            assert urllib3.request("GET", f"{line.split()[-1]}/readyz", timeout=30).status == 200
        finally:
            server.terminate()
    return re.sub(r":\d+$", ":8000", line)


def output_of(language, code):
    if language == "python":
        return run("-c", code)
    if language == "sql":
        with closing(sqlite3.connect(Path(os.environ["ONNX_REGISTRY_URL"], "registry.db"))) as database:
            return "".join("|".join(map(str, row)) + "\n" for row in database.execute(code))
    output = ""
    for line in code.splitlines():
        program, *words = shlex.split(line, comments=True)
        assert program == "registry", line
        if words[0] == "serve":
            output += first_line_of_server(words)
        else:
            output += run("-m", "registry", *words, status=int(line.partition("# exits ")[2] or 0))
    return output


def comparable(output):
    """Without times, measurements of this machine, digests, tokens and column widths."""
    output = re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d", "TIME", output.replace("\\", "/"))
    output = re.sub(r"(Latency|Cost) .*|onnxruntime \S+ with .*", r"\1", output)
    output = re.sub(r"(sha256:|onnxreg_)[0-9a-f]+", r"\1", output)
    return [line.split() for line in output.splitlines()]


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A new user's empty folder, with no registry yet, and a copy of examples/."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ONNX_REGISTRY_URL", str(tmp_path / ".local/share/onnx-registry"))
    monkeypatch.setenv("LOGNAME", "you")
    monkeypatch.setenv("PYTHONUTF8", "1")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    shutil.copytree(ROOT / "examples", "examples")
    return tmp_path


@pytest.mark.parametrize("page", [page for page in PAGES if SHOWN.search(PAGES[page])])
def test_a_page_shows_the_real_output(page, home, cli):
    if page in ("README.md", "tutorial.md"):  # these start from nothing
        (install, make_models) = (shlex.split(line, comments=True) for line in blocks(page, "sh")[0].splitlines())
        assert install == ["pip", "install", ".[run]"]  # test_packaging.py runs it
        run(*make_models[1:])
    else:  # the others start after the tutorial's pushes
        run("examples/models.py", "models")
        for line in re.findall("^registry (push .*)", PAGES["tutorial.md"], re.MULTILINE):
            cli(*shlex.split(line))

    def check(example):
        language, code, shown = example.groups()
        real = output_of(language, code).replace(str(home), "/home/you")
        if os.environ.get("UPDATE_DOCS") and comparable(real) != comparable(shown):
            return f"```{language}\n{code}```\n\n```text\n{real}```"
        assert comparable(real) == comparable(shown), f"{code}prints:\n{real}"
        return example[0]

    if (updated := SHOWN.sub(check, PAGES[page])) != PAGES[page]:
        path_of(page).write_text(updated, "utf-8")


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
        assert [len(database.execute(query).fetchall()) for query in blocks("schema.md", "sql")] == [0]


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


def records_in(annotation, seen):
    """Adds the records that an annotation names, and those in their fields, to `seen`."""
    if inspect.isclass(annotation) and issubclass(annotation, Struct) and annotation not in seen:
        seen.add(annotation)
        for field, inner in get_type_hints(annotation).items():
            if (annotation, field) not in ((Entry, "files"), (Entry, "target")):  # only the journal has these
                records_in(inner, seen)
    for inner in get_args(annotation):
        records_in(inner, seen)


def test_every_field_of_a_result_is_in_its_row_of_the_python_page():
    results = set()
    for name, method in inspect.getmembers(package.Registry, inspect.isfunction):
        if not name.startswith("_"):
            records_in(inspect.signature(method).return_annotation, results)
    assert len(results) > 50
    rows = dict(re.findall(r"^\| `(\w+)` \| (.*)", PAGES["python.md"], re.MULTILINE))

    def row(name):
        base = re.match(r"the fields of `(\w+)`", rows.get(name, ""))
        return rows.get(name, "") + (row(base[1]) if base else "")

    fields = [(record.__name__, field) for record in results for field in record.__struct_fields__]
    assert sorted(f"{name}.{field}" for name, field in fields if f"`{field}`" not in row(name)) == []


def test_the_modules_that_the_architecture_page_names_exist():
    paths = re.findall(r"`([\w/]+\.py)`", PAGES["architecture.md"])
    assert [path for path in paths if not ((ROOT / path).exists() or (ROOT / "registry" / path).exists())] == []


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


@pytest.mark.parametrize("page", [*PAGES, "../CHANGELOG.md"])
def test_links_lead_somewhere(page):
    folder = path_of(page).parent
    for target, anchor in re.findall(r"]\((?!https?:)([^)#]*)#?([^)]*)\)", path_of(page).read_text("utf-8")):
        path = folder / (target or page)
        assert path.exists(), target
        if anchor:
            headings = re.findall("^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings], anchor
