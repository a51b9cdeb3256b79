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
from registry.records.diff import TensorChange, TensorChanges, TensorRef
from registry.records.graph import Tensor
from registry.records.text import storable
from registry.store.random_access import fetching_ahead

_NUMBERED = re.compile(
    r"(onnx::\w+|val|_?v|tensor|const\w*|initializer|t|permute|transpose)?[_:]*\d+(_quantized|_Q\d)?", re.I
)
_SUFFIX = re.compile(r"(_(quantized|transposed|Q\d|DQ_Q\d|fp16))+$")
_SETTING = 8  # a constant this small is a shape, an axis or a factor, unless it is a short bias
_STEPS = 6


class Weighed(NamedTuple):
    flow: Flow
    facts: Mapping[int, Tensor]
    """By the `id` of the stored tensor."""


class _Side:
    def __init__(self, weighed: Weighed) -> None:
        self.flow, self.facts = weighed
        self.views = {id(tensor): View(tensor) for tensor in self.flow.model.tensors if tensor.kind != "attribute"}
        for node in reversed(self.flow.nodes):  # the first use wins
            for slot, tensor in node.constants.items():
                self.views[id(tensor)] = view_of(tensor, node, slot)
        self.serving = {id(one) for view in self.views.values() for one in (view.scale, view.zero_point) if one}
        self.free = dict(self.views)

    def identity(self, view: View) -> Hashable:
        """A quantised weight is the same only with the same scale."""
        parts = view.tensor, view.scale, view.zero_point, view.input_scale
        return tuple(one and self.flow.identity(one) for one in parts)

    def namesake(self, view: View) -> Hashable:
        return self.identity(view), view.tensor.name

    def is_parameter(self, tensor: StoredTensor) -> bool:
        if id(tensor) in self.serving or tensor.dtype.name in ("int64", "bool", "string"):
            return False
        real = tensor.dtype.is_float or self.views[id(tensor)].scale is not None
        return tensor.elements > _SETTING or (tensor.elements > 1 and real)

    def known(self, view: View) -> tuple[StoredTensor, Tensor]:
        return view.tensor, self.facts[id(view.tensor)]

    def is_mask(self, view: View) -> bool:
        return id(view.tensor) not in self.serving and masks.is_mask(*self.known(view))

    @cached_property
    def fills(self) -> set[float]:
        return masks.fills(map(self.known, self.views.values()))

    def ref(self, view: View) -> TensorRef:
        tensor = view.tensor
        nans = self.facts[id(tensor)].nans or 0
        return TensorRef(tensor.name, label(view), tensor.type, tensor.elements, self.is_parameter(tensor), nans)


def compare_tensors(before: Weighed, after: Weighed, pairs: Pairing) -> tuple[TensorChanges, list[tuple[View, View]]]:
    """Also gives the matched tensors. Those with equal digests are not read."""
    old, new, matched = _Side(before), _Side(after), dict[tuple[int, int], tuple[View, View]]()

    def join(one: View, other: View) -> None:
        matched[id(one.tensor), id(other.tensor)] = one, other
        old.free.pop(id(one.tensor), None)
        new.free.pop(id(other.tensor), None)

    for node, counterpart in pairs.new_of.items():
        for slot in node.constants.keys() & counterpart.constants.keys():
            join(old.views[id(node.constants[slot])], new.views[id(counterpart.constants[slot])])
    for ones, others in groups(list(old.free.values()), list(new.free.values()), old.namesake, new.namesake):
        for one, other in zip(ones, others, strict=False):
            join(one, other)
    for ones, others in groups(list(old.views.values()), list(new.views.values()), old.identity, new.identity):
        # Exporters merge and repeat equal constants, so one may stand for many.
        named = {other.tensor.name: other for other in others}
        for one in ones:
            if id(one.tensor) in old.free:
                join(one, named.get(one.tensor.name, others[0]))
        for other in others:
            if id(other.tensor) in new.free:
                join(ones[0], other)
    for key in _keys(pairs):
        left = [
            [view for view in side.free.values() if side.is_parameter(view.tensor) or not view.user]
            for side in (old, new)
        ]
        for ones, others in groups(left[0], left[1], partial(key, old), partial(key, new)):
            if len(ones) == len(others) == 1:
                join(ones[0], others[0])

    differing = [(one, other) for one, other in matched.values() if old.identity(one) != new.identity(other)]
    with fetching_ahead(ranges for pair in differing for ranges in reads(*pair)):
        changed = [_change(old, one, new, other) for one, other in differing]
    same = new.views.keys() - new.free.keys() - {id(other.tensor) for _, other in differing}
    found = TensorChanges(
        added=sorted((_added(old, new, view) for view in new.free.values()), key=lambda ref: -ref.elements),
        removed=sorted(map(old.ref, old.free.values()), key=lambda ref: -ref.elements),
        changed=sorted(changed, key=_most_changed_first),
        unchanged=len(same),
        identical_parameters=sum(new.views[key].tensor.elements for key in same),
    )
    return found, list(matched.values())


