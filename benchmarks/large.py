"""Push and pull at sizes where MLflow's start-up no longer decides: in a folder, and on PostgreSQL and S3."""

from contextlib import ExitStack
from functools import partial

from benchmarks.harness import (
    WORK,
    Cost,
    clear,
    cpu_seconds,
    fresh,
    heading,
    peer,
    race,
    registry,
    row,
    size_of,
    versus,
)
from benchmarks.inputs import model
from benchmarks.local import empty_registry, floor_rows, floors, mlflow_locally, pull
from benchmarks.server import mlflow_download, mlflow_push, mlflow_server, our_server, warm_server
from benchmarks.team import team_services


def in_a_folder() -> None:
    folder = model("two_gb")
    heading(f"One model of {size_of(folder) / 1e9:.2f} GB, locally")
    costs = race(
        {
            "push": lambda: registry(empty_registry(), "push", folder / "model.onnx", "--name", "m"),
            "bare": lambda: mlflow_locally("bare", folder),
            "pull": lambda: pull(WORK / "ours"),
            "download": lambda: mlflow_locally("download", fresh("download"), reset=False),
        }
        | floors(folder / "model.onnx.data")
    )
    versus("`push`; MLflow's bare upload and register", costs["push"], costs["bare"], 3)
    versus("`pull`; MLflow's download", costs["pull"], costs["download"], 1.7)
    floor_rows(costs)
    clear("ours", "mlflow", "cache", "download", "copy", "floor")


def on_s3() -> None:
    folder = model("one_gb")
    heading(f"One model of {size_of(folder) / 1e9:.2f} GB, through a server on PostgreSQL and S3")
    with team_services() as started, mlflow_server(started) as url, ExitStack() as current:
        variables: dict[str, str] = {}

        def push() -> Cost:
            current.close()
            variables.update(current.enter_context(started.registry()))
            with our_server(**variables) as ours:
                return ours.push(folder / "model.onnx")

        def cold_pull(**options: str) -> Cost:
            """A new server, since the one that took the push has the chunks in its cache."""
            with warm_server(variables | options) as ours:
                return ours.pull()

        def store(action: str) -> str:
            before = cpu_seconds(started.weed_pid)
            cost = peer("s3_floor", action, folder / "model.onnx.data", **started.aws)
            return f"{cost}; the store used {cpu_seconds(started.weed_pid) - before:.1f} CPU seconds"

        costs = race(
            {
                "push": push,
                "bare": lambda: mlflow_push("bare", url, folder),
                "pull": cold_pull,
                "direct": partial(cold_pull, ONNX_REGISTRY_DIRECT_DOWNLOADS="1"),
                "download": lambda: mlflow_download(url),
                "presigned": lambda: mlflow_download(url, MLFLOW_ENABLE_PROXY_MULTIPART_DOWNLOAD="true"),
            }
        )
        versus("`push`; MLflow's bare upload and register", costs["push"], costs["bare"], 1.5)
        versus("`pull`, cold server cache; MLflow's download", costs["pull"], costs["download"], 4)
        versus("the same with `--direct-downloads`", costs["direct"], costs["download"], 4)
        versus("that; MLflow's presigned download, also an option", costs["direct"], costs["presigned"])
        row("floor: the uncompressed file into S3, one run", "", store("put"))
        row("floor: the same out of S3, unchecked and unsaved, one run", "", store("get"))
    clear("served", "mlflow-served", "download", "cache")
