"""All that is indexed of a graph: what it is, and what it needs of a runtime."""

from registry.compat.needs import needs_of
from registry.model.describing import describe
from registry.model.reading import OpenModel
from registry.model.weights import Meter
from registry.records.facts import Graph


def graph_facts(model: OpenModel, meter: Meter) -> Graph:
    graph = describe(model, meter)
    graph.needs = needs_of(model.proto)
    return graph
