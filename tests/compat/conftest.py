import os
import warnings
from pathlib import Path

import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

from registry.compat.requirements import requirements_of
from tests.support.needs import unavailable


@pytest.fixture(scope="session", params=["1.16.3", "1.24.4", "installed"])
def runtime(request):
    """The folder that holds a release of onnxruntime, or None for the installed one."""
    if request.param == "installed":
        return None
    folder = Path(os.environ.get("REGISTRY_TESTS_ONNXRUNTIMES") or request.config.rootpath / ".services/onnxruntime")
    if not (folder / request.param / "onnxruntime").is_dir():
        unavailable(f"run `python scripts/probe_onnxruntime.py {folder} --install {request.param}`")
    return (folder / request.param).absolute()


@pytest.fixture(scope="session")
def conformance(tmp_path_factory):
    folder = tmp_path_factory.mktemp("conformance")
    with warnings.catch_warnings(action="ignore"):  # the cases divide by zero on purpose
        cases = collect_testcases(None)
    assert len(cases) > 2000
    for case in cases:
        onnx.save(case.model, folder / f"{case.name}.onnx")
    return {case.name: (folder / f"{case.name}.onnx", requirements_of(case.model)) for case in cases}


@pytest.fixture(scope="session")
def exports(real_export):
    paths = {name: real_export(f"onnx/{name}.onnx") for name in ("model", "model_quantized")}
    return {name: (path, requirements_of(onnx.load(path))) for name, path in paths.items()}
