"""Push, pull and show, on SQLite and a folder."""

import shutil
from collections.abc import Callable
from pathlib import Path

from benchmarks.harness import BIN, WORK, Cost, at_most, fresh, heading, peer, race, registry, row, run, size_of, versus
from benchmarks.inputs import model


def empty_registry(name: str = "ours") -> Path:
    folder = fresh(name)
    registry(folder, "list")
    return folder


def mlflow_locally(action: str, path: Path, *, reset: bool = True) -> Cost:
    uri = f"sqlite:///{WORK}/mlflow/mlflow.db"
    if reset:
        if not (WORK / "mlflow-empty.db").exists():
            peer("mlflow_transfer", "prepare", uri, fresh("mlflow") / "artifacts")
            shutil.copy(WORK / "mlflow/mlflow.db", WORK / "mlflow-empty.db")
        shutil.copy(WORK / "mlflow-empty.db", fresh("mlflow") / "mlflow.db")
    return peer("mlflow_transfer", action, uri, path, WORK / "mlflow/artifacts")


def pull(location: object, ref: str = "m", **variables: str) -> Cost:
    fresh("cache")
    return registry(location, "pull", ref, **variables)


def floors(file: Path) -> dict[str, Callable[[], Cost]]:
    return {
        "floor: SHA-256 of the file": lambda: peer("floors", "sha256", file),
        "floor: a synced copy": lambda: peer("floors", "copy", file, fresh("copy") / file.name),
        "floor: a push in our format": lambda: peer("format_floor", file, fresh("floor")),
    }


def floor_rows(costs: dict[str, Cost]) -> None:
    for name, cost in costs.items():
        if name.startswith("floor"):
            row(name, "", Cost(cost.seconds))


def transfer() -> None:
    file, ours = model("real") / "model.onnx", WORK / "ours"
    heading(f"One model of {file.stat().st_size / 1e6:.0f} MB, locally")
    costs = race(
        {
            "push": lambda: registry(empty_registry(), "push", file, "--name", "m"),
            "log_model": lambda: mlflow_locally("log_model", file),
            "bare": lambda: mlflow_locally("bare", file),
            "pull": lambda: pull(ours),
            "download": lambda: mlflow_locally("download", fresh("download"), reset=False),
            "show": lambda: registry(ours, "show", file, "--tensors"),
            "inspect": lambda: run(BIN / "polygraphy", "inspect", "model", file),
        }
        | floors(file)
    )
    versus("`push`; `mlflow.onnx.log_model`", costs["push"], costs["log_model"], 6)
    versus("`push`; MLflow's bare upload and register", costs["push"], costs["bare"], 3)
    versus("`pull`; MLflow's download", costs["pull"], costs["download"], 5)
    versus("`show FILE --tensors`; `polygraphy inspect model`", costs["show"], costs["inspect"], 1.5)
    floor_rows(costs)
    stored = size_of(ours)
    at_most("stored size", 100 * stored / file.stat().st_size, 85, "%")
    for name, how in (("real_again", "inline"), ("real_external", "as external data")):
        registry(ours, "push", model(name) / "model.onnx", "--name", "m")
        at_most(f"the same weights again, {how}", 100 * (size_of(ours) - stored) / file.stat().st_size, 1, "%")
        stored = size_of(ours)


def memory() -> None:
    file, ours = model("huge") / "model.onnx", empty_registry()
    heading("A 3 GB model with external data, locally")
    costs = {
        "push": registry(ours, "push", file, "--name", "m"),
        "pull": pull(ours),
        "show": registry(ours, "show", file, "--tensors"),
    }
    for name, cost in costs.items():
        at_most(f"peak memory of `{name}` ({cost.seconds:.1f} s)", cost.megabytes, 200, " MB")
    fresh("cache"), fresh("ours")


def many() -> None:
    folder = model("small")
    heading("A folder of 2,000 small models")
    costs = race(
        {"ours": lambda: registry(empty_registry(), "push", folder), "peer": lambda: mlflow_locally("many", folder)}, 1
    )
    versus("`push DIR`; MLflow in one process", costs["ours"], costs["peer"], 2)
