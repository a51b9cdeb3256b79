"""Search among 100,000 versions: the first page of 50, and for us the total too. Timed inside a warm process."""

import json
import statistics
import sys
import timeit

from benchmarks.catalogue import QUERIES
from benchmarks.harness import WORK, Cost, fresh, heading, output, row, run, versus

SIZE = 100_000
RUNS_ON = "runs-on:onnxruntime@1.18"
_PEER = (sys.executable, "-m", "benchmarks.peers.mlflow_search")


def filled() -> tuple[dict[str, str], str]:
    """Fills both catalogues, or reuses them. Returns our registry's environment variables and MLflow's URI."""
    ours, theirs = {"ONNX_REGISTRY_URL": str(WORK / "catalogue")}, f"sqlite:///{WORK}/catalogue-mlflow/mlflow.db"
    if not (WORK / "catalogue/filled").exists():
        fresh("catalogue")
        run(sys.executable, "-m", "benchmarks.fill_registry", SIZE, **ours)
        (WORK / "catalogue/filled").touch()
    if not (WORK / "catalogue-mlflow/filled").exists():
        fresh("catalogue-mlflow")
        run(*_PEER, "fill", theirs, SIZE)
        (WORK / "catalogue-mlflow/filled").touch()
    return ours, theirs


def our_times(variables: dict[str, str]) -> dict[str, float]:
    times: dict[str, float] = json.loads(output(sys.executable, "-m", "benchmarks.search", **variables))
    return times


def their_times(uri: str) -> dict[str, float]:
    times: dict[str, float] = json.loads(output(*_PEER, "time", uri, SIZE))
    return times


def compare(title: str, variables: dict[str, str], uri: str) -> None:
    ours, theirs = our_times(variables), their_times(uri)
    heading(title)
    for query in QUERIES:
        versus(f"`{query}`", Cost(ours[query]), Cost(theirs[query]))
    ratio = statistics.median(theirs[query] / ours[query] for query in QUERIES)
    row("median", "", "", f"{ratio:.1f}x", "10x" if ratio >= 10 else "10x, **missed**")
    row(f"`{RUNS_ON}`, which MLflow cannot answer", Cost(ours[RUNS_ON]))


def search() -> None:
    compare("Search among 100,000 versions, on SQLite", *filled())


def _time_queries() -> dict[str, float]:
    from registry import Registry

    with Registry.open() as models:

        def median(query: str) -> float:
            assert models.search(query, all_versions=True, limit=50).total
            return statistics.median(
                timeit.repeat(lambda: models.search(query, all_versions=True, limit=50), number=1, repeat=9)
            )

        return {query: median(query) for query in (*QUERIES, RUNS_ON)}


if __name__ == "__main__":
    print(json.dumps(_time_queries()))
