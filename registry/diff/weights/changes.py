"""Lists the tensors that were added, removed or changed, and says what happened to each."""

import math
from collections import Counter

import numpy as np
from msgspec.structs import replace

from registry.diff.graph.node_pairs import Pairing
from registry.diff.weights import masks
from registry.diff.weights.any_layout import match_by_values
from registry.diff.weights.any_order import have_same_values, may_have_same_values
from registry.diff.weights.distance import ANOTHER_SHAPE, Distance, distance, reads
from registry.diff.weights.graph_tensors import SMALL_CONSTANT, GraphTensors, LoadedGraph
from registry.diff.weights.hazards import find_hazards
from registry.diff.weights.labels import label, pair_label
from registry.diff.weights.layers import Measured, change_by_layer
from registry.diff.weights.match import match_tensors
from registry.diff.weights.quantisation import View
from registry.diff.weights.small_tensors import small_distances
from registry.diff.weights.values import NotComparable, dims
from registry.model.classical import THRESHOLDS
from registry.records.graph import Tensor
from registry.records.tensor_changes import Outcome, TensorChange, TensorChanges, TensorRef
from registry.store.random_access import fetching_ahead

_UNRELATED = 0.5  # below this cosine, the new values count as unrelated to the old
_NEGATED = -0.999


def compare_tensors(
    before: LoadedGraph, after: LoadedGraph, nodes: Pairing | None
) -> tuple[TensorChanges, list[tuple[View, View]]]:
    """Returns the changes and the matched pairs. `nodes` is None for graphs of different formats."""
    old, new = GraphTensors(before), GraphTensors(after)
    pairs = match_tensors(old, new, nodes) if nodes else match_by_values(old, new)
    matched = list(pairs.matched.values())
    differing = [pair for pair in matched if old.identity(pair[0]) != new.identity(pair[1])]
    small = small_distances(differing)
    with fetching_ahead(ranges for at, pair in enumerate(differing) if at not in small for ranges in reads(*pair)):
        measured = [
            _measure(old, old_view, new, new_view, small.get(at) or _distance(old, old_view, new, new_view))
            for at, (old_view, new_view) in enumerate(differing)
        ]
    _note_swaps(old, new, measured)
    measured.sort(key=lambda item: _most_changed_first(item.change))
    # One tensor may have taken the place of several. It counts once, where it changed most.
    distinct = {(id(item.new.tensor), item.new.part): item for item in reversed(measured)}
    changed_ids = {tensor_id for tensor_id, _ in distinct}
    same = [view for key, view in new.views.items() if key not in pairs.added and key not in changed_ids]
    removed, added = pairs.unmatched()

    same_weights, added_weights = ([view for view in views if new.role(view) == "weight"] for views in (same, added))
    changed_weights = [item for item in reversed(distinct.values()) if item.change.parameter]
    parameters = Counter[Outcome]()
    parameters["identical"] = sum(map(new.elements, same_weights))
    parameters["added"] = sum(map(new.elements, added_weights))
    for item in changed_weights:
        parameters[item.change.outcome] += item.change.elements
    changes = TensorChanges(
        added=sorted((_added_ref(old, new, view) for view in added), key=lambda ref: -ref.elements),
        removed=sorted((_ref(old, view) for view in removed), key=lambda ref: -ref.elements),
        changed=[item.change for item in measured],
        unchanged=len(same),
        identical_parameters=sum(map(new.elements, same)),
        parameters=dict(+parameters),
        layers=change_by_layer(new, changed_weights, same_weights, added_weights),
        hazards=find_hazards(old, new, differing, added),
    )
    return changes, matched


def _note_swaps(old: GraphTensors, new: GraphTensors, measured: list[Measured]) -> None:
    """Marks the replaced weights that have the values of another old one."""
    replaced = [item for item in measured if item.change.outcome == "replaced" and new.metadata(item.new).std]
    old_views = {old.identity(view): view for view in old.views.values()} if replaced else {}
    for item in replaced:
        if source := old_views.get(new.identity(item.new)):
            item.change.outcome, item.change.note = "swapped", f"the old values of {label(source)}"


def _ref(tensors: GraphTensors, view: View) -> TensorRef:
    metadata, role = tensors.metadata(view), tensors.role(view)
    ref = TensorRef(metadata.name, label(view), tensors.type(view), metadata.elements, role == "weight", role=role)
    ref.nans = metadata.nans or 0
    return ref


def _added_ref(old: GraphTensors, new: GraphTensors, view: View) -> TensorRef:
    ref, (tensor, metadata) = _ref(new, view), new.with_metadata(view)
    if (
        metadata.infs
        and view.slot not in THRESHOLDS
        and not (new.is_mask(view) and masks.infinities(tensor, metadata) <= old.fills)
    ):
        ref.new_infs = metadata.infs
    return ref


def _distance(old: GraphTensors, old_view: View, new: GraphTensors, new_view: View) -> Distance:
    try:
        return distance(old_view, new_view, mask=new.is_mask(new_view))
    except NotComparable as reason:
        counts = _counts_from_metadata(old, old_view, new, new_view)
        return Distance(None, None, None, counts, f"not comparable: {reason}")


