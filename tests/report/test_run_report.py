import pytest

from registry.records.run import GraphRun, Latency, OutputComparison, RunComparison
from registry.report.run import comparison_section, side_by_side

RAN = GraphRun("a.onnx", "runs", [], latency_ms=Latency(1, 1))


@pytest.mark.parametrize(("max_abs", "says"), [(0, "are equal"), (0.1, "agree as a lower precision allows")])
def test_equal_outputs_are_not_put_down_to_precision(max_abs, says):
    comparison = RunComparison("generated", [], RAN, RAN, change="precision")
    comparison.outputs = [OutputComparison("y", max_abs, max_abs, 1, 1)]
    assert comparison_section(comparison, False).headline == f"The outputs {says}, on generated inputs."


def test_a_variant_that_fails_is_not_said_to_have_another_signature():
    headline = side_by_side([RAN, GraphRun("b.onnx", "fails", [])]).headline
    assert headline == "No two ran on the same inputs, so none are compared."
