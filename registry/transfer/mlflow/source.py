"""Reads an MLflow registry.

MLflow's client takes its settings from the environment and from globals, and logs URIs with their passwords. So it runs
in a child process, which leaves the caller's own use of MLflow as it was.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec

from registry.records.errors import BadInput, RegistryError, Unavailable
from registry.records.paths import checked_path
from registry.records.text import first_line
from registry.transfer.mlflow.address import Address
from registry.transfer.mlflow.messages import receive, send
from registry.transfer.mlflow.records import SourceFiles, SourceModel, SourceRun, SourceVersion

_SETTINGS = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "1", "MLFLOW_ALLOW_FILE_STORE": "true"}
# With MLflow's own defaults, a mistyped port takes four minutes to fail.
_DEFAULTS = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2", "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1"}


class Source:
    def __init__(self, address: Address, child: "subprocess.Popen[bytes]") -> None:
        self.address = address
        self._child = child

    def listing(self) -> tuple[list[SourceModel], list[SourceVersion]]:
        try:
            self._ask("connect", self.address.kind, self.address.uri)
            models, versions = self._ask("models"), self._ask("versions")
        except RegistryError as error:
            raise Unavailable(f"Cannot read MLflow at {self.address.shown}. {error}", "mlflow") from None
        return msgspec.convert(models, list[SourceModel]), msgspec.convert(versions, list[SourceVersion])

    def run(self, version: SourceVersion) -> SourceRun:
        return msgspec.convert(self._ask("run", version), SourceRun)

    def files(self, version: SourceVersion) -> SourceFiles:
        return msgspec.convert(self._ask("files", version), SourceFiles)

    def download(self, files: SourceFiles, path: str, folder: Path) -> Path:
        self._ask("download", files.location, checked_path(path), str(folder))
        return folder / path

    def _ask(self, method: str, *arguments: object) -> Any:
        assert self._child.stdin and self._child.stdout
        with suppress(BrokenPipeError):
            send(self._child.stdin, [method, arguments])
        if not (answer := receive(self._child.stdout)):
            raise Unavailable(f"MLflow's client ended with status {self._child.wait()}.", "mlflow")
        error, result = answer
        if error:
            raise RegistryError(first_line(self.address.scrub(error), 500), "mlflow")
        return result


@contextmanager
def open_source(address: Address) -> Iterator[Source]:
    if not find_spec("mlflow"):
        raise BadInput("The import needs an extra: install onnx-registry[mlflow].", "missing-extra")
    with tempfile.TemporaryDirectory(prefix="registry-mlflow-") as scratch:
        environment = {**_DEFAULTS, **os.environ, **_SETTINGS, "TMPDIR": scratch}
        environment["PYTHONPATH"] = os.pathsep.join(sys.path)
        if address.kind == "server" and address.user:
            environment |= {"MLFLOW_TRACKING_USERNAME": address.user, "MLFLOW_TRACKING_PASSWORD": address.password}
        command = [sys.executable, "-P", "-m", "registry.transfer.mlflow.child"]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment) as child:
            try:
                yield Source(address, child)
            finally:
                child.kill()
