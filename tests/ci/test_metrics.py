"""Metrics in diffs, reviews and promotions, and `--require`."""

import json

import pytest

from registry import BadInput, GateFailed, Unavailable
from registry.ci.requirements import parse_requirement, unmet
from registry.protocol.requests import Show
from registry.records.diff import Compared
from tests.ci.checkout import small

CI = ("ci", "exports", "--no-run")


@pytest.fixture
def two_versions(registry):
    registry.push(small(), name="bert", alias="production", metrics={"accuracy": 0.91, "f1": 0.5})
    registry.push(small(1), name="bert", metrics={"accuracy": 0.09})


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
def test_a_diff_shows_both_sides(two_versions, cli, form):
    report = cli("diff", "bert:1", "bert:2", "--format", form).stdout.replace("\\", "")
    assert all(text in report for text in ("accuracy", "0.91", "0.09", "-0.82", "1 only on the old version"))


def test_a_diff_through_a_server_has_the_metrics_of_the_moment(server, as_role, checkout, cli):
    server.local.push(small(), name="bert", metrics={"accuracy": 0.91})
    server.local.push(small(1), name="bert")
    as_role("read")
    for accuracy in (0.5, 0.09):
        server.local.tag("bert:2", metrics={"accuracy": accuracy})
        diff = cli.json("diff", "bert:2")
        assert (diff["old"]["metrics"], diff["new"]["metrics"]) == ({"accuracy": 0.91}, {"accuracy": accuracy})
    diff = cli.json("diff", "bert:1", checkout.export(), "--run")
    assert (diff["old"]["metrics"], diff["new"]["metrics"]) == ({"accuracy": 0.91}, {})


def test_a_promotion_shows_both_sides_whether_or_not_it_is_made(two_versions, registry, cli):
    command = ["alias", "set", "bert:2", "production"]
    refusal = cli(*command, "--require", "accuracy>=baseline-0.01", status=3).stderr
    assert "accuracy is 0.09, and must be >= 0.9 (bert:1 has 0.91)" in refusal and "f1 0.5 → none" in refusal
    assert registry.show("bert:production").version == 1
    assert "accuracy 0.91 → 0.09" in cli(*command).stdout
    back = registry.set_alias("bert:1", "production", require=["accuracy>baseline", "bert:f1>=0.5"])
    assert (back.version, back.metrics["accuracy"], back.previous_metrics) == (1, 0.91, {"accuracy": 0.09})


def test_an_alias_that_moved_is_no_failure_if_the_metrics_cannot_be_read(two_versions, registry, monkeypatch):
    def call_unless_show(request, call=registry._backend.call):
        if isinstance(request, Show):
            raise Unavailable("The server has gone.")
        return call(request)

    monkeypatch.setattr(registry._backend, "call", call_unless_show)
    promoted = registry.set_alias("bert:2", "production")
    assert promoted.version == 2 and "The server has gone." in promoted.warnings[0].message


def test_a_first_promotion_needs_the_metric_and_says_what_it_could_not_check(two_versions, registry, cli):
    with pytest.raises(GateFailed, match="no metric f1"):
        registry.set_alias("bert:2", "canary", require="f1>=baseline")
    assert "no baseline" in cli("alias", "set", "bert:1", "canary", "--require", "f1>=baseline").stderr


def test_a_promotion_gated_on_metrics_takes_the_projects_requirements(two_versions, registry, checkout):
    with pytest.raises(BadInput, match="nothing to check"):
        registry.set_alias("bert:2", "production", fail_on="metrics")
    with pytest.raises(BadInput, match="brt"):
        registry.set_alias("bert:2", "production", require="brt:accuracy>0.9")
    (checkout.path / "pyproject.toml").write_text('tool.onnx-registry.require = ["other:f1>0", "accuracy>0.9"]')
    with pytest.raises(GateFailed, match=r"metrics: accuracy is 0.09, and must be > 0.9\n"):
        registry.set_alias("bert:2", "production", fail_on="metrics")


