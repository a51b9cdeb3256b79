"""Times the same work through each interface (CLI, Python, HTTP, web), and the web pages at scale."""

import json
import statistics
import sys
import timeit
from functools import partial
from urllib.parse import urlencode
from urllib.request import Request

from benchmarks.catalogue import QUERIES
from benchmarks.harness import WORK, Cost, cells, clear, header, heading, output, registry, row, run, versus
from benchmarks.inputs import model
from benchmarks.local import empty_registry, mlflow_locally, pull
from benchmarks.relay import relayed
from benchmarks.search import filled, their_times
from benchmarks.server import open_url, served
from benchmarks.team import team_services


def _get(client: dict[str, str], path: str, repeat: int = 7) -> Cost:
    request = Request(
        client["ONNX_REGISTRY_URL"] + path, headers={"Authorization": f"Bearer {client['ONNX_REGISTRY_TOKEN']}"}
    )
    return Cost(statistics.median(timeit.repeat(lambda: open_url(request).read(), number=1, repeat=repeat)))


def pages() -> None:
    ours, uri = filled()
    theirs = their_times(uri)
    heading("The search page with its facets, among 100,000 versions, beside one MLflow tag search")
    with served(ours) as client:
        times = {query: _get(client, "/?" + urlencode({"q": query, "all_versions": 1})).seconds for query in QUERIES}
        for label, pick in (("median", statistics.median), ("slowest", max)):
            versus(f"{label} of the {len(QUERIES)} queries", Cost(pick(times.values())), Cost(pick(theirs.values())), 1)
        row("with no query, all versions", _get(client, "/?all_versions=1"))
        row("the operators page", _get(client, "/operators"))
    folder = empty_registry()
    registry(folder, "push", model("tensors-10") / "first/model.onnx", "--name", "wide")
    for name in ("first", "tuned"):
        registry(folder, "push", model("deep") / f"{name}.onnx", "--name", "deep")
    for name, count in (("short", 30), ("long", 5000)):
        run(sys.executable, "-m", "benchmarks.clients.many_versions", name, count, ONNX_REGISTRY_URL=str(folder))
    heading("Pages of a large model; the peer is a small one")
    with served({"ONNX_REGISTRY_URL": str(folder)}) as client:
        versus("a version of 20,000 tensors; of 30", _get(client, "/models/wide:1"), _get(client, "/models/short:1"))
        versus("a model of 5,000 versions; of 30", _get(client, "/models/long"), _get(client, "/models/short"))
        versus("a version of 100,000 nodes; of 60", _get(client, "/models/deep:1"), _get(client, "/models/short:1"))
        diffs = (_get(client, f"/diff?old={name}:1&new={name}:2", 3) for name in ("deep", "short"))
        versus("its diff, every weight changed", *diffs)


def _commands(variables: dict[str, str]) -> list[Cost]:
    command, fetch = (partial(call, variables["ONNX_REGISTRY_URL"], **variables) for call in (registry, pull))
    return [
        command("push", model("real") / "model.onnx", "--name", "m"),
        fetch("m"),
        command("pull", "m"),
        command("push", model("real_tuned") / "model.onnx", "--name", "m"),
        command("diff", "m:1", "m:2"),
        command("push", model("files-10") / "first/model.onnx", "--name", "files"),
        fetch("files"),
        command("show", "m"),
        command("check", "m"),
        command("search", "op:Conv"),
        command("alias", "set", "m:1", "production"),
        command("verify", "--full"),
        command("gc", "--now", "--yes"),
    ]


_STEPS = (
    "push of 326 MB",
    "pull",
    "pull again",
    "push of its fine-tune",
    "diff",
    "push of 1,000 data files",
    "their pull",
    "show",
    "check",
    "search",
    "alias set",
    "verify --full",
    "gc",
)
_READS = {
    "search": ("/api/v1/search?q=op:Conv", "/?q=op:Conv"),
    "show": ("/api/v1/versions/m:1", "/models/m:1"),
    "check": ("/api/v1/check?ref=m:1", None),
    "log": ("/api/v1/log?ref=m", "/models/m"),
    "ops": ("/api/v1/ops", "/operators"),
    "diff": ("/api/v1/diff?old=m:1&new=m:2", "/diff?old=m:1&new=m:2"),
}


def interfaces() -> None:
    here = {"ONNX_REGISTRY_URL": str(empty_registry())}
    columns = {"a folder": _commands(here)}
    reads = {"Python": json.loads(output(sys.executable, "-m", "benchmarks.clients.python_reads", **here))}

    def through_a_server(label: str, variables: dict[str, str], *, read: bool) -> None:
        with served(variables) as client:
            columns[label] = _commands(client)
            for index, interface in enumerate(("HTTP", "page") if read else ()):
                reads[f"{interface}, {label}"] = {
                    name: paths[index] and _get(client, paths[index], 3).seconds for name, paths in _READS.items()
                }

    through_a_server("server on a folder", {"ONNX_REGISTRY_URL": str(empty_registry())}, read=True)
    with team_services() as started, relayed(started.aws["AWS_ENDPOINT_URL"], milliseconds=30) as slow:
        for label, endpoint in (
            ("server on PostgreSQL and S3", started.aws["AWS_ENDPOINT_URL"]),
            ("the same, S3 30 ms away", slow.url),
        ):
            with started.registry() as variables:
                through_a_server(label, variables | {"AWS_ENDPOINT_URL": endpoint}, read=endpoint != slow.url)
    header("Commands, whole process, one run each", *columns)
    for index, step in enumerate(_STEPS):
        cells(step, *(f"{costs[index].seconds:.2f} s" for costs in columns.values()))
    header("Reads of that registry, in a warm process", *reads)
    for name in _READS:
        cells(name, *(Cost(times[name]) if times[name] else "" for times in reads.values()))


def _other_commands(variables: dict[str, str]) -> dict[str, Cost]:
    command = partial(registry, variables["ONNX_REGISTRY_URL"], **variables)
    base, tuned = model("sst2") / "base.onnx", model("sst2") / "tuned.onnx"
    clear("cache")
    command("push", base, "--name", "bench/tuned")
    costs = {
        "`run` of DistilBERT, a file": command("run", tuned),
        "`run` of a stored version, not cached": command("run", "bench/tuned:1"),
        "`diff --run` of it and its fine-tune": command("diff", "bench/tuned:1", tuned, "--run"),
        "`ci` of the fine-tune, which records it": command(
            "ci", tuned, "--prefix=bench", "--accept", "outputs", "--record"
        ),
    }
    for folder in sorted(model("formats").iterdir()):
        costs[f"push of 100 MB of {folder.name}"] = command("push", folder, "--name", folder.name.lower())
    costs["`import mlflow` of 326 MB"] = command("import", "mlflow", f"sqlite:///{WORK}/mlflow/mlflow.db", "logged")
    return costs


def commands() -> None:
    mlflow_locally("log_model", model("real") / "model.onnx")
    here = _other_commands({"ONNX_REGISTRY_URL": str(empty_registry())})
    with served({}) as client:
        remote = _other_commands(client)
    header("Running, other formats and the import; whole process, one run each", "a folder", "server on a folder")
    for step, cost in here.items():
        cells(step, cost, remote[step])
    clear("ours", "served", "mlflow", "cache")
