"""The action and the examples, read from their files and run against a server."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.ci.checkout import RUNS, small
from tests.ci.mock_host import TOKEN
from tests.support.needs import unavailable

ROOT = Path(__file__).parents[2]
ACTION, WORKFLOW, GITLAB = (
    yaml.safe_load((ROOT / path).read_text())
    for path in ("action.yml", "examples/github-workflow.yml", "examples/gitlab-ci.yml")
)
EXAMPLE_INPUTS = WORKFLOW["jobs"]["export"]["steps"][-1]["with"]

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the steps need bash")


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def bash(text, variables):
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", text]
    return subprocess.run(command, env=variables, capture_output=True, text=True, timeout=120)


@pytest.fixture
def tools(tmp_path):
    """This checkout's `registry`, and a Python whose venv holds it and whose pip only notes what it is asked."""
    folder = tmp_path / "tools bin"
    script(folder / "registry", f'PYTHONPATH={shlex.quote(str(ROOT))} exec "{sys.executable}" -m registry "$@"')
    script(
        folder / "python",
        f"""case "$2" in
          venv) mkdir -p "$3/bin" && cp "{folder}"/* "$3/bin" ;;
          pip) echo "$@" > "{tmp_path}/installed" ;;
        esac""",
    )
    return folder


@pytest.fixture
def action(checkout, tools, tmp_path):
    """Runs the steps as GitHub's runner does. Returns the last step's result, and the action's outputs.

    `context` has the values of expressions such as `github.token`.
    """

    def run(context=(), **inputs):
        known = dict(context)
        runner = {name: text for name, text in os.environ.items() if not re.match("ONNX_REGISTRY_(URL|TOKEN)", name)}
        runner |= {"RUNNER_TEMP": str(tmp_path / "runner temp"), "GITHUB_ACTION_PATH": str(ROOT)}
        runner |= {"HOME": str(tmp_path), "XDG_DATA_HOME": str(tmp_path)}  # where the default registry would be

        def filled(text):
            return re.sub(r"\$\{\{ (\S+) }}", lambda match: known.get(match[1], ""), text)

        known |= {f"inputs.{name}": filled(about.get("default", "")) for name, about in ACTION["inputs"].items()}
        known |= {f"inputs.{name}": text for name, text in (inputs | {"python": str(tools / "python")}).items()}
        for step in ACTION["runs"]["steps"]:
            checkout.output.write_text("")
            result = bash(filled(step["run"]), runner | {name: filled(text) for name, text in step["env"].items()})
            known |= {f"steps.{step['id']}.outputs.{name}": text for name, text in checkout.outputs().items()}
            if result.returncode:
                break
        return result, {name: filled(about["value"]) for name, about in ACTION["outputs"].items()}

    return run


def test_the_github_example_from_a_first_export_to_an_accepted_change(server, as_role, checkout, action, tmp_path):
    writer, reader = ({**EXAMPLE_INPUTS, "url": server.url, "token": as_role(role)} for role in ("write", "read"))
    checkout.export()
    checkout.job("github")
    result, outputs = action(**writer)
    assert (result.returncode, outputs) == (0, {"passed": "true", "recorded": "search/bert:1", "failed": ""}), (
        result.stderr
    )
    assert (tmp_path / "installed").read_text() == f"-m pip install --quiet {ROOT}[run]\n"
    assert server.local.show("search/bert").provenance["run"] == RUNS["github"]
    server.local.set_alias("search/bert", "production")

    checkout.export(small(batch=1))
    checkout.job("github", "review", "fixed-batch")
    result, outputs = action(**reader)
    assert (result.returncode, outputs) == (3, {"passed": "false", "recorded": "", "failed": "search/bert"}), (
        result.stderr
    )
    summary = checkout.summary.read_text("utf-8")
    assert "--accept breaking" in summary and "1.20: loads" in summary

    checkout.commit()
    checkout.job("github")
    result, outputs = action(**writer, accept="breaking, size")
    assert (result.returncode, outputs["recorded"]) == (0, "search/bert:2"), result.stderr
    run, push = server.local.log("search/bert", limit=2)
    assert (run.action, run.version, push.accepted) == ("run", 2, ["breaking"])
    assert [graph.verdict for graph in server.local.show("search/bert:2").runs[0].graphs] == ["runs"]


@pytest.mark.parametrize(
    ("inputs", "arguments"),
    [
        ({}, ["--"]),
        ({"comment": "true", "run": "false"}, ["--no-run", "--comment", "--"]),
        ({"accept": "size\nfiles:my labels.json"}, ["--accept=size", "--accept=files:my labels.json", "--"]),
        ({"metrics": "f1=0.9", "require": "f1>=0.8\n"}, ["--metric=f1=0.9", "--require=f1>=0.8", "--"]),
        ({"record": "true"}, ["--record", "--"]),
        ({"record": "false", "targets": "a\n\n  b\n"}, ["--no-record", "--target=a", "--target=b", "--"]),
        ({"paths": "my models\n--record\n*\n"}, ["--", "my models", "--record", "*"]),
        ({"against": '"; echo $(id)', "paths": "`id`"}, ['--against="; echo $(id)', "--", "`id`"]),
    ],
)
def test_inputs_become_arguments_and_never_commands(checkout, action, tools, inputs, arguments):
    script(tools / "registry", r'printf "%s\n" "$@"')
    checkout.job("github")
    result, _ = action(url="unused", token="unused", **{"comment": "false"} | inputs)
    assert result.stdout.splitlines() == ["ci", *arguments]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"url": ""}, "url input"),
        *(({"url": "x", name: "yes"}, f"{name} input") for name in ("record", "run", "comment")),
    ],
)
def test_the_action_stops_at_a_wrong_input(checkout, action, tools, inputs, message):
    script(tools / "registry", "echo ran")
    checkout.job("github")
    result, _ = action(**inputs)
    assert result.returncode and message in result.stderr and not result.stdout


