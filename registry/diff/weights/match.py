"""Matches tensors: through the graph, then by their values, then by their place and name."""

import math
import re
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from registry.diff.graph.node_pairs import Pairing
from registry.diff.group_by_key import groups
from registry.diff.weights import masks
from registry.diff.weights.distance import NotComparable, distance, reads
from registry.diff.weights.quantisation import View, view_of
from registry.model.dataflow import Flow, Node
from registry.model.tensors import StoredTensor
from registry.records.graph import Tensor
from registry.records.tensor_changes import TensorChange, TensorChanges, TensorRef
from registry.records.text import storable
from registry.store.random_access import fetching_ahead

_NUMBERED = re.compile(
    r"(onnx::\w+|val|_?v|tensor|const\w*|initializer|t|permute|transpose)?[_:]*\d+(_quantized|_Q\d)?", re.I
)
_SUFFIX = re.compile(r"(_(quantized|transposed|Q\d|DQ_Q\d|fp16))+$")
_SMALL_CONSTANT = 8  # a constant this small is a shape, an axis or a factor, unless it is a short bias
_MAX_STEPS = 6


class LoadedGraph(NamedTuple):
    flow: Flow
    metadata: Mapping[int, Tensor]
    """Keyed by the `id` of the stored tensor."""


class _GraphTensors:
    def __init__(self, graph: LoadedGraph) -> None:
        self.flow, self.metadata = graph
        self.views = {id(tensor): View(tensor) for tensor in self.flow.model.tensors if tensor.kind != "attribute"}
        for node in reversed(self.flow.nodes):  # the first use wins
            for slot, tensor in node.constants.items():
                self.views[id(tensor)] = view_of(tensor, node, slot)
        self.quantisation_ids = {
            id(tensor) for view in self.views.values() for tensor in (view.scale, view.zero_point) if tensor
        }
        """The ids of the scales and zero points."""
        self.unmatched = dict(self.views)

    def identity(self, view: View) -> Hashable:
        """Returns a key that equal tensors share. Quantised weights are equal only if their scales are too."""
        parts = view.tensor, view.scale, view.zero_point, view.input_scale
        return tuple(part and self.flow.identity(part) for part in parts)

    def identity_and_name(self, view: View) -> Hashable:
        return self.identity(view), view.tensor.name

    def is_parameter(self, tensor: StoredTensor) -> bool:
        if id(tensor) in self.quantisation_ids or tensor.dtype.name in ("int64", "bool", "string"):
            return False
        real = tensor.dtype.is_float or self.views[id(tensor)].scale is not None
        return tensor.elements > _SMALL_CONSTANT or (tensor.elements > 1 and real)

    def with_metadata(self, view: View) -> tuple[StoredTensor, Tensor]:
        return view.tensor, self.metadata[id(view.tensor)]

    def is_mask(self, view: View) -> bool:
        return id(view.tensor) not in self.quantisation_ids and masks.is_mask(*self.with_metadata(view))

    @cached_property
    def fills(self) -> set[float]:
        return masks.fills(map(self.with_metadata, self.views.values()))

    def ref(self, view: View) -> TensorRef:
        tensor = view.tensor
        nans = self.metadata[id(tensor)].nans or 0
        return TensorRef(tensor.name, label(view), tensor.type, tensor.elements, self.is_parameter(tensor), nans)


def compare_tensors(
    before: LoadedGraph, after: LoadedGraph, pairs: Pairing
) -> tuple[TensorChanges, list[tuple[View, View]]]:
    """Returns the changes and the matched pairs. Tensors with equal digests are not read."""
    old, new, matched = _GraphTensors(before), _GraphTensors(after), dict[tuple[int, int], tuple[View, View]]()

    def join(old_view: View, new_view: View) -> None:
        matched[id(old_view.tensor), id(new_view.tensor)] = old_view, new_view
        old.unmatched.pop(id(old_view.tensor), None)
        new.unmatched.pop(id(new_view.tensor), None)

    for node, counterpart in pairs.new_of.items():
        for slot in node.constants.keys() & counterpart.constants.keys():
            join(old.views[id(node.constants[slot])], new.views[id(counterpart.constants[slot])])
    for old_views, new_views in groups(
        list(old.unmatched.values()), list(new.unmatched.values()), old.identity_and_name, new.identity_and_name
    ):
        for old_view, new_view in zip(old_views, new_views, strict=False):
            join(old_view, new_view)
    for old_views, new_views in groups(list(old.views.values()), list(new.views.values()), old.identity, new.identity):
        # Exporters merge and repeat equal constants, so one may stand for many.
        by_name = {new_view.tensor.name: new_view for new_view in new_views}
        for old_view in old_views:
            if id(old_view.tensor) in old.unmatched:
                join(old_view, by_name.get(old_view.tensor.name, new_views[0]))
        for new_view in new_views:
            if id(new_view.tensor) in new.unmatched:
                join(old_views[0], new_view)
    for key in _fallback_keys(pairs):
        unmatched = [
            [view for view in tensors.unmatched.values() if tensors.is_parameter(view.tensor) or not view.user]
            for tensors in (old, new)
        ]
        for old_views, new_views in groups(unmatched[0], unmatched[1], partial(key, old), partial(key, new)):
            if len(old_views) == len(new_views) == 1:
                join(old_views[0], new_views[0])

    differing = [
        (old_view, new_view)
        for old_view, new_view in matched.values()
        if old.identity(old_view) != new.identity(new_view)
    ]
    with fetching_ahead(ranges for pair in differing for ranges in reads(*pair)):
        changed = [_tensor_change(old, old_view, new, new_view) for old_view, new_view in differing]
    same = new.views.keys() - new.unmatched.keys() - {id(new_view.tensor) for _, new_view in differing}
    changes = TensorChanges(
        added=sorted((_added_ref(old, new, view) for view in new.unmatched.values()), key=lambda ref: -ref.elements),
        removed=sorted(map(old.ref, old.unmatched.values()), key=lambda ref: -ref.elements),
        changed=sorted(changed, key=_most_changed_first),
        unchanged=len(same),
        identical_parameters=sum(new.views[key].tensor.elements for key in same),
    )
    return changes, list(matched.values())


