"""Matches tensors: through the graph, then by their values, then by their place and name, then by resemblance."""

import math
from collections.abc import Callable, Hashable
from functools import partial

from registry.diff.graph.node_pairs import Pairing
from registry.diff.group_by_key import groups
from registry.diff.weights.graph_tensors import GraphTensors
from registry.diff.weights.labels import base_name, is_generated
from registry.diff.weights.quantisation import View
from registry.diff.weights.resemblance import resembling
from registry.model.dataflow import Node

_MAX_STEPS = 6


class TensorPairs:
    def __init__(self, old: GraphTensors, new: GraphTensors) -> None:
        self.matched: dict[tuple[int, int], tuple[View, View]] = {}
        self.removed, self.added = dict(old.views), dict(new.views)

    def join(self, old: View, new: View) -> None:
        self.matched[id(old.tensor), id(new.tensor)] = old, new
        self.removed.pop(id(old.tensor), None)
        self.added.pop(id(new.tensor), None)

    def unmatched(self) -> tuple[list[View], list[View]]:
        return list(self.removed.values()), list(self.added.values())


def match_tensors(old: GraphTensors, new: GraphTensors, nodes: Pairing) -> TensorPairs:
    pairs = TensorPairs(old, new)
    for node in (node for node in old.flow.nodes if node.constants):
        counterpart = nodes.new_of.get(node)
        for slot, tensor in node.constants.items():
            if counterpart and slot in counterpart.constants:
                old_view, new_view = old.views[id(tensor)], new.views[id(counterpart.constants[slot])]
                # The Mul that applies a new scale may be paired with any old Mul.
                if old.is_quantisation(old_view) == new.is_quantisation(new_view):
                    pairs.join(old_view, new_view)
    if not (pairs.removed or pairs.added):
        return pairs
    for old_views, new_views in groups(*pairs.unmatched(), old.identity_and_name, new.identity_and_name):
        for old_view, new_view in zip(old_views, new_views, strict=False):
            pairs.join(old_view, new_view)
    for old_views, new_views in groups(list(old.views.values()), list(new.views.values()), old.identity, new.identity):
        # Exporters merge and repeat equal constants, so one may stand for many.
        by_name = {new_view.tensor.name: new_view for new_view in new_views}
        for old_view in old_views:
            if id(old_view.tensor) in pairs.removed:
                pairs.join(old_view, by_name.get(old_view.tensor.name, new_views[0]))
        for new_view in new_views:
            if id(new_view.tensor) in pairs.added:
                pairs.join(old_views[0], new_view)

    def unmatched(*roles: str) -> tuple[list[View], list[View]]:
        olds, news = (
            [view for view in views if tensors.role(view) in roles or not view.user]
            for tensors, views in zip((old, new), pairs.unmatched(), strict=True)
        )
        return olds, news

    for key in _fallback_keys(nodes):
        for old_views, new_views in groups(*unmatched("weight"), partial(key, old), partial(key, new)):
            if len(old_views) == len(new_views) == 1:
                pairs.join(old_views[0], new_views[0])
    for old_views, new_views in groups(*unmatched("activation-scale"), base_name):
        if len(old_views) == len(new_views) == 1 and not is_generated(base_name(old_views[0])):
            pairs.join(old_views[0], new_views[0])
    for old_view, new_view in resembling(*unmatched("weight")):
        pairs.join(old_view, new_view)
    return pairs


def _fallback_keys(pairs: Pairing) -> list[Callable[[GraphTensors, View], Hashable]]:
    """Returns the keys that match a tensor whose node has no counterpart, the most reliable first."""

    def by_values(tensors: GraphTensors, view: View) -> Hashable:  # these survive another order, and padding
        metadata = tensors.metadata(view)
        non_zero = metadata.elements - (metadata.zeros or 0)
        return None if metadata.min == metadata.max else (metadata.dtype, non_zero, metadata.min, metadata.max)

    def by_place(_: GraphTensors, view: View) -> Hashable:
        place = view.user and _first_paired_user(view.user, pairs)
        # An attribute's values have no shape, so a size in common with another op's tensor is chance.
        attribute = view.slot if isinstance(view.slot, str) else None
        return place and (place, math.prod(view.shape), attribute)

    def by_name(_: GraphTensors, view: View) -> Hashable:
        name = base_name(view)
        return name, math.prod(view.shape) if is_generated(name) else None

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
