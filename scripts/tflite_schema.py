"""Writes the names and options of TFLite's builtin ops to registry/model/readers/tflite_schema.json.

They come from the generated schema module of the installed ai-edge-litert. Run it when TFLite gains ops.
"""

import inspect
import json
import re
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

TARGET = Path(__file__).parents[1] / "registry/model/readers/tflite_schema.json"
SCHEMA = import_module("ai_edge_litert.schema_py_generated")
# The struct module's codes, by flatbuffers' names.
CODES = {"Bool": "?", "Float32": "f", "Float64": "d", "Int8": "b", "Int16": "h", "Int32": "i", "Int64": "q"}
CODES |= {"Uint8": "B", "Uint16": "H", "Uint32": "I", "Uint64": "Q"}
# The generated code does not say which fields are enums.
ENUMS = {
    "padding": "Padding",
    "fused_activation_function": "ActivationFunctionType",
    "weights_format": "FullyConnectedOptionsWeightsFormat",
    "kernel_type": "LSTMKernelType",
    "combiner": "CombinerType",
    "mode": "MirrorPadMode",
    **dict.fromkeys(("out_type", "output_type", "in_data_type", "out_data_type", "idx_out_type"), "TensorType"),
    **dict.fromkeys(("key_dtype", "value_dtype", "quantized_bias_type"), "TensorType"),
}


def names(enum: str) -> dict[int, str]:
    return {number: name for name, number in vars(getattr(SCHEMA, enum)).items() if not name.startswith("_")}


def fields(table: str) -> list[list[Any]]:
    """Returns each field's name, number, type and default, and its enum if it has one. `[i` is a vector of `i`."""
    rows = []
    for function_name, function in vars(SCHEMA).items():
        if not function_name.startswith(f"{table}Add"):
            continue
        field = function_name.removeprefix(f"{table}Add")
        name = re.sub(r"(?<=.)(?=[A-Z])", "_", field).lower()
        ((kind, number, default),) = re.findall(r"Prepend(\w+)Slot\((\d+), .*, (.*)\)", inspect.getsource(function))
        if kind in CODES:
            rows.append(
                [name, int(number), CODES[kind], json.loads(default), ENUMS.get(name) if kind == "Int8" else None]
            )
        else:
            getter = inspect.getsource(getattr(getattr(SCHEMA, table), field))
            code = "s" if ".String(" in getter else "[" + CODES[re.findall(r"Get\(\S+\.(\w+)Flags", getter)[0]]
            rows.append([name, int(number), code, None, None])
    return rows


def schema() -> dict[str, Any]:
    return {
        "source": f"ai-edge-litert {version('ai-edge-litert')}",
        "ops": names("BuiltinOperator"),
        "enums": {enum: names(enum) for enum in sorted(set(ENUMS.values()))},
        "options": [
            {number: fields(table) for number, table in names(union).items()}
            for union in ("BuiltinOptions", "BuiltinOptions2")
        ],
    }


if __name__ == "__main__":
    TARGET.write_text(json.dumps(schema()).replace("]], ", "]],\n") + "\n")
