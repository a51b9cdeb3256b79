"""Push and pull through `registry serve` and `mlflow server`: one worker each, on loopback, SQLite and a folder."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.request import ProxyHandler, Request, build_opener

from benchmarks.harness import (
    BIN,
    ENVIRONMENT,
    Cost,
    at_most,
    clear,
    cpu_seconds,
    fresh,
    heading,
    output,
    peer,
    race,
    registry,
    row,
    versus,
)
from benchmarks.inputs import model
from benchmarks.local import pull
from benchmarks.team import mlflow_database, team_services
from tests.support.services import Services

open_url = build_opener(ProxyHandler({})).open


class Ours(NamedTuple):
    url: str
    token: str
    pid: int
    release: Mapping[str, str]
    """The variables that make `registry` another release."""

    @property
    def client(self) -> dict[str, str]:
        return {"ONNX_REGISTRY_URL": self.url, "ONNX_REGISTRY_TOKEN": self.token, **self.release}

    def run(self, *arguments: object) -> Cost:
        return registry(self.url, *arguments, **self.client)

    def push(self, file: Path, name: str = "m") -> Cost:
        return self.run("push", file, "--name", name)

    def pull(self, name: str = "m") -> Cost:
        return pull(self.url, name, **self.client)

    def percent_sent(self, file: Path) -> float:
        (pushed,) = json.loads(output(BIN / "registry", "push", file, "--name", "m", "--json", **self.client))["pushed"]
        return float(100 * pushed["new_bytes"] / pushed["bytes"])


@contextmanager
def serving(folder: Path, health: str, *command: object, **variables: str) -> Iterator[tuple[str, int]]:
    """Starts a server in its own process group, and yields its URL and pid once it answers."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + 180
    with open(folder / "log", "wb") as log:
        process = subprocess.Popen(
            [*map(str, command), "--host=127.0.0.1", f"--port={port}", "--workers=1"],
            env=ENVIRONMENT | variables,
            cwd=folder,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        while True:
            with suppress(OSError), open_url(url + health, timeout=10):
                break
            if process.poll() is not None or time.monotonic() > deadline:
                raise SystemExit(f"{command} did not start:\n{(folder / 'log').read_text()}")
            time.sleep(0.1)
        _wait_until_idle(process.pid)
        yield url, process.pid
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _wait_until_idle(pid: int) -> None:
    """A server answers before its other processes have started, and those would take CPU time from a transfer."""
    used = 0.0
    while (now := cpu_seconds(pid)) - used > 0.02:
        used = now
        time.sleep(0.3)


@contextmanager
def serving_ours(folder: Path, variables: dict[str, str], release: Mapping[str, str] = {}) -> Iterator[Ours]:
    where = {"ONNX_REGISTRY_URL": str(folder / "registry"), **variables, **release}
    made = output(BIN / "registry", "token", "create", f"bench-{time.time_ns()}", "--role=admin", "--json", **where)
    with serving(folder, "/readyz", BIN / "registry", "serve", TMPDIR=str(folder), **where) as (url, pid):
        yield Ours(url, json.loads(made)["token"], pid, release)


@contextmanager
def served(variables: dict[str, str]) -> Iterator[dict[str, str]]:
    """Serves that registry, and yields the environment variables for a client."""
    with serving_ours(fresh("served"), variables) as ours:
        yield ours.client


@contextmanager
def our_server(**variables: str) -> Iterator[Ours]:
    """A new server, whose store holds only the tiny model that warmed it."""
    with serving_ours(fresh("served"), variables) as ours:
        ours.push(model("small") / "small-0.onnx", "warm")
        ours.pull("warm")
        yield ours


@contextmanager
def warm_server(variables: dict[str, str], release: Mapping[str, str] = {}) -> Iterator[Ours]:
    """A new server, with an empty chunk cache, for a registry on PostgreSQL and S3 that has that tiny model."""
    with serving_ours(fresh("served"), variables, release) as ours:
        ours.pull("warm")
        yield ours


@contextmanager
def mlflow_server(team: Services | None = None) -> Iterator[str]:
    """On SQLite and a folder, or on those services."""
    folder = fresh("mlflow-served")
    database, artifacts, aws = f"sqlite:///{folder}/mlflow.db", f"{folder}/artifacts", {}
    if team:
        database, artifacts = mlflow_database(team), "s3://models/mlflow"
        aws = team.aws | {"MLFLOW_S3_ENDPOINT_URL": team.aws["AWS_ENDPOINT_URL"]}
    stores = f"--backend-store-uri={database}", f"--artifacts-destination={artifacts}"
    # Its job runners have no part in a transfer, and would take processor time from client and server.
    quiet = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with serving(folder, "/health", BIN / "mlflow", "server", "--serve-artifacts", *stores, **quiet, **aws) as (url, _):
        peer("mlflow_transfer", "prepare", url, folder)
        yield url


def mlflow_push(action: str, url: str, file: Path) -> Cost:
    artifacts = fresh("mlflow-served/artifacts")
    for method, verb in (("DELETE", "delete"), ("POST", "create")):  # the download asks for version 1
        address = f"{url}/api/2.0/mlflow/registered-models/{verb}"
        open_url(Request(address, b'{"name": "bare"}', {"Content-Type": "application/json"}, method=method)).close()
    return peer("mlflow_transfer", action, url, file, artifacts)


def mlflow_download(url: str, **variables: str) -> Cost:
    return peer("mlflow_transfer", "download", url, fresh("download"), **variables)


def transfer() -> None:
    file = model("real") / "model.onnx"
    heading(f"One model of {file.stat().st_size / 1e6:.0f} MB, through a server")
    with mlflow_server() as url, ExitStack() as running:
        ours: Ours

        def push() -> Cost:
            nonlocal ours
            running.close()
            ours = running.enter_context(our_server())
            return ours.push(file)

        costs = race(
            {
                "push": push,
                "log_model": lambda: mlflow_push("log_model", url, file),
                "bare": lambda: mlflow_push("bare", url, file),
                "pull": lambda: ours.pull(),
                "download": lambda: mlflow_download(url),
            }
        )
        versus("`push`; `mlflow.onnx.log_model`", costs["push"], costs["log_model"], 4)
        versus("`push`; MLflow's bare upload and register", costs["push"], costs["bare"], 1.5)
        versus("`pull`; MLflow's download", costs["pull"], costs["download"], 4)
        for name, how in (("real_again", "inline"), ("real_external", "as external data")):
            at_most(f"sent of the same weights again, {how}", ours.percent_sent(model(name) / "model.onnx"), 1, "%")
    clear("served", "mlflow-served", "download", "cache")


def peaks(leader: int) -> Iterator[tuple[str, float]]:
    """The role and peak memory, in megabytes, of each running process of the server."""
    for pid in sorted(int(name) for name in os.listdir("/proc") if name.isdigit()):
        with suppress(ProcessLookupError, FileNotFoundError):
            if os.getpgid(pid) != leader:
                continue
            status, command = (Path(f"/proc/{pid}/{name}").read_text() for name in ("status", "cmdline"))
            if pid == leader:
                role = "supervisor"
            elif "resource_tracker" in command:
                role = "resource tracker"
            else:
                role = "worker" if f"PPid:\t{leader}\n" in status else "model reader"
            if peak := re.search(r"VmHWM:\s*(\d+) kB", status):
                yield role, int(peak[1]) * 1024 / 1e6


def memory() -> None:
    _memory("a folder")
    with team_services() as started, started.registry() as variables:
        _memory("PostgreSQL and S3", **variables)


def _memory(stack: str, **variables: str) -> None:
    file = model("huge") / "model.onnx"
    heading(f"A 3 GB model with external data, through a server on {stack}")
    with our_server(**variables) as ours:
        for name, cost in {"push": ours.push(file), "pull": ours.pull()}.items():
            at_most(f"peak memory of `{name}` ({cost.seconds:.1f} s)", cost.megabytes, 250, " MB")
        if sys.platform == "linux":
            for role, megabytes in peaks(ours.pid):
                at_most(f"peak memory of the server's {role}", megabytes, 250, " MB")
        else:
            row("peak memory of the server", "measured only on Linux")
    fresh("cache"), fresh("served")
