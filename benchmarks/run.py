"""Times `diff --run` against Polygraphy, on DistilBERT and its int8 form."""

import json
import math
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import (
    BIN,
    ENVIRONMENT,
    PEERS,
    Cost,
    fresh,
    heading,
    output,
    race,
    row,
    run,
    tree_megabytes,
    versus,
)
from benchmarks.inputs import model
from benchmarks.local import empty_registry

# The table of embeddings is quantised, so its lookup is the first value that differs.
_FIRST_NODE = "/distilbert/embeddings/word_embeddings/Gather"


class _Step(NamedTuple):
    command: list[object]
    status: int = 0


def compare_outputs() -> None:
    folder, saved = model("distilbert"), fresh("polygraphy") / "outputs.json"
    old, new, inputs = folder / "float32.onnx", folder / "int8.onnx", folder / "inputs.npz"
    error = float(output(sys.executable, PEERS / "onnxruntime_error.py", old, new, inputs))
    diff = [BIN / "registry", "--registry", empty_registry(), "diff", old, new, "--run", "--inputs", inputs]
    heading("DistilBERT against its int8 form, on one input of 128 tokens, beside two `polygraphy run` commands")
    for what, detail, target in (("`diff --run`; outputs", False, 1), ("`diff --run --detail`; every layer", True, 2)):
        ours = [*diff, "--detail"] if detail else diff
        rivals = {"ours": [_Step(ours)], "peer": _polygraphy(old, new, saved, every_layer=detail)}
        _check_ours(ours, error, detail=detail)
        _check_polygraphy(rivals["peer"], error, every_layer=detail)
        times = race({name: lambda steps=steps: _time(steps) for name, steps in rivals.items()})
        memory = {
            name: max(tree_megabytes(*step.command, status=step.status) for step in rivals[name]) for name in rivals
        }
        versus(what, *(Cost(times[name].seconds, memory[name]) for name in rivals), target)
    ratio = memory["peer"] / memory["ours"]
    verdict = "over 1x" if ratio > 1 else "over 1x, **missed**"
    row("peak memory with `--detail`", *(f"{memory[name]:.0f} MB" for name in rivals), f"{ratio:.1f}x", verdict)


def _polygraphy(old: Path, new: Path, saved: Path, *, every_layer: bool) -> list[_Step]:
    options = ["--onnxrt", "--load-inputs", old.with_name("inputs.json")]
    if every_layer:
        options += ["--onnx-outputs", "mark", "all"]
    return [
        _Step([BIN / "polygraphy", "run", old, *options, "--save-outputs", saved]),
        _Step([BIN / "polygraphy", "run", new, *options, "--load-outputs", saved], status=1),  # the outputs differ
    ]


def _time(steps: list[_Step]) -> Cost:
    return Cost(sum(run(*step.command, status=step.status).seconds for step in steps))


def _check_ours(command: list[object], error: float, *, detail: bool) -> None:
    result = json.loads(output(*command, "--json"))["graphs"][0]["run"]
    _expect(result["new"]["input_shapes"]["input_ids"] == [1, 128], "Our input", result["new"])
    _expect(math.isclose(result["outputs"][0]["max_abs"], error, rel_tol=0.01), "Our error", result["outputs"])
    if detail:
        _expect((result["diverges_at"] or {}).get("old") == _FIRST_NODE, "Our first node", result["diverges_at"])


def _check_polygraphy(steps: list[_Step], error: float, *, every_layer: bool) -> None:
    output(*steps[0].command)
    log = subprocess.run(list(map(str, steps[1].command)), env=ENVIRONMENT, capture_output=True, text=True).stdout
    errors = re.findall(r"Error Metrics: logits\n.*?\[abs=(\S+)]", log)
    _expect(len(errors) == 1, "Polygraphy's log", log[-2000:])
    if every_layer:  # which stops onnxruntime from fusing nodes, and so changes how the int8 model rounds
        differing = re.findall(r"FAILED \| Output: '(.*?)'", log)[:1]
        _expect(differing == [f"{_FIRST_NODE}_output_0"], "Polygraphy's first layer", differing)
    else:
        _expect(math.isclose(float(errors[0]), error, rel_tol=0.01), "Polygraphy's error", errors)


def _expect(is_right: bool, what: str, answer: object) -> None:
    if not is_right:
        raise SystemExit(f"{what} is wrong, so it was not timed: {answer}")
