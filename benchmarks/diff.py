"""Times diff against a NumPy script, and as graphs grow."""

from benchmarks.harness import at_most, heading, peer, race, registry, row, versus
from benchmarks.inputs import model
from benchmarks.local import empty_registry


def diff() -> None:
    ours, files = empty_registry(), [model(name) / "model.onnx" for name in ("real", "real_again", "real_tuned")]
    for file in files:
        registry(ours, "push", file, "--name", "m")
    heading(f"Diff of two versions of {files[0].stat().st_size / 1e6:.0f} MB, beside `onnx.load` and NumPy")
    for number, what, target in ((2, "the same weights", 2), (3, "every weight changed", 1)):
        costs = race(
            {
                "ours": lambda number=number: registry(ours, "diff", "m:1", f"m:{number}"),
                "peer": lambda number=number: peer("numpy_diff", files[0], files[number - 1]),
            }
        )
        versus(what, costs["ours"], costs["peer"], target)
    at_most("peak memory", costs["ours"].megabytes, 200, " MB")
    for shape in ("chain", "branches"):
        costs = race(
            {
                size: lambda size=size, shape=shape: registry(
                    ours, "diff", *(model("shapes") / f"{shape}-{size}-{variant}.onnx" for variant in "ab")
                )
                for size in ("5000", "50000")
            },
            1,
        )
        growth = costs["50000"].seconds / costs["5000"].seconds
        row(
            f"{shape}, with edits: 5,000 and 50,000 nodes",
            f"{costs['5000']}; {costs['50000']}",
            "",
            f"{growth:.1f}x",
            "about 10x at most",
        )
