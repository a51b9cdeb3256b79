"""Timing whole processes, and printing ratios. Needs `os.wait4`, so Linux or macOS."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

WORK = Path(os.environ.get("BENCH_FOLDER", ".bench")).absolute()
ROUNDS = int(os.environ.get("BENCH_ROUNDS", "5"))
SCALE = float(os.environ.get("BENCH_SCALE", "1"))  # below 1 it shrinks the models that are moved, to try a suite out
BIN = Path(sys.executable).parent
PEERS = Path(__file__).parent / "peers"

_QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "ORT_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "true"}
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith("ONNX_REGISTRY_") and name != "PYTHONDONTWRITEBYTECODE"
} | {**_QUIET, "ONNX_REGISTRY_CACHE": str(WORK / "cache")}


class Cost(NamedTuple):
    seconds: float
    megabytes: float = 0

    def __str__(self) -> str:
        time = f"{self.seconds:.2f} s" if self.seconds >= 0.2 else f"{self.seconds * 1000:.1f} ms"
        return time + (f", {self.megabytes:.0f} MB" if self.megabytes else "")


def _settle(command: Sequence[object]) -> None:
    """Flushes writes and warms the page cache with the input files, so that no command pays for the one before it."""
    os.sync()
    for file in (part for part in command[1:] if isinstance(part, Path) and part.is_file()):
        with open(file, "rb") as opened:  # into the page cache
            while opened.read(1 << 20):
                pass


def run(*command: object, status: int = 0, **variables: str) -> Cost:
    """Times a command. A child's peak memory starts at its parent's, so the calling process must stay small."""
    _settle(command)
    with tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        child = subprocess.Popen(
            list(map(str, command)), env=ENVIRONMENT | variables, stdout=subprocess.DEVNULL, stderr=errors
        )
        _, wait_status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(wait_status)
        if child.returncode != status:
            errors.seek(0)
            raise SystemExit(f"{command} failed:\n{errors.read().decode()}")
    return Cost(seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024))


def tree_megabytes(*command: object, status: int = 0) -> float:
    """The peak of the resident sizes of a command and all its descendants, added up. Shared pages count each time.

    `run` sees only the largest single process. Sampling takes CPU time, so this run is not timed.
    """
    import psutil

    child = psutil.Popen(list(map(str, command)), env=ENVIRONMENT, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    peak = 0
    while child.poll() is None:
        with suppress(psutil.NoSuchProcess):  # one ended while it was being sampled
            peak = max(peak, sum(process.memory_info().rss for process in (child, *child.children(recursive=True))))
        time.sleep(0.002)
    if child.returncode != status:
        raise SystemExit(f"{command} exited with {child.returncode}.")
    return peak / 1e6


def cpu_seconds(pid: int) -> float:
    """The user and system time of a running process and all its descendants, so far."""
    import psutil

    leader = psutil.Process(pid)
    return sum(sum(process.cpu_times()[:4]) for process in (leader, *leader.children(recursive=True)))


def output(*command: object, **variables: str) -> str:
    done = subprocess.run(
        list(map(str, command)), env=ENVIRONMENT | variables, stdout=subprocess.PIPE, text=True, check=True
    )
    return done.stdout


def registry(location: object, *arguments: object, **variables: str) -> Cost:
    return run(BIN / "registry", *arguments, **variables | {"ONNX_REGISTRY_URL": str(location)})


def peer(script: str, *arguments: object, **variables: str) -> Cost:
    return run(sys.executable, PEERS / f"{script}.py", *arguments, **variables)


def fresh(name: str) -> Path:
    shutil.rmtree(WORK / name, ignore_errors=True)
    (WORK / name).mkdir(parents=True)
    return WORK / name


def clear(*names: str) -> None:
    for name in names:
        fresh(name)


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def race(rivals: Mapping[str, Callable[[], Cost]], rounds: int = ROUNDS) -> dict[str, Cost]:
    """The rivals take turns, after one round to warm up."""
    return medians([{name: rival() for name, rival in rivals.items()} for _ in range(rounds + 1)][1:])


def medians(rounds: Sequence[Mapping[str, Cost]]) -> dict[str, Cost]:
    """The median time and highest peak memory of each rival."""
    return {
        name: Cost(
            statistics.median(costs[name].seconds for costs in rounds), max(costs[name].megabytes for costs in rounds)
        )
        for name in rounds[0]
    }


def header(title: str, *columns: str) -> None:
    print(f"\n### {title}\n\n| | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}", flush=True)


def cells(*values: object) -> None:
    print(f"| {' | '.join(map(str, values))} |", flush=True)


def heading(title: str) -> None:
    header(title, "ours", "peer", "ratio", "target")


def row(what: str, ours: object, theirs: object = "", ratio: str = "", target: str = "") -> None:
    cells(what, ours, theirs, ratio, target)


def versus(what: str, ours: Cost, theirs: Cost, target: float | None = None) -> None:
    ratio = theirs.seconds / ours.seconds
    row(
        what, ours, theirs, f"{ratio:.1f}x", f"{target:g}x{'' if ratio >= target else ', **missed**'}" if target else ""
    )


def at_most(what: str, value: float, limit: float | None, unit: str, theirs: str = "") -> None:
    target = "" if limit is None else f"{limit:g}{unit}{'' if value <= limit else ', **missed**'}"
    row(what, f"{value:.3g}{unit}", theirs, target=target)
