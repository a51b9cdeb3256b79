"""Search among 100,000 versions: the first page of 50, and for us the total too. Timed inside a warm process."""

import hashlib
import json
import statistics
import sys
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.catalogue import QUERIES
from benchmarks.harness import PEERS, WORK, Cost, fresh, heading, output, row, run, versus

SIZE = 100_000
TARGET = 25
PEER = (sys.executable, "-m", "benchmarks.peers.mlflow_search")
# Searches that MLflow cannot answer, or not by its tags.
UNRIVALLED = ("runs-on:onnxruntime@1.18", "model123", "retrained", "-op:Conv OR params:>100M", "domain:ai.onnx")
_HERE = Path(__file__).parent


def our_recipe() -> str:
    """Changes whenever a kept catalogue of ours would differ from a new one."""
    sources = [_HERE / "fill_registry.py", *sorted(_HERE.parent.glob("migrations/versions/r*.py"))]
    return _recipe(output(sys.executable, "-c", "from registry.records.graph import INDEXER; print(INDEXER)"), *sources)


def their_recipe() -> str:
    from importlib.metadata import version

    return _recipe(version("mlflow"), PEERS / "mlflow_search.py")


def _recipe(version: str, *sources: Path) -> str:
    texts = [source.read_text() for source in (_HERE / "catalogue.py", *sources)]
    return hashlib.sha256(repr((SIZE, version, texts)).encode()).hexdigest()


def keep(marker: Path, recipe: str, fill: Callable[[], object]) -> None:
    """Fills a catalogue, unless `marker` says that it was filled by the same recipe."""
    if not (marker.exists() and marker.read_text() == recipe):
        marker.unlink(missing_ok=True)
        fill()
        marker.write_text(recipe)


def our_folder() -> Path:
    def fill() -> None:
        run(sys.executable, "-m", "benchmarks.fill_registry", SIZE, ONNX_REGISTRY_URL=str(fresh("catalogue")))

    keep(WORK / "catalogue/filled", our_recipe(), fill)
    return WORK / "catalogue"


def filled() -> tuple[dict[str, str], str]:
    """Fills both catalogues, or reuses them. Returns our registry's environment variables and MLflow's URI."""
    theirs = f"sqlite:///{WORK}/catalogue-mlflow/mlflow.db"

    def fill() -> None:
        fresh("catalogue-mlflow")
        run(*PEER, "fill", theirs, SIZE)

    keep(WORK / "catalogue-mlflow/filled", their_recipe(), fill)
    return {"ONNX_REGISTRY_URL": str(our_folder())}, theirs


def our_times(variables: dict[str, str]) -> dict[str, float]:
    times: dict[str, float] = json.loads(output(sys.executable, "-m", "benchmarks.search", **variables))
    return times


def their_times(uri: str) -> dict[str, float]:
    times: dict[str, float] = json.loads(output(*PEER, "time", uri, SIZE))
    return times


def compare(title: str, variables: dict[str, str], uri: str) -> None:
    ours, theirs = our_times(variables), their_times(uri)
    heading(title)
    for query in QUERIES:
        versus(f"`{query}`", Cost(ours[query]), Cost(theirs[query]))
    ratio = statistics.median(theirs[query] / ours[query] for query in QUERIES)
    row("median", "", "", f"{ratio:.1f}x", f"{TARGET}x" if ratio >= TARGET else f"{TARGET}x, **missed**")
    for name, seconds in ours.items():
        if name not in QUERIES:
            row(f"`{name}`", Cost(seconds))


def search() -> None:
    compare("Search among 100,000 versions, on SQLite", *filled())


def _time_queries() -> dict[str, float]:
    from registry import Registry
    from registry.protocol.requests import CountFacets

    with Registry.open() as models:
        search = partial(models.search, all_versions=True, limit=50)
        calls: dict[str, Callable[[], object]] = {query: partial(search, query) for query in (*QUERIES, *UNRIVALLED)}
        assert all(search(query).total for query in calls)
        for sort in ("size", "name", "opset"):
            calls[f"op:Conv --sort {sort}"] = partial(search, "op:Conv", sort=sort)
        calls |= {
            "ops": models.ops,
            "ops --all-versions": partial(models.ops, all_versions=True),
            "ops --all-versions --unsupported-by onnxruntime@1.18": partial(
                models.ops, all_versions=True, unsupported_by="onnxruntime@1.18"
            ),
        }
        for query in ("", "op:Conv", "tag:team=team3"):  # only the search page asks for these
            calls[f"facets {query}".strip()] = partial(models._backend.call, CountFacets(query, True))
        return {name: statistics.median(timeit.repeat(call, number=1, repeat=10)[1:]) for name, call in calls.items()}


if __name__ == "__main__":
    print(json.dumps(_time_queries()))
