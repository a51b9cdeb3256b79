"""Times push, pull, show and diff on models of unusual shapes, at two sizes, locally and through a server."""

from functools import partial
from pathlib import Path

from benchmarks.harness import Cost, cells, fresh, header, heading, peer, race, registry, row, size_of
from benchmarks.inputs import model
from benchmarks.local import empty_registry, pull
from benchmarks.server import served
from benchmarks.team import team_services

KINDS = {
    "float16": "float16 weights",
    "int8": "int8 weights",
    "int4": "int4 weights",
    "float_data": "weights in `float_data`",
    "int32_data": "int8 in `int32_data`",
    "constants": "weights in Constant nodes",
    "nodes": "50,000 nodes",
    "tensors": "20,000 small tensors",
    "files": "1,000 data files",
    "trees": "a million tree nodes",
}
_GRAPH_BOUND = {
    "nodes": "500,000 nodes",
    "tensors": "200,000 small tensors",
    "files": "10,000 data files",
    "trees": "ten million tree nodes",
}
_STEPS = ("push", "pull", "push next", "show --tensors", "diff")


def _time_steps(location: object, folder: Path, **variables: str) -> list[Cost]:
    command = partial(registry, location, **variables)
    return [
        command("push", folder / "first/model.onnx", "--name", "m"),
        pull(location, **variables),
        command("push", folder / "second/model.onnx", "--name", "m"),
        command("show", "m", "--tensors"),
        command("diff", "m:1", "m:2"),
    ]


def _compare_sizes(title: str, kinds: dict[str, str], scale: int) -> None:
    header(f"{title}; in brackets, times the cost at a tenth of the size", "`onnx.load` and `save`", *_STEPS, "peak")
    for kind, what in kinds.items():
        small_costs, large_costs = (
            _time_steps(empty_registry(), model(f"{kind}-{size}")) for size in (scale // 10, scale)
        )
        file = model(f"{kind}-{scale}") / "first/model.onnx"
        small_peak, large_peak = (max(cost.megabytes for cost in costs) for costs in (small_costs, large_costs))
        cells(
            f"{what}, {size_of(file.parent) / 1e6:,.0f} MB",
            peer("onnx_copy", file, fresh("copy") / "model.onnx"),
            *(
                f"{large.seconds:.2f} s ({large.seconds / small.seconds:.1f})"
                for small, large in zip(small_costs, large_costs, strict=True)
            ),
            f"{large_peak:,.0f} MB ({large_peak / small_peak:.1f})",
        )


def shapes() -> None:
    _compare_sizes("Unusual shapes, locally", KINDS, 10)


def larger() -> None:
    _compare_sizes("Ten times larger again", _GRAPH_BOUND, 100)


def large_graph() -> None:
    heading("100,000 nodes with 20,000 small tensors, beside `onnx.load` and shape inference")
    files = [model("deep") / f"{name}.onnx" for name in ("first", "tuned", "inserted")]
    stored = fresh("deep-registry")
    for file in files:
        registry(stored, "push", file, "--name", "m")
    costs = race(
        {
            "peer": lambda: peer("onnx_infer", files[0]),
            "`push`": lambda: registry(empty_registry(), "push", files[0], "--name", "m"),
            "`diff`, every weight changed": lambda: registry(stored, "diff", "m:1", "m:2"),
            "`diff`, a node inserted": lambda: registry(stored, "diff", "m:1", "m:3"),
        }
    )
    theirs = costs.pop("peer")
    for what, cost in costs.items():
        times, most = cost.seconds / theirs.seconds, 3 if what == "`push`" else 4
        missed = ", **missed**" if times > most or cost.megabytes > 400 else ""
        row(what, cost, theirs, f"{times:.1f} times as long", f"{most}, in 400 MB{missed}")


def for_a_team() -> None:
    header("Unusual shapes, through a server on PostgreSQL and S3", *_STEPS)
    with team_services() as started:
        for kind, what in KINDS.items():
            with started.registry() as variables, served(variables) as client:
                costs = _time_steps(client["ONNX_REGISTRY_URL"], model(f"{kind}-10"), **client)
                cells(what, *(f"{cost.seconds:.2f} s" for cost in costs))
