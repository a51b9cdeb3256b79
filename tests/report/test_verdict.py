"""The first line about a model says "safe to ship" only of what was run and compared."""

import numpy as np
import pytest
from onnx import helper, numpy_helper

from registry.report.ci import review_markdown, review_reports
from tests.support.models import make_model, save, value


def dense(weights, batch="batch", op="MatMul", domain=None):
    node = helper.make_node(op, ["x", "w"], ["y"], domain=domain)
    table = numpy_helper.from_array(weights.astype(np.float32), "w")
    domains = {domain: 1} if domain else None
    return make_model([node], [value("x", [batch, 32])], [value("y", [batch, 8])], [table], domains=domains)


WEIGHTS, OTHER = np.random.default_rng(0).normal(size=(2, 32, 8))
BASE, TUNED, CUSTOM = dense(WEIGHTS), dense(WEIGHTS + OTHER / 50), dense(WEIGHTS, op="Own", domain="example")
BUT = "Passed the gates, but "
CASES = {
    "equal": (BASE, BASE, {}, "Safe to ship: it runs, no caller breaks, and its outputs equal those of m:1."),
    "tuned": (BASE, TUNED, {}, "Safe to ship: it runs, no caller breaks, and its outputs differ from those of m:1"),
    "inverted": (BASE, dense(-WEIGHTS), {}, "Not safe to ship: the output y is inverted"),
    "accepted": (BASE, dense(-WEIGHTS), {"accept": "outputs"}, f"{BUT}only by accepting outputs."),
    "gate off": (BASE, dense(-WEIGHTS), {"fail_on": "runs"}, f"{BUT}its outputs disagree with those of m:1."),
    "breaks": (BASE, dense(WEIGHTS, 1), {"fail_on": "outputs"}, f"{BUT}it breaks callers"),
    "far": (BASE, dense(WEIGHTS + OTHER * 0.8), {}, f"{BUT}its outputs moved far from those of m:1"),
    "afresh": (BASE, dense(OTHER), {}, f"{BUT}it was trained afresh"),
    "not run": (BASE, dense(-WEIGHTS), {"run": False}, f"{BUT}it was not run"),
    "metric": (BASE, TUNED, {"metrics": {"accuracy": 0.09}}, f"{BUT}its accuracy went from 0.91 to 0.09."),
    "new": (None, BASE, {}, f"{BUT}there is no baseline"),
    "unknown": (None, CUSTOM, {}, f"{BUT}it could not be run here"),
    "constant": (None, dense(WEIGHTS * 0), {}, f"{BUT}it gives the same outputs for every input."),
    "invalid": (None, dense(WEIGHTS[:5]), {"run": False}, f"{BUT}its graph is invalid; it was not run"),
    "only outputs gated": (BASE, dense(WEIGHTS[:5]), {"fail_on": "outputs"}, "Not safe to ship: it does not load"),
    "no longer runs": (BASE, CUSTOM, {}, "Not safe to ship: "),
}


@pytest.mark.parametrize("case", CASES)
def test_the_verdict_promises_only_what_was_checked(registry, tmp_path, monkeypatch, case):
    baseline, model, settings, expected = CASES[case]
    monkeypatch.chdir(tmp_path)
    if baseline:
        registry.push(baseline, name="m", metrics={"accuracy": 0.91})
    review = registry.ci(save(model, tmp_path / "model.onnx"), name="m", record=False, **settings)
    overview, report = review_reports(review)
    (line,) = overview.parts[0].sections
    assert line.headline.startswith(expected)
    assert (line.tone == "good") == expected.startswith("Safe")
    is_unrun = case in ("not run", "unknown", "invalid")
    assert ("not run" in overview.summary) == is_unrun
    (gates,) = (section for section in report.parts[0].sections if section.title == "Gates")
    assert (gates.headline == "Passed without being run.") == is_unrun


def test_a_short_comment_keeps_verdicts_before_reports_and_says_what_it_cut(registry, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = [save(BASE, tmp_path / f"{name}.onnx") for name in "abc"]
    review = registry.ci(paths, prefix="p", record=False, run=False)
    whole = review_markdown(review, 10**6)
    verdicts = review_markdown(review, len(whole[: whole.index("### ")].encode()))
    assert verdicts.count(BUT) == 3
    assert verdicts.endswith("…and 3 more reports, which are in the job's log.\n")
    assert "and some verdicts" in review_markdown(review, whole.index("p/c"))
