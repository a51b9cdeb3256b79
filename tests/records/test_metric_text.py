import math
import random

import pytest

from registry.records.text import metric_text


@pytest.mark.parametrize(
    ("value", "text"),
    [(120005.0, "120005"), (2.0**53, "9007199254740992"), (0.27999999999999997, "0.28"), (-0.0, "0"), (1e300, "1e+300")],
)
def test_a_metric_reads_as_it_was_meant(value, text):
    assert metric_text(value) == text


def test_different_values_never_look_alike():
    generator = random.Random(0)
    for _ in range(2000):
        typed = float(f"{generator.uniform(-1, 1) * 10 ** generator.randint(-20, 20):.{generator.randint(1, 15)}g}")
        assert float(metric_text(typed)) == typed
        values = [math.nextafter(typed, -math.inf), typed, math.nextafter(typed, math.inf)]
        assert len({metric_text(value, values) for value in values}) == 3