@pytest.mark.parametrize("host", ["github"], indirect=True)
def test_the_action_comments_once_for_each_entry_of_a_matrix(host, checkout, action, tmp_path):
    assert WORKFLOW["permissions"]["pull-requests"] == "write"
    checkout.export()
    for run, entry in ((7, "3.12"), (7, "3.13"), (8, "3.12")):
        host.start_job(checkout, run, GITHUB_TOKEN="")
        context = {"github.token": TOKEN, "toJSON(matrix)": f'{{"python": "{entry}"}}'}
        result, _ = action(context, url=str(tmp_path / "registry"), paths="exports", run="false")
        assert result.returncode == 0, result.stderr
    assert [re.search(r"runs/(\d)", body)[1] for body in host.bodies()] == ["8", "7"]


def test_only_a_fork_may_lack_the_address(checkout, action):
    checkout.export()
    checkout.job("github", "review", "faster", event={"pull_request": {"head": {"repo": {"full_name": "ada/search"}}}})
    head = "github.event.pull_request.head.repo.full_name"
    assert "url input" in action({head: "acme/search"}, paths="exports")[0].stderr
    result, outputs = action({head: "ada/search"}, paths="exports", record="true")
    assert (result.returncode, outputs["recorded"]) == (0, ""), result.stderr
    assert "no model was compared with a baseline" in checkout.summary.read_text("utf-8")


def run_gitlab_script(tools):
    variables = os.environ | {"PATH": f"{tools}{os.pathsep}{os.environ['PATH']}"}
    return bash("\n".join(GITLAB["models"]["script"]), variables)


@pytest.mark.parametrize("system", ["gitlab", "jenkins"])
def test_the_gitlab_examples_script(server, as_role, checkout, tools, system):
    artifacts = GITLAB["models"]["artifacts"]
    report, dotenv = Path(*artifacts["paths"]), Path(artifacts["reports"]["dotenv"])
    as_role("write")
    checkout.export()
    checkout.job(system)
    result = run_gitlab_script(tools)
    assert result.returncode == 0, result.stderr
    assert "REGISTRY_RECORDED=search/bert:1\n" in dotenv.read_text()
    assert server.local.show("search/bert").provenance["run"] == RUNS[system]
    server.local.set_alias("search/bert", "production")

    as_role("read")
    checkout.export(small(batch=1))
    checkout.job(system, "review", "fixed-batch")
    assert run_gitlab_script(tools).returncode == 3
    assert dotenv.read_text() == "REGISTRY_PASSED=false\nREGISTRY_RECORDED=\nREGISTRY_FAILED=search/bert\n"
    assert "--accept breaking" in report.read_text("utf-8")


@pytest.mark.parametrize("host", ["gitlab"], indirect=True)
def test_the_gitlab_example_comments(host, checkout, tools):
    checkout.export()
    host.start_job(checkout)
    assert run_gitlab_script(tools).returncode == 0
    assert ["search/bert" in body for body in host.bodies()] == [True]


def test_a_merge_request_that_is_not_given_the_protected_address_fails(checkout, tools, monkeypatch):
    script(tools / "registry", "echo ran")
    monkeypatch.delenv("ONNX_REGISTRY_URL")
    result = run_gitlab_script(tools)
    assert result.returncode and "ONNX_REGISTRY_URL" in result.stderr and not result.stdout


def actionlint(*paths):
    if not shutil.which("actionlint"):
        unavailable("actionlint is not installed")
    result = subprocess.run(["actionlint", "-no-color", *paths], capture_output=True, text=True, timeout=60)
    return result.returncode, result.stdout + result.stderr


def test_actionlint_passes_our_workflow_and_the_example():
    assert actionlint(ROOT / ".github/workflows/test.yml", ROOT / "examples/github-workflow.yml") == (0, "")


def test_actionlint_holds_the_example_to_the_actions_metadata(checkout):
    shutil.copy(ROOT / "action.yml", checkout.path)
    (workflow := checkout.path / ".github/workflows/models.yml").parent.mkdir(parents=True)
    text = (ROOT / "examples/github-workflow.yml").read_text()
    text = text.replace("uses: OWNER/onnx-registry@main", "id: models\n        uses: ./")
    text += "".join(f"      - run: echo '${{{{ steps.models.outputs.{name} }}}}'\n" for name in ACTION["outputs"])
    workflow.write_text(text)
    assert actionlint(workflow) == (0, "")
    workflow.write_text(text.replace("against:", "baseline:"))
    assert 'input "baseline" is not defined' in actionlint(workflow)[1]
