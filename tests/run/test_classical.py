import pytest

from tests.run.models import pipeline
from tests.support.classical import forest, renumbered_forest


@pytest.mark.parametrize(
    ("old", "new", "change", "fails"),
    [
        (forest(), forest(1), "fine-tuned", False),
        (forest(), forest(1, 24), "fine-tuned", False),
        (forest(), renumbered_forest(), "same-weights", True),
        (forest(), forest(nodes_values=[0.0] * 60), "same-weights", True),
        (pipeline(scaler=False), pipeline(), "same-weights", True),
    ],
    ids=["refitted", "more trees", "renumbered", "wiped", "a step added"],
)
def test_only_new_values_count_as_training(registry, old, new, change, fails):
    for model in (old, new):
        registry.push(model, name="model")
    diff = registry.diff("model:1", "model:2", run=True, fail_on="outputs")
    assert (diff.graphs[0].run.change, bool(diff.failed_on)) == (change, fails)