@pytest.mark.parametrize(
    ("text", "value", "is_met"),
    [
        ("m>=0.9", 0.9, True),
        ("m > 0.9", 0.9, False),
        ("m<=-1e-3", -0.001, True),
        ("m>=baseline-0.1", 0.7, True),  # in floats, 0.8 - 0.1 is more than 0.7
        ("m>=baseline-0.1", 0.6999, False),
        ("m<baseline", 0.8, False),
        ("m <= baseline + 5%", 0.84, True),
        ("m <= baseline + 5%", 0.841, False),
        ("other>0", 1.0, False),
    ],
)
def test_requirements(text, value, is_met):
    assert (not unmet([parse_requirement(text)], {"m": value}, Compared("net:1", "", 0, {"m": 0.8}))) is is_met


@pytest.mark.parametrize("text", ["accuracy", "accuracy=0.9", ">=1", "a>=nan", "a>=baseline*2", "a>=90%", "bert:>1"])
def test_a_malformed_requirement_is_wrong_usage(cli, text):
    for command in (CI, ("alias", "set", "bert", "production")):
        assert "not a requirement" in cli(*command, "--require", text, status=2).stderr


def test_ci_holds_a_model_to_its_requirements(registry, checkout, cli):
    def gates(*options, status=3):
        (model,) = cli.json(*CI, "--fail-on", "nan", *options, status=status)["models"]
        return " ".join(note["message"] for note in (*model["gates"], *model["warnings"]))

    (checkout.path / "pyproject.toml").write_text('tool.onnx-registry.require = ["accuracy>=baseline-0.01"]')
    checkout.export()
    assert "has no metric accuracy (did you mean acuracy?)" in gates("--metric", "acuracy=0.91")
    assert "not checked, as there is no baseline" in gates("--metric", "accuracy=0.91", status=0)
    checkout.export(small(1))
    assert "search/bert:1 has no metric f1" in gates("--metric", "f1=1", "--require", "f1>=baseline")
    assert "accuracy is 0.09" in gates("--metric", "accuracy=0.09")
    review = registry.ci("exports", run=False, metrics={"accuracy": 0.9}, require="accuracy>=0.9")
    diff = review.models[0].diff
    assert (review.passed, diff.old.metrics, diff.new.metrics) == (True, {"accuracy": 0.91}, {"accuracy": 0.9})


def test_each_model_gets_its_own_metrics(registry, checkout, cli):
    for name in "abc":
        checkout.export(path=f"exports/{name}.onnx")
    for wrong in (["--metric", "f1=0.5"], ["--metric", "d:f1=0.5"], ["--require", "d:f1>0"]):
        assert "search/a" in cli(*CI, *wrong, status=1).stderr
    assert not registry.models()
    metrics = ["--metric", "a:f1=0.5", "--metric", "search/b:val:f1=0.6", "--metric", "*:f1=0.1"]
    review = cli.json(*CI, *metrics, "--require", "a:f1>=0.5", "--require", "c:f1>=0.5", status=3)
    assert [model["status"] for model in review["models"]] == ["recorded", "recorded", "failed"]
    assert [registry.show(f"search/{name}").metrics for name in "ab"] == [{"f1": 0.5}, {"f1": 0.1, "val:f1": 0.6}]


def test_a_metrics_file_belongs_to_the_one_model_beside_it(registry, checkout, cli):
    for path in ("a.onnx", "b.onnx", "c/model.onnx", "d/model.onnx"):
        checkout.export(path=f"exports/{path}")
    files = {
        "metrics.json": {"whose": 1},
        "a.metrics.json": {"f1": 0.5, "loss": 2},
        "c/metrics.json": {"test": {"f1": 0.7}, "split": "test", "loss": float("nan")},
        "d/metrics.json": [1],
    }
    for path, content in files.items():
        (checkout.path / "exports" / path).write_text(json.dumps(content))
    review = cli.json(*CI, "--metric", "a:loss=1")
    metrics = [registry.show(f"search/{name}").metrics for name in "abcd"]
    assert metrics == [{"f1": 0.5, "loss": 1}, {}, {"test.f1": 0.7}, {}]
    warnings = [str(model["warnings"]) for model in review["models"]]
    assert "split, loss" in warnings[2] and "not a JSON object" in warnings[3]
    assert review["left_out"] == ["exports/metrics.json"]


def test_a_bundles_metrics_file_changes_without_acceptance(registry, checkout, cli):
    for seed in (0, 1):
        checkout.export(small(seed))
        (checkout.path / "exports/bert/metrics.json").write_text(json.dumps({"f1": seed}))
        cli("ci", "exports/bert", "--bundle", "--no-run")
        assert registry.show("search/bert").metrics == {"f1": seed}
