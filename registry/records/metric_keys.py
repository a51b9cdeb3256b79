"""Picks the metrics that a list of versions shows."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from registry.records.text import fold, metric_text
from registry.records.versions import Hit


def matching_keys(hits: Iterable[Hit], patterns: Iterable[str]) -> list[str]:
    """The folded keys of the hits' metrics that match a pattern, in the order of the patterns."""
    present = dict.fromkeys(fold(key) for hit in hits for key in hit.metrics)
    matching = (key for pattern in patterns for key in present if key == pattern or fnmatchcase(key, pattern))
    return list(dict.fromkeys(matching))


def metric_cells(hit: Hit, keys: Iterable[str]) -> list[str]:
    """The hit's value for each key, or "" if it has none."""
    values = {fold(key): metric_text(value) for key, value in hit.metrics.items()}
    return [values.get(key, "") for key in keys]
