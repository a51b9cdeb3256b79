"""Push and pull over slow links, and the bytes that cross them. Both servers use SQLite and a folder."""

import socket
import statistics
import threading
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.harness import ROUNDS, Cost, at_most, cells, clear, cpu_seconds, header, heading, medians, row, versus
from benchmarks.inputs import model
from benchmarks.relay import Relay, relayed
from benchmarks.server import mlflow_download, mlflow_push, mlflow_server, our_server

_MILLISECONDS = 30
_LINKS = (("1 Gbit/s", 1000, "sst2"), ("100 Mbit/s", 100, "sst2_part"))
_ROWS = (  # our step, MLflow's, and the target for our bytes, which is for the whole model
    ("`push`", "MLflow's bare upload", 87),
    ("`pull`", "MLflow's download", 87),
    ("`push` of the fine-tune", "MLflow's bare upload", None),
    ("`pull` of the fine-tune beside its cached base", "MLflow's download", 62),
)


def links() -> None:
    """MLflow moves a fine-tune whole, like any file of that size, so its figures for the base stand for both."""
    with mlflow_server() as url:
        for name, megabits, source in _LINKS:
            base, tuned = model(source) / "base.onnx", model(source) / "tuned.onnx"
            size, carried = base.stat().st_size, {}
            costs = medians([_round(url, megabits, base, tuned, carried) for _ in range(ROUNDS)])
            heading(f"A model of {size / 1e6:.0f} MB, over {name} with a round trip of {_MILLISECONDS} ms")
            for ours, theirs, _ in _ROWS:
                versus(f"{ours}; {theirs}", costs[ours], costs[theirs], 1)
            row("floor: the whole file at that rate", "", Cost(size * 8e-6 / megabits))
            for ours, theirs, limit in _ROWS:
                share, their_share = (100 * carried[step] / size for step in (ours, theirs))
                at_most(
                    f"bytes on the wire, {ours}", share, limit if source == "sst2" else None, "%", f"{their_share:.3g}%"
                )
    clear("served", "mlflow-served", "download", "cache")


def _round(url: str, megabits: int, base: Path, tuned: Path, carried: dict[str, int]) -> dict[str, Cost]:
    costs, link = {}, partial(relayed, megabits=megabits, milliseconds=_MILLISECONDS)

    def measure(name: str, relay: Relay, step: Callable[[], Cost]) -> None:
        before = relay.bytes()
        costs[name] = step()
        carried[name] = relay.bytes() - before

    with our_server() as server, link(server.url) as relay:
        ours = server._replace(url=relay.url)
        steps = (partial(ours.push, base), ours.pull, partial(ours.push, tuned), partial(ours.run, "pull", "m:2"))
        for (name, _, _), step in zip(_ROWS, steps, strict=True):
            measure(name, relay, step)
    with link(url) as relay:
        measure("MLflow's bare upload", relay, partial(mlflow_push, "bare", relay.url, base))
        measure("MLflow's download", relay, partial(mlflow_download, relay.url))
    return costs


def relay() -> None:
    """Shows that the relay holds its rate, and could go much faster."""
    header("The relay alone", "round trip", "up", "down", "down, 4 connections", "its CPU time")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        for name, megabits, milliseconds in (
            *((name, rate, _MILLISECONDS) for name, rate, _ in _LINKS),
            ("no limit", 0, 0),
        ):
            with relayed(url, megabits=megabits, milliseconds=milliseconds) as link, ExitStack() as opened:
                up = []
                for _ in range(4):
                    near = opened.enter_context(socket.create_connection(("127.0.0.1", link.port)))
                    up.append((near, opened.enter_context(listener.accept()[0])))
                down, size = [(far, near) for near, far in up], (megabits or 4000) * 125_000
                trip = statistics.median(timeit.repeat(partial(_ping, *up[0]), number=1, repeat=5))
                cpu, counted = cpu_seconds(link.pid), link.bytes()
                rates = [_megabits(pairs, size, milliseconds / 2000) for pairs in (up[:1], down[:1], down)]
                if (counted := link.bytes() - counted) != 3 * size:
                    raise SystemExit(f"The relay counted {counted} of {3 * size} bytes.")
                cpu = (cpu_seconds(link.pid) - cpu) / (counted / 1e9)
                cells(name, Cost(trip), *(f"{rate:,.0f} Mbit/s" for rate in rates), f"{cpu:.2f} s/GB")


def _ping(near: socket.socket, far: socket.socket) -> None:
    for source, sink in ((near, far), (far, near)):
        source.sendall(b".")
        sink.recv(1)


def _megabits(pairs: list[tuple[socket.socket, socket.socket]], size: int, delay: float) -> float:
    """The rate at which that many bytes, divided among the connections, reach the other end."""
    block, blocks = bytes(125_000), size // len(pairs) // 125_000

    def move(pair: tuple[socket.socket, socket.socket]) -> None:
        threading.Thread(target=lambda: [pair[0].sendall(block) for _ in range(blocks)], daemon=True).start()
        remaining, buffer = blocks * len(block), bytearray(1 << 20)
        while remaining:
            if not (received := pair[1].recv_into(buffer)):
                raise SystemExit("The relay closed a connection.")
            remaining -= received

    start = time.perf_counter()
    with ThreadPoolExecutor(len(pairs)) as pool:
        list(pool.map(move, pairs))
    return size * 8e-6 / (time.perf_counter() - start - delay)