def _keys(pairs: Pairing) -> list[Callable[[_Side, View], Hashable]]:
    """Ways to recognise a tensor whose node has no counterpart, the surest first."""

    def by_values(side: _Side, view: View) -> Hashable:  # what transposing or reshaping leaves alone
        facts = side.facts[id(view.tensor)]
        return None if facts.min == facts.max else (facts.dtype, facts.elements, facts.min, facts.max)

    def by_place(_: _Side, view: View) -> Hashable:
        place = view.user and _place(view.user, pairs)
        return place and (place, math.prod(view.shape))

    def by_name(_: _Side, view: View) -> Hashable:
        name = _SUFFIX.sub("", view.tensor.name)
        return name, math.prod(view.shape) if _NUMBERED.fullmatch(name) else None

    return [by_values, by_place, by_name]


def _place(node: Node, pairs: Pairing) -> Hashable:
    """Where the node's result first reaches a node that both graphs have."""
    slot: Hashable = None
    for _ in range(_STEPS):
        if not pairs.is_free(node):
            return pairs.old_of.get(node, node), slot
        if not (users := [use for use in node.users if use.node.op != "Shape"]):
            break
        onward = next((use for use in users if not pairs.is_free(use.node)), users[0])
        node, slot = onward.node, onward.slot
    return None


def _added(old: _Side, new: _Side, view: View) -> TensorRef:
    ref, (tensor, facts) = new.ref(view), new.known(view)
    if facts.infs and not (new.is_mask(view) and masks.infinities(tensor, facts) <= old.fills):
        ref.new_infs = facts.infs
    return ref


def _change(old: _Side, one: View, new: _Side, other: View) -> TensorChange:
    before, after = one.tensor, other.tensor
    name = label(one) if _NUMBERED.fullmatch(after.name) and not other.user else label(other)
    change = TensorChange(
        before.name, after.name, name, before.type, after.type, after.elements, new.is_parameter(after)
    )
    change.position = other.user.index if other.user else 0
    try:
        change.max_abs, change.relative_l2, change.cosine, counts, change.note = distance(
            one, other, mask=new.is_mask(other)
        )
    except NotComparable as reason:
        change.note = f"not comparable: {reason}"
        counts = _counts_from_facts(old, one, new, other)
    change = replace(change, **counts)
    if not change.parameter and all(
        tensor.dtype.bits and 0 < tensor.elements <= _SETTING for tensor in (before, after)
    ):
        values = " to ".join(
            np.array2string(next(tensor.values(_SETTING)), separator=",", sign="-").replace(" ", "")
            for tensor in (before, after)
        )
        # The values themselves show what became infinite or NaN.
        change.note = values if any(counts.values()) else ", ".join(filter(None, (values, change.note)))
    return change


def _counts_from_facts(old: _Side, one: View, new: _Side, other: View) -> Counter[str]:
    """For two tensors that cannot be compared place by place."""
    before, after = old.facts[id(one.tensor)], new.facts[id(other.tensor)]
    had = masks.infinities(*old.known(one)) | masks.fills([old.known(one)] if new.is_mask(other) else [])
    new_infs = after.infs or 0
    if masks.infinities(*new.known(other)) <= had:
        new_infs = 0 if new.is_mask(other) else max(0, new_infs - (before.infs or 0))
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
    """A tensor's name, or for one called `val_100` the scope of the node that uses it."""
    name, node = _SUFFIX.sub("", view.tensor.name), view.user
    if not _NUMBERED.fullmatch(name) or not node or node.proto is None:
        return name
    notes = {entry.key: entry.value for entry in node.proto.metadata_props}
    # PyTorch's newer exporter lists the modules around a node, then the node itself.
    if len(scopes := re.findall(r"'([\w.]+)'", str(notes.get("pkg.torch.onnx.name_scopes", "")))) > 1:
        return storable(f"{scopes[-2]} ({node.op})")
    scope = node.name.strip("/").rpartition("/")[0].replace("/", ".")
    return f"{scope} ({node.op})" if scope else f"{name} ({node.name})" if node.name else name
