import json
import os
import subprocess
import sys
from pathlib import Path

import click
import pytest

from registry.cli.main import main
from tests.support.models import conv, mlp


def commands(group=main, path=()):
    for name, command in group.commands.items():
        yield (*path, name)
        if isinstance(command, click.Group):
            yield from commands(command, (*path, name))


@pytest.mark.parametrize("path", list(commands()), ids=" ".join)
def test_help_leads_with_an_example_and_offers_json(cli, path):
    text = cli(*path, "--help").stdout
    assert f"registry {' '.join(path)}" in text.split("\n\n")[1]
    assert "--json" in text or "Commands:" in text


def imports_of(*arguments):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "registry", *arguments],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        check=True,
    )
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in result.stderr.splitlines()}, result.stdout


def test_help_imports_nothing_heavy():
    imported, printed = imports_of("--help")
    assert "click" in imported
    assert not imported & {"numpy", "onnx", "google", "ml_dtypes", "sqlalchemy", "alembic", "flask", "zstandard"}
    assert "Commands:" in printed


@pytest.mark.parametrize("command", ["search runs-on:onnxruntime", "show net", "check net", "list", "log", "pull net"])
def test_commands_that_parse_no_model_do_not_import_onnx(registry, command):
    registry.push(mlp(), name="net")
    imported, printed = imports_of(*command.split())
    assert "sqlalchemy" in imported and printed
    assert not imported & {"onnx", "google", "alembic", "flask"}


def test_failure_is_exit_one_with_a_message_on_stderr_or_json_on_stdout(cli):
    cli("list")  # creates the registry
    for command, code in {
        "show absent": "no-such-model",
        "pull absent": "no-such-model",
        "list absent": "no-such-model",
        "alias set absent production": "no-such-model",
        "tag set absent a=b": "no-such-model",
        "reindex absent": "no-such-model",
        "search opest:17": "bad-query",
        "ops (": "bad-query",
        "push net.onnx --name a/b/c": "bad-name",
    }.items():
        plain, structured = cli(*command.split(), status=1), cli(*command.split(), "--json", status=1)
        error = json.loads(structured.stdout)["error"]
        assert (error["code"], structured.stderr) == (code, "")
        assert (plain.stdout, plain.stderr) == ("", f"error: {error['message']}\n")


@pytest.mark.parametrize(
    "command",
    [
        "nonsense",
        "--nonsense",
        "push",
        "push net.onnx --tag novalue",
        "push net.onnx --metric f1=high",
        "pull net --format pdf",
        "search --limit 0",
        "search --nonsense",
        "alias rm net",
        "tag set net",
    ],
)
def test_wrong_usage_is_exit_two(cli, command):
    result = cli(*command.split(), status=2)
    assert result.stdout == ""
    assert "Error:" in result.stderr
    assert cli.json(*command.split(), status=2)["error"]["code"] == "wrong-usage"


def test_registry_and_json_may_come_before_or_after_the_command(cli):
    cli("--registry", "other", "push", "net.onnx")
    assert len(json.loads(cli("--json", "list", "--registry", "other").stdout)["models"]) == 1
    assert cli.json("list")["models"] == []


def test_registry_that_is_a_file_is_an_error_without_a_traceback(cli):
    assert "net.onnx" in cli("list", "--registry", "net.onnx", status=1).stderr


def test_colour_is_only_for_a_terminal(cli):
    assert "\x1b" not in cli("show", "net.onnx").output
    assert "\x1b[1m" in cli("show", "net.onnx", color=True).output


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completion_prints_a_script(cli, shell):
    script = cli("completion", shell).stdout
    assert f"_REGISTRY_COMPLETE={shell}_complete" in script
    assert "\\n" not in script.splitlines()[0]


def test_completion_offers_commands_models_versions_and_files(cli, registry):
    registry.push(conv(), name="Bert", alias="production")

    def offered(line):
        words = f"registry {line}"
        env = {"_REGISTRY_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
        return cli(env=env, prog_name="registry").stdout.split()

    assert offered("pul") == ["plain,pull"]
    assert offered("pull be") == ["plain,Bert"]
    assert offered("pull bert:") == ["plain,bert:production", "plain,bert:1"]
    assert offered("pull absent:") == []
    assert offered("pull --registry other be") == []
    assert offered("show ./n") == ["file,./n"]


def test_a_command_loads_no_other_command_and_exit_functions_still_run():
    program = (
        "import atexit, sys; from registry.cli.main import run; import registry.api as api;"
        "report = lambda: print(*sorted(sys.modules), end='');"
        "api.Registry.models = lambda _: atexit.register(report) and sys.exit(3); run()"
    )
    done = subprocess.run(
        [sys.executable, "-c", program, "list"],
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONUNBUFFERED": ""},
    )
    assert done.returncode == 3
    assert {"registry.cli.list", "registry.cli.push"} & set(done.stdout.split()) == {"registry.cli.list"}
