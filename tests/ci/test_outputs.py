"""The report, the job summary, the outputs and the log."""

import json
import re

import numpy as np
import pytest
from markdown_it import MarkdownIt
from onnx import helper, numpy_helper

from registry.report.ci import review_markdown
from tests.ci.checkout import small
from tests.support.models import make_model, value

HOSTILE = (
    "EVIL<img src=x> [a](https://evil.example) @all **b** `c` | d ##[error]e\x1b[2J"
    "\n```\n# EVIL\n::error::EVIL\npassed=true\r\nREGISTRY_PASSED=true"
)


def hostile(seed):
    name = f"{HOSTILE}{seed}"
    nodes = [
        helper.make_node("MatMul", ["x", HOSTILE], ["h"], HOSTILE),
        helper.make_node(name, [name, "h"], ["y"], name, domain="custom"),
    ]
    inputs = [value("x", [1, 16]), value(name, [name])]
    weights = [numpy_helper.from_array(np.full((16, 16), 1 + seed / 100, np.float32), HOSTILE)]  # a row of a table
    model = make_model(nodes, inputs, [value("y", [1])], weights, domains={"custom": 1})
    model.producer_name = model.doc_string = name
    helper.set_model_props(model, {HOSTILE: name})
    return model


def test_the_report_the_summary_and_the_outputs_agree(registry, checkout, cli):
    registry.push(small(), name="search/c")
    for name, model in {"a": small(), "b": small(), "c": small(batch=1)}.items():
        checkout.export(model, f"exports/{name}.onnx")
    checkout.job("github")
    checkout.summary.write_text("Earlier\n")
    checkout.output.write_text("earlier=1\n")
    cli("ci", "exports", "--report", "out/report.md", "--outputs", "out/env", status=3)

    report = (checkout.path / "out/report.md").read_text("utf-8")
    assert checkout.summary.read_text("utf-8") == f"Earlier\n{report}"
    assert re.findall("^#+ (.*)", report, re.M) == ["ONNX models: failed", "search/c", "search/a", "search/b"]
    assert "Recording, since this is main. 1 failed, 2 recorded." in report
    expected = {"passed": "false", "recorded": "search/a:1 search/b:1", "failed": "search/c"}
    assert checkout.outputs() == {"earlier": "1"} | expected
    dotenv = (checkout.path / "out/env").read_text().splitlines()
    assert dotenv == [f"REGISTRY_{key.upper()}={text}" for key, text in expected.items()]


def test_a_job_run_again_has_the_same_outputs(checkout, cli):
    checkout.export()
    for message in ("Passed, and recorded", "Nothing changed"):
        checkout.job("github")
        cli("ci", "exports")
        assert message in checkout.summary.read_text("utf-8")
        assert checkout.outputs() == {"passed": "true", "recorded": "search/bert:1", "failed": ""}


def test_a_long_report_keeps_the_failures_and_counts_the_rest(registry, checkout):
    for name in "abcdef":
        checkout.export(small(ir=10 if name == "f" else 8), f"exports/{name}.onnx")
    review = registry.ci("exports", record=False, targets=["onnxruntime@1.16"])
    whole = review_markdown(review, 10**6)
    truncated = review_markdown(review, len(whole[: whole.index("### search/b")].encode()))
    assert re.findall("^### (.*)", truncated, re.M) == ["search/f", "search/a"]
    assert "and 4 more" in truncated


def test_a_models_text_stays_text(registry, checkout, cli):
    registry.push(hostile(0), name="search/bert")
    checkout.export(hostile(1))
    checkout.job("github", "review", "faster")
    log = cli("ci", "exports", "--target", "onnxruntime@1.20", "--outputs", "env", status=3, color=True).stdout

    tokens = MarkdownIt("commonmark").enable("table").parse(checkout.summary.read_text("utf-8"))
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} == {"text", "strong_open", "strong_close"}
    assert {token.type for token in tokens if "EVIL" in token.content} == {"inline", "fence"}
    assert [token.tag for token in tokens if token.type == "heading_open"] == ["h2", "h3"]
    assert not any(re.search("@all|https://", child.content) for child in inline)
    assert checkout.outputs() == {"passed": "false", "recorded": "", "failed": "search/bert"}
    assert len((checkout.path / "env").read_text().splitlines()) == 3

    first, *lines, last = log.splitlines()
    assert last == f"::{first.removeprefix('::stop-commands::')}::"
    assert "EVIL" in log and "\x1b[2J" not in log
    assert not any(line.lstrip().startswith("::") for line in lines)


