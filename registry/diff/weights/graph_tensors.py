"""The tensors of one graph: how each is read, and what it is for."""

import math
from collections.abc import Hashable, Mapping
from functools import cached_property, lru_cache
from typing import NamedTuple

from registry.diff.weights import masks
from registry.diff.weights.quantisation import View, scale_slots, view_of, with_stated_scale
from registry.model.classical import WEIGHTS
from registry.model.dataflow import Flow
from registry.model.stated_scales import stated_scales
from registry.model.tensors import StoredTensor
from registry.records.graph import Tensor
from registry.records.tensor_changes import Role

SMALL_CONSTANT = 8  # a constant this small is a shape, an axis or a factor, unless it is a short bias
_MAX_EPSILON = 1e-3
_GUARDS = ("Add", "Clip", "Max")  # the ops by which an epsilon keeps a divisor from zero


@lru_cache(4096)
def _type_text(dtype: str, *shape: int) -> str:
    return f"{dtype}[{','.join(map(str, shape))}]"


class LoadedGraph(NamedTuple):
    flow: Flow
    metadata: Mapping[int, Tensor]
    """Keyed by the `id` of the stored tensor."""


class GraphTensors:
    def __init__(self, graph: LoadedGraph) -> None:
        self.flow, self._metadata = graph
        self._stated = stated_scales(self.flow.model)
        self._users = [node for node in self.flow.nodes if node.constants]
        self.views = {id(tensor): View(tensor) for tensor in self.flow.model.tensors if tensor.kind != "attribute"}
        for node in reversed(self._users):  # the first use wins
            for slot, tensor in node.constants.items():
                self.views[id(tensor)] = view_of(tensor, node, slot)
        for scales in self._stated.values():
            if scales.weight:
                self.views[id(scales.weight)] = with_stated_scale(self.views[id(scales.weight)], scales)
        self._quantisation_roles = self._find_quantisation_roles()

    def metadata(self, view: View) -> Tensor:
        return self._metadata[id(view.tensor)]

    def with_metadata(self, view: View) -> tuple[StoredTensor, Tensor]:
        return view.tensor, self.metadata(view)

    def type(self, view: View) -> str:
        metadata = self.metadata(view)
        return _type_text(metadata.dtype, *metadata.shape)

    def elements(self, view: View) -> int:
        return math.prod(view.shape) if view.part else self.metadata(view).elements

    def identity(self, view: View) -> Hashable:
        """Returns a key that equal tensors share. Quantised weights are equal only if their scales are too."""
        factors = view.scale, view.zero_point, view.input_scale
        scaling = tuple(factor and self.flow.identity(factor) for factor in factors) if any(factors) else None
        return self.flow.identity(view.tensor), scaling, view.part

    def identity_and_name(self, view: View) -> Hashable:
        return self.identity(view), view.tensor.name

    def role(self, view: View) -> Role:
        tensor = view.tensor
        if role := self._quantisation_roles.get(id(tensor)):
            return role
        if tensor.dtype.name in ("int64", "bool", "string") and not view.scale:
            return "index"
        is_classical = view.user is not None and view.user.op in WEIGHTS and isinstance(view.slot, str)
        real = tensor.dtype.is_float or view.scale is not None
        if tensor.elements > SMALL_CONSTANT or (real and (tensor.elements > 1 or is_classical)):
            return "weight"
        if not real:
            return "index"
        metadata = self.metadata(view)
        if view.user and view.user.op in _GUARDS and not view.scale and 0 < (metadata.max or 0) <= _MAX_EPSILON:
            return "epsilon"
        return "fill" if masks.is_fill(*self.with_metadata(view)) else "factor"

    def is_quantisation(self, view: View) -> bool:
        return id(view.tensor) in self._quantisation_roles

    def is_mask(self, view: View) -> bool:
        return not self.is_quantisation(view) and masks.is_mask(*self.with_metadata(view))

    @cached_property
    def fills(self) -> set[float]:
        return masks.fills(map(self.with_metadata, self.views.values()))

    def _find_quantisation_roles(self) -> dict[int, Role]:
        roles: dict[int, Role] = {}
        for node in self._users:
            for slot in scale_slots(node):
                roles[id(node.constants[slot])] = "activation-scale"
                if zero_point := node.constants.get(slot + 1):
                    roles[id(zero_point)] = "zero-point"
        for scales in self._stated.values():
            roles[id(scales.scale)] = "activation-scale"
            if scales.zero_point:
                roles[id(scales.zero_point)] = "zero-point"
        for view in self.views.values():
            if view.scale:
                roles[id(view.scale)] = "weight-scale"
            if view.zero_point:
                roles[id(view.zero_point)] = "zero-point"
        return roles
