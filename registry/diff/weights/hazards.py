"""Finds the new scales and epsilons that make a model divide by zero, or lose every value."""

from registry.diff.weights.graph_tensors import GraphTensors
from registry.diff.weights.labels import label, pair_label
from registry.diff.weights.quantisation import View
from registry.model.dataflow import Flow, Node
from registry.records.tensor_changes import Hazard


def find_hazards(
    old: GraphTensors, new: GraphTensors, differing: list[tuple[View, View]], added: list[View]
) -> list[Hazard]:
    hazards = []
    # A block or a channel of zeros may rightly have the scale 0.
    for view in (*(new_view for _, new_view in differing), *added):
        role, metadata = new.role(view), new.metadata(view)
        if role in ("activation-scale", "weight-scale"):
            if metadata.infs:
                hazards.append(Hazard("infinite-scale", label(view)))
            elif metadata.zeros and (role == "activation-scale" or metadata.zeros == metadata.elements):
                hazards.append(Hazard("zero-scale", label(view)))
    hazards += [
        Hazard("zero-epsilon", pair_label(old_view, new_view))
        for old_view, new_view in differing
        if old.role(old_view) == "epsilon" and new.metadata(new_view).zeros
    ]
    before, after = _without_epsilon(old.flow), _without_epsilon(new.flow)
    if len(after) > len(before):
        known = {node.name for node in before}
        hazards += [Hazard("zero-epsilon", node.name) for node in after if node.name not in known]
    return list(dict.fromkeys(hazards))


def _without_epsilon(flow: Flow) -> list[Node]:
    return [node for node in flow.nodes if node.attributes and node.attributes.get("epsilon") == repr(0.0)]
