"""Writes registry/compat/targets/cuda.json from the kernels that the wheel of onnxruntime-gpu registers.

    python -m scripts.probe_onnxruntime_gpu FOLDER

Run it at the top of the repository, on Linux with gcc. It installs the release of your onnxruntime under FOLDER.
It needs no GPU. The list of kernels is compiled into the wheel, so NVIDIA's libraries only have to load, and empty ones
are built in their place.
"""

import os
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import onnxruntime

from registry.compat.targets import installed
from registry.compat.targets.platforms import Listing, Table
from registry.model.node_table import domain_name
from registry.records.graph import op_label
from scripts.read_provider_table import release_of, write

_NVIDIA_LIBRARY = re.compile(r"NEEDED +(lib(?:cu|nv)\S+)")
_NVIDIA_FUNCTION = re.compile(r" U ((?:_*cu|create|get)\w+)")


def listings(provider: str) -> dict[str, list[Listing]]:
    state = onnxruntime.capi._pybind_state
    kernels = defaultdict(list)
    for kernel in state.get_all_opkernel_def():
        if kernel.provider == provider and kernel.domain not in installed._INTERNAL:
            kernels[kernel.domain, kernel.op_name].append(kernel)
    ops = defaultdict(list)
    for schema in sorted(state.get_all_operator_schema(), key=lambda schema: schema.since_version):
        since, op = schema.since_version, op_label(domain_name(schema.domain), schema.name)
        for kernel in _kernels_of(schema, kernels[schema.domain, schema.name]):
            ops[op].append(Listing(since, since, kernel))
    return dict(sorted(ops.items()))


def _kernels_of(schema: Any, kernels: Iterable[Any]) -> Iterable[Any]:
    matching = (kernel for kernel in kernels if installed._implements(kernel, schema.since_version))
    return installed._merged(installed.kernel_of(schema, kernel.type_constraints) for kernel in matching)


def write_table() -> None:
    if not (ops := listings("CUDAExecutionProvider")):
        raise SystemExit(f"{onnxruntime.__file__} has no CUDA kernels.")
    version, source = onnxruntime.__version__, "the kernels that its Linux wheel registers"
    write("cuda", Table(f"onnxruntime-gpu {version}", source, release_of(version), "CUDA", True, False, {}, ops))


def build_empty_libraries(providers: list[Path], folder: Path) -> None:
    """Each library gets all the functions, which return 0. To CUDA that means success."""
    needed = subprocess.check_output(["objdump", "-p", *providers], text=True)
    undefined = subprocess.check_output(["nm", "--dynamic", "--undefined-only", *providers], text=True)
    source = "".join(f"long {name}(void) {{ return 0; }}\n" for name in set(_NVIDIA_FUNCTION.findall(undefined)))
    folder.mkdir(exist_ok=True)
    for name in set(_NVIDIA_LIBRARY.findall(needed)):
        # The providers ask for each function in a version that has the name of its library.
        command = ["gcc", "-shared", "-fPIC", f"-Wl,-soname,{name},--default-symver", "-xc", "-", "-o", folder / name]
        subprocess.run(command, input=source, text=True, check=True)


def main(folder: Path) -> None:
    if not (wheel := folder / f"gpu-{onnxruntime.__version__}").exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", wheel]
        subprocess.run([*pip, f"onnxruntime-gpu=={onnxruntime.__version__}"], check=True)
    build_empty_libraries(sorted(wheel.glob("onnxruntime/capi/libonnxruntime_providers_*.so")), folder / "nvidia")
    environment = os.environ | {"PYTHONPATH": str(wheel), "LD_LIBRARY_PATH": str(folder / "nvidia")}
    environment["ORT_DISABLE_TELEMETRY"] = "1"
    command = [sys.executable, "-c", f"from {__spec__.name} import write_table; write_table()"]
    subprocess.run(command, env=environment, check=True)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    main(Path(sys.argv[1]).absolute())
