import os
from pathlib import Path

import pytest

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
