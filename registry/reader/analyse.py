"""Opens stored files from their recipes, verifies them, and computes their graph metadata."""

import hashlib
from collections.abc import Sequence

from msgspec.structs import replace

from registry.compat import native
from registry.compat.findings import invalid_graph_warning
from registry.compat.requirements import requirements_of_file
from registry.model.describe import describe
from registry.model.open_model import OpenModel, open_model
from registry.model.part_limits import Budget
from registry.model.tensor_stats import TensorStats
from registry.reader.select_files import model_paths
from registry.records.errors import BadInput
from registry.records.graph import INVALID_GRAPH, ONNX, Graph
from registry.records.recipes import Recipe
from registry.store.random_access import Chunks, fetching_ahead, stored_files
from registry.store.stream import Fetch, stream


def open_stored(
    recipes: Sequence[Recipe], fetch: Fetch, only: str | None = None, *, new: bool = False
) -> list[OpenModel]:
    """Opens the graphs without fetching their weights.

    The limits on parts apply only to a `new` version: a version that an earlier release accepted must stay readable.
    """
    budget = Budget(enforced=new)
    files = stored_files(recipes, Chunks(fetch))
    paths = [only] if only else sorted(recipe.path for recipe in recipes if recipe.role == "graph")
    return [open_model(path, files[path], files.get, budget, model_paths(recipes)) for path in paths]


def analyse_stored(recipes: Sequence[Recipe], fetch: Fetch, *, new: bool = False) -> list[Graph]:
    """Reads every byte once, for both its file's SHA-256 and its tensor's statistics.

    Fills in a recipe's SHA-256 if it is empty, and otherwise checks it.
    """
    native.start()
    models = open_stored(recipes, fetch, new=new)
    data_paths = {path for model in models for path in model.data_files}
    for recipe in recipes:
        if recipe.role != "graph" and (recipe.role == "data") != (recipe.path in data_paths):
            raise BadInput(
                f"The recipe of {recipe.path} gives it the role {recipe.role}, which it does not have.", "bad-recipe"
            )
    tensor_stats = TensorStats(tensor for model in models for tensor in model.tensors)
    spans = [(recipe.path, span) for recipe in recipes for span in recipe.spans()]
    digests = {recipe.path: hashlib.sha256() for recipe in recipes}
    locations = {chunk.hash: (recipe.path, chunk.offset) for recipe in recipes for chunk in recipe.payloads}

    def fetch_and_measure(hashes: list[str]) -> Sequence[memoryview]:
        """Runs on the fetching threads, which leaves the calling thread free for the sequential SHA-256."""
        chunks = fetch(hashes)
        for chunk_hash, data in zip(hashes, chunks, strict=True):
            if chunk_hash in locations:
                tensor_stats.observe(*locations[chunk_hash], data, chunk_hash)
        return chunks

    for (path, _), (_, data) in zip(spans, stream([span for _, span in spans], fetch_and_measure), strict=True):
        digests[path].update(data)
    for recipe in recipes:
        recipe.sha256 = recipe.sha256 or digests[recipe.path].hexdigest()
        if digests[recipe.path].hexdigest() != recipe.sha256:
            raise BadInput(
                f"The chunks of {recipe.path} do not have the SHA-256 that its recipe gives.", "wrong-digest"
            )
    with fetching_ahead(
        tensor.ranges for model in models for tensor in model.tensors if not tensor_stats.has_seen(tensor)
    ):
        return [analyse_graph(model, tensor_stats) for model in models]


def analyse_graph(model: OpenModel, tensor_stats: TensorStats) -> Graph:
    if model.format != ONNX:
        return replace(describe(model, tensor_stats), needs=[])
    native.start()
    graph = describe(model, tensor_stats)
    graph.needs = requirements_of_file(model)
    if warning := invalid_graph_warning(graph.needs):
        graph.warnings.append(warning)
        graph.traits = sorted([*graph.traits, INVALID_GRAPH])
    return graph
