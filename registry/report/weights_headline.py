"""The first line of a diff's weights section: what share of the parameters had each outcome."""

from collections.abc import Iterator, Sequence

import numpy as np

from registry.records.tensor_changes import Outcome, TensorChange, TensorChanges
from registry.records.text import percent_text, plural
from registry.records.units import count_text
from registry.report.document import Section
from registry.report.weight_groups import changed_scales, distance_text, times_changed, weights_that_were

_SHARES: dict[Outcome, str] = {
    "rearranged": "the same values, rearranged",
    "moved": "moved",
    "reordered": "in another order",
    "swapped": "swapped with others",
    "negated": "negated",
    "zeroed": "zeroed",
    "replaced": "replaced",
    "added": "added",
    "resized": "in resized tensors",
    "non-finite": "in tensors whose NaNs or infinities differ",
    "not-comparable": "not comparable",
}


def weights_headline(tensors: TensorChanges) -> Section:
    sentences = []
    if scales := changed_scales(tensors):
        sentences.append(f"{plural(len(scales), 'activation scale')} changed: {_factor_text(scales)}.")
    removed = sum(ref.elements for ref in tensors.removed if ref.parameter)
    are_same = tensors.parameters.keys() <= {"identical", "rearranged"} and not removed
    if text := "; ".join(_same_weights(tensors) if are_same else _shares(tensors, removed)):
        sentences.append(f"{text[0].upper()}{text[1:]}.")
    acts = any(change.acts_on_outputs and change.max_abs for change in tensors.changed)
    return Section("Weights", " ".join(sentences), "plain" if are_same and not acts else "warn")


def _same_weights(tensors: TensorChanges) -> Iterator[str]:
    if total := sum(tensors.parameters.values()):
        yield f"the same {count_text(total)} parameters"
    if rearranged := tensors.parameters.get("rearranged"):
        yield f"{percent_text(rearranged / total)} are rearranged"
    elif weights_that_were(tensors, "identical"):
        yield "some are stored differently"
    constants = sum(not change.parameter for change in tensors.changed)
    if constants > len(changed_scales(tensors)) or tensors.added or tensors.removed:
        yield "some constants differ"


def _shares(tensors: TensorChanges, removed: int) -> Iterator[str]:
    counts = tensors.parameters
    if total := sum(counts.values()):
        yield f"{percent_text(counts.get('identical', 0) / total)} of {count_text(total)} parameters identical"
    for outcome in (outcome for outcome in _SHARES if outcome in counts):
        text = f"{percent_text(counts[outcome] / total)} {_SHARES[outcome]}"
        if outcome == "moved":
            median = _median_distance(weights_that_were(tensors, outcome))
            text += f", by {distance_text(float(f'{median:.2g}'))} (median relative L2)"
        yield text
    if removed:
        yield f"{count_text(removed)} parameters removed"


def _median_distance(changes: list[TensorChange]) -> float:
    """Each tensor counts by its size. Most tensors are small biases, which would otherwise decide."""
    ordered = sorted(changes, key=lambda change: change.relative_l2 or 0)
    running = np.cumsum([change.elements for change in ordered])
    return ordered[np.searchsorted(running, running[-1] / 2, side="right")].relative_l2 or 0


def _factor_text(scales: Sequence[TensorChange]) -> str:
    worst = max(scales, key=times_changed)
    if not worst.factor:
        return "to or from 0"
    up_to = "up to " if len(scales) > 1 else ""
    times = f"{times_changed(worst):,.0f}" if 10 <= times_changed(worst) < 1e9 else f"{times_changed(worst):.3g}"
    return f"{up_to}{times} times {'larger' if worst.factor > 1 else 'smaller'}"
