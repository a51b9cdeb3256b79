"""Every step of a model's life, on inputs of unusual shapes, at two sizes and through each way in."""

from pathlib import Path

from benchmarks.harness import Cost, fresh, peer, registry, size_of
from benchmarks.inputs import model
from benchmarks.local import empty_registry, pull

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


def life(location: object, folder: Path, **variables: str) -> dict[str, Cost]:
    def command(*arguments: object) -> Cost:
        return registry(location, *arguments, **variables)

    costs = {"push": command("push", folder / "first/model.onnx", "--name", "m"), "pull": pull(location, **variables)}
    costs["push next"] = command("push", folder / "second/model.onnx", "--name", "m")
    return costs | {"show --tensors": command("show", "m", "--tensors"), "diff": command("diff", "m:1", "m:2")}


def header(title: str, *columns: str) -> None:
    print(f"\n### {title}\n\n| | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}", flush=True)


def shapes() -> None:
    header(
        "Unusual shapes, locally; in brackets, times the cost at a tenth of the size",
        "`onnx.load` and `save`",
        "push",
        "pull",
        "push next",
        "show --tensors",
        "diff",
        "peak",
    )
    for kind, title in KINDS.items():
        small, large = (life(empty_registry(), model(f"{kind}-{scale}")) for scale in (1, 10))
        file = model(f"{kind}-10") / "first/model.onnx"
        plain = peer("onnx_copy", file, fresh("copy") / "model.onnx")
        cells = (f"{large[step].seconds:.2f} s ({large[step].seconds / small[step].seconds:.1f})" for step in large)
        peak = max(cost.megabytes for cost in large.values())
        print(
            f"| {title}, {size_of(file.parent) / 1e6:.0f} MB | {plain} | {' | '.join(cells)} | {peak:.0f} MB |",
            flush=True,
        )
