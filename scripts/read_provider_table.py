"""Writes a provider's data in registry/compat/targets, from the table that onnxruntime publishes for it.

python scripts/read_provider_table.py mobile                    # Core ML and NNAPI, from the installed wheel
python scripts/read_provider_table.py webgpu PACKAGE            # the folder of the npm package onnxruntime-web
"""

import argparse
import json
import re
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

import msgspec
import onnxruntime

from registry.compat.targets import builtin, platforms
from registry.compat.targets.platforms import Listing, Origin, Table
from registry.records.graph import op_label

OUTPUT = Path(__file__).parent.parent / "registry" / "compat" / "targets"
_MOBILE = {
    "coreml": ("Core ML (ML Program)", "coreml_supported_mlprogram_ops.md"),
    "coreml-neuralnetwork": ("Core ML (NeuralNetwork)", "coreml_supported_neuralnetwork_ops.md"),
    "nnapi": ("NNAPI", "nnapi_supported_ops.md"),
}
_INTERNAL = "com.ms.internal.nhwc"


def release_of(version: str) -> str:
    if not (name := builtin.full_name(f"onnxruntime@{version}")):
        raise SystemExit(f"onnxruntime {version} is not built in. Run scripts/probe_onnxruntime.py first.")
    return name


def write(name: str, data: Origin) -> None:
    """Puts each op on a line, so that a new release gives a readable diff."""

    def text(value: object, depth: int) -> str:
        if depth and isinstance(value, dict) and value:
            return "{\n" + ",\n".join(f"{json.dumps(key)}:{text(value[key], depth - 1)}" for key in value) + "\n}"
        return msgspec.json.encode(value).decode()

    (OUTPUT / f"{name}.json").write_text(text(msgspec.structs.asdict(data), 2) + "\n", "utf-8", newline="\n")


def _rows(text: str) -> Iterator[list[str]]:
    for line in text.splitlines():
        if line.startswith("|"):
            yield [cell.strip() for cell in line.strip()[1:-1].split("|")]


def mobile(name: str) -> Table:
    title, file = _MOBILE[name]
    # The tables have slips, such as `Argmax` and `ai.onnx.ReduceSum`.
    spellings = {op.lower(): op for op in builtin.known_ops()}
    notes = {}
    for label, note in _rows(files("onnxruntime.tools.mobile_helpers").joinpath(file).read_text("utf-8")):
        if match := re.fullmatch(r"([a-z.]+)[:.](\w+)", label):
            notes[spellings[op_label(match[1], match[2]).lower()]] = note.replace("<br/>", " ")
    return Table(
        release=f"onnxruntime {onnxruntime.__version__}",
        source=f"onnxruntime/tools/mobile_helpers/{file} in the wheel",
        host=release_of(onnxruntime.__version__),
        title=title,
        has_types=False,
        fixed_shapes=name == "nnapi",  # usability_checker.py, beside the tables, says so
        conditions={op: note for op, note in notes.items() if note},
        ops={op: [Listing(1, None)] for op in notes},
    )


def webgpu(package: Path) -> Table:
    ops, conditions = {}, {}
    for op_type, opsets, note in _rows((package / "docs" / "webgpu-operators.md").read_text("utf-8")):
        for domain, ranges in re.findall(r"([a-z.]+)\(([^)]+)\)", opsets):
            if domain != _INTERNAL:
                op = op_label(domain, op_type)
                ops[op] = [
                    Listing(int(first), None if plus else int(last or first))
                    for first, last, plus in re.findall(r"(\d+)(?:-(\d+))?(\+?)", ranges)
                ]
                if note:
                    conditions[op] = note
    version = json.loads((package / "package.json").read_text("utf-8"))["version"]
    source = "docs/webgpu-operators.md in the npm package"
    return Table(f"onnxruntime-web {version}", source, platforms.WEB, "WebGPU", False, False, conditions, ops)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="provider", required=True)
    commands.add_parser("mobile")
    commands.add_parser("webgpu").add_argument("package", type=Path)
    arguments = parser.parse_args()
    if arguments.provider == "mobile":
        for provider in _MOBILE:
            write(provider, mobile(provider))
    else:
        write("webgpu", webgpu(arguments.package))