def _measure(old: GraphTensors, old_view: View, new: GraphTensors, new_view: View, figures: Distance) -> Measured:
    before, after = old.metadata(old_view), new.metadata(new_view)
    outcome = _outcome(figures, old_view, new_view)
    if new_view.slot in THRESHOLDS:
        figures.non_finite.pop("new_infs", None)
    if figures.max_abs != 0 and may_have_same_values(before, after) and have_same_values(old_view, new_view):
        if _are_read_alike(old_view, new_view):
            outcome = "reordered"
        else:
            outcome, figures = "rearranged", Distance(0, 0, 1, Counter(), "the same values in another layout")
    role = new.role(new_view)
    if role in ("factor", "fill", "epsilon") and old.role(old_view) != role:
        role = "epsilon" if old.role(old_view) == "epsilon" and outcome == "zeroed" else "factor"
    change = TensorChange(
        old_view.tensor.name,
        new_view.tensor.name,
        pair_label(old_view, new_view),
        old.type(old_view),
        new.type(new_view),
        new.elements(new_view),
        role == "weight",
        figures.max_abs,
        figures.relative_l2,
        figures.cosine,
        note=_note(old_view, new_view, figures, role == "weight"),
        position=new_view.user.index if new_view.user else 0,
        role=role,
        outcome=outcome,
        new_zeros=_new_zeros(before, after),
        factor=_factor(before.max, after.max) if role == "activation-scale" else None,
    )
    return Measured(replace(change, **figures.non_finite), new_view, figures)


def _outcome(figures: Distance, old: View, new: View) -> Outcome:
    if figures.max_abs is None:
        return "resized" if figures.note.endswith(ANOTHER_SHAPE) else "not-comparable"
    if not figures.max_abs:
        if any(figures.non_finite.values()):
            return "non-finite"
        return (
            "rearranged"
            if old.part or new.part or old.axes != new.axes or old.transposed != new.transposed
            else "identical"
        )
    if figures.cosine is None and figures.relative_l2 == 1:
        return "zeroed"
    if (figures.cosine or 0) < _NEGATED:
        return "negated"
    if figures.relative_l2 is None or (figures.relative_l2 > 0.5 and abs(figures.cosine or 0) < _UNRELATED):
        return "replaced"
    return "moved"


def _are_read_alike(old: View, new: View) -> bool:
    """True if the graph expects the old order, so that another order changes what it computes."""
    if new.axes is not None:
        return False
    if not old.user or not new.user:
        return dims(old) == dims(new)
    if old.slot != new.slot:
        return False
    are_standard = "." not in old.user.op + new.user.op
    return old.user.op == new.user.op or (are_standard and sorted(dims(old)) == sorted(dims(new)))


def _new_zeros(old: Tensor, new: Tensor) -> int:
    are_alike = old.dtype == new.dtype and old.elements == new.elements and "float" in new.dtype
    return max(0, (new.zeros or 0) - (old.zeros or 0)) if are_alike else 0


def _factor(old: float | None, new: float | None) -> float | None:
    return new / old if old and new and 0 < new / old < math.inf else None


def _note(old: View, new: View, figures: Distance, is_weight: bool) -> str:
    notes = [figures.note]
    if new.part:
        notes.append(f"packed into {label(new)}")
    if old.part:
        notes.append(f"split from {label(old)}")
    tensors = old.tensor, new.tensor
    if not is_weight and all(tensor.dtype.bits and 0 < tensor.elements <= SMALL_CONSTANT for tensor in tensors):
        values = " to ".join(
            np.array2string(next(tensor.values(SMALL_CONSTANT)), separator=",", sign="-").replace(" ", "")
            for tensor in tensors
        )
        # The values themselves show what became infinite or NaN.
        notes = [values] if any(figures.non_finite.values()) else [values, *notes]
    return ", ".join(filter(None, notes))


def _counts_from_metadata(old: GraphTensors, old_view: View, new: GraphTensors, new_view: View) -> Counter[str]:
    """Estimates the NaN and infinity counts of two tensors that cannot be compared element by element."""
    before, after = old.metadata(old_view), new.metadata(new_view)
    old_infinities = masks.infinities(*old.with_metadata(old_view)) | masks.fills(
        [old.with_metadata(old_view)] if new.is_mask(new_view) else []
    )
    new_infs = after.infs or 0
    if masks.infinities(*new.with_metadata(new_view)) <= old_infinities:
        new_infs = 0 if new.is_mask(new_view) else max(0, new_infs - (before.infs or 0))
    return Counter(
        new_nans=max(0, (after.nans or 0) - (before.nans or 0)),
        new_infs=new_infs,
        gone_nans=0 if after.nans else before.nans or 0,
        gone_infs=0 if after.infs else before.infs or 0,
    )


def _most_changed_first(change: TensorChange) -> tuple[bool, bool, float, str]:
    moved = math.inf if change.relative_l2 is None else change.relative_l2
    if change.factor:  # a scale that shrank clips as badly as one that grew rounds
        moved = max(change.factor, 1 / change.factor) - 1
    return not (change.new_nans or change.new_infs), not change.acts_on_outputs, -moved, change.new
