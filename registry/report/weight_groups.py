"""Picks the changed tensors that a report speaks of together, and writes their distances."""

from collections.abc import Iterable

import numpy as np

from registry.records.tensor_changes import Outcome, TensorChange, TensorChanges


def distance_text(relative_l2: float) -> str:
    """Writes a relative L2 as a percentage of three digits: float16 moves a weight by 0.02%."""
    percent = 100 * relative_l2
    if 0 < percent < 1e-4:
        return "under 0.0001%"
    if percent >= 1e9:
        return f"{percent:.3g}%"
    return (
        f"{percent:,.0f}%"
        if percent >= 100
        else np.format_float_positional(percent, 3, fractional=False, trim="-") + "%"
    )


def distinct(changes: Iterable[TensorChange]) -> list[TensorChange]:
    """One tensor may have taken the place of several. It is shown once, where it changed most."""
    by_tensor: dict[tuple[str, str], TensorChange] = {}
    for change in changes:
        by_tensor.setdefault((change.new, change.label), change)
    return list(by_tensor.values())


def weights_that_were(tensors: TensorChanges, outcome: Outcome) -> list[TensorChange]:
    return distinct(change for change in tensors.changed if change.parameter and change.outcome == outcome)


def changed_scales(tensors: TensorChanges) -> list[TensorChange]:
    return distinct(change for change in tensors.changed if change.role == "activation-scale" and change.max_abs)


def times_changed(change: TensorChange) -> float:
    return max(change.factor, 1 / change.factor) if change.factor else 1