def _fallback_keys(pairs: Pairing) -> list[Callable[[_GraphTensors, View], Hashable]]:
    """Returns the keys that match a tensor whose node has no counterpart, the most reliable first."""

    def by_values(tensors: _GraphTensors, view: View) -> Hashable:  # these survive a transpose or a reshape
        metadata = tensors.metadata[id(view.tensor)]
        return None if metadata.min == metadata.max else (metadata.dtype, metadata.elements, metadata.min, metadata.max)

    def by_place(_: _GraphTensors, view: View) -> Hashable:
        place = view.user and _first_paired_user(view.user, pairs)
        return place and (place, math.prod(view.shape))

    def by_name(_: _GraphTensors, view: View) -> Hashable:
        name = _SUFFIX.sub("", view.tensor.name)
        return name, math.prod(view.shape) if _NUMBERED.fullmatch(name) else None

    return [by_values, by_place, by_name]


def _first_paired_user(node: Node, pairs: Pairing) -> Hashable:
    """Returns the first paired node that this node's output reaches, and the input at which it arrives."""
    slot: Hashable = None
    for _ in range(_MAX_STEPS):
        if not pairs.is_free(node):
            return pairs.old_of.get(node, node), slot
        if not (users := [use for use in node.users if use.node.op != "Shape"]):
            break
        onward = next((use for use in users if not pairs.is_free(use.node)), users[0])
        node, slot = onward.node, onward.slot
    return None


def _added_ref(old: _GraphTensors, new: _GraphTensors, view: View) -> TensorRef:
    ref, (tensor, metadata) = new.ref(view), new.with_metadata(view)
    if metadata.infs and not (new.is_mask(view) and masks.infinities(tensor, metadata) <= old.fills):
        ref.new_infs = metadata.infs
    return ref


def _tensor_change(old: _GraphTensors, old_view: View, new: _GraphTensors, new_view: View) -> TensorChange:
    before, after = old_view.tensor, new_view.tensor
    name = label(old_view) if _NUMBERED.fullmatch(after.name) and not new_view.user else label(new_view)
    change = TensorChange(
        before.name, after.name, name, before.type, after.type, after.elements, new.is_parameter(after)
    )
    change.position = new_view.user.index if new_view.user else 0
    try:
        change.max_abs, change.relative_l2, change.cosine, counts, change.note = distance(
            old_view, new_view, mask=new.is_mask(new_view)
        )
    except NotComparable as reason:
        change.note = f"not comparable: {reason}"
        counts = _counts_from_metadata(old, old_view, new, new_view)
    change = replace(change, **counts)
    if not change.parameter and all(
        tensor.dtype.bits and 0 < tensor.elements <= _SMALL_CONSTANT for tensor in (before, after)
    ):
        values = " to ".join(
            np.array2string(next(tensor.values(_SMALL_CONSTANT)), separator=",", sign="-").replace(" ", "")
            for tensor in (before, after)
        )
        # The values themselves show what became infinite or NaN.
        change.note = values if any(counts.values()) else ", ".join(filter(None, (values, change.note)))
    return change


def _counts_from_metadata(old: _GraphTensors, old_view: View, new: _GraphTensors, new_view: View) -> Counter[str]:
    """Estimates the NaN and infinity counts of two tensors that cannot be compared element by element."""
    before, after = old.metadata[id(old_view.tensor)], new.metadata[id(new_view.tensor)]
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
    return not (change.new_nans or change.new_infs), not change.parameter, -moved, change.new


def label(view: View) -> str:
    """Returns a tensor's name or, for a generated name such as `val_100`, the scope of the node that uses it."""
    name, node = _SUFFIX.sub("", view.tensor.name), view.user
    if not _NUMBERED.fullmatch(name) or not node or node.proto is None:
        return name
    notes = {entry.key: entry.value for entry in node.proto.metadata_props}
    # PyTorch's newer exporter lists the modules around a node, then the node itself.
    if len(scopes := re.findall(r"'([\w.]+)'", str(notes.get("pkg.torch.onnx.name_scopes", "")))) > 1:
        return storable(f"{scopes[-2]} ({node.op})")
    scope = node.name.strip("/").rpartition("/")[0].replace("/", ".")
    return f"{scope} ({node.op})" if scope else f"{name} ({node.name})" if node.name else name