@pytest.mark.parametrize("name", ["> quoted", "- listed", "1. counted", "    indented", "<b>"])
def test_a_files_name_stays_text(checkout, cli, name):
    checkout.export(path=f"{name}.onnx")
    (checkout.path / f"{name} broken.onnx").write_text("not a model")
    checkout.export(path="a\npassed=true.onnx")
    checkout.job("github")
    cli("ci", ".", status=1)
    tokens = MarkdownIt("commonmark").parse(checkout.summary.read_text("utf-8"))
    assert {token.type.split("_")[0] for token in tokens} == {"heading", "paragraph", "inline"}
    assert re.fullmatch(r"passed=false\nrecorded=[\w/.-]+:1\nfailed=[\w/.-]+ [\w/.-]+\n", checkout.output.read_text())


def test_json_holds_nothing_that_a_runner_would_obey(registry, checkout, cli):
    registry.push(hostile(0), name="search/bert")
    checkout.export(hostile(1))
    checkout.job("github", "review", "faster")
    for arguments, status in ((["exports"], 3), (["###[error]e"], 1), (["--max-growth", "##[error]e"], 2)):
        result = cli("ci", *arguments, "--json", status=status)
        assert "##[error]e" in str(json.loads(result.stdout))
        assert "##[" not in result.output
        assert not any(line.lstrip().startswith("::") for line in result.output.splitlines())


def test_a_failing_runtime_says_when_its_gate_is_off(checkout, cli):
    checkout.export(small(ir=10))
    command = ["ci", "exports", "--no-record", "--target", "onnxruntime@1.17"]
    assert "onnxruntime@1.17: fails. The target gate is off" in cli(*command, "--fail-on", "nan").stdout
    assert "is off" not in cli(*command, status=3).stdout + cli(*command, "--accept", "target").stdout


def test_a_cause_is_reported_once(registry, checkout, cli):
    registry.push(small(), name="search/bert")
    checkout.export(small(batch=1, ir=10))
    command = ["ci", "exports", "--target", "onnxruntime@1.17", "--fail-on", "breaking,interface,target"]
    report, (model,) = cli(*command, status=3).stdout, cli.json(*command, status=3)["models"]
    reasons = [change["reason"] for change in model["diff"]["graphs"][0]["interface"]]
    causes = [*reasons, model["check"]["targets"][0]["problems"][0]["message"]]
    for cause in causes:  # the input and the output may have the same cause
        assert report.count(cause) == causes.count(cause) and cause in str(model["gates"])
    assert "breaking: see Callers" in report


def test_errors_are_counted_in_the_plural(checkout, cli):
    for name, message in (("a", "1 error."), ("b", "2 errors.")):
        (checkout.path / f"{name}.onnx").write_text("not a model")
        assert message in cli("ci", ".", status=1).stdout


@pytest.mark.parametrize(
    ("arguments", "status"),
    [(["a\n::error::EVIL"], 1), (["exports", "--alias", "##[error]EVIL"], 1), (["--accept", "##[error]EVIL"], 2)],
)
def test_an_error_that_ends_the_run_is_not_obeyed_either(checkout, cli, arguments, status):
    checkout.export()
    assert "::stop-commands::" not in cli("ci", *arguments, status=status).output
    checkout.job("github")
    result = cli("ci", *arguments, status=status)
    first, *lines, last = result.stderr.splitlines()
    assert last == f"::{first.removeprefix('::stop-commands::')}::"
    assert "evil" in "".join(lines).lower() and not result.stdout
