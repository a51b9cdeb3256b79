"""Geometry for the drawings. The templates turn it into SVG."""

from collections.abc import Sequence

from registry.records.graph import Tensor


def trend(
    points: Sequence[tuple[int, float]], width: int, height: int, *, from_zero: bool = False
) -> list[tuple[float, float]]:
    """Scales (version, value) points to coordinates in a box of `width` by `height`."""

    def spread(values: Sequence[float], length: int, *also: float) -> list[float]:
        low, high = min([*values, *also]) / 2, max(values) / 2  # halved, so that their distance cannot overflow
        return [length * ((value / 2 - low) / (high - low) if high > low else 0.5) for value in values]

    versions, values = [point[0] for point in points], [point[1] for point in points]
    across = spread(versions, width)
    up = spread(values, height, 0) if from_zero else spread(values, height)
    return [(round(x, 1), round(height - y, 1)) for x, y in zip(across, up, strict=True)]


def value_range(tensor: Tensor) -> list[float]:
    """Returns the start and length of two bars, min to max and mean ± std, on a scale of 100 with zero at 50."""
    low, high, mean, std = (value or 0 for value in (tensor.min, tensor.max, tensor.mean, tensor.std))
    limit = max(abs(low), abs(high)) or 1
    places = [50 + 49 * (value / limit) for value in (low, high, max(low, mean - std), min(high, mean + std))]
    return [
        round(number, 1)
        for number in (places[0], max(1, places[1] - places[0]), places[2], max(1, places[3] - places[2]))
    ]
