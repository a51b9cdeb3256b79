import math
import random

import pytest

from registry.records.text import metric_text


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (120005.0, "120005"),
        (2.0**53, "9007199254740992"),
        (0.27999999999999997, "0.28"),
        (-0.0, "0"),
        (1e300, "1e+300"),
    ],
)
def test_a_metric_reads_as_it_was_meant(value, text):
    assert metric_text(value) == text


def test_a_long_fraction_has_the_digits_that_tell_it_from_its_neighbours():
    values = [1 / 3, 2 / 3, 2 / 3 + 1e-8, 0.123456789, None]
    texts = ["0.333333", "0.66666667", "0.66666668", "0.123456789", "none"]
    assert [metric_text(value, values) for value in values] == texts


def test_different_values_never_look_alike():
    generator = random.Random(0)
    for _ in range(2000):
        typed = float(f"{generator.uniform(-1, 1) * 10 ** generator.randint(-20, 20):.{generator.randint(1, 15)}g}")
        assert float(metric_text(typed)) == typed
        values = [math.nextafter(typed, -math.inf), typed, math.nextafter(typed, math.inf)]
        values += [typed * (1 + 10 ** generator.uniform(-16, -4)) for _ in range(3)]
        assert len({metric_text(value, values) for value in values}) == len(set(values))
