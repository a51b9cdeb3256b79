"""The server's CPU time while 20 clients with empty caches pull one version at once, on PostgreSQL and S3.

BENCH_BASELINE may name a checkout of release 0.2.0, whose server and clients then do the same.
"""

import os
from concurrent.futures import ThreadPoolExecutor

from benchmarks.harness import BIN, cells, clear, cpu_seconds, fresh, header, output, registry
from benchmarks.inputs import model
from benchmarks.server import warm_server
from benchmarks.team import team_services

_CLIENTS = 20
_VERSIONS = {"a model": "m:1", "its fine-tune, stored as deltas": "m:2"}


def fleet() -> None:
    size = (model("sst2") / "base.onnx").stat().st_size
    releases = [({}, {"by default": {}, "`--direct-downloads`": {"ONNX_REGISTRY_DIRECT_DOWNLOADS": "1"}})]
    if baseline := os.environ.get("BENCH_BASELINE"):
        if not os.path.isfile(os.path.join(baseline, "registry/__init__.py")):
            raise SystemExit(f"BENCH_BASELINE is {baseline}, which is not a checkout of this project.")
        releases.insert(0, ({"PYTHONPATH": os.path.abspath(baseline), "PYTHONDONTWRITEBYTECODE": "1"}, {"0.2.0": {}}))
    header(f"The server's CPU seconds for each GB, as {_CLIENTS} clients pull {size / 1e6:.0f} MB each", *_VERSIONS)
    before: dict[str, float] = {}
    with team_services() as started:
        for release, settings in releases:
            with started.registry() as variables:
                _fill(variables | release)
                for name, options in settings.items():
                    costs = {
                        ref: _serve(ref, variables | options, release) / (size / 1e9) for ref in _VERSIONS.values()
                    }
                    cells(name, *(_cell(seconds, before.get(ref)) for ref, seconds in costs.items()))
                    before = costs if release else before
    clear("served", "cache")


def _fill(variables: dict[str, str]) -> None:
    pushes = (("warm", "small", "small-0.onnx"), ("m", "sst2", "base.onnx"), ("m", "sst2", "tuned.onnx"))
    for name, source, file in pushes:
        registry(fresh("served") / "registry", "push", model(source) / file, "--name", name, **variables)


def _serve(ref: str, variables: dict[str, str], release: dict[str, str]) -> float:
    """The CPU seconds for each client, of a server whose cache starts empty."""
    with warm_server(variables, release) as ours, ThreadPoolExecutor(_CLIENTS) as pool:
        caches, start = fresh("cache"), cpu_seconds(ours.pid)

        def pull(client: int) -> None:
            output(
                BIN / "registry", "pull", ref, "--json", ONNX_REGISTRY_CACHE=str(caches / str(client)), **ours.client
            )

        list(pool.map(pull, range(_CLIENTS)))
        return (cpu_seconds(ours.pid) - start) / _CLIENTS


def _cell(seconds: float, before: float | None) -> str:
    if before is None:
        return f"{seconds:.2f}"
    return f"{seconds:.2f}, {seconds / before:.0%} (target 50%{'' if seconds <= before / 2 else ', **missed**'})"
