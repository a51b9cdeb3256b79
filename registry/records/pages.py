"""Responses for the web UI's pages. Their size is bounded, however large the registry is."""

from msgspec import Struct

from registry.records.diff import Kind
from registry.records.graph import Tensor
from registry.records.versions import Hit

FACETS = ("op", "opset", "domain", "producer", "dtype", "has", "format")


class Facets(Struct):
    counts: dict[str, dict[str, int]]
    """For each search key and value, how many of the matching versions have it. Most common first."""
    metrics: list[str] = []
    """The metrics that any of them has, in lower case."""


class Vocabulary(Struct):
    keys: dict[str, str]
    """Each search key, and what it means."""
    values: dict[str, list[str]]
    examples: dict[str, str] = {}
    """A term for each key."""
    incomplete: list[str] = []
    """The keys that have more values than are listed. Ask with `containing` for the others."""


class PagePosition(Struct):
    offset: int
    """How many results come before the page."""
    previous: str | None
    """The cursor of the page before it, or None if that is the first."""


class TimelineStep(Struct):
    hit: Hit
    previous: int | None
    changes: list[Kind]
    metrics: dict[str, float]


class Timeline(Struct):
    name: str
    total: int
    steps: list[TimelineStep]
    next: str | None
    aliases: dict[str, int]
    protected: list[str]
    series: dict[str, list[tuple[int, float]]]
    """(version, value) pairs of the most recent versions, for `size`, `params`, `max_params` and each `metric:KEY`."""
    rollbacks: dict[str, int] = {}
    """Where a rollback would move each alias that has a version to go back to."""
    no_rollback: dict[str, str] = {}
    """Why each of the other aliases cannot be rolled back."""
    metrics: list[str] = []
    """The keys of the metrics that any of the model's versions has."""


class TensorPage(Struct):
    total: int
    tensors: list[Tensor]
    next: str | None
