"""Times delta encoding, verify and gc. The baseline is the registry itself."""

import sys

from benchmarks.harness import WORK, Cost, fresh, heading, race, registry, row, run, size_of, versus
from benchmarks.inputs import model
from benchmarks.local import empty_registry, pull


def deltas() -> None:
    base, tuned, stored = model("real") / "model.onnx", model("real_tuned") / "model.onnx", {}

    def push(name: str) -> Cost:
        """Under the base's model name the fine-tune is delta-encoded against the base; under another name it is not."""
        folder = empty_registry(name)
        registry(folder, "push", base, "--name", "related")
        before, cost = size_of(folder), registry(folder, "push", tuned, "--name", name)
        stored[name] = size_of(folder) - before
        return cost

    costs = race(
        {
            "push": lambda: push("related"),
            "plain push": lambda: push("unrelated"),
            "pull": lambda: pull(WORK / "related", "related"),
            "plain pull": lambda: pull(WORK / "unrelated", "unrelated"),
            "verify": lambda: registry(WORK / "unrelated", "verify", "--full"),
        }
    )
    heading("A version with every weight moved by 2%, with difference coding and without")
    for what in ("push", "pull"):
        ratio = costs[what].seconds / costs[f"plain {what}"].seconds
        row(
            f"`{what}`",
            costs[what],
            costs[f"plain {what}"],
            f"{ratio:.2f} of its time",
            "1.5, **missed**" if ratio > 1.5 else "1.5",
        )
    row("stored size", *(f"{stored[name] / tuned.stat().st_size:.1%}" for name in ("related", "unrelated")))
    versus(
        "`verify --full` of two versions, for each; `pull`", Cost(costs["verify"].seconds / 2), costs["plain pull"], 1
    )


def gc() -> None:
    heading("`gc` of half of all versions")
    seconds = {}
    for size in (10_000, 100_000):
        folder = fresh("gc")
        run(sys.executable, "-m", "benchmarks.fill_registry", size, "--chunks", ONNX_REGISTRY_URL=str(folder))
        registry(folder, "prune", "--keep-last", 10, "--yes")
        seconds[size] = registry(folder, "gc", "--now", "--yes")
    growth = seconds[100_000].seconds / seconds[10_000].seconds
    row("10,000 and 100,000 versions", "; ".join(map(str, seconds.values())), "", f"{growth:.1f}x", "about 10x at most")
    fresh("gc")
