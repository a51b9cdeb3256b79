"""Writes registry/compat/targets/onnxruntime-web.json by loading trial models under Node.

    npm install --no-save --no-package-lock --prefix FOLDER onnxruntime-web
    python -m scripts.probe_onnxruntime_web FOLDER/node_modules/onnxruntime-web

The package cannot list its kernels. It is built from the same source as the CPU release of its version, so each kernel
of that release is tried, and those that it lacks are recorded.
"""

import argparse
import json
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import onnxruntime
from onnx import AttributeProto, ModelProto, TensorProto, ValueInfoProto, helper

from registry.compat.targets import builtin, installed, platforms
from registry.compat.type_inference import as_proto, normalised
from registry.model.node_table import domain_name
from registry.records.graph import DEFAULT_DOMAIN, op_label
from registry.records.targets import Kernel, Target
from scripts.read_provider_table import release_of, write

_NO_KERNEL = ("Could not find an implementation", "Failed to find kernel", "is not a registered function/op")
_VALUES = {
    AttributeProto.INT: 1,
    AttributeProto.INTS: [1],
    AttributeProto.FLOAT: 1.0,
    AttributeProto.FLOATS: [1.0],
    AttributeProto.STRING: "a",
    AttributeProto.STRINGS: ["a"],
}
_Key = TypeVar("_Key")


def load_errors(package: Path, paths: Sequence[Path]) -> list[str | None]:
    """Loads each file under Node, and returns its error or None."""
    errors: list[str | None] = []
    while len(errors) < len(paths):  # a model that traps ends the process
        lines = "".join(f"{json.dumps(str(path))}\n" for path in paths[len(errors) :])
        command = ["node", str(Path(__file__).with_name("load_in_node.js")), str(package)]
        process = subprocess.run(command, input=lines, capture_output=True, text=True)
        if not process.stdout:
            raise RuntimeError(process.stderr)
        errors += map(json.loads, process.stdout.splitlines())
    return errors


def _try(package: Path, models: Mapping[_Key, ModelProto]) -> dict[_Key, str | None]:
    with TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.onnx") for number in range(len(models))]
        for path, model in zip(paths, models.values(), strict=True):
            path.write_bytes(model.SerializeToString())
        return dict(zip(models, load_errors(package, paths), strict=True))


def _loading(package: Path, models: Mapping[_Key, ModelProto]) -> list[_Key]:
    return [key for key, error in _try(package, models).items() if not error]


def _kernel_trial(schema: Any, kernel: Kernel, first_type: str, ir: int) -> ModelProto:
    """Returns a model of one node, whose first type constraint is bound to `first_type`."""
    defaults = {entry.type_param_str: normalised(min(entry.allowed_type_strs)) for entry in schema.type_constraints}
    bound = {
        position.removesuffix("+"): allowed.split()[0] if number else first_type
        for number, (positions, allowed) in enumerate(kernel.constraints)
        for position in positions.split()
    }
    inputs = [
        helper.make_value_info(f"i{index}", as_proto(bound.get(f"i{index}") or defaults.get(formal, formal)))
        for index, formal in enumerate(parameter.typeStr for parameter in schema.inputs[: schema.min_input])
    ]
    outputs = [ValueInfoProto(name=f"o{index}") for index in range(max(1, schema.min_output))]
    attributes = {name: _VALUES.get(int(entry.type)) for name, entry in schema.attributes.items() if entry.required}
    names = [value.name for value in inputs], [value.name for value in outputs]
    node = helper.make_node(schema.name, *names, domain=schema.domain, **attributes)
    imports = {"": 13} | {schema.domain: schema.since_version}
    opsets = [helper.make_opsetid(*entry) for entry in imports.items()]
    return helper.make_model(helper.make_graph([node], "trial", inputs, outputs), opset_imports=opsets, ir_version=ir)


def _kernel_trials(host: Target, ir: int) -> Iterator[tuple[tuple[str, int, str, int], ModelProto]]:
    for schema in onnxruntime.capi._pybind_state.get_all_operator_schema():
        op, since = op_label(domain_name(schema.domain), schema.name), schema.since_version
        kernels = [kernel for definition in host.ops[op] if definition.since == since for kernel in definition.kernels]
        for number, kernel in enumerate(kernels):
            for text in kernel.constraints[0][1].split() if kernel.constraints else ():
                yield (op, since, text, number), _kernel_trial(schema, kernel, text, ir)


def _lacks_kernel(error: str | None) -> bool:
    return any(text in (error or "") for text in _NO_KERNEL)


def probe(package: Path) -> platforms.Web:
    version = json.loads((package / "package.json").read_text("utf-8"))["version"]
    host, numbers, trial = builtin.target(release_of(version)), range(1, 64), installed.trial_model
    ir = max(_loading(package, {number: trial(ir=number) for number in numbers}))
    opsets = {
        domain: (1, max(_loading(package, {number: trial({domain: number}) for number in numbers})))
        for domain in host.opsets
    }
    newest = {DEFAULT_DOMAIN: opsets[DEFAULT_DOMAIN][1]}
    types = {name: trial(newest, ir=ir, element=TensorProto.DataType.Value(name.upper())) for name in host.types}
    trials = dict(_kernel_trials(host, ir))
    errors = _try(package, trials)
    lacks: dict[str, dict[int, list[str]]] = {}
    for key in sorted(trials):
        # A trial that the installed onnxruntime has no kernel for either shows nothing.
        if _lacks_kernel(errors[key]) and not _lacks_kernel(installed.load_error(trials[key])):
            lacks.setdefault(key[0], {}).setdefault(key[1], []).append(key[2])
    print(f"{len(trials)} trials of kernels, of which {sum(not error for error in errors.values())} load")
    source = "trial loads of the npm package under Node"
    return platforms.Web(f"onnxruntime-web {version}", source, host.name, ir, opsets, _loading(package, types), lacks)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("package", type=Path)
    write(platforms.WEB, probe(parser.parse_args().package))
